"""A project's skillhost.toml and skillhost.lock, which change together."""

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from skillhost import SourceError, config_folder, edit_config, project_folders, write_atomically
from skillhost_remote import limits, lockfile, spellings, targets
from skillhost_remote.address import Address
from skillhost_remote.files import exclusively, lock_for
from skillhost_remote.lockfile import LockedSource
from skillhost_remote.pins import Pin

CONFIG = "skillhost.toml"

_SCHEME = re.compile(r"[A-Za-z][\w+.-]+:")


class Options(NamedTuple):
    """What the command line says about which config to use."""

    is_global: bool = False
    app: str = "skillhost"
    config: str | None = None


class Project:
    """A project's skillhost.toml and lock file, or the user's own. Changes stay in memory until `save`."""

    def __init__(self, folder: Path, repository: Path, options: Options) -> None:
        self.folder = folder
        self.options = options
        self._repository = repository
        for name in (CONFIG, lockfile.NAME):
            if not (options.is_global or self.holds(folder / name)):
                raise SourceError(f"{folder / name} is a link to a file outside the project.")
        with edit_config(folder / CONFIG) as document:
            self.spellings: list[str] = [str(item) for item in document.get("skills", {}).get("sources", ())]
            self.targets: list[str] = [str(item) for item in document.get("skills", {}).get("targets", ())]
        self._saved_lists = {"sources": list(self.spellings), "targets": list(self.targets)}
        self._saved_lock = lockfile.read(folder)
        self._locked = list(self._saved_lock)
        self.target_folders()  # a wrong one must stop a command before it changes anything

    def holds(self, path: Path) -> bool:
        return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(self._repository))

    def spelling_of(self, path: str | Path) -> str:
        """A path from the working folder, as the config should have it."""
        full = Path(os.path.abspath(os.path.expanduser(path)))
        if self.options.is_global:
            return (
                f"~/{full.relative_to(Path.home()).as_posix()}" if full.is_relative_to(Path.home()) else full.as_posix()
            )
        return Path(os.path.relpath(full, self.folder)).as_posix() if self.holds(full) else full.as_posix()

    def may_target(self, folder: Path) -> bool:
        """A config that came with a repository must not write outside it, among its own files or into .git."""
        if self.options.is_global:
            return True
        if not self.holds(folder):
            return False
        real = Path(os.path.realpath(folder))
        names = real.relative_to(os.path.realpath(self._repository)).parts
        return bool(names) and real != self.folder.resolve() and ".git" not in map(str.lower, names)

    def target_folders(self) -> list[Path]:
        """The real folders that the config names for copies."""
        folders = []
        for target in self.targets:
            folder = targets.folder_of(target, self.folder, is_global=self.options.is_global)
            if not self.may_target(folder):
                raise SourceError(
                    f"{self.folder / CONFIG}: the target {target!r} is not a folder for skills inside the project."
                )
            folders.append(Path(os.path.realpath(folder)))
        return folders

    def add_target(self, target: str) -> None:
        folder = targets.folder_of(target, self.folder, is_global=self.options.is_global)
        if Path(os.path.realpath(folder)) not in self.target_folders():
            self.targets.append(target)
            self.target_folders()

    def local_sources(self) -> list[str]:
        """Its folders, by their whole paths, and its installed packages."""
        local = [spelling for spelling in self.spellings if spelling not in self.remotes()]
        folders = {
            text: os.path.join(self.folder, os.path.expanduser(text)) for text in local if not _SCHEME.match(text)
        }
        return [folders.get(text, text) for text in local if text in folders or text.startswith("pkg:")]

    def other_sources(self) -> list[str]:
        """Those that another plugin opens, such as a server. They have no files to lock or copy."""
        others = (text for text in self.spellings if text not in self.remotes() and _SCHEME.match(text))
        return [text for text in others if not text.startswith("pkg:")]

    def managed(self) -> dict[str, Address]:
        """The remote sources that are to be locked. One that the user wrote into their own config stays live."""
        remotes = self.remotes().items()
        return {text: address for text, address in remotes if not self.options.is_global or self.locked(address)}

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
        named = self.managed().values()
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
        lists = {"sources": self.spellings, "targets": self.targets}
        if changed := [key for key in lists if lists[key] != self._saved_lists[key]]:
            with edit_config(self.folder / CONFIG) as document:
                for key in changed:
                    _edit_list(document.setdefault("skills", {}).setdefault(key, []), lists[key])


def _edit_list(array: Any, items: Sequence[str]) -> None:
    """Item by item, which keeps the comments in the list."""
    if not array:
        array.multiline(True)
    for index in reversed(range(len(array))):
        if array[index] not in items:
            del array[index]
    for index, item in enumerate(items):
        if item not in array:
            array.insert(index, item)


@contextlib.contextmanager
def open_project(options: Options) -> Iterator[Project]:
    """The nearest folder with a config, or else the repository's root. Other processes wait their turn."""
    folders = (config_folder(options.app),) if options.is_global else project_folders()
    folder = next((folder for folder in reversed(folders) if (folder / CONFIG).exists()), folders[0])
    with exclusively(lock_for(folder / lockfile.NAME), limits.LOCK_WAIT_SECONDS):
        yield Project(folder, folders[0], options)
