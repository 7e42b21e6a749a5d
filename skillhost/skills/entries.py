"""Where one skill's bytes come from: a folder, memory, or whatever a source subclasses."""

import itertools
import os
import stat
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from skillhost._util import limits

Revision = str | int | tuple[int, ...] | None

MANIFESTS = ("skill.md", "skill.json")
NEVER_CONTENT = frozenset({".git", ".hg", ".svn", "__pycache__", ".DS_Store", "Thumbs.db"})
PRUNED = NEVER_CONTENT | {
    *(".venv", "venv", "site-packages", "__pypackages__", ".tox", ".nox", ".eggs", ".direnv"),
    *("node_modules", "bower_components", ".yarn", ".pnpm-store", ".terraform"),
    *(".cache", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".ipynb_checkpoints", "__MACOSX"),
}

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
        return self._walk(PRUNED)

    def all_files(self) -> Iterator[str]:
        return self._walk(NEVER_CONTENT)

    def stamp(self) -> object:
        now = time.time_ns()
        paths = itertools.islice(self.files(), limits.FILES_PER_SKILL + 1)
        revisions = {path: file_revision(os.stat(os.path.join(self.folder, path)), now) for path in paths}
        return None if None in revisions.values() else revisions

    def _walk(self, pruned: frozenset[str]) -> Iterator[str]:
        pending: list[tuple[str, tuple[str, ...]]] = [("", (self.folder,))]
        budget = 20 * limits.FILES_PER_SKILL  # bounds empty folders and link mazes, which yield no file to count
        while pending:
            prefix, ancestors = pending.pop()
            with os.scandir(ancestors[-1]) as children:
                for child in children:
                    if (budget := budget - 1) < 0:
                        raise OSError("the skill holds too many folders")
                    linked = is_link(child)
                    real = os.path.realpath(child) if linked else child.path
                    if child.name in pruned or (linked and not (self._holds(real) and os.path.exists(real))):
                        continue
                    if child.is_file():
                        yield prefix + child.name
                    elif child.is_dir() and real not in ancestors and not (pruned is PRUNED and is_virtualenv(real)):
                        pending.append((f"{prefix}{child.name}/", (*ancestors, real)))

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
    modified, changed = status.st_mtime_ns, status.st_ctime_ns
    latest = modified if _CTIME_IS_BIRTH else changed
    tick = 50_000_000 if latest % 10_000_000 else 2_100_000_000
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
