"""One immutable moment of a library: who wins each name, and what there is to say about the rest."""

import collections
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from operator import attrgetter
from typing import Any

import attrs

from skillhost._util.text import name_key, quoted
from skillhost.diagnostics.diagnostic import Diagnostic, report
from skillhost.errors import SkillError
from skillhost.library.scan import Listing, Row
from skillhost.library.validation import Validation
from skillhost.skills import manifest
from skillhost.skills.discovery import nested_skills
from skillhost.skills.entries import FolderEntry
from skillhost.skills.skill import Skill


class Snapshot:
    def __init__(
        self,
        listings: Sequence[Listing],
        disabled: Mapping[str, str],
        validation: Validation,
        edits: collections.Counter[str],
    ) -> None:
        self.listings = listings
        self.edits = edits
        """By name key, how often a skill's content or trust has been seen to change in place."""
        self._validation = validation
        self.winners: dict[str, Skill] = {}
        """By name key; the disabled are among them, with that status."""
        self.contested: dict[str, list[Skill]] = {}
        """For each name that several skills have, all of them, from the highest precedence down."""
        self.packaged: list[Skill] = []
        self.answers: dict[object, Any] = {}
        """What views have worked out about these skills, for other views to use."""
        winners = self.winners
        for row in self.rows():
            if skill := row.skill:
                key = name_key(skill.name)
                if (holder := winners.setdefault(key, skill)) is not skill:
                    self.contested.setdefault(key, [holder]).append(skill)
                if manifest.is_packaged(row.entry):
                    self.packaged.append(skill)
        for key, rivals in self.contested.items():
            rivals.sort(key=_precedence)
            winners[key] = rivals[0]
        # It is a name that is disabled, or a project could switch off the host's skill to put its own in its place.
        named = disabled.keys() & winners.keys()
        for key in named | {key for folder in disabled.keys() - named for key in self.by_folder.get(folder, ())}:
            off = [attrs.evolve(skill, status="disabled") for skill in self.contenders(key)]
            winners[key] = off[0]
            if len(off) > 1:
                self.contested[key] = off

    def rows(self) -> Iterator[Row]:
        for listing in self.listings:
            yield from listing.rows.values()

    def contenders(self, key: str) -> list[Skill]:
        return self.contested.get(key) or ([self.winners[key]] if key in self.winners else [])

    def is_contested(self, key: str) -> bool:
        """Whether skills that differ have this name."""
        return key in self.contested and len(_distinct(self.contested[key])) > 1

    @cached_property
    def enabled(self) -> list[Skill]:
        """In `listing_order`."""
        skills = sorted((s for s in self.winners.values() if s.status == "enabled"), key=attrgetter("name"))
        return sorted(skills, key=attrgetter("origin.rank"), reverse=True)

    @cached_property
    def by_folder(self) -> dict[str, list[str]]:
        """From a folder's name to the name keys of the skills in such folders."""
        index: dict[str, list[str]] = {}
        for row in self.rows():
            if row.skill:
                index.setdefault(name_key(row.entry.folder_name), []).append(name_key(row.skill.name))
        return index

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
        # A refused SKILL.md may be a category's index, with real skills below it.
        refused = [row.entry for row in self.rows() if row.reading[1] is None and isinstance(row.entry, FolderEntry)]
        listed = {row.entry.manifest_location for row in self.rows()} if refused else set()
        found += [note for note in nested_skills(refused) if note.path not in listed]
        return list(dict.fromkeys(found))  # one folder may be reached through two sources


def shadowed(winner: Skill, rivals: list[Skill]) -> list[Skill]:
    """The losers of a name, each with a qualified name of its own. Identical copies are folded away."""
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
            yield from (shadow_notice(loser, winner) for loser in shadowed(winner, rivals))


def shadow_notice(loser: Skill, winner: Skill) -> Diagnostic:
    message = (
        f"{quoted(loser.name)} at {loser.location} is shadowed by {winner.location} ({winner.source}). "
        f"It is still reachable as {quoted(loser.qualified_name)}."
    )
    return report("shadowed", message, path=loser.location, skill=loser.name)


def listing_order(skill: Skill) -> tuple[int, str]:
    """From the highest precedence down, and by name within a source."""
    return -skill.origin.rank, skill.name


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
