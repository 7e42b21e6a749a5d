"""Where one skill's bytes come from: a folder, memory, or whatever a source subclasses."""

import os
import stat
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from skillhost._util import limits

Revision = str | int | tuple[int, ...] | None

MANIFESTS = ("skill.md", "skill.json")
NEVER_CONTENT = frozenset({".git", ".hg", ".svn", "__pycache__", ".DS_Store", "Thumbs.db"})
PRUNED = NEVER_CONTENT | {
    *(".venv", "venv", "site-packages", "__pypackages__", ".tox", ".nox", ".eggs", ".direnv"),
    *("node_modules", "bower_components", ".yarn", ".pnpm-store", ".terraform"),
    *(".cache", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".ipynb_checkpoints", "__MACOSX"),
}

_FINE_TICK_NS = 50_000_000
_COARSE_TICK_NS = 2_100_000_000
_CTIME_IS_BIRTH = os.name == "nt"
_NO_FOLLOW = getattr(os, "O_NOFOLLOW", 0)
# O_NONBLOCK: opening a pipe must not hang.
_READ_FLAGS = os.O_RDONLY | _NO_FOLLOW | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)


class SkillEntry(ABC):
    """One skill as a source lists it. Subclass it with `files` and `read`.

    `id` is unique within the source, and its last `/` segment stands for the folder's name. `revision` changes
    whenever the skill does, and lets an unchanged one go unread; None means "read me every time". `location` is
    shown in diagnostics, so it holds no credentials.
    """

    __slots__ = ("id", "location", "revision")

    manifest = "SKILL.md"
    """The file that defines the skill."""
    namespace: str | None = None
    """The prefix of the skill's qualified name, when that is not the source's."""
    label: str | None = None
    """What listings show as the skill's source, when one source gathers several."""
    folder: str | None = None
    """The real path of the skill's folder, if it is on this machine."""
    size = 0
    """The size of the manifest, if known without reading it."""
    frontmatter: Mapping[str, Any] | None = None
    """Set it when the listing already has the frontmatter; discovery then reads nothing."""

    def __init__(self, id: str, *, revision: Revision = None, location: str | None = None) -> None:
        self.id = id
        self.revision = revision
        self.location = location or id

    @abstractmethod
    def files(self) -> Iterable[str]:
        """The skill's files, SKILL.md among them, as relative paths with forward slashes."""

    @abstractmethod
    def read(self, path: str, limit: int) -> bytes:
        """A listed file's bytes. Stopping after `limit` bytes is allowed, not required."""

    def all_files(self) -> Iterable[str]:
        """Every file that the skill's code could use, which is what trust covers."""
        return self.files()

    def stamp(self) -> object:
        """A cheap value that changes with any file, or None if only reading can tell."""
        return self.revision

    @property
    def fetched_on_demand(self) -> bool:
        """Whether reading a file may be a download, so that we read none until the skill is used."""
        return self.frontmatter is not None

    @property
    def packaged(self) -> bool:
        """Whether a skill.json defines the skill."""
        return self.manifest.lower() == "skill.json"

    @property
    def folder_name(self) -> str:
        return self.id.rpartition("/")[2]

    @property
    def manifest_location(self) -> str:
        return f"{self.location}{os.sep if self.folder else '/'}{self.manifest}"


class MemoryEntry(SkillEntry):
    """A skill whose files are all at hand, SKILL.md among them."""

    __slots__ = ("_files",)

    def __init__(
        self, id: str, files: Mapping[str, str | bytes], *, revision: Revision = None, location: str | None = None
    ) -> None:
        super().__init__(id, revision=revision, location=location)
        self._files = {
            path: data.encode(errors="surrogatepass") if isinstance(data, str) else bytes(data)
            for path, data in files.items()
        }

    def files(self) -> Iterable[str]:
        return self._files

    def read(self, path: str, limit: int) -> bytes:
        return self._files[path][:limit]


class _Subfolder(NamedTuple):
    """A folder of a skill that is yet to be listed."""

    prefix: str
    """What the paths of its files begin with."""
    real: str
    ancestors: tuple[str, ...]
    """The real folders on the way to it. A link back to one of them is not followed."""


class FolderEntry(SkillEntry):
    """A skill on disk. Nothing outside its real folder is listed or read. `revision` covers the manifest alone."""

    __slots__ = ("folder", "label", "manifest", "namespace", "size")
    folder: str

    def __init__(
        self,
        id: str,
        folder: str,
        manifest: str,
        revision: Revision = None,
        size: int = 0,
        namespace: str | None = None,
        label: str | None = None,
    ) -> None:
        self.id = id
        self.location = self.folder = folder
        self.manifest = manifest
        self.revision = revision
        self.size = size
        self.namespace = namespace
        self.label = label

    @classmethod
    def at(cls, manifest: str) -> "FolderEntry":
        """The skill that the file at this absolute path defines."""
        folder, name = os.path.split(manifest)
        return cls(os.path.basename(folder), os.path.realpath(folder), name)

    def files(self) -> Iterator[str]:
        return self._walk(dependencies=False)

    def all_files(self) -> Iterator[str]:
        return self._walk(dependencies=True)

    def stamp(self) -> object:
        now = time.time_ns()
        revisions = {path: file_revision(os.stat(self.folder + os.sep + path), now) for path in self.all_files()}
        if None in revisions.values():
            return None
        return hash(frozenset(revisions.items()))  # a library may keep one for each of its skills

    def _walk(self, *, dependencies: bool) -> Iterator[str]:
        skipped = NEVER_CONTENT if dependencies else PRUNED
        pending = [_Subfolder(prefix="", real=self.folder, ancestors=())]
        budget = 20 * limits.FILES_PER_SKILL  # bounds empty folders and link mazes, which yield no file to count
        while pending:
            folder = pending.pop()
            ancestors = (*folder.ancestors, folder.real)
            with os.scandir(folder.real) as children:
                for child in children:
                    budget -= 1
                    if budget < 0:
                        raise OSError("the skill holds too many folders")
                    real = None if child.name in skipped else self._real_path(child)
                    if real is None:
                        continue
                    if child.is_file():
                        yield folder.prefix + child.name
                    elif child.is_dir() and real not in ancestors and (dependencies or not is_virtualenv(real)):
                        pending.append(_Subfolder(f"{folder.prefix}{child.name}/", real, ancestors))

    def _real_path(self, child: os.DirEntry[str]) -> str | None:
        """None for a link that dangles or leads out of the skill."""
        if not is_link(child):
            return child.path
        real = os.path.realpath(child)
        return real if self._holds(real) and os.path.exists(real) else None

    def read(self, path: str, limit: int) -> bytes:
        full = self.folder + os.sep + path
        if "/" in path or not _NO_FOLLOW:
            full = self._confined(full)
        try:
            descriptor = os.open(full, _READ_FLAGS)
        except OSError:  # perhaps a link, which the flags refuse
            descriptor = os.open(self._confined(full), _READ_FLAGS)
        try:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode):
                raise OSError("it is not a regular file")
            if status.st_size > limits.RESOURCE_BYTES:
                raise OverflowError
            return os.read(descriptor, min(limit, status.st_size))
        finally:
            os.close(descriptor)

    def _confined(self, path: str) -> str:
        real = os.path.realpath(path)
        if not self._holds(real):
            raise PermissionError("it links outside the skill's folder")
        return real

    def _holds(self, real: str) -> bool:
        return real.startswith(os.path.join(self.folder, ""))


def file_revision(status: os.stat_result, now: int) -> Revision:
    """None while the file is so new that a further edit could fall within the same tick of the disk's clock."""
    modified = status.st_mtime_ns
    changed = status.st_ctime_ns
    latest = modified if _CTIME_IS_BIRTH else changed
    tick = _FINE_TICK_NS if latest % 10_000_000 else _COARSE_TICK_NS  # a round time betrays a coarse clock
    return (modified, changed, status.st_size, status.st_ino) if now - latest > tick else None


def is_link(child: os.DirEntry[str]) -> bool:
    """A symbolic link, or on Windows a junction."""
    return child.is_symlink() or (
        os.name == "nt" and bool(getattr(child.stat(follow_symlinks=False), "st_reparse_tag", 0))
    )


def is_virtualenv(folder: str) -> bool:
    return os.path.exists(os.path.join(folder, "pyvenv.cfg"))


def find_manifest(names: Iterable[str]) -> str | None:
    """The file that makes a folder a skill: SKILL.md in any letter case, or else skill.json."""
    found = sorted(name for name in names if name.lower() in MANIFESTS)
    return min(found, key=lambda name: name.lower() != "skill.md", default=None)
