"""Confinement by Landlock, through nono-py. It needs no other program and no namespace, so it works in containers."""

import contextlib
import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Sequence
from pathlib import Path

import psutil

from skillhost_sandbox.grants import Grants

_LAUNCHER = Path(__file__).with_name("launcher.py")
_READ_DEVICES = ("/dev/random", "/dev/urandom", "/proc/cpuinfo", "/proc/meminfo")
_WRITE_DEVICES = ("/dev/null", "/dev/zero")


class Landlock:
    """Landlock with signal scoping, which came with Linux 6.12, and a seccomp filter for what it leaves open."""

    name = "landlock"
    has_own_processes = False

    def __init__(self) -> None:
        from skillhost_sandbox.system_calls import compiled_filter

        package = importlib.util.find_spec("nono_py")
        folders = package and package.submodule_search_locations
        native = folders and importlib.machinery.PathFinder.find_spec("nono_py._nono_py", folders)
        if not (native and native.origin):
            raise ImportError("nono-py is not installed")
        self._native_module = native.origin
        self._filter = compiled_filter().hex()

    def wrap(self, command: Sequence[str], granted: Grants, cwd: Path) -> list[str]:
        rules = [f"r{path}" for path in (*granted.read, *filter(os.path.exists, _READ_DEVICES))]
        rules += [f"w{path}" for path in (*granted.write, granted.scratch, *_WRITE_DEVICES)]
        network = "network" if granted.network else "offline"
        launcher = [sys.executable, "-I", "-S", "-B", str(_LAUNCHER), self._native_module, self._filter, network]
        return [*launcher, *rules, "--", *command]

    def processes(self, pid: int) -> list[psutil.Process]:
        """The members of the run's process group, which the seccomp filter stops them from leaving."""
        members = []
        for other in psutil.pids():
            with contextlib.suppress(ProcessLookupError, psutil.NoSuchProcess):
                if os.getpgid(other) == pid and (process := psutil.Process(other)).status() != psutil.STATUS_ZOMBIE:
                    members.append(process)
        return members
