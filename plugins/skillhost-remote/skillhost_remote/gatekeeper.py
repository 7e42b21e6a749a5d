"""The runtime's own verdict on skills that are about to be locked or copied, under the user's and project's config."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from skillhost import Diagnostic, Resolver, Skill, Source, config_folder, project_folders
from skillhost_remote.abilities import Abilities, abilities_of
from skillhost_remote.pins import Pin
from skillhost_remote.project import CONFIG, Project
from skillhost_remote.store import Store


class Verdict(NamedTuple):
    """What one version of a skill can do, and what `skillhost check` says of it."""

    abilities: Abilities
    findings: list[Diagnostic]


class Offer(NamedTuple):
    """What a resolver makes of a project's sources."""

    skills: list[Skill]
    """Those that a model could load."""
    disabled: list[Skill]
    errors: list[Diagnostic]
    """Why others are refused."""


class Gatekeeper:
    """Asks a resolver that has every installed validator, and none of the config's sources, so it fetches nothing."""

    def __init__(self, resolver: Resolver) -> None:
        self._resolver = resolver
        self._verdicts: dict[tuple[Path, Pin], Verdict] = {}

    def verdict(self, store: Store, pin: Pin) -> Verdict:
        key = (store.folder, pin)
        if key not in self._verdicts:
            with self._resolver.view(add=[cached_source(store, [pin])]) as view:
                if skills := view.skills(all=True):
                    inspection = view.inspect(skills[0])
                    self._verdicts[key] = Verdict(abilities_of(skills[0], inspection), inspection.findings)
                else:
                    self._verdicts[key] = Verdict({}, _errors_of_skills(view))
        return self._verdicts[key]

    def refusal(self, store: Store, pin: Pin) -> str:
        errors = [found for found in self.verdict(store, pin).findings if found.severity == "error"]
        return f"fails skillhost check: {errors[0].code}: {errors[0].message}" if errors else ""


def cached_source(store: Store, pins: Sequence[Pin]) -> Source:
    entries = [store.entry(pin) for pin in pins]
    return Source(name=store.label, scan=lambda: entries, remote=True)


@contextlib.contextmanager
def open_gatekeeper(project: Project) -> Iterator[Gatekeeper]:
    with _resolver(project) as resolver:
        yield Gatekeeper(resolver)


@contextlib.contextmanager
def offer(project: Project, sources: Sequence[Source | str], copies: set[str]) -> Iterator[Offer]:
    """`copies` are the folders of earlier copies, which a local source may hold."""
    named = [source for source in sources if isinstance(source, str)]
    fetched = [source for source in sources if isinstance(source, Source)]
    without_copies = Source(name="copies", scan=list, copies=lambda: copies)
    with _resolver(project, without_copies, *fetched, local=named) as resolver:
        errors = _errors_of_skills(resolver)
        skills = []
        for skill in resolver.skills():
            refusals = resolver.inspect(skill).refusals
            errors += refusals
            if not refusals:
                skills.append(skill)
        yield Offer(skills, [skill for skill in resolver.skills(all=True) if skill.status == "disabled"], errors)


def _errors_of_skills(resolver: Resolver) -> list[Diagnostic]:
    return [found for found in resolver.diagnostics if found.severity == "error" and found.skill]


def _resolver(project: Project, *sources: Source, local: Sequence[str] = ()) -> Resolver:
    users = _read(config_folder(project.options.app) / CONFIG)
    given = _read(project.options.config) if project.options.config else {}
    projects = [] if project.options.is_global else [_read(folder / CONFIG) for folder in project_folders()]

    def listed(table: str, key: str, layers: Sequence[dict[str, Any]]) -> list[str]:
        return [item for layer in layers for item in layer.get(table, {}).get(key, ())]

    # As everywhere, a project may disable skills and require plugins, and can neither block one nor change its settings.
    plugins = users.get("plugins", {}) | given.get("plugins", {})
    plugins["blocked"] = listed("plugins", "blocked", [users, given])
    plugins["required"] = listed("plugins", "required", [users, *projects, given])
    skills = {"disabled": listed("skills", "disabled", [users, *projects, given]), "sources": list(local)}
    return Resolver(*sources, scopes=(), app=project.options.app, config={"skills": skills, "plugins": plugins})


def _read(path: Path) -> dict[str, Any]:
    return {}
