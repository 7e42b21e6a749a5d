"""What installed distributions register with us. Nothing of theirs is imported here."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import attrs

from skillhost.diagnostics import Diagnostic, describe, report

if TYPE_CHECKING:
    from importlib_metadata import EntryPoint

PLUGINS, PACKS, COMMANDS = "skillhost", "skillhost.skills", "skillhost.commands"


@attrs.frozen
class Registration:
    entry_point: "EntryPoint"
    distribution: str
    version: str

    def is_among(self, names: set[str]) -> bool:
        return self.entry_point.name in names or normalize(self.distribution) in map(normalize, names)


def normalize(distribution: str) -> str:
    return re.sub(r"[-_.]+", "-", distribution).lower()


def distributions() -> Iterator[Any]:
    # Imported late, because importing it replaces the standard library's distribution finder.
    import importlib_metadata

    yield from importlib_metadata.distributions()


def registrations() -> tuple[list[Registration], list[Diagnostic]]:
    """Our entry points, in an order that owes nothing to the file system."""
    found: dict[str, list[Registration]] = {}
    problems = []
    for distribution in distributions():
        text = ""
        try:
            text = distribution.read_text("entry_points.txt") or ""
            if "[skillhost" in text and normalize(name := distribution.name) not in found:
                points = [point for point in distribution.entry_points if point.group in (PLUGINS, PACKS, COMMANDS)]
                found[normalize(name)] = [Registration(point, name, distribution.version) for point in points]
        except Exception as error:
            if "[skillhost" in text:
                folder = str(getattr(distribution, "_path", "")) or None
                problems.append(report("bad-distribution", f"Its metadata is broken: {describe(error)}.", path=folder))
    ordered = sorted((r for group in found.values() for r in group), key=lambda r: (r.entry_point.name, r.distribution))
    return ordered, sorted(problems, key=str)
