"""A project's skillhost.toml and skillhost.lock, which change together."""

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import attrs

from skillhost import SourceError, config_folder, edit_config, merged_config, project_folders, write_atomically
from skillhost.cli import progress
from skillhost_remote import limits, lockfile, source_strings
from skillhost_remote.address import Address
from skillhost_remote.files import process_lock, process_lock_file
from skillhost_remote.lockfile import LockedSource
from skillhost_remote.plugin import CONFIG
from skillhost_remote.targets import agents
from skillhost_remote.versions import SkillVersion

_SCHEME = re.compile(r"[A-Za-z][\w+.-]+:")


class ConfigOptions(NamedTuple):
    """The command-line options that say which config to use."""

    is_global: bool = False
    app: str = "skillhost"
    config: str | None = None


class Project:
    """A project's config and lock file, or with `--global` the user's. Changes stay in memory until `save`."""

    def __init__(self, folder: Path, repository: Path, options: ConfigOptions) -> None:
        self.folder = folder
        self.options = options
        self._repository = repository
        for name in (CONFIG, lockfile.NAME):
            if not (options.is_global or self._contains(folder / name)):
                raise SourceError(f"{folder / name} is a link to a file outside the project.")
        with edit_config(folder / CONFIG) as document:
            self.sources: list[str] = [str(item) for item in document.get("skills", {}).get("sources", ())]
            self.targets: list[str] = [str(item) for item in document.get("skills", {}).get("targets", ())]
        self._saved_lists = {"sources": list(self.sources), "targets": list(self.targets)}
        self._saved_lock = lockfile.read(folder)
        self._lock = list(self._saved_lock)
        self.target_folders()  # a wrong target must stop a command before it changes anything

    def settings(self) -> dict[str, Any]:
        """Return the settings that a resolver would have here, with the user's and the project's merged."""
        scopes = ["user"] if self.options.is_global else ["user", "project"]
        return merged_config(scopes, self.options.app, self.options.config)

    def _contains(self, path: Path) -> bool:
        return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(self._repository))

    def path_for_config(self, path: str | Path) -> str:
        """Write a path from the command line so that the config also works on another machine, if possible.

        A project's config gets it relative to itself, unless it was given as an absolute path outside the project.
        """
        full = Path(os.path.abspath(os.path.expanduser(path)))
        if self.options.is_global and full.is_relative_to(Path.home()):
            return f"~/{full.relative_to(Path.home()).as_posix()}"
        if not self.options.is_global and (self._contains(full) or not os.path.isabs(os.path.expanduser(path))):
            return Path(os.path.relpath(full, self.folder)).as_posix()
        return full.as_posix()

    # Targets

    def folder_of_target(self, target: str) -> Path:
        return agents.folder_of(target, self.folder, is_global=self.options.is_global)

    def may_be_target(self, folder: Path) -> bool:
        """A config that came with a repository must not write outside it, into its root, or into .git."""
        if self.options.is_global:
            return True
        if not self._contains(folder):
            return False
        real = Path(os.path.realpath(folder))
        names = real.relative_to(os.path.realpath(self._repository)).parts
        return bool(names) and real != self.folder.resolve() and ".git" not in map(str.lower, names)

    def target_folders(self) -> list[Path]:
        """Return the real folder of each target in the config."""
        return [self._checked_folder_of(target) for target in self.targets]

    def add_target(self, target: str) -> None:
        if self._checked_folder_of(target) not in self.target_folders():
            self.targets.append(target)

    def _checked_folder_of(self, target: str) -> Path:
        folder = self.folder_of_target(target)
        if not self.may_be_target(folder):
            raise SourceError(
                f"{self.folder / CONFIG}: the target {target!r} is not a folder for skills inside the project."
            )
        return Path(os.path.realpath(folder))

    # Sources

    def remote_sources(self) -> dict[str, Address]:
        """Return the remote sources by their strings in the config, from the lowest precedence to the highest."""
        remotes = {text: address for text in self.sources if (address := source_strings.parse(text, self.folder))}
        urls: dict[str, str] = {}
        for address in remotes.values():
            if urls.setdefault(address.source_string, address.url) != address.url:
                raise SourceError(
                    f"Two sources at {address.label} differ only in their credentials or query, "
                    "which a lock file never holds."
                )
        return remotes

    def lockable_sources(self) -> dict[str, Address]:
        """Return the remote sources that belong in the lock. One that the user wrote into their config stays live."""
        remotes = self.remote_sources().items()
        return {text: address for text, address in remotes if not self.options.is_global or self.lock_entry(address)}

    def local_sources(self) -> list[str]:
        """Return the folders, as absolute paths, and the installed packages."""
        return [
            text if text.startswith("pkg:") else os.path.join(self.folder, os.path.expanduser(text))
            for text in self._sources_not_remote()
            if text.startswith("pkg:") or not _SCHEME.match(text)
        ]

    def other_sources(self) -> list[str]:
        """Return the sources that another plugin opens, such as servers. They have no files to lock or copy."""
        return [text for text in self._sources_not_remote() if _SCHEME.match(text) and not text.startswith("pkg:")]

    def _sources_not_remote(self) -> list[str]:
        remotes = self.remote_sources()
        return [text for text in self.sources if text not in remotes]

    def add_source(self, text: str, *, in_place_of: str | None = None) -> None:
        if in_place_of:
            self.sources[self.sources.index(in_place_of)] = text
        elif text not in self.sources:
            self.sources.append(text)

    def change_selection(self, text: str, address: Address) -> None:
        """Make the source `text` select the skills that `address` does. Credentials written in the config stay."""
        if address.has_secrets:
            base, _, _ = text.partition("#")
            address = attrs.evolve(address, base=base)
        self.add_source(address.source_string, in_place_of=text)

    # The lock

    def lock_entry(self, address: Address) -> LockedSource | None:
        """Return the lock's entry for the source, even if it selects other skills."""
        return lockfile.find(self._lock, address)

    def locked_versions(self, address: Address) -> list[SkillVersion]:
        entry = self.lock_entry(address)
        return entry.versions if entry else []

    def is_locked(self, address: Address) -> bool:
        """Whether the lock has the source, with the same selection of skills."""
        entry = self.lock_entry(address)
        return entry is not None and entry.address.has_same_selection(address)

    def set_locked(self, address: Address, versions: list[SkillVersion]) -> None:
        self._lock.insert(0, LockedSource(address, versions))  # the first match wins, and `save` drops unused entries

    def lock_differences(self) -> list[str]:
        """Say in what ways the lock does not match the config."""
        unlocked = [address for address in self.lockable_sources().values() if not self.is_locked(address)]
        in_use = self._entries_in_use()
        unused = [entry.address for entry in self._lock if entry not in in_use]
        return [
            *(f"{address.source_string} is not locked" for address in unlocked),
            *(f"{address.source_string} is no longer in {CONFIG}" for address in unused),
        ]

    def _entries_in_use(self) -> list[LockedSource]:
        return [entry for address in self.remote_sources().values() if (entry := self.lock_entry(address))]

    def save(self) -> None:
        """Write both files. The lock goes first, so that a kill between the two never leaves a source unlocked."""
        path = self.folder / lockfile.NAME
        before = path.read_bytes() if path.is_file() else None
        entries = self._entries_in_use()
        if entries != self._saved_lock and (after := lockfile.render(entries)) != lockfile.render(self._saved_lock):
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
        lists = {"sources": self.sources, "targets": self.targets}
        if changed := [key for key in lists if lists[key] != self._saved_lists[key]]:
            with edit_config(self.folder / CONFIG) as document:
                for key in changed:
                    _edit_list(document.setdefault("skills", {}).setdefault(key, []), lists[key])


def _edit_list(array: Any, items: Sequence[str]) -> None:
    """Make a TOML array hold `items`. It is edited item by item, which keeps the comments in it."""
    if not array:
        array.multiline(True)
    for index in reversed(range(len(array))):
        if array[index] not in items:
            del array[index]
    for index, item in enumerate(items):
        if item not in array:
            array.insert(index, item)


@contextlib.contextmanager
def open_project(options: ConfigOptions) -> Iterator[Project]:
    """Open the nearest folder that has a config, or else the repository's root. Other processes wait their turn."""
    folders = (config_folder(options.app),) if options.is_global else project_folders()
    root = folders[0]
    folder = next((folder for folder in reversed(folders) if (folder / CONFIG).exists()), root)
    with contextlib.ExitStack() as stack:
        with progress("Waiting for another skillhost command in this project"):
            stack.enter_context(process_lock(process_lock_file(folder / lockfile.NAME), limits.LOCK_WAIT_SECONDS))
        yield Project(folder, root, options)
