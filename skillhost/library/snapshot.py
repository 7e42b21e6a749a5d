"""One immutable moment of a library: who wins each name, and what there is to say about the rest."""

import collections
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import attrs

from skillhost import manifest
from skillhost.diagnostics import Diagnostic, report
from skillhost.errors import SkillError
from skillhost.library.scan import Listing, Row
from skillhost.library.validation import Validation
from skillhost.skill import Skill
from skillhost.text import name_key, quoted


class Snapshot:
    def __init__(self, listings: Sequence[Listing], disabled: Mapping[str, str], validation: Validation) -> None:
        self.listings = listings
        self._validation = validation
        self.winners: dict[str, Skill] = {}
        """By name key; the disabled are among them, with that status."""
        self._rivals: dict[str, list[Skill]] = {}
        self.packaged: list[Skill] = []
        winners = self.winners
        for row in self.rows():
            if skill := row.skill:
                key = name_key(skill.name)
                if (holder := winners.setdefault(key, skill)) is not skill:
                    self._rivals.setdefault(key, [holder]).append(skill)
                if manifest.is_packaged(row.entry):
                    self.packaged.append(skill)
        for key, rivals in self._rivals.items():
            rivals.sort(key=_precedence)
            winners[key] = rivals.pop(0)
        for key in disabled.keys() & winners.keys():
            winners[key] = attrs.evolve(winners[key], status="disabled")
        self._shadowed: dict[str, list[Skill]] = {}

    def rows(self) -> Iterator[Row]:
        for listing in self.listings:
            yield from listing.rows.values()

    @cached_property
    def enabled(self) -> list[Skill]:
        """From the highest precedence down, and by name within a source."""
        return in_precedence_order([skill for skill in self.winners.values() if skill.status == "enabled"])

    @cached_property
    def by_folder(self) -> dict[str, list[Skill]]:
        index: dict[str, list[Skill]] = {}
        for skill in self.winners.values():
            index.setdefault(name_key(skill.entry.folder_name), []).append(skill)
        return index

    def shadowed(self, key: str) -> list[Skill]:
        """The losers of a name, each with a qualified name of its own. Identical copies are folded away."""
        if key in self._rivals and key not in self._shadowed:
            self._shadowed[key] = _losers(self.winners[key], self._rivals[key])
        return self._shadowed.get(key, [])

    def all_shadowed(self) -> list[Skill]:
        return [skill for key in self._rivals for skill in self.shadowed(key)]

    @cached_property
    def diagnostics(self) -> list[Diagnostic]:
        found: list[Diagnostic] = []
        for listing in self.listings:
            found += [*filter(None, [listing.failure]), *listing.notes]
        for row in self.rows():
            if row.reading[2]:
                found += manifest.diagnostics(row.entry, row.reading)
            found += row.findings
            if row.skill:
                found += self._validation.run(self._validation.advisory, row.skill)
        found += [shadow_notice(skill, self.winners[name_key(skill.name)]) for skill in self.all_shadowed()]
        return list(dict.fromkeys(found))  # one folder may be reached through two sources


def _losers(winner: Skill, rivals: list[Skill]) -> list[Skill]:
    losers: list[Skill] = []
    taken = {winner.qualified_name}
    for skill in _distinct([winner, *rivals])[1:]:
        prefix = skill.qualified_name.removesuffix(f":{skill.name}")
        choices = (prefix, skill.entry.id, f"{prefix}/{skill.entry.id}", f"{prefix}~{len(losers) + 2}")
        alias = next(name for choice in choices if (name := f"{choice}:{skill.name}") not in taken)
        taken.add(alias)
        losers.append(attrs.evolve(skill, status="shadowed", alias=alias))
    return losers


def _distinct(skills: list[Skill]) -> list[Skill]:
    """The first of each set of identical copies. Files are read only where the descriptions do not tell."""
    places: dict[object, Skill] = {}
    for skill in skills:
        places.setdefault(skill.entry.folder or skill, skill)
    descriptions = collections.Counter(skill.description for skill in places.values())
    contents: dict[object, Skill] = {}
    for skill in places.values():
        contents.setdefault(_content(skill) if descriptions[skill.description] > 1 else skill, skill)
    return list(contents.values())


def clashes(skills: list[Skill]) -> Iterator[Diagnostic]:
    """What a resolver with these skills would say of the names that they share."""
    by_name: dict[str, list[Skill]] = {}
    for skill in sorted(skills, key=_precedence):
        by_name.setdefault(name_key(skill.name), []).append(skill)
    for winner, *rivals in by_name.values():
        if rivals:
            yield from (shadow_notice(loser, winner) for loser in _losers(winner, rivals))


def shadow_notice(loser: Skill, winner: Skill) -> Diagnostic:
    message = (
        f"{quoted(loser.name)} at {loser.location} is shadowed by {winner.location} ({winner.source}). "
        f"It is still reachable as {quoted(loser.qualified_name)}."
    )
    return report("shadowed", message, path=loser.location, skill=loser.name)


def in_precedence_order(skills: list[Skill]) -> list[Skill]:
    skills.sort(key=lambda skill: skill.name)
    skills.sort(key=lambda skill: skill.origin.rank, reverse=True)
    return skills


def _precedence(skill: Skill) -> tuple[int, bool, int, str]:
    """Within a source: the one named like its folder, then the shallowest, then by path."""
    entry = skill.entry
    return -skill.origin.rank, name_key(entry.folder_name) != name_key(skill.name), entry.id.count("/"), entry.id


def _content(skill: Skill) -> object:
    if skill.entry.frontmatter is not None:
        return skill  # comparing would fetch it
    try:
        return skill.digest()
    except SkillError:
        return skill
