"""One run of `skillhost check`."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Container, Iterable
from pathlib import Path
from typing import NamedTuple

import attrs

from skillhost._util import limits
from skillhost._util.text import name_key
from skillhost.activation.trust import Trust
from skillhost.authoring import fixing, targets, wheels
from skillhost.diagnostics.diagnostic import Diagnostic, report
from skillhost.errors import SkillError
from skillhost.hooks.registry import PluginRegistry
from skillhost.library.filters import Filter
from skillhost.library.gate import Gate
from skillhost.library.precedence import clashes
from skillhost.library.scan import list_source
from skillhost.library.sources import OpenSource, close_source, open_source, redact
from skillhost.library.validation import as_warning
from skillhost.skills import manifest
from skillhost.skills.entries import SkillEntry
from skillhost.skills.skill import Origin, Skill

_EXCERPT_BYTES = 1000


class Finding(NamedTuple):
    """A diagnostic, with the line of the file that it is about."""

    diagnostic: Diagnostic
    excerpt: str | None


class Checker:
    """Checks skills with a resolver's parts, but reads each one whole and runs every validator on it.

    After `run`, `findings` has the problems, `checked` the manifests that were read and `fixed` those rewritten.
    """

    def __init__(self, registry: PluginRegistry, filter: Filter, *, fix: bool, import_tools: bool) -> None:
        self.findings: list[Finding] = []
        self.checked: set[str] = set()
        self.fixed: list[str] = []
        self._registry = registry
        self._filter = filter
        self._fix = fix
        self._imports_tools = import_tools
        # Asking for the import is the author's consent to run local code; remote code still needs stored trust.
        self._gate = Gate(registry, Trust(None))

    def run(self, paths: Iterable[str]) -> None:
        """Check each folder, file, wheel or source string."""
        ownerless = []
        with contextlib.closing(self._gate):
            for path in dict.fromkeys(paths):
                if os.path.isdir(path):
                    self._check_all(targets.under(path), Origin(path), os.path.realpath(path), fix=self._fix)
                elif not os.path.isfile(path):
                    self._check_source(path)
                elif path.lower().endswith(".whl"):
                    self._check_wheel(os.path.abspath(path))
                elif entry := targets.owner(path):
                    self._check_all([entry], Origin(path), path, fix=self._fix)
                else:
                    ownerless.append(os.path.abspath(path))
        if not self.checked:  # otherwise they are just the other files of a commit
            self.add(report("no-skills", "The file belongs to no skill.", path=path) for path in ownerless)

    def add(self, diagnostics: Iterable[Diagnostic]) -> None:
        """A line with a secret is quoted for none of these findings, since the output may be a build's log."""
        diagnostics = list(diagnostics)
        secret_lines = {(found.path, found.line) for found in diagnostics if found.sensitive}
        lines_by_path: dict[str, list[bytes]] = {}
        for found in diagnostics:
            is_secret = (found.path, found.line) in secret_lines
            self.findings.append(Finding(found, None if is_secret else _excerpt(found, lines_by_path)))

    def _check_source(self, text: str) -> None:
        source = open_source(self._registry, text)
        try:
            origin = Origin(redact(source.label or source.name), remote=source.remote)
            listing = list_source(OpenSource(source, origin, must_work=True), None)
            self._check_all([*listing.entries.values(), *listing.notes], origin, origin.label, fix=False)
        finally:
            close_source(source)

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
        for skill in skills:
            self.add(wheels.missing_files(skill, root))

    def _check_all(self, items: list[SkillEntry | Diagnostic], origin: Origin, where: str, *, fix: bool) -> list[Skill]:
        """Check what one path holds, and return the skills that can be read."""
        entries = [item for item in items if isinstance(item, SkillEntry)]
        scan_notes = [item for item in items if isinstance(item, Diagnostic)]
        if not entries:
            self.add([report("no-skills", "There is no SKILL.md or skill.json here.", path=where)])
        skills = []
        for entry in self._filtered(entries, origin):
            if skill := self._check_entry(entry, origin, fix=fix):
                skills.append(skill)
        self.add(note for note in scan_notes if not note.skill or self._filter.admits(note.skill))
        passed_over = filter(None, map(targets.passed_over, scan_notes))
        for entry in self._filtered(passed_over, origin):
            self._check_entry(entry, origin, fix=False, loads=False)
        self.add(clashes(skills))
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

    def _tool_problems(self, skill: Skill) -> list[Diagnostic]:
        with contextlib.redirect_stdout(sys.stderr):
            problems = list(self._gate.activate(skill).problems)
            if withheld := self._gate.withheld(skill):
                problems.append(withheld)
        return [attrs.evolve(problem, severity="error") for problem in problems]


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
