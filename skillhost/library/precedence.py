"""Skills that share a name, called *rivals*: one holds the name, and the others are reached by qualified names."""

import collections
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import attrs

from skillhost._util.text import name_key, quoted
from skillhost.diagnostics.diagnostic import Diagnostic, report
from skillhost.errors import SkillError
from skillhost.skills.paths import is_sample_folder
from skillhost.skills.skill import Skill


class _Precedence(NamedTuple):
    """A sort key: the higher source wins, then a skill that is no sample, is named like its folder, or lies higher."""

    source: int
    is_sample: bool
    unlike_folder: bool
    depth: int
    path: str


def precedence(skill: Skill) -> _Precedence:
    entry = skill.entry
    unlike_folder = name_key(entry.folder_name) != name_key(skill.name)
    is_sample = any(map(is_sample_folder, entry.id.split("/")[:-1]))
    return _Precedence(-skill.origin.rank, is_sample, unlike_folder, entry.id.count("/"), entry.id)


def listing_order(skill: Skill) -> tuple[bool, int, str]:
    """The sort key of listings: a view's own skills first, then by falling precedence, and then by name."""
    return skill.origin.scope != "private", -skill.origin.rank, skill.lookup_name


def holder_of_name(rivals: list[Skill], is_disabled: Callable[[Skill], bool]) -> Skill:
    """The first of `rivals` that is not disabled, or else the first, marked as disabled.

    A project's skill never takes over from another scope's, or a project could disable the host's skill in order to
    put its own in that place.
    """
    first = rivals[0]
    for skill in rivals:
        if not is_disabled(skill) and (skill.scope != "project" or skill is first or first.scope == "project"):
            return skill
    return attrs.evolve(first, status="disabled")


def with_statuses(rivals: list[Skill], is_disabled: Callable[[Skill], bool]) -> list[Skill]:
    """The holder of the name, and then the others under qualified names. Identical copies are folded away.

    Skills of different agent plugins do not compete: the first of each is enabled, and goes by its qualified name.
    """
    holder = holder_of_name(rivals, is_disabled)
    skills = distinct([holder, *(skill for skill in rivals if skill.entry is not holder.entry)])
    first_of_plugin: dict[str, Skill] = {}
    for skill in skills:
        if skill.entry.namespace and not is_disabled(skill):
            first_of_plugin.setdefault(skill.entry.namespace, skill)
    peers = list(first_of_plugin.values()) if len(first_of_plugin) > 1 and holder.status == "enabled" else []
    aliases = qualified_names(rivals)

    def with_status(skill: Skill) -> Skill:
        if skill in peers:
            return attrs.evolve(skill, alias=aliases[skill])
        if skill is holder:
            return skill
        return attrs.evolve(skill, status="disabled" if is_disabled(skill) else "shadowed", alias=aliases[skill])

    return list(map(with_status, skills))


def are_from_several_plugins(rivals: list[Skill]) -> bool:
    return len({skill.entry.namespace for skill in rivals} - {None}) > 1


def qualified_names(rivals: list[Skill]) -> dict[Skill, str]:
    """A different qualified name for each of the skills that share a name."""
    names: dict[Skill, str] = {}
    taken: set[str] = set()
    for position, skill in enumerate(rivals, start=1):
        prefix = skill.qualified_name.removesuffix(f":{skill.name}")
        prefixes = (prefix, skill.entry.id, f"{prefix}/{skill.entry.id}", f"{prefix}~{position}")
        candidates = (f"{candidate}:{skill.name}" for candidate in prefixes)
        names[skill] = next(name for name in candidates if name not in taken)
        taken.add(names[skill])
    return names


def distinct(skills: list[Skill]) -> list[Skill]:
    """The first of each set of identical copies. Files are read only where the descriptions do not tell."""
    by_place: dict[object, Skill] = {}
    for skill in skills:
        by_place.setdefault(skill.entry.folder or skill, skill)
    alike = possible_copies(list(by_place.values()))
    all_in_plugins = all(skill.entry.namespace for skill in skills)  # each then has its own shared files
    by_content: dict[object, Skill] = {}
    for skill in by_place.values():
        digest = _digest(skill, shared=all_in_plugins) if skill in alike else None
        by_content.setdefault(digest or skill, skill)
    return list(by_content.values())


def possible_copies(skills: list[Skill]) -> set[Skill]:
    """The skills whose description another has too, so that only their files can tell them apart."""
    descriptions = collections.Counter(skill.description for skill in skills)
    return {skill for skill in skills if descriptions[skill.description] > 1}


def _digest(skill: Skill, *, shared: bool) -> str | None:
    try:
        return None if skill.entry.fetched_on_demand else skill.digest(shared=shared)
    except SkillError:
        return None


def shadow_notice(loser: Skill, holder: Skill) -> Diagnostic:
    message = (
        f"{quoted(loser.name)} at {loser.location} is shadowed by {holder.location} ({holder.source}). "
        f"It is still reachable as {quoted(loser.qualified_name)}."
    )
    return report("shadowed", message, path=loser.location, skill=loser.name)


def clashes(skills: Iterable[Skill]) -> Iterator[Diagnostic]:
    """The `shadowed` warnings that a resolver with these skills would give."""
    by_name: dict[str, list[Skill]] = {}
    for skill in sorted(skills, key=precedence):
        by_name.setdefault(name_key(skill.name), []).append(skill)
    for rivals in by_name.values():
        holder, *others = with_statuses(rivals, lambda skill: False) if len(rivals) > 1 else rivals
        yield from (shadow_notice(other, holder) for other in others if other.status == "shadowed")
