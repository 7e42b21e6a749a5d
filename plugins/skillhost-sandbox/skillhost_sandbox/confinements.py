"""Choosing the mechanism that confines a run. One counts as available only once it has run a program here."""

import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Protocol

import psutil

from skillhost import ToolError
from skillhost_sandbox import grants, limits
from skillhost_sandbox.bubblewrap import Bubblewrap
from skillhost_sandbox.landlock import Landlock


class Confinement(Protocol):
    """A way to start a process that can reach only what it is granted."""

    name: str
    has_own_processes: bool
    """Whether the command becomes the first process of a namespace."""

    def wrap(self, command: Sequence[str], granted: grants.Grants, cwd: Path) -> list[str]:
        """The command that runs `command` confined."""

    def processes(self, pid: int) -> list[psutil.Process]:
        """The processes of the run that was started as `pid`."""


_KINDS: dict[str, type[Confinement]] = {"bubblewrap": Bubblewrap, "landlock": Landlock}
_working: dict[str | None, Confinement] = {}
_lock = threading.Lock()


def available(wanted: str | None) -> Confinement:
    """The confinement of that name, or the first that works if `wanted` is None.

    Raises `ToolError` if there is none.
    """
    if sys.platform != "linux":
        raise ToolError(f"The sandbox refuses to run: it can confine a script only on Linux, not on {sys.platform}.")
    with _lock:
        if wanted not in _working:
            _working[wanted] = _first_that_works([wanted] if wanted else _KINDS)
        return _working[wanted]


def _first_that_works(names: Iterable[str]) -> Confinement:
    causes = []
    for name in names:
        try:
            return _tried(_KINDS[name]())
        except (OSError, RuntimeError, ImportError, subprocess.SubprocessError) as error:
            causes.append(f"{name}: {str(error).rstrip('.')}.")
    raise ToolError(f"The sandbox refuses to run, as nothing here can confine a script. {' '.join(causes)}")


def _tried(confinement: Confinement) -> Confinement:
    """Return the confinement after running a trivial program in it. Raises if that fails."""
    with tempfile.TemporaryDirectory(prefix="skillhost-sandbox-") as folder:
        granted = grants.Grants(read=grants.system(network=False), write=[], scratch=Path(folder), network=False)
        bounds = limits.Limits(memory=1024**3, processes=8, file_size=1024)
        command = bounds.command(["/bin/true"], as_first_process=confinement.has_own_processes)
        done = subprocess.run(
            confinement.wrap(command, granted, Path(folder)),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            env={},
            timeout=30,
        )
    if done.returncode:
        *_, last_line = done.stderr.strip().splitlines() or [f"it ended with the code {done.returncode}"]
        raise RuntimeError(last_line)
    return confinement
