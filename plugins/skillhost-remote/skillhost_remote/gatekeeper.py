"""The runtime's own verdict on skills that are about to be locked or copied, under the user's and project's config."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from skillhost import Diagnostic, FolderEntry, FolderScanner, Resolver, Skill, Source, merged_config
from skillhost_remote.abilities import Abilities, abilities_of
from skillhost_remote.pins import Pin
from skillhost_remote.project import Project
from skillhost_remote.store import Store


class Verdict(NamedTuple):
    """What one version of a skill can do, and what `skillhost check` says of it."""

    abilities: Abilities
    findings: list[Diagnostic]


class Offer(NamedTuple):
    """What a resolver makes of a project's sources."""

    skills: dict[Skill, list[str]]
    """Those that can be loaded, each with the shared files that it may read."""
    disabled: list[Skill]
    errors: list[Diagnostic]
    """Why others are refused."""


class Gatekeeper:
    """Asks a resolver that has every installed validator, and none of the config's sources, so it fetches nothing."""

    def __init__(self, resolver: Resolver, ignored: Sequence[str]) -> None:
        """`ignored` are the codes that `check` is told to pass over."""
        self._resolver = resolver
        self._ignored = ignored
        self._verdicts: dict[tuple[Path, Pin], Verdict] = {}

    def verdict(self, store: Store, pin: Pin) -> Verdict:
        key = (store.folder, pin)
        if key not in self._verdicts:
            with self._resolver.view(add=[cached_source(store, [pin])]) as view:
                if skills := view.skills(all=True):
                    inspection = view.inspect(skills[0])
                    findings = [found for found in inspection.findings if found.code not in self._ignored]
                    abilities = abilities_of(skills[0], inspection.scripts, inspection.tools)
                    self._verdicts[key] = Verdict(abilities, list(dict.fromkeys([*inspection.refusals, *findings])))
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
    config = _config(project)
    with Resolver(scopes=(), app=project.options.app, config=config) as resolver:
        yield Gatekeeper(resolver, ignored=config["check"]["ignore"])


@contextlib.contextmanager
def offer(project: Project, fetched: Sequence[Source], copies: set[str]) -> Iterator[Offer]:
    """`copies` are the folders of earlier copies, which one of the project's local sources may hold."""
    local = [_without_copies(source, copies) if os.path.isdir(source) else source for source in project.local_sources()]
    with Resolver(*fetched, *local, scopes=(), app=project.options.app, config=_config(project)) as resolver:
        errors = _errors_of_skills(resolver)
        skills = {}
        for skill in resolver.skills():
            refusals = resolver.inspect(skill).refusals
            errors += refusals
            if not refusals:
                skills[skill] = resolver.shared_files(skill)
        yield Offer(skills, [skill for skill in resolver.skills(all=True) if skill.status == "disabled"], errors)


def _without_copies(folder: str, copies: set[str]) -> Source:
    def scan() -> list[FolderEntry | Diagnostic]:
        found = FolderScanner(folder)()
        return [item for item in found if not (isinstance(item, FolderEntry) and item.location in copies)]

    return Source(name=os.path.abspath(folder), scan=scan)


def _errors_of_skills(resolver: Resolver) -> list[Diagnostic]:
    return [found for found in resolver.diagnostics if found.severity == "error" and found.skill]


def _config(project: Project) -> dict[str, Any]:
    options = project.options
    return merged_config(["user"] if options.is_global else ["user", "project"], options.app, options.config)
