"""Confinement by bubblewrap: namespaces in which only the granted files, and no other process, exist."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

import psutil

from skillhost_sandbox.grants import Grants

_ISOLATION = (
    *("--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL"),
    *("--die-with-parent", "--as-pid-1", "--hostname", "sandbox", "--proc", "/proc", "--dev", "/dev"),
)


class Bubblewrap:
    """The `bwrap` program, 0.8 or later."""

    name = "bubblewrap"
    has_own_processes = True

    def __init__(self) -> None:
        program = shutil.which("bwrap")
        if not program:
            raise FileNotFoundError("bwrap is not on PATH")
        self._program = os.path.abspath(program)

    def wrap(self, command: Sequence[str], granted: Grants, cwd: Path) -> list[str]:
        options = [*_ISOLATION, "--share-net"] if granted.network else [*_ISOLATION]
        for temporary in ("/tmp", "/dev/shm"):  # on disk, since what a tmpfs holds would escape the limit on memory
            options += ["--bind", str(granted.scratch), temporary]
        options += _mounts(granted)
        options += ["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", str(cwd)]
        return [self._program, *options, "--", *command]

    def processes(self, pid: int) -> list[psutil.Process]:
        try:
            _wrapper, *started = psutil.Process(pid).children(recursive=True)
        except (psutil.NoSuchProcess, ValueError):
            return []
        return started


def _mounts(granted: Grants) -> list[str]:
    """The options that mount each granted path, both where it is named and where its links lead.

    Outer folders come first, so that a read-only folder inside a writable one stays read-only.
    """
    options_by_path: dict[str, str] = {}
    for option, paths in (("--ro-bind", granted.read), ("--bind", [*granted.write, granted.scratch])):
        options_by_path |= {
            mount_point: option for path in paths for mount_point in (str(path), os.path.realpath(path))
        }
    mounted: dict[str, str] = {}
    for mount_point in sorted(options_by_path):
        around = [option for outer, option in mounted.items() if mount_point.startswith(f"{outer}/")]
        if around[-1:] != [options_by_path[mount_point]]:
            mounted[mount_point] = options_by_path[mount_point]
    return [word for mount_point, option in mounted.items() for word in (option, mount_point, mount_point)]
