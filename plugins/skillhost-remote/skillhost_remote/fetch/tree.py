"""Writing a source's files into a scratch folder, within the limits and never outside the folder."""

import os
import posixpath
import re
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from skillhost import SourceError, read_archive
from skillhost_remote import limits
from skillhost_remote.files import is_lfs_pointer_file, write_new
from skillhost_remote.paths import ancestors, is_manifest, is_within_any
from skillhost_remote.versions import Omission

_FINDER_LITTER = ("__MACOSX", ".DS_Store", "._")
_NOT_ON_WINDOWS = re.compile(r'[:*?"<>|]|[. ]$|^(con|prn|aux|nul|com\d|lpt\d)(\.|$)|~\d', re.IGNORECASE)
_LINKS_IN_A_ROW = 8
_LFS_MESSAGE = (
    "It is stored with Git LFS, which is not fetched, so it was left out. "
    "To have it, clone the repository with git-lfs and add that folder."
)


class Download(NamedTuple):
    """A file that a backend has fetched."""

    data: bytes
    executable: bool = False


DownloadFiles = Callable[[Sequence[str]], Iterable[Download]]
"""Downloads the files that have these names, in the same order."""


class _Placeholder(NamedTuple):
    """A file that the source has, and that is still empty in the tree."""

    name: str
    """Its name as the backend knows it."""
    size: int


class SourceTree:
    """A source's files in a scratch folder, where its skills can be found just as in a local folder.

    A backend that can download single files adds them as empty placeholders, and `fetch` fills in those that a skill
    uses. So the rest of a large repository counts towards no limit.

    With `in_lock_format_1`, no file is dropped or renamed, because the digests of that format cover them as they came.
    """

    def __init__(self, folder: Path, *, in_lock_format_1: bool = False) -> None:
        folder.mkdir(parents=True)
        self.folder = Path(os.path.realpath(folder))
        self.in_lock_format_1 = in_lock_format_1
        self.omissions: list[Omission] = []
        """What was left out, and may have held a skill."""
        self.skipped: list[Omission] = []
        """Links and special files that were left out."""
        self.unwritable: list[Omission] = []
        """Files whose names this system cannot store. A skill that lacks one would have another digest."""
        self.lfs_pointers: list[Omission] = []
        """Git LFS pointers that a skill would have used."""
        self.links: dict[str, str] = {}
        """The target of each symbolic link, by its path."""
        self._placeholders: dict[str, _Placeholder] = {}
        self._download: DownloadFiles = lambda names: ()
        self._fetched: set[str] = set()
        self._ignores_case = ignores_case(self.folder)
        self._paths_by_casefold: dict[str, str] = {}
        self._file_count = 0
        self._byte_count = 0

    def path_of(self, file: str | Path) -> str:
        """Turn the absolute path of a file in the tree into its path from the root, with forward slashes."""
        prefix = f"{self.folder}{os.sep}"
        full = f"{os.path.normpath(file)}{os.sep}"
        if not full.startswith(prefix):
            raise SourceError(f"The path {os.path.basename(file)!r} leads outside the source.")
        return full.removeprefix(prefix).removesuffix(os.sep).replace(os.sep, "/")

    def files_in(self, folder: str | Path) -> list[str]:
        return [os.path.join(parent, name) for parent, _, names in os.walk(folder) for name in names]

    def count_file(self, size: int) -> None:
        """Count a file towards the limits, and raise `SourceError` if one is exceeded."""
        self._file_count += 1
        self._byte_count += size
        if self._file_count > limits.UNPACKED_FILES:
            raise SourceError(f"The source has more than the limit of {limits.UNPACKED_FILES:,} files.")
        if self._byte_count > limits.UNPACKED_BYTES:
            raise SourceError(f"The source's files come to more than the limit of {limits.UNPACKED_BYTES:,} bytes.")

    def write(self, name: str, data: bytes, *, executable: bool = False) -> bool:
        """Add a file. Returns False if it is left out."""
        path = safe_path(name)
        if not self._claim(path):
            return False
        try:
            write_new(os.path.join(self.folder, path), data, executable=executable)
        except (FileExistsError, NotADirectoryError, IsADirectoryError):
            raise SourceError(f"Two of the source's files claim the path {name!r}.") from None
        return True

    def _claim(self, path: str) -> bool:
        """Take a path for a file or link. Returns False if it must not or cannot be written."""
        if ".git" in path.lower().split("/"):
            return False  # once copied into a project, its git config could run commands
        if not self._ignores_case:
            return True
        for part in [*ancestors(path), path]:
            other = self._paths_by_casefold.setdefault(part.casefold(), part)
            if other != part:
                cause = f"{part} and {other} differ only in letter case, which this system ignores."
                self.unwritable.append(Omission(path, cause))
                return False
        return True

    def add_placeholders(self, sizes: Mapping[str, int], download: DownloadFiles) -> None:
        """Add an empty file for each name in `sizes`. `fetch` will get their content through `download`."""
        self._download = download
        for name in self._within_limit(sizes):
            if self._write_or_report(name, Download(b"")):
                self._placeholders[safe_path(name)] = _Placeholder(name, sizes[name])

    def add_files(self, names: Iterable[str], download: DownloadFiles) -> None:
        """Add these files with their content at once. The caller makes sure that they are within the limits."""
        names = sorted(names)
        for name, file in zip(names, download(names), strict=True):
            self._write_or_report(name, file)

    def _write_or_report(self, name: str, file: Download) -> bool:
        try:
            return self.write(name, file.data, executable=file.executable)
        except SourceError as error:
            self.unwritable.append(Omission(name, str(error)))
            return False

    def _within_limit(self, names: Iterable[str]) -> list[str]:
        """Keep all files within skills, and as many of the others as the limit allows, the shallowest first."""
        names = sorted(names)
        skill_folders = {posixpath.dirname(name) for name in names if is_manifest(name)}
        others = [name for name in names if not is_within_any(name, skill_folders)]
        dropped = set(sorted(others, key=lambda name: name.count("/"))[limits.FILES_OUTSIDE_SKILLS :])
        if dropped:
            message = f"Of the files outside skills, only the shallowest {limits.FILES_OUTSIDE_SKILLS:,} can be shared."
            self.omissions.append(Omission("", message))
        return [name for name in names if name not in dropped]

    def fetch(self, files: Iterable[str | Path]) -> set[str]:
        """Fill in the placeholders among these files, and remove the Git LFS pointers.

        Returns the real paths of the files that this has changed.
        """
        real_files = {os.path.realpath(file) for file in set(files) - self._fetched} - self._fetched
        self._fetched |= real_files
        paths = {file: self.path_of(file) for file in sorted(real_files)}
        empty = {file: self._placeholders.pop(path) for file, path in paths.items() if path in self._placeholders}
        for placeholder in empty.values():
            self.count_file(placeholder.size)
        downloads = self._download([placeholder.name for placeholder in empty.values()]) if empty else ()
        for file, download in zip(empty, downloads, strict=True):
            with open(file, "ab") as stream:
                stream.write(download.data)
            if download.executable:
                os.chmod(file, 0o755)
        pointers = [] if self.in_lock_format_1 else list(filter(is_lfs_pointer_file, paths))
        for file in pointers:
            os.unlink(file)
            self.lfs_pointers.append(Omission(paths[file], _LFS_MESSAGE))
        return {*empty, *pointers}

    def unpack(self, archive: bytes, subdirectory: str = "") -> None:
        """Add an archive's files. A folder that encloses them all becomes the root, unless `subdirectory` names it."""
        members = read_archive(
            archive, max_bytes=limits.UNPACKED_BYTES, max_files=limits.UNPACKED_FILES, verbatim=self.in_lock_format_1
        )
        for member in members:
            if member.problem:
                self.omissions.append(Omission(member.path, f"It was left out. {member.problem}"))
            elif not member.link:
                self.write(member.path, member.data, executable=member.executable)
            elif not self.in_lock_format_1:
                self.links[member.path] = member.link
        if not (subdirectory and (self.folder / safe_path(subdirectory)).is_dir()):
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
            for omissions in (self.omissions, self.unwritable):
                omissions[:] = [omission._replace(path=omission.path.removeprefix(prefix)) for omission in omissions]
            self._paths_by_casefold.clear()

    def make_links(self) -> None:
        """Create the links in `links`. Call this after the last file is added, so that none is written through one."""
        links = {path: target for path, target in self.links.items() if self._make_room_for_link(path, target)}
        # A link must not take the place of another link's folder.
        links = {path: target for path, target in links.items() if not os.path.lexists(self.folder / path)}
        try:
            for path, target in links.items():
                os.symlink(target.replace("/", os.sep), self.folder / path)
        except OSError:  # Windows makes links only in developer mode
            self._copy_instead_of_linking(links)
        for path in [path for path in self.links if not (path in links and self._leads_into_tree(path))]:
            if path in links and (self.folder / path).is_symlink():
                (self.folder / path).unlink()
            del self.links[path]
            self.skipped.append(Omission(path, "It is a link to nothing that the source has, and was left out."))

    def _make_room_for_link(self, path: str, target: str) -> bool:
        """Create the link's folder. Returns False if the link or its target is not a safe path in the tree."""
        try:
            safe_path(posixpath.normpath(posixpath.join(posixpath.dirname(path), target)))
            if safe_path(path) != path or not self._claim(path):
                return False
            (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        except (SourceError, OSError):
            return False
        return True

    def _leads_into_tree(self, path: str) -> bool:
        file = self.folder / path
        return os.path.exists(file) and Path(os.path.realpath(file)).is_relative_to(self.folder)

    def _copy_instead_of_linking(self, links: Mapping[str, str]) -> None:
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
        files = list(map(Path, self.files_in(original))) if original.is_dir() else [original]
        self.fetch(files)
        for file in filter(Path.exists, files):
            self.count_file(file.stat().st_size)
            destination = copy / file.relative_to(original)
            destination.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, destination)

    def replace_links_with_files(self, folder: Path) -> None:
        """Apply lock format 1's rule for git to a folder: a link to a file becomes a copy, and any other is dropped."""
        links = [link for path in self.links if (link := self.folder / path).is_relative_to(folder)]
        originals = {link: Path(os.path.realpath(link)) for link in links if link.is_symlink()}
        for link, original in originals.items():
            link.unlink()
            if original.is_file():
                self._copy(original, link)


def ignores_case(folder: Path) -> bool:
    """Whether an empty folder's file system treats names that differ only in letter case as the same."""
    probe = folder / "probe"
    probe.touch()
    try:
        return (folder / "PROBE").exists()
    finally:
        probe.unlink()


def safe_path(name: str) -> str:
    """Normalise a source's name for a file. Raises `SourceError` if it could lead outside the tree on any system."""
    parts = [part for part in re.split(r"[/\\]", name) if part not in ("", ".")]
    if PureWindowsPath(name).anchor or ".." in parts or "\0" in name or any(part[1:2] == ":" for part in parts):
        raise SourceError(f"The path {name!r} leads outside its folder.")
    if len(parts) > limits.PATH_DEPTH:
        raise SourceError(f"A path is more than the limit of {limits.PATH_DEPTH} folders deep.")
    if os.name == "nt" and any(map(_NOT_ON_WINDOWS.search, parts)):
        raise SourceError(f"The path {name!r} cannot be written on Windows.")
    return "/".join(parts)
