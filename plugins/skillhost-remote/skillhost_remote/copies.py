"""The copies for other agents as a resolver sees them: never served in the original's place, reported if edited."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from skillhost import Diagnostic, SourceError
from skillhost_remote import targets

if TYPE_CHECKING:
    from skillhost_remote.record import Record


class Copies:
    """What the configs in these folders have had copied. Where nothing was, it costs a few looks at the disk."""

    def __init__(self, config_folders: Sequence[Path], *, is_global: bool) -> None:
        self._config_folders = config_folders
        self._is_global = is_global

    def locations(self) -> set[str]:
        return {str(folder / name) for folder, record in self._records(with_targets=True) for name in record.copies}

    def edits(self) -> list[Diagnostic]:
        """Only in the folders that a resolver reads, where whoever edits a skill expects it to take effect."""
        return [_edited(copy) for _, record in self._records(with_targets=False) for copy in record.edited()]

    def _records(self, *, with_targets: bool) -> Iterator[tuple[Path, "Record"]]:
        for owner in self._config_folders:
            if not os.path.exists(config := owner / "skillhost.toml"):
                continue
            from skillhost_remote.record import Record

            folders = set()
            for target in [*targets.READ_BY_RESOLVER, *(_targets_in(config) if with_targets else ())]:
                with contextlib.suppress(SourceError):  # the commands report it
                    folders.add(Path(os.path.realpath(targets.folder_of(target, owner, is_global=self._is_global))))
            yield from ((folder, Record(folder, owner)) for folder in sorted(folders))


def _edited(copy: Path) -> Diagnostic:
    return Diagnostic(
        code="edited-copy",
        severity="warning",
        path=str(copy),
        message=f"The copy {copy.name!r} was edited. Other agents read the edit, and skillhost does not.",
        remedy="Move it away and run skillhost sync. To keep the edit, put it in one of the local sources.",
    )


def _targets_in(config: Path) -> list[str]:
    """The resolver has read the file, and refused it if it is malformed."""
    import tomllib

    return list(tomllib.loads(config.read_text(encoding="utf-8-sig")).get("skills", {}).get("targets", ()))
