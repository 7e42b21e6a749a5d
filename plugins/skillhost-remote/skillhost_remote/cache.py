"""The cache of fetched skills.

Each version of a skill has a folder of its own, its *root*, which appears whole or not at all. The root is the
skill's collection, cut down to the files that the skill uses, so that each path works as its author wrote it.
"""

import contextlib
import json
import os
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path

from skillhost import Collection, FolderEntry, FolderScanner, Skill, SkillError, cache_folder, write_atomically
from skillhost_remote.address import Address
from skillhost_remote.files import (
    is_executable,
    is_lfs_pointer_file,
    put_in_place,
    scratch_folder,
    short_hash,
    write_new,
)
from skillhost_remote.paths import ancestors
from skillhost_remote.versions import Listing, Omission, SkillVersion

_CACHE_NAME = "remote-1"
# Every cached file gets this modification time. A skill is hashed again on reading only if a file has another.
_UNTOUCHED_TIME = 1_000_000_000
# The files by which the runtime tells that a shared file lies in another skill's folder.
_MANIFEST_NAMES = ("SKILL.md", "skill.md", "Skill.md", "SKILL.MD", "skill.json")


class SourceCache:
    """The part of the cache for one URL. No source can write into another's part, so projects can share the cache."""

    def __init__(self, address: Address) -> None:
        self.address = address
        self.folder = Path(os.path.realpath(cache_folder()), _CACHE_NAME, short_hash(address.label))
        self._prefix = os.path.join(self.folder, "")
        # Credentials and queries may decide what a server shows, so each full URL has a listing of its own.
        self._listing_file = self.folder / f"{short_hash(address.url, address.source_string)}.json"
        self._writing = threading.Lock()
        self._verified_roots: set[str] = set()

    def _root_of(self, version: SkillVersion) -> str:
        """The name is part of the key, so that a lock file cannot pass one cached skill off as another."""
        layout = () if version.lock_format == 1 else (version.path_in_collection, str(version.plugin))
        return self._prefix + short_hash(version.digest, version.name, version.manifest, *layout)

    def entry(self, version: SkillVersion) -> "CachedEntry":
        return CachedEntry(version, self._root_of(version), self.address)

    def skill(self, version: SkillVersion) -> Skill:
        """Return a cached skill. Its frontmatter is empty until `reread` is called."""
        return Skill(version.name, {}, self.entry(version))

    def has(self, version: SkillVersion) -> bool:
        """Whether the version is cached. Unlike `verify`, this usually looks at one file only."""
        return self.entry(version).is_present()

    def verify(self, version: SkillVersion) -> bool:
        """Whether the cached files match the version's digest. A match is remembered until `forget_verified`."""
        root = self._root_of(version)
        if root not in self._verified_roots and _matches_digest(version, root):
            self._verified_roots.add(root)
        return root in self._verified_roots

    def forget_verified(self) -> None:
        self._verified_roots.clear()

    def put(self, version: SkillVersion, skill: Skill, scratch: Path) -> SkillVersion:
        """Copy a downloaded skill into the cache, and return its version with the digest filled in."""
        version = version._replace(digest=skill.digest())
        if self.verify(version):
            return version
        draft = scratch / os.urandom(8).hex()
        _copy_collection(skill, skill.contents(), str(draft))
        if skill.outside_files():  # in the cut-down collection, a written path might lead to another file
            version = version._replace(digest=_digest_in(version, os.path.realpath(draft)))
        with self._writing:
            if not self.verify(version):
                put_in_place(draft, Path(self._root_of(version)))
                self._verified_roots.add(self._root_of(version))
        return version

    def scratch(self, wait: float) -> contextlib.AbstractContextManager[Path]:
        """Lock this part of the cache against other processes, and provide an empty folder for `put`."""
        self.folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        return scratch_folder(self.folder / "scratch", self.folder / "busy", wait)

    def last_listing(self) -> Listing | None:
        """Return what the last fetch found, or None if there was none or its file is damaged."""
        try:
            versions, omissions, *rest = json.loads(self._listing_file.read_bytes())
            return Listing([SkillVersion(*row) for row in versions], [Omission(*row) for row in omissions], *rest)
        except (OSError, ValueError, TypeError):
            return None

    def save_listing(self, listing: Listing) -> None:
        rows = [listing.versions, listing.omissions, listing.backend_state, listing.unselected_names]
        write_atomically(self._listing_file, json.dumps(rows).encode())


class CachedEntry(FolderEntry):
    """A skill in the cache. A model is told where its folder is, so it refuses to read files that were edited there."""

    __slots__ = ("_inner_skills", "_root", "_selected_by_name", "_verified", "version")

    def __init__(self, version: SkillVersion, root: str, address: Address) -> None:
        super().__init__(
            version.path or version.name,
            _skill_folder(version, root),
            version.manifest,
            version.digest,
            namespace=version.namespace or None,
            collection=_collection(version, root),
        )
        self.location = address.location_of(version.path)
        self.version = version
        self._root = root
        self._selected_by_name = bool(address.included) and not address.excluded
        self._inner_skills: tuple[str, ...] | None = None
        self._verified = False

    def is_present(self) -> bool:
        """Whether the skill is in the cache, and is not known to be damaged."""
        try:
            return _is_untouched(self.folder + os.sep + self.manifest) or _matches_digest(self.version, self._root)
        except OSError:
            return False

    def stamp(self) -> object:
        return self.revision

    def files(self) -> Iterator[str]:
        """List the files, without some that the digest covers but that are not the skill's to show.

        Those are Git LFS pointers in lock format 1, and the other skills' files if this skill is the source's root.
        """
        if self.version.lock_format == 1:
            return (path for path in super().files() if not is_lfs_pointer_file(os.path.join(self.folder, path)))
        if self._inner_skills is None:
            is_whole_source = not (self.version.path or self._selected_by_name)
            self._inner_skills = tuple(f"{folder}/" for folder in inner_skills(self.folder)) if is_whole_source else ()
        prefixes = self._inner_skills
        return (path for path in super().files() if not path.startswith(prefixes))

    def lies_in_other_skill(self, path: str) -> bool:
        """A skill that was selected by name may read all that it names, even in a skill that was not selected."""
        return not self._selected_by_name and super().lies_in_other_skill(path)

    def read(self, path: str, limit: int) -> bytes:
        if not (self._verified or _is_untouched(os.path.normpath(os.path.join(self.folder, path)))):
            if not _matches_digest(self.version, self._root):
                os.utime(self.folder + os.sep + self.manifest)  # so that `is_present` notices the damage
                raise OSError("its copy in the cache was edited, and must be fetched again")
            self._verified = True
        return super().read(path, limit)


def inner_skills(folder: str | Path) -> dict[str, str]:
    """Find the skills within a skill's folder. Returns the name of each one's manifest, by its relative folder."""
    entries = [item for item in FolderScanner(folder)() if isinstance(item, FolderEntry)]
    manifests = {Path(os.path.relpath(entry.folder, folder)).as_posix(): entry.manifest for entry in entries}
    return {path: manifest for path, manifest in manifests.items() if path != "."}


def _skill_folder(version: SkillVersion, root: str) -> str:
    path = "" if version.lock_format == 1 else version.path_in_collection
    return os.path.normpath(root + os.sep + path)


def _collection(version: SkillVersion, root: str) -> Collection | None:
    return None if version.lock_format == 1 else Collection(root, is_plugin=version.plugin)


def _is_untouched(file: str) -> bool:
    return os.stat(file).st_mtime == _UNTOUCHED_TIME


def _matches_digest(version: SkillVersion, root: str) -> bool:
    try:
        return _digest_in(version, root) == version.digest
    except (SkillError, OSError):
        return False


def _digest_in(version: SkillVersion, root: str) -> str:
    """Compute the digest of the skill that lies in `root`."""
    folder = _skill_folder(version, root)
    entry = FolderEntry(version.path or version.name, folder, version.manifest, collection=_collection(version, root))
    # Searching for shared files takes most of a digest's time, and most roots hold nothing beside the skill.
    around = ancestors(version.path_in_collection) if folder != root else []
    may_share = any(len(os.listdir(os.path.join(root, parent))) > 1 for parent in around)
    return Skill(version.name, {}, entry).digest(shared=may_share)


def _copy_collection(skill: Skill, contents: Mapping[str, bytes], copy: str) -> None:
    """Copy a skill's files into the folder `copy`, each at its path from the root of the collection."""
    folder = skill.entry.folder or ""
    root = skill.entry.collection.folder if skill.entry.collection else folder

    def write(real: str, data: bytes) -> None:
        destination = copy + real.removeprefix(root)
        if not os.path.lexists(destination):
            write_new(destination, data, executable=is_executable(real))
            os.utime(destination, (_UNTOUCHED_TIME, _UNTOUCHED_TIME))

    files = {_copy_links_to(os.path.join(folder, path), root, copy): data for path, data in contents.items()}
    for real, data in files.items():
        write(real, data)
    # An empty SKILL.md marks a folder as another skill's, whose files a view may hide.
    shared = [Path(real).relative_to(root) for real in files if not real.startswith(folder + os.sep)]
    for parent in {parent for path in shared for parent in path.parents}:
        for name in _MANIFEST_NAMES:
            if os.path.isfile(manifest := os.path.join(root, parent / name)):
                write(manifest, b"")


def _copy_links_to(file: str, root: str, copy: str) -> str:
    """Recreate in `copy` each symbolic link on the way to a file, and return the file's real path."""
    real = root
    for name in os.path.normpath(file).removeprefix(root + os.sep).split(os.sep):
        real += os.sep + name
        if os.path.islink(real):
            link = Path(copy + real.removeprefix(root))
            target = Path(os.path.realpath(real))
            if target.is_relative_to(root) and not link.is_symlink():
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(os.path.relpath(target, os.path.dirname(real)), target_is_directory=target.is_dir())
            real = str(target)
    if not real.startswith(root + os.sep):
        raise OSError(f"{os.path.basename(file)} is a link that leads outside its collection")
    return real
