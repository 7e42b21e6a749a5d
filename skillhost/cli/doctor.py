"""`skillhost doctor`: what each skill needs that this machine or this library lacks."""

import collections
import os
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from skillhost._util.text import name_key
from skillhost.cli.options import json_option, pass_resolver, skill_argument
from skillhost.cli.output import count, echo_json, echo_line, note, say
from skillhost.cli.progress_line import progress

if TYPE_CHECKING:
    from skillhost.resolver import Resolver
    from skillhost.skills.skill import Skill


class Finding(NamedTuple):
    """One thing that a skill needs and does not have."""

    kind: str
    names: tuple[str, ...]
    """Any one of these would meet the need."""
    message: str
    hints: tuple[str, ...] = ()


@click.command()
@skill_argument("names", nargs=-1, metavar="[NAME]...")
@json_option
@pass_resolver
def doctor(resolver: "Resolver", names: tuple[str, ...], as_json: bool) -> None:
    """List what skills need that this machine lacks.

    It checks each NAME and the skills that it requires. With no NAME, it checks all enabled skills. No skill code runs.
    """
    required = _RequiredSkills(resolver)
    skills = required.closure(map(resolver.get, names)) if names else resolver.skills()
    variables = {name for name, value in os.environ.items() if value}
    lacking = {}
    with progress("Checking skills", total=len(skills)) as checking:
        for skill in skills:
            if findings := list(_findings(skill, required, variables)):
                lacking[skill] = findings
            checking.advance()
    if as_json:
        echo_json([_record(skill, finding) for skill, findings in lacking.items() for finding in findings])
    else:
        for skill, findings in lacking.items():
            _show(skill, findings)
    total = sum(map(len, lacking.values()))
    summary = f"{count(total, 'finding')} in {count(len(lacking), 'skill')}" if lacking else "nothing is missing"
    note(f"Checked {count(len(skills), 'skill')}: {summary}.")
    if lacking:
        raise click.exceptions.Exit(1)


class _RequiredSkills:
    """Finds the skills that other skills require."""

    def __init__(self, resolver: "Resolver") -> None:
        # Not `resolver.get`, which answers each unknown name with a search of the library for near ones.
        self._by_name: dict[str, Skill] = {}
        for skill in resolver.skills(all=True):
            if skill.status != "disabled":
                self._by_name.setdefault(name_key(skill.lookup_name), skill)
                self._by_name.setdefault(name_key(skill.qualified_name), skill)

    def find(self, name: str, required_by: "Skill") -> "Skill | None":
        """The skill of that name. One in the same plugin as the skill that requires it comes first."""
        namespace = required_by.entry.namespace
        in_same_plugin = self._by_name.get(name_key(f"{namespace}:{name}")) if namespace else None
        return in_same_plugin or self._by_name.get(name_key(name))

    def closure(self, skills: Iterable["Skill"]) -> list["Skill"]:
        """The skills, and all that they require directly or through others."""
        found = {}
        waiting = collections.deque(skills)
        while waiting:
            skill = waiting.popleft()
            if skill.key not in found:
                found[skill.key] = skill
                waiting.extend(filter(None, (self.find(name, skill) for name in skill.requires.skills)))
        return list(found.values())


def _findings(skill: "Skill", required_skills: _RequiredSkills, variables: set[str]) -> Iterator[Finding]:
    requires = skill.requires
    if requires.unreadable:
        yield Finding("unreadable", (), "Its requirements cannot be read: its metadata is not valid JSON.")
    for unmet in requires.unmet(None, variables):
        yield Finding(unmet.kind, unmet.names, unmet.message, unmet.hints)
    yield from _missing_modules(skill)
    for name in requires.skills:
        required = required_skills.find(name, skill)
        if required is None:
            message = f"It asks for the skill {name}, which is not on offer."
            yield Finding("skill", (name,), message, (f"skillhost why {name}",))
        elif not required.model_invocable and required.key != skill.key:
            yield Finding("skill", (name,), f"It asks for the skill {name}, which only a user can load.")


def _missing_modules(skill: "Skill") -> Iterator[Finding]:
    from skillhost.errors import SkillError
    from skillhost.scripts.modules import missing_modules

    try:
        modules = missing_modules(skill)
    except SkillError as error:
        yield Finding("unreadable", (), f"Its scripts cannot be read: {error.diagnostics[0].message}")
        return
    for module in modules:
        message = f"Its script {module.scripts[0]} imports {module.name}, which is not installed."
        yield Finding("module", (module.name,), message, (module.hint,))


def _record(skill: "Skill", finding: Finding) -> dict[str, Any]:
    return {"skill": skill.lookup_name, "path": skill.location, **finding._asdict()}


def _show(skill: "Skill", findings: list[Finding]) -> None:
    echo_line(skill.lookup_name, bold=True)
    for finding in findings:
        say(finding.message, label="  ")
        for hint in finding.hints:
            say(hint, label="    hint: ", dim=True)
