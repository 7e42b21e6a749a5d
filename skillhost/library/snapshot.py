"""One library's skills at one moment, indexed by name. A snapshot never changes; a refresh makes a new one."""

import collections
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Any

from skillhost._util.text import name_key, quoted
from skillhost._util.threads import cached_property
from skillhost.diagnostics.diagnostic import Diagnostic, report
from skillhost.library import freshness
from skillhost.library.precedence import are_from_several_plugins, distinct, precedence
from skillhost.library.scan import ScannedSkill, SourceScan
from skillhost.library.validation import Validation
from skillhost.skills import manifest
from skillhost.skills.discovery import nested_skills
from skillhost.skills.entries import FolderEntry, SkillEntry
from skillhost.skills.skill import Skill


class Snapshot:
    """The skills that passed validation, before any filter. They are indexed by their *normal name*, from `name_key`.

    Skills that share a name are called its *rivals*.
    """

    def __init__(self, scans: Sequence[SourceScan], validation: Validation, edits: collections.Counter[str]) -> None:
        self.scans = scans
        self.edits = edits
        """By name, how often a skill's content or trust has been seen to change in place."""
        self.answers: dict[object, Any] = {}
        """Results that took reading a skill's files, cached here so that all views share them."""
        self.first_by_name: dict[str, Skill] = {}
        """The skill of the highest precedence for each name."""
        self._validation = validation
        self._watched: dict[SkillEntry, freshness.Version] = {}
        self._diagnostics: list[Diagnostic] | None = None
        self._source_keys = {scan.opened.origin.key for scan in scans}
        self._shared_names: dict[str, list[Skill]] = {}
        for skill in self._skills():
            normal_name = name_key(skill.name)
            first = self.first_by_name.setdefault(normal_name, skill)
            if first is not skill:
                self._shared_names.setdefault(normal_name, [first]).append(skill)
        for normal_name, rivals in self._shared_names.items():
            rivals.sort(key=precedence)
            self.first_by_name[normal_name] = rivals[0]

    def _scanned(self) -> Iterator[ScannedSkill]:
        for scan in self.scans:
            yield from scan.skills.values()

    def _skills(self) -> list[Skill]:
        return [scanned.skill for scan in self.scans for scanned in scan.skills.values() if scanned.skill]

    def owns(self, skill: Skill) -> bool:
        return skill.origin.key in self._source_keys

    def watch(self, skill: Skill) -> None:
        """Note the state of a skill's files. Call it before caching a result that depends on them."""
        if skill.entry not in self._watched and not skill.entry.fetched_on_demand:
            self._watched[skill.entry] = freshness.files_version(skill.entry, None)

    def recheck(self) -> bool:
        """Whether the watched files are unchanged, so that this snapshot's cached results outlast a refresh."""
        self._diagnostics = None  # an advisory validator may read any file
        for entry, earlier in self._watched.copy().items():
            self._watched[entry] = freshness.files_version(entry, earlier)
            if self._watched[entry].id != earlier.id:
                return False
        return True

    def rivals(self, normal_name: str) -> list[Skill]:
        """The skills that have a name, from the highest precedence down."""
        if normal_name in self._shared_names:
            return self._shared_names[normal_name]
        return [self.first_by_name[normal_name]] if normal_name in self.first_by_name else []

    def names_in_several_plugins(self) -> list[str]:
        return [normal_name for normal_name, rivals in self._shared_names.items() if are_from_several_plugins(rivals)]

    def is_contested(self, normal_name: str) -> bool:
        """Whether skills that differ have this name."""
        return normal_name in self._shared_names and len(distinct(self._shared_names[normal_name])) > 1

    @cached_property
    def in_listing_order(self) -> list[Skill]:
        """The first skill of each name. Two plain sorts are several times faster than one by `listing_order`."""
        by_name = sorted(self.first_by_name.values(), key=attrgetter("name"))
        return sorted(by_name, key=attrgetter("origin.rank"), reverse=True)

    @cached_property
    def packaged(self) -> list[Skill]:
        """The skills that a skill.json defines."""
        return [skill for skill in self._skills() if skill.entry.manifest != "SKILL.md" and skill.packaged]

    @cached_property
    def by_folder(self) -> dict[str, list[Skill]]:
        """From a folder's name to the skills in such folders."""
        index: dict[str, list[Skill]] = {}
        for skill in self._skills():
            index.setdefault(name_key(skill.entry.folder_name), []).append(skill)
        return index

    @cached_property
    def by_prefix(self) -> dict[str, list[Skill]]:
        """From the prefix of a qualified name, such as an agent plugin's name, to the skills that have it."""
        index: dict[str, list[Skill]] = {}
        for skill in self._skills():
            prefix = name_key(skill.qualified_name.removesuffix(f":{skill.name}"))
            outermost, _, _ = prefix.partition(":")
            for normal_name in {prefix, outermost}:
                index.setdefault(normal_name, []).append(skill)
        return index

    @cached_property
    def refused(self) -> dict[str, list[Skill]]:
        """By name, a stand-in with no frontmatter for each skill that is broken or that a validator refuses."""
        index: dict[str, list[Skill]] = {}
        for scan in self.scans:
            for scanned in scan.skills.values():
                if scanned.skill is None:
                    stand_in = Skill(scanned.parsed.name, {}, scanned.entry, scan.opened.origin)
                    index.setdefault(name_key(stand_in.name), []).append(stand_in)
        return index

    @property
    def diagnostics(self) -> list[Diagnostic]:
        found = self._diagnostics
        if found is None:
            found = self._diagnostics = self._gather_diagnostics()
        return found

    def _gather_diagnostics(self) -> list[Diagnostic]:
        from skillhost.library.search.bodies import unsearched_bodies

        found: list[Diagnostic] = []
        for scan in self.scans:
            found += filter(None, [scan.listing.failure, *scan.listing.notes])
        for scanned in self._scanned():
            found += self._diagnostics_of(scanned)
        found += self._skills_below_broken_files()
        found += unsearched_bodies(self.scans)
        return list(dict.fromkeys(found))  # one folder may be reached through two sources

    def _diagnostics_of(self, scanned: ScannedSkill) -> Iterator[Diagnostic]:
        skill = scanned.skill
        if scanned.parsed.problems:
            name = skill.name if skill else scanned.parsed.name
            yield from manifest.diagnostics(scanned.entry, manifest.ParsedManifest(name, None, scanned.parsed.problems))
        yield from scanned.findings
        if skill and scanned.is_last_good:
            message = f"{quoted(skill.name)} stays on offer as it was before its {skill.entry.manifest} broke."
            yield report("last-good-version", message, path=skill.location, skill=skill.name)
        elif skill:
            yield from self._validation.run(self._validation.advisory, skill)

    def _skills_below_broken_files(self) -> list[Diagnostic]:
        """A note for each skill below a broken SKILL.md, which may be no more than a category's index."""
        entries = [scanned.entry for scanned in self._scanned() if scanned.parsed.fields is None]
        broken = [entry for entry in entries if isinstance(entry, FolderEntry)]
        if not broken:
            return []
        listed = {scanned.entry.manifest_location for scanned in self._scanned()}
        return [note for note in nested_skills(broken) if note.path not in listed]
