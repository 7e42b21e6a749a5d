"""A child process with capped output and a time limit, which takes its descendants with it."""

import asyncio
import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence

import attrs

_DRAIN_SECONDS = 2.0


@attrs.frozen
class Outcome:
    """How a process ended, and what it wrote."""

    exit_code: int | None
    """None if the time limit ended it."""
    stdout: str
    stderr: str


class _Capture:
    """The start and the end of one output stream, within a limit in bytes."""

    def __init__(self, limit: int) -> None:
        self.half = limit // 2
        self.dropped = 0
        self.data = bytearray()

    def add(self, chunk: bytes) -> None:
        self.data += chunk
        excess = max(0, len(self.data) - 2 * self.half)
        del self.data[self.half : self.half + excess]
        self.dropped += excess

    def text(self) -> str:
        gap = f"\n[{self.dropped:,} bytes of output left out]\n".encode() if self.dropped else b""
        return (self.data[: self.half] + gap + self.data[self.half :]).decode(errors="replace")


class _Watcher(asyncio.SubprocessProtocol):
    """The listener to a child process, which keeps its output and signals its end."""

    def __init__(self, limit: int) -> None:
        self.stdout = _Capture(limit)
        self.stderr = _Capture(limit)
        self.exited = asyncio.Event()
        self.drained = asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        capture = self.stdout if fd == 1 else self.stderr
        capture.add(data)

    def process_exited(self) -> None:
        self.exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained.set()


async def run_process(
    command: Sequence[str], cwd: str | os.PathLike[str] | None, env: Mapping[str, str], timeout: float, limit: int
) -> Outcome:
    transport, watcher = await asyncio.get_running_loop().subprocess_exec(
        lambda: _Watcher(limit), *command, stdin=subprocess.DEVNULL, cwd=cwd, env=env, start_new_session=True
    )
    try:
        await _wait(watcher.exited, timeout)
        exit_code = transport.get_returncode()
    finally:
        _end_group(transport.get_pid())
        try:
            await _wait(watcher.drained, _DRAIN_SECONDS)
        finally:
            transport.close()
    return Outcome(exit_code, watcher.stdout.text(), watcher.stderr.text())


async def _wait(event: asyncio.Event, seconds: float) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()


def _end_group(pid: int) -> None:
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(pid)], capture_output=True, check=False)
    else:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)
