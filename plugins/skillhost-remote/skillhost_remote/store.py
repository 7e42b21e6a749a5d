"""The cache. Each version of a skill has a folder of its own, which appears whole or not at all.

That folder is the skill's collection, cut down to what the skill uses, so each path works as its author wrote it.
"""

import contextlib
import json
import os
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path

from skillhost import Collection, FolderEntry, FolderScanner, Skill, SkillError, cache_folder, write_atomically
from skillhost_remote import lfs
from skillhost_remote.address import Address
from skillhost_remote.files import fingerprint, is_executable, put_in_place, scratch_folder, write_new
from skillhost_remote.pins import Listing, Omission, Pin, is_manifest

_LAYOUT = "remote-1"
# Each file gets this time of modification. Only when one has another must its skill be hashed again.
_SEALED = 1_000_000_000


class Store:
    """The part of the cache for one URL. No source can fill another's, so projects can share the cache."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self.label = address.label
        self._writing = threading.Lock()
        self.folder = Path(os.path.realpath(cache_folder()), _LAYOUT, fingerprint(address.label))
        self._prefix = os.path.join(self.folder, "")
        # Credentials and queries may decide what a server shows, so each full URL has a listing of its own.
        self._listing = self.folder / f"{fingerprint(address.url, address.spelling)}.json"

    def _root_of(self, pin: Pin) -> str:
        """The name counts too, so that a lock cannot pass one cached skill off as another."""
        layout = () if pin.version == 1 else (pin.path_in_collection, str(pin.plugin))
        return self._prefix + fingerprint(pin.digest, pin.name, pin.manifest, *layout)

    def folder_of(self, pin: Pin) -> str:
        return _skill_folder(pin, self._root_of(pin))

    def entry(self, pin: Pin) -> "CachedEntry":
        return CachedEntry(pin, self._root_of(pin), self._address)

    def skill(self, pin: Pin) -> Skill:
        """Without its frontmatter, which `reread` adds."""
        return Skill(pin.name, {}, self.entry(pin))

    def has(self, pin: Pin) -> bool:
        """A quick look; `verify` reads every file."""
        try:
            return _is_sealed(self.folder_of(pin) + os.sep + pin.manifest) or self.verify(pin)
        except OSError:
            return False

    def verify(self, pin: Pin) -> bool:
        return _hashes_to(pin, self._root_of(pin))

    def put(self, pin: Pin, skill: Skill, contents: Mapping[str, bytes], scratch: Path) -> Pin:
        """Store a skill on disk, and give its pin the digest that it has here. Call it while holding `scratch`."""
        draft = scratch / os.urandom(8).hex()
        _copy_collection(skill, contents, draft)
        pin = pin._replace(digest=_skill_in(pin, os.path.realpath(draft)).digest())
        with self._writing:
            if not self.verify(pin):
                put_in_place(draft, Path(self._root_of(pin)))
        return pin

    def scratch(self, wait: float) -> contextlib.AbstractContextManager[Path]:
        self.folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        return scratch_folder(self.folder / "scratch", self.folder / "busy", wait)

    def last_listing(self) -> Listing | None:
        try:
            pins, notes, memo = json.loads(self._listing.read_bytes())
            return Listing([Pin(*pin) for pin in pins], [Omission(*note) for note in notes], memo)
        except (OSError, ValueError, TypeError):
            return None

    def remember(self, listing: Listing) -> None:
        write_atomically(self._listing, json.dumps([listing.pins, listing.notes, listing.memo]).encode())


class CachedEntry(FolderEntry):
    """A skill in the cache. Models are told where its folder is, so an edit there must not pass for the original."""

    __slots__ = ("_chosen_by_name", "_inner_skills", "_root", "_verified", "pin")

    def __init__(self, pin: Pin, root: str, address: Address) -> None:
        super().__init__(
            pin.path or pin.name,
            _skill_folder(pin, root),
            pin.manifest,
            pin.digest,
            namespace=pin.namespace or None,
            collection=_collection(pin, root),
        )
        self.location = address.locate(pin.path)
        self.pin = pin
        self._root = root
        self._chosen_by_name = bool(address.only) and not address.excluded
        self._inner_skills: tuple[str, ...] | None = None
        self._verified = False

    def stamp(self) -> object:
        return self.revision

    def files(self) -> Iterator[str]:
        """Its digest covers more: in version 1 of the lock a Git LFS pointer, and at a source's root every skill."""
        if self.pin.version == 1:
            return (path for path in super().files() if not lfs.is_pointer(os.path.join(self.folder, path)))
        if self._inner_skills is None:
            is_whole_source = not (self.pin.path or self._chosen_by_name)
            self._inner_skills = tuple(f"{folder}/" for folder in inner_skills(self.folder)) if is_whole_source else ()
        inner = self._inner_skills
        return (path for path in super().files() if not path.startswith(inner))

    def lies_in_other_skill(self, path: str) -> bool:
        """To ask for one skill is to ask for what it names, also where that lies in a skill that was not asked for."""
        return not self._chosen_by_name and super().lies_in_other_skill(path)

    def read(self, path: str, limit: int) -> bytes:
        if not (self._verified or _is_sealed(os.path.normpath(os.path.join(self.folder, path)))):
            if not _hashes_to(self.pin, self._root):
                os.utime(self.folder + os.sep + self.manifest)  # the next scan or fetch now finds it damaged
                raise OSError("its copy in the cache was edited, and must be fetched again")
            self._verified = True
        return super().read(path, limit)


def inner_skills(folder: str | Path) -> dict[str, str]:
    """The manifest of each skill that a search of a skill's own folder finds, by that skill's path from there."""
    entries = [item for item in FolderScanner(folder)() if isinstance(item, FolderEntry)]
    manifests = {Path(os.path.relpath(entry.folder, folder)).as_posix(): entry.manifest for entry in entries}
    return {path: manifest for path, manifest in manifests.items() if path != "."}


def _skill_folder(pin: Pin, root: str) -> str:
    if pin.version == 1 or not pin.path_in_collection:
        return root
    return os.path.normpath(root + os.sep + pin.path_in_collection)


def _collection(pin: Pin, root: str) -> Collection | None:
    return None if pin.version == 1 else Collection(root, is_plugin=pin.plugin)


def _skill_in(pin: Pin, root: str) -> Skill:
    entry = FolderEntry(pin.path or pin.name, _skill_folder(pin, root), pin.manifest, collection=_collection(pin, root))
    return Skill(pin.name, {}, entry)


def _is_sealed(path: str) -> bool:
    return os.stat(path).st_mtime == _SEALED


def _hashes_to(pin: Pin, root: str) -> bool:
    try:
        return _skill_in(pin, root).digest() == pin.digest
    except SkillError:
        return False


def _copy_collection(skill: Skill, contents: Mapping[str, bytes], copy: Path) -> None:
    """Copy what the skill uses, and what tells the runtime whose files those are."""
    folder = Path(skill.entry.folder or "")
    root = Path(skill.entry.collection.folder) if skill.entry.collection else folder

    def write(real: Path, data: bytes) -> None:
        place = copy / real.relative_to(root)
        if not os.path.lexists(place):
            write_new(place, data, executable=is_executable(real))
            os.utime(place, (_SEALED, _SEALED))

    files = {_copy_links_to(Path(os.path.normpath(folder / path)), root, copy): contents[path] for path in contents}
    for real, data in files.items():
        write(real, data)
    # An empty SKILL.md marks a folder as another skill's, whose files a view may hide.
    others = {parent for real in files if not real.is_relative_to(folder) for parent in real.parents}
    for parent in filter(lambda parent: parent.is_relative_to(root), others):
        for name in filter(is_manifest, os.listdir(parent)):
            if (parent / name).is_file():
                write(parent / name, b"")


def _copy_links_to(file: Path, root: Path, copy: Path) -> Path:
    """Make each link on the way to a file in the copy too, and return the file's real path."""
    real = root
    for name in file.relative_to(root).parts:
        real /= name
        if real.is_symlink():
            link = copy / real.relative_to(root)
            target = Path(os.path.realpath(real))
            if target.is_relative_to(root) and not link.is_symlink():
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(os.path.relpath(target, real.parent), target_is_directory=target.is_dir())
            real = target
    return real
