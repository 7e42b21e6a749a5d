"""One run of `skillhost check`."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Container, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import attrs

from skillhost._util import limits
from skillhost._util.text import name_key
from skillhost.activation.trust import Trust
from skillhost.authoring import costs, descriptions, fixing, references, targets, validator_fixes, wheels
from skillhost.authoring.ignoring import Ignored
from skillhost.config.loading import Config, Layer
from skillhost.diagnostics.diagnostic import Diagnostic, describe, report
from skillhost.errors import SkillError, SourceError
from skillhost.hooks.contributions import Source
from skillhost.hooks.registry import PluginRegistry
from skillhost.library.filters import Filter
from skillhost.library.gate import Gate
from skillhost.library.precedence import clashes
from skillhost.library.scan import copies_of, list_source
from skillhost.library.sources import OpenSource, SourceInput, Sources, close_source, open_source, redact
from skillhost.library.validation import as_warning
from skillhost.skills import manifest
from skillhost.skills.entries import SkillEntry
from skillhost.skills.skill import Origin, Skill

_EXCERPT_BYTES = 1000
_ARCHIVES = (".skill", ".zip", ".tar.gz", ".tgz")


class Finding(NamedTuple):
    """A diagnostic, with the line of the file that it is about."""

    diagnostic: Diagnostic
    excerpt: str | None


class Checker:
    """Checks skills with a resolver's parts, but reads each one whole and runs every validator on it.

    After `run`, `findings` has the problems, `checked` the manifests that were read and `fixed` those rewritten.
    """

    def __init__(
        self, registry: PluginRegistry, filter: Filter, ignored: Sequence[Ignored], *, fix: bool, import_tools: bool
    ) -> None:
        self.findings: list[Finding] = []
        self.checked: set[str] = set()
        self.fixed: list[str] = []
        self._registry = registry
        self._filter = filter
        self._ignored = ignored
        self._fix = fix
        self._imports_tools = import_tools
        # Asking for the import is the author's consent to run local code; remote code still needs stored trust.
        self._gate = Gate(registry, Trust(None))
        self._open = contextlib.ExitStack()
        self._known_names: set[str] = set()
        """Of every skill that was found, be it filtered out or broken."""
        self._ownerless: list[str] = []

    def run(self, given: Iterable[SourceInput], project: Sequence[Layer]) -> None:
        """Check each folder, file, wheel, archive or source. Together they are one library, but for a wheel.

        `project` has the config files of the repositories that they lie in.
        """
        as_text = (os.fspath(target) if isinstance(target, os.PathLike) else target for target in given)
        with self._open, contextlib.closing(self._gate):
            skills = [skill for target in dict.fromkeys(as_text) for skill in self._check_target(target, project)]
            self._check_together(skills)
        if not self.checked:  # otherwise they are just the other files of a commit
            self.add(report("no-skills", "The file belongs to no skill.", path=path) for path in self._ownerless)

    def _check_target(self, target: str | Skill | Source, project: Sequence[Layer]) -> list[Skill]:
        if not isinstance(target, str) or not os.path.exists(target):
            return self._check_source(open_source(self._registry, target))
        if os.path.isdir(target):
            return self._check_folder(target, project)
        if target.lower().endswith(".whl"):
            self._check_wheel(os.path.abspath(target))
            return []
        entry = targets.owner(target)
        if target.lower().endswith(_ARCHIVES) and not (entry and targets.is_among_files(target, entry)):
            return self._check_archive(os.path.abspath(target))
        if entry:
            return self._check_all([entry], Origin(target), target, fix=self._fix)
        self._ownerless.append(os.path.abspath(target))
        return []

    def _check_together(self, skills: list[Skill]) -> None:
        self.add(descriptions.description_problems(skills))
        self.add(references.missing_skills(skills, self._known_names))

    def add(self, diagnostics: Iterable[Diagnostic]) -> None:
        """A line with a secret is quoted for none of these findings, since the output may be a build's log."""
        diagnostics = list(diagnostics)
        secret_lines = {(found.path, found.line) for found in diagnostics if found.sensitive}
        lines_by_path: dict[str, list[bytes]] = {}
        for found in diagnostics:
            is_secret = (found.path, found.line) in secret_lines
            self.findings.append(Finding(found, None if is_secret else _excerpt(found, lines_by_path)))

    def _check_folder(self, path: str, project: Sequence[Layer]) -> list[Skill]:
        """A project's folder stands for the sources in its config too, which are opened without the network."""
        folder = Path(os.path.realpath(path))
        items = targets.under(path)
        config = Config(tuple(layer for layer in project if layer.path and layer.path.parent == folder))
        if not any(layer.names("skills", "sources") for layer in config.layers):
            return self._check_all(items, Origin(path), str(folder), fix=self._fix)
        sources = Sources(self._registry)
        self._open.callback(sources.close)
        sources.follow(config)
        self.add(sources.problems)
        configured = [(opened.origin, list_source(opened, None)) for opened in sources.ranked()]
        copies = self._check_copies(folder)
        items = [item for item in items if not (isinstance(item, SkillEntry) and item.location in copies)]
        skills = self._check_all(items, Origin(path), str(folder), fix=self._fix, may_be_empty=True)
        for origin, listing in configured:
            listed: list[SkillEntry | Diagnostic] = [
                *listing.entries.values(),
                *listing.notes,
                *filter(None, [listing.failure]),
            ]
            skills += self._check_all(listed, origin, origin.label, fix=False, may_be_empty=True)
        if not (self.checked or sources.problems or any(listing.notes for _, listing in configured)):
            self.add([_no_skills(str(folder))])
        return skills

    def _check_copies(self, folder: Path) -> set[str]:
        """Where `sync` has put copies, which are checked through their originals. An edited one is reported."""
        copying = [source for source in self._registry.contributions(Source) if source.copies]
        keepers = [OpenSource(source, Origin(source.name), must_work=False) for source in copying]
        for keeper in keepers:
            notes = list_source(keeper, None).notes
            self.add(note for note in notes if note.path and Path(note.path).is_relative_to(folder))
        return copies_of(keepers)

    def _check_archive(self, path: str) -> list[Skill]:
        """skillhost-remote opens an archive of any number of skills. Without it, an archive is one skill."""
        try:
            with contextlib.suppress(SourceError):  # if the archive is at fault, the reading below says how
                return self._check_source(open_source(self._registry, path))
            with open(path, "rb") as file:
                entry = Skill.from_archive(file.read(limits.SKILL_BYTES), max_bytes=limits.SKILL_BYTES).entry
        except SkillError as error:
            self.add(attrs.evolve(found, path=path) for found in error.diagnostics)
            return []
        entry.location = f"{path}/{entry.folder_name}"
        return self._check_all([entry], Origin(path), path, fix=False)

    def _check_source(self, source: Source) -> list[Skill]:
        self._open.callback(close_source, source)
        origin = Origin(redact(source.label or source.name), remote=source.remote)
        listing = list_source(OpenSource(source, origin, must_work=True), None)
        # A skill from text is at "<name>", so a second of that name would pass for checked.
        self.checked -= {entry.manifest_location for entry in listing.entries.values() if not entry.folder}
        return self._check_all([*listing.entries.values(), *listing.notes], origin, origin.label, fix=False)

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
        items = targets.under(root)
        folders = [Path(item.location) for item in items if isinstance(item, SkillEntry)]
        empty_packs = list(wheels.empty_packs(root, folders))
        self.add(empty_packs)
        if empty_packs and not folders:
            return  # they say already that there is no skill
        sys.path.insert(0, str(root))  # a pack's tools may import the package that they ship in
        try:
            skills = self._check_all(items, Origin(wheel), str(root), fix=False)
        finally:
            sys.path.remove(str(root))
        self._check_together(skills)
        for skill in skills:
            self.add(wheels.missing_files(skill, root))

    def _check_all(
        self,
        items: Sequence[SkillEntry | Diagnostic],
        origin: Origin,
        where: str,
        *,
        fix: bool,
        may_be_empty: bool = False,
    ) -> list[Skill]:
        """Check what one path holds, and return the skills that can be read."""
        entries = [item for item in items if isinstance(item, SkillEntry)]
        scan_notes = [item for item in items if isinstance(item, Diagnostic)]
        if not (entries or may_be_empty):
            self.add([_no_skills(where)])
        self._known_names.update(entry.folder_name for entry in entries)
        skills = []
        for entry in self._filtered(entries, origin):
            if skill := self._check_entry(entry, origin, fix=fix):
                skills.append(skill)
        self.add(note for note in scan_notes if not note.skill or self._filter.admits(note.skill))
        passed_over = filter(None, map(targets.passed_over, scan_notes))
        for entry in self._filtered(passed_over, origin):
            self._check_entry(entry, origin, fix=False, loads=False)
        self._known_names.update(skill.name for skill in skills)
        self.add(clashes(skills))
        self.add(costs.catalog_cuts(skills, where))
        return skills

    def _filtered(self, entries: Iterable[SkillEntry], origin: Origin) -> list[SkillEntry]:
        if self._filter.is_empty:
            return list(entries)
        skills = [Skill(manifest.read(entry).name, {}, entry, origin) for entry in entries]
        taken = {name_key(skill.name) for skill in skills}
        return [skill.entry for skill in skills if self._filter.admits(*_names_of(skill, taken))]

    def _check_entry(self, entry: SkillEntry, origin: Origin, *, fix: bool, loads: bool = True) -> Skill | None:
        """One that no resolver `loads` may be a template or a test's sample, so its errors are only warnings."""
        if entry.manifest_location in self.checked:
            return None
        self.checked.add(entry.manifest_location)
        if fix:
            self._repair(entry)
            self._apply_validators_fixes(entry, origin)
        parsed = manifest.read(entry, whole=True)
        found = manifest.diagnostics(entry, parsed)
        skill = None if parsed.fields is None else Skill(parsed.name, parsed.fields, entry, origin)
        if skill:
            try:
                _ = skill.body  # both raise for a skill that cannot be read
                skill.files()
                found += self._gate.validation.run(self._gate.validation.every, skill)
                if loads and self._imports_tools:
                    found += self._tool_problems(skill)
            except SkillError as error:
                found += error.diagnostics
                skill = None
        self.add(found if loads else map(as_warning, found))
        return skill

    def _repair(self, entry: SkillEntry) -> None:
        try:
            if fixing.fix(entry):
                self.fixed.append(entry.manifest_location)
        except OSError as error:
            self.add([report("fix-failed", f"Cannot write it: {manifest.cause(error)}.", path=entry.manifest_location)])

    def _apply_validators_fixes(self, entry: SkillEntry, origin: Origin) -> None:
        """Each validator sees the skill as the one before it left it."""
        validation = self._gate.validation
        for validator in (validator for validator in validation.every if validator.fix):
            parsed = manifest.read(entry, whole=True)
            if parsed.fields is None or entry.folder is None:
                return
            skill = Skill(parsed.name, parsed.fields, entry, origin)
            found = (found for found in validation.run([validator], skill) if found.code != "validator-crashed")
            if all(any(rule.covers(diagnostic) for rule in self._ignored) for diagnostic in found):
                continue
            try:
                self.fixed += map(str, validator_fixes.apply(validator, skill))
            except (Exception, SystemExit) as error:
                provider = self._registry.provider(validator)
                message = f"The repair by {validator.name} of {provider} was not made: {describe(error)}."
                self.add([report("fix-failed", message, path=skill.location, skill=skill.name, provider=provider)])

    def _tool_problems(self, skill: Skill) -> list[Diagnostic]:
        with contextlib.redirect_stdout(sys.stderr):
            problems = list(self._gate.activate(skill).problems)
            if withheld := self._gate.withheld(skill):
                problems.append(withheld)
        return [attrs.evolve(problem, severity="error") for problem in problems]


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


def _excerpt(diagnostic: Diagnostic, lines_by_path: dict[str, list[bytes]]) -> str | None:
    path = diagnostic.path
    if not (path and diagnostic.line):
        return None
    if path not in lines_by_path:
        lines_by_path[path] = _lines_of(path)
    lines = lines_by_path[path]
    if not 0 < diagnostic.line <= len(lines):
        return None
    return lines[diagnostic.line - 1][:_EXCERPT_BYTES].decode("utf-8-sig", "replace")


def _lines_of(path: str) -> list[bytes]:
    with contextlib.suppress(OSError):
        if os.path.isfile(path) and os.path.getsize(path) <= limits.SKILL_FILE_BYTES:
            return Path(path).read_bytes().splitlines()
    return []
