"""Taking each skill under the named folders through the gate and into each output, with a report."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import click

from skillhost import Diagnostic, FolderScanner, MemoryEntry, Resolver, Skill, SkillhostError
from skillhost.cli import echo_line, note
from skillhost_remote.export import signatures
from skillhost_remote.export.frontmatter import portable_name
from skillhost_remote.export.gathering import gather, has_licence
from skillhost_remote.export.outputs import Output
from skillhost_remote.export.package import CannotExportError, Package, listed

_BROKEN_LINK = "broken-link"
"""The one error that keeps no skill out, since leaving out a hidden file or an inner skill can cause it."""


def export(resolver: Resolver, roots: Sequence[Path], outputs: Sequence[Output]) -> None:
    """A skill that cannot be exported holds up no other, but fails the command in the end."""
    run = _Run(resolver, outputs)
    offered = {skill.entry.location: skill for skill in resolver.skills(all=True)}
    errors = [problem for problem in resolver.diagnostics if problem.severity == "error"]
    for location, root in _found_under(roots, run).items():
        skill = offered.get(location)
        if skill and skill.status == "enabled":
            run.export(skill, root)
        elif skill:
            echo_line(f"{skill.qualified_name}: left out, since it is {skill.status}.")
        elif causes := [error for error in errors if (error.path or "").startswith(location + os.sep)]:
            run.fail(os.path.basename(location), _summary(causes))
    run.finish()


def _found_under(roots: Iterable[Path], run: "_Run") -> dict[str, Path]:
    """Each skill's folder, with the root that it was found under. The resolver also has other places' skills."""
    found: dict[str, Path] = {}
    for root in roots:
        for item in FolderScanner(root)():
            if not isinstance(item, Diagnostic):
                found.setdefault(item.location, root)
            elif item.severity == "error":
                run.fail(item.skill or root.name, str(item))
            elif item.severity == "warning":
                note(str(item))
    return found


def _summary(errors: Sequence[Diagnostic]) -> str:
    first, *others = errors
    return f"{first} (And {len(others):,} more.)" if others else str(first)


class _Run:
    """One export, and what has come of it so far."""

    def __init__(self, resolver: Resolver, outputs: Sequence[Output]) -> None:
        self._resolver = resolver
        self._outputs = outputs
        self._written: set[Output] = set()
        self._locations: dict[str, str] = {}
        """By exported name, the skill that has it."""
        self._failed: list[str] = []
        self._unlicensed: list[str] = []

    def export(self, skill: Skill, root: Path) -> None:
        try:
            name = self._name_for(skill)
            package = gather(self._resolver, skill, root, [output.folder.resolve() for output in self._outputs])
        except (CannotExportError, SkillhostError, OSError) as error:
            self.fail(skill.lookup_name, str(error))
            return
        if name != skill.name:
            package.name = name
            package.remarks.insert(0, f"Changed its name to {name}.")
        if not (package.licences or has_licence(package.files)):
            self._unlicensed.append(name)
        for output in self._outputs:
            try:
                self._write(output, package.copy(), skill)
            except CannotExportError as error:
                self.fail(skill.lookup_name, str(error), output)

    def _name_for(self, skill: Skill) -> str:
        name = portable_name(skill.lookup_name)  # plugins' skills of one name differ by their prefix
        if other := self._locations.get(name):
            raise CannotExportError(f"It would have the name {name}, as {other} has. Rename one.")
        self._locations[name] = skill.location
        return name

    def _write(self, output: Output, package: Package, skill: Skill) -> None:
        output.adapt(package, skill)
        signatures.drop_void_signature(package)
        self._inspect(package)
        echo_line(f"{skill.lookup_name}: {output.write(package)}", bold=True)
        self._written.add(output)
        for remark in package.remarks:
            echo_line(f"  {remark}")

    def _inspect(self, package: Package) -> None:
        """The validators judge the very files that would be published, shared ones too."""
        entry = MemoryEntry(package.name, package.files)
        inspection = self._resolver.inspect(Skill(package.name, {}, entry).reread())
        errors = [finding for finding in inspection.findings if finding.severity == "error"]
        if refusals := [error for error in errors if error.code != _BROKEN_LINK]:
            raise CannotExportError(_summary(refusals))
        if errors:
            package.remarks.append(f"skillhost check will fail on it: {_summary(errors)}")
        if inspection.tool_loaders:
            package.remarks.append("It has tools, which only an agent that runs on skillhost offers.")

    def fail(self, name: str, cause: str, output: Output | None = None) -> None:
        echo_line(f"{name}: left out{f' of {output.folder}' if output else ''}. {cause}", err=True)
        if name not in self._failed:
            self._failed.append(name)

    def finish(self) -> None:
        for output in self._written:
            output.finish()
        if self._unlicensed:
            note(f"No licence file was found for {listed(self._unlicensed)}.")
        if self._failed:
            raise click.ClickException(f"Could not export {listed(self._failed)}.")
        if not self._written:
            raise click.ClickException("There is no skill to export.")
