"""Validating each skill under the named folders, writing it to each output, and reporting on it."""

import collections
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import click

from skillhost import Diagnostic, FolderScanner, MemoryEntry, Resolver, Skill, SkillhostError
from skillhost.cli import echo_line, note, progress
from skillhost_remote.export import signatures
from skillhost_remote.export.frontmatter import portable_name
from skillhost_remote.export.gather import Gatherer, has_licence
from skillhost_remote.export.outputs import Output
from skillhost_remote.export.package import CannotExportError, Package, listed

_BROKEN_LINK = "broken-link"
"""The only error that does not stop a skill's export, since leaving out a hidden file or an inner skill causes it."""


def export(resolver: Resolver, roots: Sequence[Path], outputs: Sequence[Output]) -> None:
    """Export every skill under `roots`. One that cannot be exported stops no other, but fails the command."""
    exporter = _Exporter(resolver, outputs)
    offered = {skill.entry.location: skill for skill in resolver.skills(all=True)}
    with progress("Exporting skills") as exporting:
        errors = _errors_by_folder(resolver)
        found = _found_under(roots, exporter)
        exporting.total = len(found)
        for location, root in found.items():
            skill = offered.get(location)
            if skill and skill.status == "enabled":
                exporter.export(skill, root)
            elif skill:
                echo_line(f"{skill.qualified_name}: left out, since it is {skill.status}.")
            elif location in errors:
                exporter.fail(os.path.basename(location), _summary(errors[location]))
            exporting.advance()
    exporter.finish()


def _errors_by_folder(resolver: Resolver) -> dict[str, list[Diagnostic]]:
    """List the resolver's errors under each folder around the file that they are about."""
    errors = collections.defaultdict(list)
    for problem in resolver.diagnostics:
        if problem.severity == "error" and problem.path:
            for folder in Path(problem.path).parents:
                errors[str(folder)].append(problem)
    return errors


def _found_under(roots: Iterable[Path], exporter: "_Exporter") -> dict[str, Path]:
    """Map each skill's folder to the root that it lies under. The resolver may have other sources' skills too."""
    found: dict[str, Path] = {}
    for root in roots:
        for item in FolderScanner(root)():
            if not isinstance(item, Diagnostic):
                found.setdefault(item.location, root)
            elif item.severity == "error":
                exporter.fail(item.skill or root.name, str(item))
            elif item.severity == "warning":
                note(str(item))
    return found


def _summary(errors: Sequence[Diagnostic]) -> str:
    first, *others = errors
    return f"{first} (And {len(others):,} more.)" if others else str(first)


class _Exporter:
    """Exports skills one by one, and keeps track of the results."""

    def __init__(self, resolver: Resolver, outputs: Sequence[Output]) -> None:
        self._resolver = resolver
        self._outputs = outputs
        self._gatherer = Gatherer(resolver, [output.folder.resolve() for output in outputs])
        self._written: set[Output] = set()
        self._locations: dict[str, str] = {}
        """The location of each exported skill, by the name that it is exported under."""
        self._failed: list[str] = []
        self._unlicensed: list[str] = []

    def export(self, skill: Skill, root: Path) -> None:
        try:
            name = self._name_for(skill)
            package = self._gatherer.gather(skill, root)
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
        name = portable_name(skill.lookup_name)  # two plugins' skills of one name differ by their prefix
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
        """Run the validators on the very files that would be published, including the shared ones."""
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
        self._failed.append(name)

    def finish(self) -> None:
        for output in self._written:
            output.finish()
        if self._unlicensed:
            note(f"No licence file was found for {listed(self._unlicensed)}.")
        if self._failed:
            raise click.ClickException(f"Could not export {listed(list(dict.fromkeys(self._failed)))}.")
        if not self._written:
            raise click.ClickException("There is no skill to export.")
