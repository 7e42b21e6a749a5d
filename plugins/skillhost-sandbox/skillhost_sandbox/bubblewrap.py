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
    """Each path at its own place and at its real one, outer ones first, so that a read-only one inside stays so."""
    options_by_place: dict[str, str] = {}
    for option, paths in (("--ro-bind", granted.read), ("--bind", [*granted.write, granted.scratch])):
        options_by_place |= {place: option for path in paths for place in (str(path), os.path.realpath(path))}
    mounted: dict[str, str] = {}
    for place in sorted(options_by_place):
        around = [option for outer, option in mounted.items() if place.startswith(f"{outer}/")]
        if around[-1:] != [options_by_place[place]]:
            mounted[place] = options_by_place[place]
    return [word for place, option in mounted.items() for word in (option, place, place)]
