"""What a resolver needs to know about copies: where they are, and which have been edited."""

import contextlib
import os
import tomllib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from skillhost import Diagnostic, SourceError
from skillhost_remote.targets.agents import READ_BY_RESOLVER, RECORD_NAME, folder_of

if TYPE_CHECKING:
    from skillhost_remote.targets.record import CopyRecord


def copy_locations(configs: Sequence[Path], *, is_global: bool) -> set[str]:
    """Return the path of every copy that was made for one of these config files."""
    return {
        os.path.join(record.folder, name)
        for config in configs
        for record in _records(config, [*READ_BY_RESOLVER, *_targets_in(config)], is_global)
        for name in record.copies
    }


def edited_copies(configs: Sequence[Path], *, is_global: bool) -> list[Diagnostic]:
    """Report edited copies in the folders that a resolver reads, where a user expects an edit to take effect."""
    return [
        Diagnostic(
            code="edited-copy",
            severity="warning",
            path=str(copy),
            message=f"The copy {copy.name!r} was edited. Other agents read the edit, and skillhost does not.",
            remedy="Move it away and run skillhost sync. To keep the edit, put it in one of the local sources.",
        )
        for config in configs
        for record in _records(config, READ_BY_RESOLVER, is_global)
        for copy in record.edited()
    ]


def _records(config: Path, targets: Iterable[str], is_global: bool) -> Iterator["CopyRecord"]:
    folders = set()
    for target in targets:
        with contextlib.suppress(SourceError):  # the commands report a wrong target
            folders.add(os.path.realpath(folder_of(target, config.parent, is_global=is_global)))
    for folder in sorted(folders):
        if os.path.lexists(os.path.join(folder, RECORD_NAME)):
            from skillhost_remote.targets.record import CopyRecord  # most projects have no copies, and skip the import

            yield CopyRecord(Path(folder), config.parent)


def _targets_in(config: Path) -> list[str]:
    """Read `skills.targets`. The resolver has read the file before, and refused it if it is malformed."""
    return list(tomllib.loads(config.read_text(encoding="utf-8-sig")).get("skills", {}).get("targets", ()))
