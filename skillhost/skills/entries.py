"""Where one skill's bytes come from: a folder, memory, or whatever a source subclasses."""

import os
import stat
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from skillhost._util import limits
from skillhost.skills import plugin_layouts

Revision = str | int | tuple[int, ...] | None

MANIFESTS = ("skill.md", "skill.json")
_MANIFEST_NAMES = ("SKILL.md", "skill.md", "Skill.md", "SKILL.MD", "skill.json")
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


class Collection(NamedTuple):
    """What a skill was published with: its plugin's root, or else its source's folder. Its shared files lie here."""

    folder: str
    """The real path."""
    is_plugin: bool = False
    is_linked_in: bool = False
    """It lies outside the folder that was searched, and a link there leads to it."""
    is_users_own: bool = False
    """A SKILL.md in it may be a link to anywhere, as a dotfile manager makes them."""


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
    collection: Collection | None = None
    """For a skill on disk, where its shared files may lie."""
    user_only: bool | None = None
    """Whether a file other than the manifest hides the skill from the model. None until someone has looked."""
    size = 0
    """The size of the manifest, if known without reading it."""
    frontmatter: Mapping[str, Any] | None = None
    """Set it when the listing already has the frontmatter; discovery then reads nothing."""
    search_text: str | None = None
    """Searched in place of the body. Set it with `frontmatter`, since a body is never downloaded for the index."""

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
    is_shared: bool = False
    """Whether the way to it leads through a folder that is not the skill's own."""


class _FoundFile(NamedTuple):
    """A file that a walk through a skill has met."""

    path: str
    real: str
    in_shared_folder: bool = False
    """Whether the way to it leads through a folder that is not the skill's own, even if it ends in the skill."""


class FolderEntry(SkillEntry):
    """A skill on disk. Nothing outside its collection is listed or read. `revision` covers the manifest alone."""

    __slots__ = ("collection", "folder", "label", "manifest", "namespace", "size", "user_only")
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
        collection: Collection | None = None,
    ) -> None:
        self.id = id
        self.location = self.folder = folder
        self.manifest = manifest
        self.revision = revision
        self.size = size
        self.namespace = namespace
        self.label = label
        self.collection = collection
        self.user_only = None

    @classmethod
    def at(cls, manifest: str) -> "FolderEntry":
        """The skill that the file at this absolute path defines."""
        folder, name = os.path.split(manifest)
        return cls(os.path.basename(folder), os.path.realpath(folder), name)

    def files(self) -> Iterator[str]:
        """With those that are links into the collection, unless they lead into another skill."""
        for found in self._walk(dependencies=False, shared=True):
            if self._is_own(found) or not self.lies_in_other_skill(found.real):
                yield found.path

    def all_files(self) -> Iterator[str]:
        return (found.path for found in self._walk(dependencies=True, shared=False))

    def linked_files(self) -> list[str]:
        """Those that lie elsewhere in the collection, behind a link. Another skill's manifest is not among them."""
        files = self._walk(dependencies=False, shared=True)
        linked = [found for found in files if found.in_shared_folder or not self._is_own(found)]
        return [found.path for found in linked if not self.is_other_skills_manifest(found.real)]

    def stamp(self) -> object:
        return stamp_of_files({found.path: found.real for found in self._walk(dependencies=True, shared=True)})

    def _walk(self, *, dependencies: bool, shared: bool) -> Iterator[_FoundFile]:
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
                    linked = is_link(child)
                    real = os.path.realpath(child) if linked else child.path
                    found = _FoundFile(folder.prefix + child.name, real, folder.is_shared)
                    if child.name in skipped or not self._is_listed(found, linked, dependencies, shared):
                        continue
                    if child.is_file():
                        yield found
                        continue
                    is_new_folder = child.is_dir() and found.real not in ancestors
                    if is_new_folder and (dependencies or not is_virtualenv(found.real)):
                        is_shared = folder.is_shared or not self._is_own(found)
                        pending.append(_Subfolder(found.path + "/", found.real, ancestors, is_shared))

    def _is_listed(self, found: _FoundFile, linked: bool, dependencies: bool, shared: bool) -> bool:
        if not self._holds(found.real):
            return os.path.exists(found.real) and (self._is_own(found) or (shared and self.may_read(found.real)))
        # A link must not give a hidden file a name that the model may read.
        return not linked or (os.path.exists(found.real) and (dependencies or self.may_read(found.real)))

    def read(self, path: str, limit: int) -> bytes:
        """`path` may also be that of a shared file, with `..`."""
        full = self.folder + os.sep + path
        if "/" in path or not _NO_FOLLOW:
            full = self._confined(path)
        try:
            descriptor = os.open(full, _READ_FLAGS)
        except OSError:  # perhaps a link, which the flags refuse
            descriptor = os.open(self._confined(path), _READ_FLAGS)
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
        real = os.path.realpath(os.path.normpath(os.path.join(self.folder, path)))
        if self._is_own(_FoundFile(path, real)):
            return real
        if path != self.manifest and (self.may_read(real) or self._is_mcp_config(path, real)):
            return real
        raise PermissionError("it links outside the skill's folder")

    def _is_mcp_config(self, path: str, real: str) -> bool:
        """These are often hidden files, which only a tool loader asks for, and by their own path."""
        if not (self.collection and self.collection.is_plugin and path.startswith("../")):
            return False
        root = self.collection.folder
        return real in (os.path.join(root, *file.split("/")) for file in plugin_layouts.mcp_config_files(root))

    def _holds(self, real: str) -> bool:
        return real.startswith(self.folder + os.sep)

    def _is_own(self, found: _FoundFile) -> bool:
        """Whether it lies in the folder, or is a SKILL.md that may be a link, or is linked in beside the user's own."""
        if self._holds(found.real):
            return True
        if self.collection and self.collection.is_users_own:
            manifest = os.path.realpath(os.path.join(self.folder, self.manifest))
            beside_manifest = os.path.join(os.path.dirname(manifest), *found.path.split("/"))
            return found.real == (manifest if found.path == self.manifest else beside_manifest)
        return found.path == self.manifest and self.may_read(found.real) and not self.lies_in_other_skill(found.real)

    def may_read(self, path: str) -> bool:
        """Whether an absolute path is in the collection, and is neither hidden nor a folder around the skill."""
        root = self.collection.folder if self.collection else self.folder
        if not path.startswith(os.path.join(root, "")) or (self.folder + os.sep).startswith(path + os.sep):
            return False
        common = os.path.commonpath([self.folder, path])
        names = os.path.relpath(path, common).split(os.sep)
        # The skill itself may lie in a hidden folder such as .claude, whose other contents are not for it.
        if common not in (root, self.folder, os.path.dirname(self.folder)):
            names.append(os.path.basename(common))
        return not any(name.startswith(".") or name in PRUNED for name in names)

    def lies_in_other_skill(self, path: str) -> bool:
        """Whether a file outside the folder has another skill's folder around it, the collection's root included."""
        return self._outermost_other_skill(os.path.realpath(path), include_root=True) is not None

    def is_other_skills_manifest(self, real: str) -> bool:
        """A SKILL.md deep inside another skill is only one of that skill's files."""
        folder, name = os.path.split(real)
        if name.lower() not in MANIFESTS or self._holds(real):
            return False
        return self._outermost_other_skill(real, include_root=False) in (folder, None)

    def _outermost_other_skill(self, real: str, *, include_root: bool) -> str | None:
        if self._holds(real) or self.collection is None:
            return None
        outermost = None
        folder = os.path.dirname(real)
        while folder.startswith(self.collection.folder):
            is_around_us = self.folder.startswith(folder + os.sep)
            if (include_root or not is_around_us) and any(
                os.path.isfile(os.path.join(folder, n)) for n in _MANIFEST_NAMES
            ):
                outermost = folder
            if folder == self.collection.folder:
                break
            folder = os.path.dirname(folder)
        return outermost


def stamp_of_files(files: Mapping[str, str]) -> int | None:
    """One number for the times and sizes of these files, given by name and real path. None if any is too new."""
    now = time.time_ns()
    revisions = {path: file_revision(os.stat(real), now) for path, real in files.items()}
    return None if None in revisions.values() else hash(frozenset(revisions.items()))


def file_revision(status: os.stat_result, now: int) -> Revision:
    """None while the file is so new that a further edit could fall within the same tick of the disk's clock."""
    modified = status.st_mtime_ns
    changed = status.st_ctime_ns
    latest = modified if _CTIME_IS_BIRTH else changed
    tick = _FINE_TICK_NS if latest % 10_000_000 else _COARSE_TICK_NS  # a round time betrays a coarse clock
    return hash((modified, changed, status.st_size, status.st_ino)) if now - latest > tick else None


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
