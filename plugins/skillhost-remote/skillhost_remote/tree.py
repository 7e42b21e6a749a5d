"""Writing other people's files into a scratch folder, within the limits and never outside it."""

import os
import posixpath
import re
import threading
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath

from skillhost import SourceError
from skillhost_remote import limits
from skillhost_remote.pins import Omission, ancestors
from skillhost_remote.store import write_new

_FINDER_LITTER = ("__MACOSX", ".DS_Store", "._")
_NOT_ON_WINDOWS = re.compile(r'[:*?"<>|]|[. ]$|^(con|prn|aux|nul|com\d|lpt\d)(\.|$)|~\d', re.IGNORECASE)


class Tree:
    """A scratch folder that a source's regular files are written into. `notes` names what was left out."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        self.folder = folder
        self.notes: list[Omission] = []
        self._files = self._bytes = 0
        self._counting = threading.Lock()

    def reserve(self, size: int) -> None:
        """Count a file before reading it."""
        with self._counting:
            self._files += 1
            self._bytes += size
        if self._files > limits.UNPACKED_FILES:
            raise SourceError(f"It has more than the limit of {limits.UNPACKED_FILES:,} files.")
        if self._bytes > limits.UNPACKED_BYTES:
            raise SourceError(f"Its files come to more than the limit of {limits.UNPACKED_BYTES:,} bytes.")

    def write(self, name: str, data: bytes, *, executable: bool = False) -> None:
        path = inner_path(name)
        if ".git" in path.lower().split("/"):
            return  # laid out in a project, its config could run commands
        try:
            write_new(self.folder / path, data, executable=executable)
        except (FileExistsError, NotADirectoryError, IsADirectoryError):
            raise SourceError(f"Two of its files claim the path {name!r}.") from None

    def leave_out(self, name: str, what: str) -> None:
        self.notes.append(Omission(inner_path(name), f"It is {what}, and was left out."))

    def enter_enclosing_folder(self) -> None:
        """An archive's only folder often has a version in its name, which must not become part of every path."""
        children = [child for child in self.folder.iterdir() if not child.name.startswith(_FINDER_LITTER)]
        if len(children) == 1 and children[0].is_dir():
            self.folder = children[0]
            self.notes = [note._replace(path=note.path.removeprefix(f"{self.folder.name}/")) for note in self.notes]


def inner_path(name: str) -> str:
    """The path in its plain form. One that could lead outside on any system is refused."""
    parts = [part for part in re.split(r"[/\\]", name) if part not in ("", ".")]
    if PureWindowsPath(name).anchor or ".." in parts or "\0" in name or any(part[1:2] == ":" for part in parts):
        raise SourceError(f"The path {name!r} leads outside its folder.")
    if len(parts) > limits.PATH_DEPTH:
        raise SourceError(f"A path is more than the limit of {limits.PATH_DEPTH} folders deep.")
    if os.name == "nt" and any(map(_NOT_ON_WINDOWS.search, parts)):
        raise SourceError(f"The path {name!r} cannot be written on Windows.")
    return "/".join(parts)


def skill_folders(paths: Iterable[str]) -> set[str]:
    return {posixpath.dirname(path) for path in paths if posixpath.basename(path).lower() in ("skill.md", "skill.json")}


def outermost(path: str, folders: set[str]) -> str | None:
    """The first of `folders` on the way to a file."""
    return next((folder for folder in ancestors(path) if folder in folders), None)
