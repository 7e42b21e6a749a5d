"""Helpers for files on disk. Those that write leave nothing half done after a kill, or beside a second process."""

import contextlib
import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

from skillhost import cache_folder

_LFS_POINTER_BYTES = 1024
_LFS_POINTER = re.compile(
    rb"version https://(git-lfs|hawser)\.github\.com/spec/v1\r?\n(.+\n)*?oid sha256:\w{64}\r?\nsize \d"
)


def short_hash(*parts: str) -> str:
    """Return 32 hex digits that stand for these strings, and can be a file's name."""
    return hashlib.sha256("\0".join(parts).encode(errors="surrogatepass")).hexdigest()[:32]


def is_executable(file: str | Path) -> bool:
    return bool(os.stat(file).st_mode & 0o100)


def is_lfs_pointer(data: bytes) -> bool:
    """Whether the data is the stub that a repository holds in place of a file stored with Git LFS."""
    return len(data) < _LFS_POINTER_BYTES and bool(_LFS_POINTER.match(data))


def is_lfs_pointer_file(file: str | Path) -> bool:
    with open(file, "rb") as stream:
        return is_lfs_pointer(stream.read(_LFS_POINTER_BYTES))


def write_new(file: str | Path, data: bytes, *, executable: bool) -> None:
    """Create a file and its folders. It is an error if the file exists, so nothing is written through a link."""
    folder = os.path.dirname(file)
    if not os.path.isdir(folder):
        os.makedirs(folder, exist_ok=True)
    mode = 0o777 if executable else 0o666
    with open(file, "xb", opener=lambda path, flags: os.open(path, flags, mode)) as stream:
        stream.write(data)


def put_in_place(draft: Path, destination: Path) -> None:
    """Move a finished file or folder out of a scratch folder. What it replaces is deleted with the scratch folder."""
    with contextlib.suppress(FileNotFoundError):
        destination.rename(draft.with_name(f"{draft.name}-replaced"))
    draft.rename(destination)


@contextlib.contextmanager
def scratch_folder(folder: Path, lock: Path, wait: float) -> Iterator[Path]:
    """Take a lock, and provide an empty folder within `folder`. What a killed process left there is deleted first."""
    import shutil
    import tempfile

    with process_lock(lock, wait):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True, exist_ok=True)
        try:
            # Unlike rmtree, this also removes git's read-only files on Windows.
            with tempfile.TemporaryDirectory(dir=folder, ignore_cleanup_errors=True) as inner:
                yield Path(inner)
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def process_lock(file: Path, wait: float) -> contextlib.AbstractContextManager[object]:
    """Return a lock that one process holds at a time. Another waits for it for up to `wait` seconds."""
    import filelock

    file.parent.mkdir(parents=True, exist_ok=True)
    return filelock.FileLock(file, timeout=wait)


def process_lock_file(guarded: Path) -> Path:
    """Return the file whose lock guards a project or a target. It lies in the cache, so that it litters neither."""
    return cache_folder() / "locks" / short_hash(os.path.realpath(guarded))
