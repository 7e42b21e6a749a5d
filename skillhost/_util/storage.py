"""Where our files live, and writing them safely."""

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, BinaryIO

if TYPE_CHECKING:
    from pathlib import Path


def config_folder(app: str = "skillhost") -> "Path":
    """The folder of the user's config: `~/.config/<app>` on every system, or `$XDG_CONFIG_HOME/<app>`."""
    from pathlib import Path

    return Path(config_location(app))


def config_location(app: str = "skillhost") -> str:
    """`config_folder` as text. A start uses no `Path`, since importing pathlib would make it a twentieth slower."""
    return _xdg_location("XDG_CONFIG_HOME", "~/.config", app)


def cache_folder() -> "Path":
    """The user's cache folder for skillhost. Anything in it may be deleted at any time."""
    from pathlib import Path

    return Path(cache_location())


def cache_location() -> str:
    """`cache_folder` as text. Linux's rule is written out, as importing platformdirs is a twentieth of a warm start."""
    if sys.platform == "linux":
        return _xdg_location("XDG_CACHE_HOME", "~/.cache", "skillhost")
    import platformdirs

    return platformdirs.user_cache_dir("skillhost", appauthor=False)


def _xdg_location(variable: str, default: str, app: str) -> str:
    base = os.environ.get(variable, "")
    return os.path.normpath(os.path.join(base if os.path.isabs(base) else os.path.expanduser(default), app))


def project_folders() -> "tuple[Path, ...]":
    """The folders from the repository's root down to the working folder. Outside a repository, just the latter."""
    from pathlib import Path

    here = Path.cwd()
    chain = (here, *here.parents)
    root = next((index for index, folder in enumerate(chain) if os.path.exists(folder / ".git")), 0)
    return chain[root::-1]


def write_atomically(path: "Path", data: bytes, *, durable: bool = True) -> None:
    """Replace a file whole or not at all, keeping its permissions and any link to it.

    With `durable`, the data is on the disk before the file is replaced, so that it survives a power cut.
    """
    with replacing(path, durable=durable) as file:
        file.write(data)


@contextlib.contextmanager
def replacing(path: "Path", *, durable: bool) -> Iterator[BinaryIO]:
    """As `write_atomically`, for data that is written in parts."""
    from pathlib import Path

    target = Path(os.path.realpath(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.{os.urandom(6).hex()}")
    try:
        with open(draft, "xb") as file:
            with contextlib.suppress(FileNotFoundError):
                os.chmod(draft, target.stat().st_mode)
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


@contextlib.contextmanager
def editing(path: "Path") -> Iterator[None]:
    """Lock a file against other processes that edit it. The lock file lies in the config folder, not in a project."""
    import hashlib

    import filelock

    locks = config_folder() / "locks"
    locks.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(locks / hashlib.sha256(os.fsencode(os.path.realpath(path))).hexdigest()[:24], timeout=60):
        yield
