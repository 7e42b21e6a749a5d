"""Writing files so that a kill or a second process leaves nothing half done."""

import contextlib
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

from skillhost import cache_folder


def fingerprint(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="surrogatepass")).hexdigest()[:32]


def is_executable(file: str | Path) -> bool:
    return bool(os.stat(file).st_mode & 0o100)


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
