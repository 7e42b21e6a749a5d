"""One piece of logic for a sync method and its async twin.

The logic is written once, as a coroutine that takes a `Driver` and waits for nothing except through it. The async
method awaits that coroutine with `AWAITING`, which really suspends. The sync method passes `BLOCKING`, which does each
piece of work on the spot. The coroutine then never suspends, so `run_blocking` can run it to its end without an event
loop, and without importing asyncio.
"""

import contextlib
import functools
import inspect
import os
import threading
import weakref
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from skillhost._util.threads import start_thread

if TYPE_CHECKING:
    import asyncio

T = TypeVar("T")

_CLEANUP_SECONDS = 1.0
_STEPS_AT_ONCE = 32


class Driver(Protocol):
    """How shared logic waits for work that takes time: by blocking its thread, or on the event loop."""

    async def run(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """The result of calling a function, which may be sync or async."""

    async def gather(self, steps: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
        """The results of several steps, in their order. The steps may overlap."""


class Blocking:
    """The driver of sync methods. It never suspends, and gives an async function an event loop of its own."""

    async def run(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        return self._wait(result) if hasattr(result, "__await__") else result

    async def gather(self, steps: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
        return [await step for step in steps]

    def _wait(self, awaitable: Awaitable[T]) -> T:
        if not _loop_is_running():
            return self._on_loop(_awaited(awaitable))
        import concurrent.futures
        import contextvars

        with concurrent.futures.ThreadPoolExecutor(1) as pool:  # this thread's loop cannot be entered twice
            context = contextvars.copy_context()
            return pool.submit(context.run, _run_on_new_loop, _awaited(awaitable)).result()

    def _on_loop(self, coroutine: Coroutine[Any, Any, T]) -> T:
        return _run_on_new_loop(coroutine)


class KeepingLoops(Blocking):
    """A blocking driver that keeps one event loop for each thread.

    A tool may keep an async client between calls, and that client works only as long as its loop does. A loop runs only
    during a call, and is closed when its thread ends or this object is closed or dropped.
    """

    def __init__(self) -> None:
        self._local = threading.local()

    def close(self) -> None:
        self._local = threading.local()

    def _on_loop(self, coroutine: Coroutine[Any, Any, T]) -> T:
        kept: dict[int, _KeptLoop] = vars(self._local).setdefault("by_process", {})
        if (pid := os.getpid()) not in kept:  # a forked worker must not use its parent's
            kept[pid] = _KeptLoop()
        return kept[pid].run(coroutine)


class _KeptLoop:
    """An event loop that outlives a call, and holds no thread between calls."""

    def __init__(self) -> None:
        import asyncio
        import selectors

        # A forked worker shares its parent's epoll, and would break the parent's loop by closing its own copy.
        poll = getattr(selectors, "PollSelector", None)
        self._loop = asyncio.SelectorEventLoop(poll()) if poll else asyncio.new_event_loop()
        weakref.finalize(self, _close_loop, self._loop, os.getpid())

    def run(self, coroutine: Coroutine[Any, Any, T]) -> T:
        from concurrent.futures import ThreadPoolExecutor

        # The loop's own pool, which `to_thread` and every host name lookup use, would keep its threads between calls.
        workers = ThreadPoolExecutor()
        self._loop.set_default_executor(workers)
        task = self._loop.create_task(coroutine)
        try:
            return self._loop.run_until_complete(task)
        finally:
            if task.cancel():  # it was interrupted, and must not go on during the next call
                with contextlib.suppress(BaseException):
                    self._loop.run_until_complete(task)
            workers.shutdown(wait=False)


class Awaiting:
    """The driver of async methods. It awaits async functions, and gives a plain one a thread of its own."""

    async def run(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        import asyncio

        if inspect.iscoroutinefunction(function):
            return await function(*args, **kwargs)
        result = await asyncio.wrap_future(start_thread(functools.partial(function, *args, **kwargs)))
        return await result if hasattr(result, "__await__") else result

    async def gather(self, steps: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
        import asyncio

        slots = asyncio.Semaphore(_STEPS_AT_ONCE)

        async def in_slot(step: Coroutine[Any, Any, T]) -> T:
            with contextlib.closing(step):  # one that is cancelled while it waits has never started
                async with slots:
                    return await step

        return await asyncio.gather(*map(in_slot, steps))


BLOCKING: Driver = Blocking()
AWAITING: Driver = Awaiting()


def run_blocking(coroutine: Coroutine[Any, Any, T]) -> T:
    """The result of a coroutine that waits only through `BLOCKING`."""
    try:
        coroutine.send(None)
    except StopIteration as done:
        return done.value  # type: ignore[no-any-return]
    raise RuntimeError("a blocking call was suspended")


def is_stray_cancellation(error: BaseException) -> bool:
    """Whether the error is a cancellation of some task that the caller awaited, and not of the caller itself."""
    import asyncio

    if not isinstance(error, asyncio.CancelledError):
        return False
    task = asyncio.current_task() if _loop_is_running() else None
    return task is None or not task.cancelling()


def _loop_is_running() -> bool:
    """Whether this thread is inside an event loop."""
    import asyncio

    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def _run_on_new_loop(coroutine: Coroutine[Any, Any, T]) -> T:
    import asyncio

    # With a factory, the runner leaves this thread's current event loop as the host set it.
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        return runner.run(coroutine)


def _close_loop(loop: "asyncio.AbstractEventLoop", owner: int) -> None:
    import asyncio

    if loop.is_running():  # at exit, a daemon thread may be in a call
        return
    # Tasks that a tool left behind, such as a client's keep-alive, get to clean up, or asyncio warns of each.
    tasks = asyncio.all_tasks(loop)
    if tasks and os.getpid() == owner and not _loop_is_running():
        for task in tasks:
            task.cancel()
        loop.run_until_complete(asyncio.wait(tasks, timeout=_CLEANUP_SECONDS))
    loop.close()


async def _awaited(awaitable: Awaitable[T]) -> T:
    return await awaitable
