"""One run of `skillhost check`."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import attrs

from skillhost._util import limits
from skillhost.activation.trust import Trust
from skillhost.authoring import fixing, targets, wheels
from skillhost.diagnostics.diagnostic import Diagnostic, report
from skillhost.errors import SkillError
from skillhost.hooks.contributions import ToolLoader
from skillhost.hooks.registry import PluginRegistry
from skillhost.library.filters import Filter
from skillhost.library.gate import Gate
from skillhost.library.precedence import clashes
from skillhost.library.sources import open_source, redact
from skillhost.library.validation import Validation, as_warning
from skillhost.skills import manifest
from skillhost.skills.entries import SkillEntry
from skillhost.skills.skill import Origin, Skill


class Finding(NamedTuple):
    diagnostic: Diagnostic
    excerpt: str | None
    """The offending line."""


class Checker:
    def __init__(self, host: PluginRegistry, filter: Filter, *, fix: bool, import_tools: bool) -> None:
        self.findings: list[Finding] = []
        self.checked: set[str] = set()
        self.fixed: list[str] = []
        self._host, self._filter, self._fix = host, filter, fix
        self._validation = Validation(host)
        # Asking for the import is the author's consent to run local code; remote code still needs stored trust.
        self._bundles = Gate(host, Trust(None)) if import_tools else None

    def run(self, paths: Iterable[str]) -> None:
        ownerless = []
        try:
            for path in dict.fromkeys(paths):
                if not os.path.isfile(path):
                    self._check_source(path)
                elif path.lower().endswith(".whl"):
                    self._check_wheel(os.path.abspath(path))
                elif entry := targets.owner(path):
                    self._check_entry(entry, Origin(path), self._fix)
                else:
                    ownerless.append(os.path.abspath(path))
        finally:
            for loader in self._host.contributions(ToolLoader) if self._bundles else ():
                if loader.close:
                    loader.close()
        if not self.checked:  # otherwise they are just the other files of a commit
            self.add(report("no-skills", "The file belongs to no skill.", path=path) for path in ownerless)

    def add(self, diagnostics: Iterable[Diagnostic]) -> None:
        files: dict[str, list[bytes]] = {}
        self.findings += [Finding(diagnostic, _excerpt(diagnostic, files)) for diagnostic in diagnostics]

    def _check_source(self, spelling: str) -> None:
        if os.path.isdir(spelling):
            self._check_all(targets.under(spelling), Origin(spelling), os.path.realpath(spelling), self._fix)
            return
        source = open_source(self._host, spelling)
        try:
            items = [item.entry if isinstance(item, Skill) else item for item in source.scan()]
            label = redact(source.label or source.name)
            self._check_all(items, Origin(label, remote=source.remote), label, fix=False)
        finally:
            if source.close:
                source.close()

    def _check_wheel(self, wheel: str) -> None:
        with tempfile.TemporaryDirectory(prefix="skillhost-") as temporary:
            root, before = Path(os.path.realpath(temporary)), len(self.findings)
            if refusal := wheels.unpack(wheel, root):
                return self.add([refusal])
            items = targets.under(root)
            folders = [Path(item.location) for item in items if isinstance(item, SkillEntry)]
            self.add(empty := list(wheels.empty_packs(root, folders)))
            sys.path.insert(0, str(root))  # a pack's tools may import the package that they ship in
            try:
                skills = self._check_all(items, Origin(wheel), str(root), fix=False) if folders or not empty else []
            finally:
                sys.path.remove(str(root))
            for skill in skills:
                self.add(wheels.missing_files(skill, root))
        for index, (found, excerpt) in enumerate(self.findings[before:], start=before):
            path, message = (text.replace(str(root), wheel) for text in (found.path or wheel, found.message))
            self.findings[index] = Finding(attrs.evolve(found, path=path, message=message), excerpt)
        return None

    def _check_all(self, items: list[SkillEntry | Diagnostic], origin: Origin, where: str, fix: bool) -> list[Skill]:
        entries = [item for item in items if isinstance(item, SkillEntry)]
        notes = [item for item in items if isinstance(item, Diagnostic)]
        if not entries:
            self.add([report("no-skills", "There is no SKILL.md or skill.json here.", path=where)])
        skills = [skill for entry in entries if (skill := self._check_entry(entry, origin, fix))]
        self.add(note for note in notes if not note.skill or self._filter.admits(note.skill))
        for entry in filter(None, map(targets.passed_over, notes)):
            self._check_entry(entry, origin, fix=False, loads=False)
        self.add(clashes(skills))
        return skills

    def _check_entry(self, entry: SkillEntry, origin: Origin, fix: bool, *, loads: bool = True) -> Skill | None:
        """One that no resolver `loads` may be a template or a test's sample, so its errors are only warnings."""
        reading = manifest.read(entry, whole=True)
        if entry.manifest_location in self.checked or not self._filter.admits(reading[0], entry.folder_name):
            return None
        self.checked.add(entry.manifest_location)
        if fix and self._repair(entry):
            reading = manifest.read(entry, whole=True)
        name, fields, _ = reading
        found = manifest.diagnostics(entry, reading)
        skill = None if fields is None else Skill(name, fields, entry, origin)
        if skill:
            try:
                _ = skill.body, skill.files()
                found += self._validation.run(self._validation.every, skill)
                found += self._import_tools(skill) if loads else []
            except SkillError as error:
                found += error.diagnostics
                skill = None
        self.add(found if loads else map(as_warning, found))
        return skill

    def _repair(self, entry: SkillEntry) -> bool:
        try:
            if changed := fixing.fix(entry):
                self.fixed.append(entry.manifest_location)
        except OSError as error:
            self.add([report("fix-failed", f"Cannot write it: {manifest.cause(error)}.", path=entry.manifest_location)])
            return False
        return changed

    def _import_tools(self, skill: Skill) -> list[Diagnostic]:
        if self._bundles is None:
            return []
        with contextlib.redirect_stdout(sys.stderr):
            problems = [*self._bundles.activate(skill).problems, *filter(None, [self._bundles.withheld(skill)])]
        return [attrs.evolve(problem, severity="error") for problem in problems]


def _excerpt(diagnostic: Diagnostic, files: dict[str, list[bytes]]) -> str | None:
    """A finding about a secret must not copy that secret into a build's log."""
    path, line = diagnostic.path, diagnostic.line
    if not (path and line) or "secret" in diagnostic.code:
        return None
    if path not in files:
        files[path] = []
        with contextlib.suppress(OSError):
            if os.path.isfile(path) and os.path.getsize(path) <= limits.SKILL_FILE_BYTES:
                files[path] = Path(path).read_bytes().splitlines()
    return files[path][line - 1][:1000].decode("utf-8-sig", "replace") if 0 < line <= len(files[path]) else None
