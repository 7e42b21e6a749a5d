"""A project's skillhost.toml and skillhost.lock, which change together."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from skillhost import SourceError, edit_config, project_folders, write_atomically
from skillhost_remote import limits, lockfile, spellings
from skillhost_remote.address import Address
from skillhost_remote.lockfile import LockedSource
from skillhost_remote.pins import Pin
from skillhost_remote.store import exclusively, lock_for

CONFIG = "skillhost.toml"


class Project:
    """A project's skillhost.toml and lock file. Changes stay in memory until `save`."""

    def __init__(self, folder: Path, repository: Path) -> None:
        self.folder = folder
        self._repository = repository
        for name in (CONFIG, lockfile.NAME):
            if not self.holds(folder / name):
                raise SourceError(f"{folder / name} is a link to a file outside the project.")
        with edit_config(folder / CONFIG) as document:
            self.spellings: list[str] = [str(item) for item in document.get("skills", {}).get("sources", ())]
        self._saved_spellings = list(self.spellings)
        self._saved_lock = lockfile.read(folder)
        self._locked = list(self._saved_lock)

    def holds(self, path: Path) -> bool:
        return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(self._repository))

    def remotes(self) -> dict[str, Address]:
        """By their spelling in the config, in rising precedence."""
        parsed = ((spelling, spellings.parse(spelling, self.folder)) for spelling in self.spellings)
        remotes = {spelling: address for spelling, address in parsed if address}
        urls: dict[str, str] = {}
        for address in remotes.values():
            if urls.setdefault(address.spelling, address.url) != address.url:
                raise SourceError(
                    f"Two sources at {address.label} differ only in what a lock never holds, such as a query."
                )
        return remotes

    def locked(self, address: Address) -> LockedSource | None:
        return lockfile.find(self._locked, address)

    def pins(self, address: Address) -> list[Pin]:
        return source.pins if (source := self.locked(address)) else []

    def is_locked(self, address: Address) -> bool:
        source = self.locked(address)
        return source is not None and source.address.selection == address.selection

    def staleness(self) -> list[str]:
        """How the lock differs from the config."""
        named = self.remotes().values()
        used = self._in_use()
        unlocked = [f"{address.spelling} is not locked" for address in named if not self.is_locked(address)]
        return unlocked + [f"{s.address.spelling} is no longer in {CONFIG}" for s in self._locked if s not in used]

    def _in_use(self) -> list[LockedSource]:
        return [source for address in self.remotes().values() if (source := self.locked(address))]

    def lock(self, address: Address, pins: list[Pin]) -> None:
        self._locked.insert(0, LockedSource(address, pins))

    def name(self, spelling: str, *, in_place_of: str | None = None) -> None:
        if in_place_of:
            self.spellings[self.spellings.index(in_place_of)] = spelling
        elif spelling not in self.spellings:
            self.spellings.append(spelling)

    def save(self) -> None:
        """The lock goes first, so that a kill between the two files never leaves a new source unlocked."""
        path = self.folder / lockfile.NAME
        before = path.read_bytes() if path.is_file() else None
        after = lockfile.render(self._in_use())
        if after != lockfile.render(self._saved_lock):
            write_atomically(path, after)
        try:
            self._save_config()
        except BaseException:
            if before is None:
                path.unlink(missing_ok=True)
            else:
                write_atomically(path, before)
            raise

    def _save_config(self) -> None:
        """Item by item, which keeps the comments in the list."""
        if self.spellings == self._saved_spellings:
            return
        with edit_config(self.folder / CONFIG) as document:
            sources = document.setdefault("skills", {}).setdefault("sources", [])
            if not sources:
                sources.multiline(True)
            for index in reversed(range(len(sources))):
                if sources[index] not in self.spellings:
                    del sources[index]
            for index, spelling in enumerate(self.spellings):
                if spelling not in sources:
                    sources.insert(index, spelling)


@contextlib.contextmanager
def open_project() -> Iterator[Project]:
    """The nearest folder with a config, or else the repository's root. Other processes wait their turn."""
    folders = project_folders()
    folder = next((folder for folder in reversed(folders) if (folder / CONFIG).exists()), folders[0])
    with exclusively(lock_for(folder / lockfile.NAME), limits.LOCK_WAIT_SECONDS):
        yield Project(folder, folders[0])
