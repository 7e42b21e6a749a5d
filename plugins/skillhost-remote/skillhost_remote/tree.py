"""Writing other people's files into a scratch folder, within the limits and never outside it."""

import os
import posixpath
import re
import shutil
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from skillhost import SourceError, read_archive
from skillhost_remote import lfs, limits
from skillhost_remote.files import write_new
from skillhost_remote.pins import Omission, ancestors, is_manifest

_FINDER_LITTER = ("__MACOSX", ".DS_Store", "._")
_NOT_ON_WINDOWS = re.compile(r'[:*?"<>|]|[. ]$|^(con|prn|aux|nul|com\d|lpt\d)(\.|$)|~\d', re.IGNORECASE)
_LINKS_IN_A_ROW = 8


class Download(NamedTuple):
    """A file that a backend has fetched."""

    data: bytes
    executable: bool = False


Fetch = Callable[[Sequence[str]], Iterable[Download]]
"""Gets the files of these names, in their order."""


class _Promise(NamedTuple):
    """A file that the source has, and that is still empty here."""

    name: str
    """As the backend knows it."""
    size: int


class Tree:
    """A source's files in a scratch folder, so that its skills can be found just as in a local one.

    A backend that can fetch single files only promises them. Each is then an empty file until it is used, and the rest
    of a large repository counts towards no limit.

    With `first_lock_rules`, it is what version 1 of the lock took its digests from: nothing is dropped or renamed.
    """

    def __init__(self, folder: Path, *, first_lock_rules: bool = False) -> None:
        folder.mkdir(parents=True)
        self.folder = Path(os.path.realpath(folder))
        self.first_lock_rules = first_lock_rules
        self.notes: list[Omission] = []
        """What was left out, and may have held a skill."""
        self.skipped: list[Omission] = []
        """Links and special files that were left out."""
        self.unwritable: list[Omission] = []
        """Files that this system has no name for. Without one, its skill would have another digest."""
        self.pointers: list[Omission] = []
        """Git LFS pointers that a skill would have used."""
        self.links: dict[str, str] = {}
        self._promised: dict[str, _Promise] = {}
        self._fetch: Fetch = lambda names: ()
        self._used: set[str] = set()
        self._ignores_case = ignores_case(self.folder)
        self._spellings: dict[str, str] = {}
        self._files = 0
        self._bytes = 0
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

    def write(self, name: str, data: bytes, *, executable: bool = False) -> bool:
        """False if the file is left out."""
        path = inner_path(name)
        if not self._claim(path):
            return False
        try:
            write_new(self.folder / path, data, executable=executable)
        except (FileExistsError, NotADirectoryError, IsADirectoryError):
            raise SourceError(f"Two of its files claim the path {name!r}.") from None
        return True

    def _claim(self, path: str) -> bool:
        if ".git" in path.lower().split("/"):
            return False  # laid out in a project, its config could run commands
        if not self._ignores_case:
            return True
        for part in [*ancestors(path), path]:
            if (other := self._spellings.setdefault(part.casefold(), part)) != part:
                cause = f"{part} and {other} differ only in letter case, which this system ignores."
                self.unwritable.append(Omission(path, cause))
                return False
        return True

    def promise(self, sizes: Mapping[str, int], fetch: Fetch) -> None:
        """Say which files the source has, by name. `use` gets them through `fetch`."""
        self._fetch = fetch
        for name in self._within_limit(sizes):
            try:
                if self.write(name, b""):
                    self._promised[inner_path(name)] = _Promise(name, sizes[name])
            except SourceError as error:
                self.unwritable.append(Omission(name, str(error)))

    def _within_limit(self, names: Iterable[str]) -> list[str]:
        """All files of skills, and the shallowest of the others."""
        names = sorted(names)
        folders = skill_folders(names)
        others = [name for name in names if outermost(name, folders) is None]
        dropped = set(sorted(others, key=lambda name: name.count("/"))[limits.FILES_OUTSIDE_SKILLS :])
        if dropped:
            message = f"Of its files outside skills, only the shallowest {limits.FILES_OUTSIDE_SKILLS:,} can be shared."
            self.notes.append(Omission("", message))
        return [name for name in names if name not in dropped]

    def use(self, files: Iterable[str | Path]) -> bool:
        """Give these files their content, or remove those that have none. False if there was nothing to do."""
        paths = sorted({self.path_of(os.path.realpath(file)) for file in files} - self._used)
        self._used.update(paths)
        due = {path: self._promised.pop(path) for path in paths if path in self._promised}
        for promise in due.values():
            self.reserve(promise.size)
        downloads = self._fetch([promise.name for promise in due.values()]) if due else ()
        for path, download in zip(due, downloads, strict=True):
            (self.folder / path).unlink()
            write_new(self.folder / path, download.data, executable=download.executable)
        pointers = [] if self.first_lock_rules else [path for path in paths if lfs.is_pointer(self.folder / path)]
        for path in pointers:
            (self.folder / path).unlink()
            self.pointers.append(Omission(path, lfs.MESSAGE))
        return bool(due or pointers)

    def path_of(self, file: str | Path) -> str:
        return "/".join(Path(file).relative_to(self.folder).parts)

    def files_in(self, folder: Path) -> list[Path]:
        return [Path(parent, name) for parent, _, names in os.walk(folder) for name in names]

    def unpack(self, archive: bytes, subdirectory: str = "") -> None:
        """An enclosing folder becomes the root, unless `subdirectory` starts with it."""
        members = read_archive(
            archive, max_bytes=limits.UNPACKED_BYTES, max_files=limits.UNPACKED_FILES, verbatim=self.first_lock_rules
        )
        for member in members:
            if member.problem:
                self.notes.append(Omission(member.path, f"It was left out. {member.problem}"))
            elif not member.link:
                self.write(member.path, member.data, executable=member.executable)
            elif not self.first_lock_rules:
                self.links[member.path] = member.link
        if not (subdirectory and (self.folder / inner_path(subdirectory)).is_dir()):
            self._enter_enclosing_folder()
        self.make_links()

    def _enter_enclosing_folder(self) -> None:
        """An archive's only folder often has a version in its name, which must not become part of every path."""
        names = {child.name for child in self.folder.iterdir()} | {path.split("/")[0] for path in self.links}
        children = [self.folder / name for name in names if not name.startswith(_FINDER_LITTER)]
        if len(children) == 1 and children[0].is_dir():
            self.folder = children[0]
            prefix = f"{self.folder.name}/"
            self.links = {path.removeprefix(prefix): target for path, target in self.links.items()}
            for notes in (self.notes, self.unwritable):
                notes[:] = [note._replace(path=note.path.removeprefix(prefix)) for note in notes]
            self._spellings.clear()

    def make_links(self) -> None:
        """Call it after the last `write` or `promise`, so that nothing is ever written through a link."""
        links = {path: target for path, target in self.links.items() if self._make_room_for_link(path, target)}
        # A link must not take the place of another link's folder.
        links = {path: target for path, target in links.items() if not os.path.lexists(self.folder / path)}
        try:
            for path, target in links.items():
                os.symlink(target.replace("/", os.sep), self.folder / path)
        except OSError:  # Windows makes links only in developer mode
            self._copy_links(links)
        for path in [path for path in self.links if not self._leads_to_something(path, links)]:
            if path in links and (self.folder / path).is_symlink():
                (self.folder / path).unlink()
            del self.links[path]
            self.skipped.append(Omission(path, "It is a link to nothing that the source has, and was left out."))

    def _make_room_for_link(self, path: str, target: str) -> bool:
        try:
            inner_path(posixpath.normpath(posixpath.join(posixpath.dirname(path), target)))
            if inner_path(path) != path or not self._claim(path):
                return False
            (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        except (SourceError, OSError):
            return False
        return True

    def _leads_to_something(self, path: str, made: Mapping[str, str]) -> bool:
        file = self.folder / path
        return path in made and os.path.exists(file) and Path(os.path.realpath(file)).is_relative_to(self.folder)

    def _copy_links(self, links: Mapping[str, str]) -> None:
        for path in links:
            if (self.folder / path).is_symlink():
                (self.folder / path).unlink()
        for _ in range(_LINKS_IN_A_ROW):
            for path, target in links.items():
                link = self.folder / path
                original = Path(os.path.normpath(link.parent / target))
                if os.path.exists(original) and not os.path.lexists(link) and not link.is_relative_to(original):
                    self._copy(original, link)

    def _copy(self, original: Path, copy: Path) -> None:
        files = self.files_in(original) if original.is_dir() else [original]
        self.use(files)
        for file in filter(Path.exists, files):
            self.reserve(file.stat().st_size)
            place = copy / file.relative_to(original)
            place.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, place)

    def replace_links_with_files(self, folder: Path) -> None:
        """As version 1 of the lock had a git repository: a link to a file is a copy, and any other is left out."""
        links = [link for path in self.links if (link := self.folder / path).is_relative_to(folder)]
        originals = {link: Path(os.path.realpath(link)) for link in links if link.is_symlink()}
        for link, original in originals.items():
            link.unlink()
            if original.is_file():
                self._copy(original, link)


def ignores_case(folder: Path) -> bool:
    """Whether the file system of an empty folder takes two names that differ only in letter case for one."""
    probe = folder / "probe"
    probe.touch()
    try:
        return (folder / "PROBE").exists()
    finally:
        probe.unlink()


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
    return {posixpath.dirname(path) for path in paths if is_manifest(path)}


def outermost(path: str, folders: set[str]) -> str | None:
    """The first of `folders` on the way to a file."""
    return next((folder for folder in ancestors(path) if folder in folders), None)
