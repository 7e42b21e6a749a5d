"""Running a child process with limits on its output and time. The processes that it starts end with it."""

import asyncio
import contextlib
import subprocess
import sys
import threading
import time
from collections.abc import Callable

import attrs

from skillhost.scripts.descendants import Descendants
from skillhost.scripts.launch import Launch, Outcome
from skillhost.scripts.output import Capture

_DRAIN_SECONDS = 2.0
_CHECK_SECONDS = 0.05
# A helper such as multiprocessing's resource tracker ends by itself, just after its parent.
_GRACE_SECONDS = 0.1


class _Watcher(asyncio.SubprocessProtocol):
    """The listener to a child process, which keeps its output and signals its end."""

    def __init__(self, launch: Launch) -> None:
        self.stdout = Capture(launch.max_output, launch.secrets)
        self.stderr = Capture(launch.max_output, launch.secrets)
        self.exited = asyncio.Event()
        self.drained = asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        capture = self.stdout if fd == 1 else self.stderr
        capture.add(data)

    def process_exited(self) -> None:
        self.exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained.set()


async def run_process(launch: Launch) -> Outcome:
    """Start the process, and wait until it and all that it started have ended."""
    try:
        return await _run(launch)
    except NotImplementedError:  # the selector loop, which many servers choose on Windows, starts no process
        return await _run_on_another_loop(launch)


async def _run(launch: Launch) -> Outcome:
    descendants = Descendants()
    try:
        transport, watcher = await asyncio.get_running_loop().subprocess_exec(
            lambda: _Watcher(launch),
            *launch.command,
            stdin=subprocess.PIPE if launch.stdin else subprocess.DEVNULL,
            cwd=launch.cwd,
            env=launch.env,
            start_new_session=True,
        )
    except BaseException:
        descendants.end()
        raise
    try:
        descendants.follow(transport.get_pid())
        if launch.stdin:
            _send(transport, launch.stdin)
        stopped_because = await _supervise(launch, transport.get_pid(), watcher.exited)
        left_running = not stopped_because and await _stays_true(descendants.any_left)
    finally:
        descendants.end()
        try:
            await _wait(watcher.drained, _DRAIN_SECONDS)
        finally:
            transport.close()
    exit_code = None if stopped_because else transport.get_returncode()
    return Outcome(exit_code, watcher.stdout.finish(), watcher.stderr.finish(), stopped_because, left_running)


def _send(transport: asyncio.SubprocessTransport, text: str) -> None:
    pipe: asyncio.WriteTransport = transport.get_pipe_transport(0)  # type: ignore[assignment]
    pipe.write(text.encode(errors="replace"))
    pipe.close()


async def _supervise(launch: Launch, pid: int, exited: asyncio.Event) -> str | None:
    """Wait for the process to end and return None, or return the reason why it must be stopped."""
    deadline = time.monotonic() + launch.timeout
    while (left := deadline - time.monotonic()) > 0:
        await _wait(exited, min(left, _CHECK_SECONDS) if launch.check else left)
        if exited.is_set():
            return None
        if launch.check and (reason := launch.check(pid)):
            return reason
    return f"timed out after {launch.timeout:g} seconds"


async def _stays_true(condition: Callable[[], bool]) -> bool:
    """Whether the condition is still true after a short grace period."""
    deadline = time.monotonic() + _GRACE_SECONDS
    while condition():
        if time.monotonic() > deadline:
            return True
        await asyncio.sleep(0.002)
    return False


async def _wait(event: asyncio.Event, seconds: float) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()


async def _run_on_another_loop(launch: Launch) -> Outcome:
    abandoned = threading.Event()

    def check(pid: int) -> str | None:
        if abandoned.is_set():
            return "was cancelled"
        return launch.check(pid) if launch.check else None

    def run() -> Outcome:
        if sys.platform == "win32":
            new_loop = asyncio.ProactorEventLoop
        else:
            new_loop = asyncio.SelectorEventLoop
        with asyncio.Runner(loop_factory=new_loop) as runner:
            return runner.run(_run(attrs.evolve(launch, check=check)))

    try:
        return await asyncio.to_thread(run)
    finally:
        abandoned.set()
