"""The cache. Each version of a skill has a folder of its own, which appears whole or not at all."""

import contextlib
import hashlib
import json
import os
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path

from skillhost import FolderEntry, Skill, SkillError, cache_folder, write_atomically
from skillhost_remote.address import Address
from skillhost_remote.pins import Listing, Omission, Pin

_LAYOUT = "remote-1"
# Each file gets this time of modification. Only when one has another must its skill be hashed again.
_SEALED = 1_000_000_000


class Store:
    """The part of the cache for one URL. No source can fill another's, so projects can share the cache."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self._writing = threading.Lock()
        self.folder = Path(os.path.realpath(cache_folder()), _LAYOUT, fingerprint(address.label))
        self._prefix = os.path.join(self.folder, "")
        # Credentials and queries may decide what a server shows, so each full URL has a listing of its own.
        self._listing = self.folder / f"{fingerprint(address.url, address.spelling)}.json"

    def folder_of(self, pin: Pin) -> str:
        """The name counts too, so that a lock cannot pass one cached skill off as another."""
        return self._prefix + fingerprint(pin.digest, pin.name, pin.manifest)

    def entry(self, pin: Pin) -> "CachedEntry":
        return CachedEntry(pin, self.folder_of(pin), self._address.locate(pin.path))

    def has(self, pin: Pin) -> bool:
        """A quick look; `verify` reads every file."""
        try:
            return _is_sealed(self.folder_of(pin) + os.sep + pin.manifest) or self.verify(pin)
        except OSError:
            return False

    def verify(self, pin: Pin) -> bool:
        return _hashes_to(pin, self.folder_of(pin))

    def contents(self, pin: Pin) -> dict[str, bytes]:
        return Skill(pin.name, {}, self.entry(pin)).contents()

    def put(self, pin: Pin, contents: Mapping[str, bytes], origin: str, scratch: Path) -> None:
        """`contents` were read from the folder `origin`. Call it while holding `scratch`."""
        with self._writing:
            if self.verify(pin):
                return
            draft = scratch / os.urandom(8).hex()
            write_skill(draft, contents, origin)
            for path in contents:
                os.utime(draft / path, (_SEALED, _SEALED))
            put_in_place(draft, Path(self.folder_of(pin)))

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

    __slots__ = ("_verified", "pin")

    def __init__(self, pin: Pin, folder: str, location: str) -> None:
        super().__init__(pin.path or pin.name, folder, pin.manifest, pin.digest, namespace=pin.namespace or None)
        self.location = location
        self.pin = pin
        self._verified = False

    def stamp(self) -> object:
        return self.revision

    def read(self, path: str, limit: int) -> bytes:
        if not (self._verified or _is_sealed(self.folder + os.sep + path)):
            if not _hashes_to(self.pin, self.folder):
                os.utime(self.folder + os.sep + self.manifest)  # the next scan or fetch now finds it damaged
                raise OSError("its copy in the cache was edited, and must be fetched again")
            self._verified = True
        return super().read(path, limit)


def _is_sealed(path: str) -> bool:
    return os.stat(path).st_mtime == _SEALED


def _hashes_to(pin: Pin, folder: str) -> bool:
    try:
        return Skill(pin.name, {}, FolderEntry(pin.name, folder, pin.manifest)).digest() == pin.digest
    except SkillError:
        return False


def fingerprint(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="surrogatepass")).hexdigest()[:32]


def write_skill(folder: Path, contents: Mapping[str, bytes], origin: str) -> None:
    """A file is executable if it is so in the folder `origin`."""
    for path, data in contents.items():
        write_new(folder / path, data, executable=bool(os.stat(os.path.join(origin, path)).st_mode & 0o100))


def write_new(file: Path, data: bytes, *, executable: bool) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    mode = 0o777 if executable else 0o666
    with open(file, "xb", opener=lambda path, flags: os.open(path, flags, mode)) as stream:
        stream.write(data)


def put_in_place(draft: Path, target: Path) -> None:
    """What was there moves into the draft's scratch folder, and goes with that."""
    with contextlib.suppress(FileNotFoundError):
        target.rename(draft.with_name(f"{draft.name}-replaced"))
    draft.rename(target)


@contextlib.contextmanager
def scratch_folder(folder: Path, lock: Path, wait: float) -> Iterator[Path]:
    """An empty folder for one process at a time. What a killed process left in it goes first."""
    import shutil
    import tempfile

    with exclusively(lock, wait):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True, exist_ok=True)
        try:
            # Unlike rmtree, this also removes git's read-only files on Windows.
            with tempfile.TemporaryDirectory(dir=folder, ignore_cleanup_errors=True) as inner:
                yield Path(inner)
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def exclusively(lock: Path, wait: float) -> contextlib.AbstractContextManager[object]:
    import filelock

    lock.parent.mkdir(parents=True, exist_ok=True)
    return filelock.FileLock(lock, timeout=wait)


def lock_for(path: Path) -> Path:
    """The file that guards a project or an agent's folder, kept out of both."""
    return cache_folder() / "locks" / fingerprint(os.path.realpath(path))
