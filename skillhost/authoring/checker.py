"""From the targets of `skillhost check` to its findings: folders, single files, archives, wheels and sources."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Callable, Container, Iterable, Sequence
from pathlib import Path

import attrs

from skillhost._util import limits
from skillhost._util.text import name_key
from skillhost.authoring import costs, descriptions, references, targets, wheels
from skillhost.authoring.findings import Finding, with_excerpts
from skillhost.authoring.ignoring import IgnoreRule
from skillhost.authoring.one_skill import CheckedSkill, SkillChecker
from skillhost.config.loading import Config, Layer
from skillhost.diagnostics.diagnostic import Diagnostic, report
from skillhost.errors import SkillError, SourceError
from skillhost.hooks.contributions import Source
from skillhost.hooks.registry import PluginRegistry
from skillhost.library.filters import Filter
from skillhost.library.precedence import clashes
from skillhost.library.scan import copies_of, list_source
from skillhost.library.sources import OpenSource, SourceInput, Sources, close_source, open_source, redact
from skillhost.library.validation import as_warning
from skillhost.skills import manifest
from skillhost.skills.entries import SkillEntry
from skillhost.skills.skill import Origin, Skill

_ARCHIVES = (".skill", ".zip", ".tar.gz", ".tgz")


@attrs.frozen(kw_only=True)
class Options:
    """How a check is run. The fields are the options of `skillhost check`."""

    strict: bool = False
    ignore: Sequence[str] = ()
    filter: Filter = attrs.field(factory=Filter)
    fix: bool = False
    import_tools: bool = False
    on_progress: Callable[[str, int, int | None], object] = lambda description, completed, total: None
    """Is told what is being done, how many steps of that are done, and how many there are."""


class Checker:
    """Finds the skills that each target means, and checks them one by one and as a library."""

    def __init__(self, registry: PluginRegistry, ignored: Sequence[IgnoreRule], options: Options) -> None:
        self.findings: list[Finding] = []
        self.checked: set[str] = set()
        """The location of each manifest that was read."""
        self.skill_checker = SkillChecker(registry, ignored)
        self._registry = registry
        self._options = options
        self._open_sources = contextlib.ExitStack()
        self._known_names: set[str] = set()
        """The names of all skills that were found, including the filtered and the broken ones."""
        self._files_outside_skills: list[str] = []

    def run(self, given: Iterable[SourceInput], project: Sequence[Layer]) -> None:
        """Check the targets. Together they count as one library, except that each wheel stands alone.

        Args:
            given: Folders, files, wheels, archives, source strings, and `Skill` or `Source` objects.
            project: The config files of the repositories that the targets lie in.
        """
        distinct = dict.fromkeys(os.fspath(target) if isinstance(target, os.PathLike) else target for target in given)
        with self._open_sources, contextlib.closing(self.skill_checker):
            self._check_together([skill for target in distinct for skill in self._check_target(target, project)])
        if not self.checked:  # otherwise they are just the other files of a commit, passed by a pre-commit hook
            for path in self._files_outside_skills:
                self.add([report("no-skills", "The file belongs to no skill.", path=path)])

    def add(self, diagnostics: Iterable[Diagnostic]) -> None:
        """Record these as findings."""
        self.findings += with_excerpts(diagnostics)

    def _check_target(self, target: str | Skill | Source, project: Sequence[Layer]) -> list[CheckedSkill]:
        if not isinstance(target, str) or not os.path.exists(target):
            return self._check_source(open_source(self._registry, target))
        if os.path.isdir(target):
            return self._check_folder(target, project)
        if target.lower().endswith(".whl"):
            self._check_wheel(os.path.abspath(target))
            return []
        entry = targets.skill_containing(target)
        if target.lower().endswith(_ARCHIVES) and not (entry and targets.is_asset(target, entry)):
            return self._check_archive(os.path.abspath(target))
        if entry:
            return self._check_all([entry], Origin(target), target, is_editable=True)
        self._files_outside_skills.append(os.path.abspath(target))
        return []

    def _check_together(self, checked: list[CheckedSkill]) -> None:
        self._options.on_progress("Comparing skills", 0, None)
        self.add(descriptions.description_problems(skill for skill, _ in checked))
        self.add(references.missing_skills(checked, self._known_names))

    def _check_folder(self, path: str, project: Sequence[Layer]) -> list[CheckedSkill]:
        """Checking a project's folder also checks the sources in its config. They are opened without the network."""
        folder = Path(os.path.realpath(path))
        items = targets.skills_under(path)
        config = Config(tuple(layer for layer in project if layer.path and layer.path.parent == folder))
        if not any(layer.names("skills", "sources") for layer in config.layers):
            return self._check_all(items, Origin(path), str(folder), is_editable=True)
        sources = Sources(self._registry)
        self._open_sources.callback(sources.close)
        sources.follow(config)
        self.add(sources.problems)
        configured = [(opened.origin, list_source(opened, None)) for opened in sources.ranked()]
        copies = self._check_copies(folder)
        items = [item for item in items if not (isinstance(item, SkillEntry) and item.location in copies)]
        checked = self._check_all(items, Origin(path), str(folder), is_editable=True, may_be_empty=True)
        for origin, listing in configured:
            items = [*listing.entries.values(), *listing.notes, *filter(None, [listing.failure])]
            checked += self._check_all(items, origin, origin.label, may_be_empty=True)
        if not (self.checked or sources.problems or any(listing.notes for _, listing in configured)):
            self.add([_no_skills(str(folder))])
        return checked

    def _check_copies(self, folder: Path) -> set[str]:
        """Report the copies made by `sync` that were edited, and return where all are. Their originals are checked."""
        with_copies = [source for source in self._registry.contributions(Source) if source.copies]
        opened = [OpenSource(source, Origin(source.name), must_work=False) for source in with_copies]
        for source in opened:
            notes = list_source(source, None).notes
            self.add(note for note in notes if note.path and Path(note.path).is_relative_to(folder))
        return copies_of(opened)

    def _check_archive(self, path: str) -> list[CheckedSkill]:
        """skillhost-remote opens an archive of any number of skills. Without that plugin, an archive is one skill."""
        try:
            with contextlib.suppress(SourceError):  # if the archive is at fault, `from_archive` says how
                return self._check_source(open_source(self._registry, path))
            with open(path, "rb") as file:
                entry = Skill.from_archive(file.read(limits.SKILL_BYTES), max_bytes=limits.SKILL_BYTES).entry
        except SkillError as error:
            self.add(attrs.evolve(found, path=path) for found in error.diagnostics)
            return []
        entry.location = f"{path}/{entry.folder_name}"
        return self._check_all([entry], Origin(path), path)

    def _check_source(self, source: Source) -> list[CheckedSkill]:
        self._open_sources.callback(close_source, source)
        origin = Origin(redact(source.label or source.name), remote=source.remote)
        listing = list_source(OpenSource(source, origin, must_work=True), None)
        # The location of a skill in memory is just "<name>", so a second one of that name would be skipped.
        self.checked -= {entry.manifest_location for entry in listing.entries.values() if not entry.folder}
        return self._check_all([*listing.entries.values(), *listing.notes], origin, origin.label)

    def _check_wheel(self, wheel: str) -> None:
        first_new = len(self.findings)
        with tempfile.TemporaryDirectory(prefix="skillhost-") as temporary:
            root = Path(os.path.realpath(temporary))
            if refusal := wheels.unpack(wheel, root):
                self.add([refusal])
            else:
                self._check_unpacked(wheel, root)
        self.findings[first_new:] = [_in_wheel(finding, root, wheel) for finding in self.findings[first_new:]]

    def _check_unpacked(self, wheel: str, root: Path) -> None:
        items = targets.skills_under(root)
        folders = [Path(item.location) for item in items if isinstance(item, SkillEntry)]
        empty_packs = list(wheels.empty_packs(root, folders))
        self.add(empty_packs)
        if empty_packs and not folders:
            return  # those findings already say that there is no skill
        sys.path.insert(0, str(root))  # a pack's tools may import the package that they ship in
        try:
            checked = self._check_all(items, Origin(wheel), str(root))
        finally:
            sys.path.remove(str(root))
        self._check_together(checked)
        for skill, _ in checked:
            self.add(wheels.missing_files(skill, root))

    def _check_all(
        self,
        items: Sequence[SkillEntry | Diagnostic],
        origin: Origin,
        where: str,
        *,
        is_editable: bool = False,
        may_be_empty: bool = False,
    ) -> list[CheckedSkill]:
        """Check what one target holds, and return the skills that can be read."""
        entries = [item for item in items if isinstance(item, SkillEntry)]
        scan_notes = [item for item in items if isinstance(item, Diagnostic)]
        if not (entries or may_be_empty):
            self.add([_no_skills(where)])
        self._known_names.update(entry.folder_name for entry in entries)
        entries = self._filtered(entries, origin)
        checked = []
        for done, entry in enumerate(entries):
            self._options.on_progress("Checking skills", done, len(entries))
            if skill := self._check_entry(entry, origin, fix=is_editable and self._options.fix):
                checked.append(skill)
        self.add(note for note in scan_notes if not note.skill or self._options.filter.admits(note.skill))
        for entry in self._filtered(filter(None, map(targets.skipped_skill, scan_notes)), origin):
            self._check_skipped(entry, origin)
        skills = [skill for skill, _ in checked]
        self._known_names.update(skill.name for skill in skills)
        self.add(clashes(skills))
        self.add(costs.catalog_cuts(skills, where))
        return checked

    def _filtered(self, entries: Iterable[SkillEntry], origin: Origin) -> list[SkillEntry]:
        if self._options.filter.is_empty:
            return list(entries)
        skills = [Skill(manifest.read(entry).name, {}, entry, origin) for entry in entries]
        taken = {name_key(skill.name) for skill in skills}
        return [skill.entry for skill in skills if self._options.filter.admits(*_names_of(skill, taken))]

    def _check_entry(self, entry: SkillEntry, origin: Origin, *, fix: bool) -> CheckedSkill | None:
        if entry.manifest_location in self.checked:
            return None
        self.checked.add(entry.manifest_location)
        if fix:
            self.add(self.skill_checker.repair(entry, origin))
        checked, problems = self.skill_checker.check(entry, origin, import_tools=self._options.import_tools)
        self.add(problems)
        return checked

    def _check_skipped(self, entry: SkillEntry, origin: Origin) -> None:
        """A skill that no resolver would load may be a template or a test's sample, so its errors are warnings."""
        if entry.manifest_location not in self.checked:
            self.checked.add(entry.manifest_location)
            _, problems = self.skill_checker.check(entry, origin, import_tools=False)
            self.add(map(as_warning, problems))


def _no_skills(where: str) -> Diagnostic:
    return report("no-skills", "There is no SKILL.md or skill.json here.", path=where)


def _names_of(skill: Skill, taken: Container[str]) -> list[str]:
    """What a filter may call the skill. As in a resolver, its folder's name counts only if no skill has that name."""
    names = [skill.name, skill.qualified_name]
    if name_key(skill.entry.folder_name) not in taken:
        names.append(skill.entry.folder_name)
    return names


def _in_wheel(finding: Finding, root: Path, wheel: str) -> Finding:
    """The finding with the wheel's path in place of the folder that it was unpacked into."""
    diagnostic = finding.diagnostic
    path = (diagnostic.path or wheel).replace(str(root), wheel)
    message = diagnostic.message.replace(str(root), wheel)
    return finding._replace(diagnostic=attrs.evolve(diagnostic, path=path, message=message))
