"""Entries: where one skill's bytes come from. That is a folder, memory, or a subclass that a source defines."""

import os
import stat
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from skillhost._util import limits

if TYPE_CHECKING:
    from skillhost.skills.folder_walk import FoundFile

Revision = str | int | tuple[int, ...] | None

MANIFESTS = ("skill.md", "skill.json")
_MANIFEST_NAMES = ("SKILL.md", "skill.md", "Skill.md", "SKILL.MD", "skill.json")
NEVER_CONTENT = frozenset({".git", ".hg", ".svn", "__pycache__", ".DS_Store", "Thumbs.db"})
"""The names of files and folders that are never part of a skill."""
PRUNED = NEVER_CONTENT | {
    *(".venv", "venv", "site-packages", "__pypackages__", ".tox", ".nox", ".eggs", ".direnv"),
    *("node_modules", "bower_components", ".yarn", ".pnpm-store", ".terraform"),
    *(".cache", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".ipynb_checkpoints", "__MACOSX"),
}
"""The names that are neither searched for skills nor listed among a skill's files."""

_FINE_TICK_NS = 50_000_000
_COARSE_TICK_NS = 2_100_000_000
_CTIME_IS_BIRTH = os.name == "nt"
_NO_FOLLOW = getattr(os, "O_NOFOLLOW", 0)
# O_NONBLOCK: opening a pipe must not hang.
_READ_FLAGS = os.O_RDONLY | _NO_FOLLOW | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)


class Collection(NamedTuple):
    """The folder that a skill was published in, which is where its shared files may lie.

    It is the root of the skill's agent plugin, such as a Claude plugin, or else its source's folder. `FolderScanner`
    sets it on each entry.
    """

    folder: str
    """The folder's absolute path, with links resolved."""
    is_plugin: bool = False
    """Whether the folder is the root of an agent plugin."""
    is_linked_in: bool = False
    """Whether it lies outside the folder that was searched, and was reached through a link."""
    is_users_own: bool = False
    """Whether it is the user's own skills folder, in which a SKILL.md may be a link to anywhere."""


class SkillEntry(ABC):
    """One skill as a source lists it. A subclass implements `files` and `read`.

    Args:
        id: Unique within the source. The part after its last `/` counts as the name of the skill's folder.
        revision: Any value that changes whenever the skill does, so that an unchanged skill is not read again. With
            None, the skill is read at every refresh.
        location: Where the skill is, for diagnostics, so it must hold no credentials. By default, `id`.
    """

    __slots__ = ("id", "location", "revision")

    manifest = "SKILL.md"
    """The file that defines the skill."""
    namespace: str | None = None
    """The prefix of the skill's qualified name. By default, the source's label is the prefix."""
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
        """The bytes of one of `files()`. It may stop after `limit` bytes."""

    def all_files(self) -> Iterable[str]:
        """Every file that the skill's code could use, which is what trust covers."""
        return self.files()

    def stamp(self) -> object:
        """A cheap value that changes with any file, or None if only reading can tell."""
        return self.revision

    @property
    def fetched_on_demand(self) -> bool:
        """Whether reading a file may be a download, so that none is read until the skill is used."""
        return self.frontmatter is not None

    @property
    def packaged(self) -> bool:
        """Whether a skill.json defines the skill."""
        return self.manifest.lower() == "skill.json"

    @property
    def folder_name(self) -> str:
        """The last part of `id`. A skill with no usable name goes by it."""
        return self.id.rpartition("/")[2]

    @property
    def manifest_location(self) -> str:
        """The path or address of the file that defines the skill."""
        return f"{self.location}{os.sep if self.folder else '/'}{self.manifest}"


class MemoryEntry(SkillEntry):
    """A skill whose files are in memory.

    `files` maps each relative path, "SKILL.md" among them, to text or bytes. The other arguments are `SkillEntry`'s.
    """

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
        """The paths that it was given."""
        return self._files

    def read(self, path: str, limit: int) -> bytes:
        """The first `limit` bytes of a file."""
        return self._files[path][:limit]


class FolderEntry(SkillEntry):
    """A skill on disk, and the bounds of what may be read for it: nothing outside its collection.

    The arguments set the `SkillEntry` members of the same names. `folder` is an absolute path with links resolved, and
    `revision` need only change with the manifest. `FolderEntry.at` makes one from a path.
    """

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
        """The skill's files, and those that its links reach in the collection, unless they lie in another skill."""
        for found in self._walk(dependencies=False, shared=True):
            if self.is_own_file(found.path, found.real) or not self.lies_in_other_skill(found.real):
                yield found.path

    def all_files(self) -> Iterator[str]:
        """The skill's own files, with those in dependency folders such as `node_modules`."""
        return (found.path for found in self._walk(dependencies=True, shared=False))

    def linked_files(self) -> list[str]:
        """The files that the skill's links reach elsewhere in the collection, other than another skill's manifest."""
        files = self._walk(dependencies=False, shared=True)
        linked = [found for found in files if found.in_shared_folder or not self.is_own_file(found.path, found.real)]
        return [found.path for found in linked if not self.is_other_skills_manifest(found.real)]

    def stamp(self) -> object:
        """A number made from the times and sizes of all its files, or None while one is too new to tell by those."""
        return stamp_of_files({found.path: found.real for found in self._walk(dependencies=True, shared=True)})

    def _walk(self, *, dependencies: bool, shared: bool) -> "Iterator[FoundFile]":
        from skillhost.skills.folder_walk import walk

        return walk(self, dependencies=dependencies, shared=shared)

    def read(self, path: str, limit: int) -> bytes:
        """The first `limit` bytes of a file. The path of a shared file may contain `..`."""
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
        if self.is_own_file(path, real):
            return real
        if path != self.manifest and (self.may_read(real) or self._is_mcp_config(path, real)):
            return real
        raise PermissionError("it links outside the skill's folder")

    def _is_mcp_config(self, path: str, real: str) -> bool:
        """Whether it is a file that declares the agent plugin's MCP servers. Those may be read although hidden."""
        if not (self.collection and self.collection.is_plugin and path.startswith("../")):
            return False
        from skillhost.skills import plugin_layouts

        root = self.collection.folder
        return real in (os.path.join(root, *file.split("/")) for file in plugin_layouts.mcp_config_files(root))

    def contains(self, real: str) -> bool:
        """Whether a real path lies inside the skill's folder."""
        return real.startswith(self.folder + os.sep)

    def is_own_file(self, path: str, real: str) -> bool:
        """Whether the file that `path` names, and that lies at `real`, is the skill's own and not a shared one.

        Outside the folder, that is true of a SKILL.md which is a link into the collection. In the user's own folder it
        is also true of the files beside the SKILL.md's target, since a dotfile manager links each file by itself.
        """
        if self.contains(real):
            return True
        if self.collection and self.collection.is_users_own:
            manifest = os.path.realpath(os.path.join(self.folder, self.manifest))
            beside_manifest = os.path.join(os.path.dirname(manifest), *path.split("/"))
            return real == (manifest if path == self.manifest else beside_manifest)
        return path == self.manifest and self.may_read(real) and not self.lies_in_other_skill(real)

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
        """Whether a shared file lies in another skill's folder, which may be the collection's root.

        Such a file may be read only if that other skill is on offer. A subclass that knows better may override this.
        """
        return self._outermost_other_skill(os.path.realpath(path), include_root=True) is not None

    def is_other_skills_manifest(self, real: str) -> bool:
        """Whether a file defines another skill. A SKILL.md deep inside another skill is only one of its files."""
        folder, name = os.path.split(real)
        if name.lower() not in MANIFESTS or self.contains(real):
            return False
        return self._outermost_other_skill(real, include_root=False) in (folder, None)

    def _outermost_other_skill(self, real: str, *, include_root: bool) -> str | None:
        if self.contains(real) or self.collection is None:
            return None
        outermost = None
        folder = os.path.dirname(real)
        while folder.startswith(self.collection.folder):
            is_around_us = self.folder.startswith(folder + os.sep)
            manifests = (os.path.join(folder, name) for name in _MANIFEST_NAMES)
            if (include_root or not is_around_us) and any(map(os.path.isfile, manifests)):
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
    """A number that changes with the file, or None while a further edit could fall in the same tick of the clock."""
    modified = status.st_mtime_ns
    changed = status.st_ctime_ns
    latest = modified if _CTIME_IS_BIRTH else changed
    tick = _FINE_TICK_NS if latest % 10_000_000 else _COARSE_TICK_NS  # a round time means a coarse clock
    return hash((modified, changed, status.st_size, status.st_ino)) if now - latest > tick else None


def is_link(child: os.DirEntry[str]) -> bool:
    """Whether it is a symbolic link, or on Windows a junction."""
    return child.is_symlink() or (
        os.name == "nt" and bool(getattr(child.stat(follow_symlinks=False), "st_reparse_tag", 0))
    )


def find_manifest(names: Iterable[str]) -> str | None:
    """The file that makes a folder a skill: SKILL.md in any letter case, or else skill.json."""
    found = sorted(name for name in names if name.lower() in MANIFESTS)
    return min(found, key=lambda name: name.lower() != "skill.md", default=None)
