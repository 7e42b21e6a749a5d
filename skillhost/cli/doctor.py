"""`skillhost doctor`: what each skill needs that this machine or this library lacks."""

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from skillhost.cli.options import json_option, pass_resolver, skill_argument
from skillhost.cli.output import count, echo_json, echo_line, note, say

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
    """Say what skills need that this machine lacks.

    It looks at each NAME and the skills that it requires, or else at all enabled skills. It runs none of their code.
    """
    skills = _with_required(resolver, names) if names else resolver.skills()
    variables = {name for name, value in os.environ.items() if value}
    lacking = {skill: findings for skill in skills if (findings := list(_findings(resolver, skill, variables)))}
    if as_json:
        echo_json([_record(skill, finding) for skill, findings in lacking.items() for finding in findings])
    else:
        for skill, findings in lacking.items():
            _show(skill, findings)
    total = sum(map(len, lacking.values()))
    verdict = f"{count(total, 'finding')} in {count(len(lacking), 'skill')}" if lacking else "nothing is missing"
    note(f"Checked {count(len(skills), 'skill')}: {verdict}.")
    if lacking:
        raise click.exceptions.Exit(1)


def _with_required(resolver: "Resolver", names: tuple[str, ...]) -> list["Skill"]:
    found = {}
    waiting = [resolver.get(name) for name in names]
    while waiting:
        skill = waiting.pop(0)
        if skill.key not in found:
            found[skill.key] = skill
            waiting += filter(None, (_required(resolver, skill, name) for name in skill.requires.skills))
    return list(found.values())


def _required(resolver: "Resolver", skill: "Skill", name: str) -> "Skill | None":
    """A skill of the same plugin comes first."""
    namespace = skill.entry.namespace
    for candidate in [f"{namespace}:{name}", name] if namespace else [name]:
        try:
            return resolver.get(candidate)
        except LookupError:
            continue
    return None


def _findings(resolver: "Resolver", skill: "Skill", variables: set[str]) -> Iterator[Finding]:
    requires = skill.requires
    if requires.unreadable:
        yield Finding("unreadable", (), "Its requirements cannot be read: its metadata is not valid JSON.")
    for unmet in requires.unmet(None, variables):
        yield Finding(unmet.kind, unmet.names, unmet.message, unmet.hints)
    yield from _missing_modules(skill)
    for name in requires.skills:
        required = _required(resolver, skill, name)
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
