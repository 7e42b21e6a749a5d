"""The files that are exported for one skill."""

from collections.abc import Sequence

import attrs

MANIFEST = "SKILL.md"
_PATHS_NAMED = 5


class CannotExportError(Exception):
    """A skill that has to be left out. The message is a sentence that says why."""


@attrs.define(kw_only=True)
class Package:
    """The files that will be published for one skill, and how they differ from its source."""

    name: str
    description: str
    files: dict[str, bytes]
    """The content of each file, including SKILL.md, by its path."""
    executables: frozenset[str]
    licences: dict[str, bytes]
    """The collection's licence files, by name, as long as they have not been added to `files`."""
    remarks: list[str]
    """A sentence for each thing that was left out or changed."""

    def copy(self) -> "Package":
        return attrs.evolve(self, files=dict(self.files), licences=dict(self.licences), remarks=list(self.remarks))

    def is_executable(self, path: str) -> bool:
        return path in self.executables or self.files[path].startswith(b"#!")


def listed(paths: Sequence[str]) -> str:
    """Join the first few items, as in "a, b, c, d, e and 7 more"."""
    more = len(paths) - _PATHS_NAMED
    return ", ".join(paths[:_PATHS_NAMED]) + (f" and {more:,} more" if more > 0 else "")
