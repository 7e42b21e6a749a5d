"""Logic is written once, as coroutines, and a driver says how they wait: by blocking, or on the event loop."""

import contextlib
import inspect
import os
import threading
import weakref
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    import asyncio

T = TypeVar("T")

_CLEANUP_SECONDS = 1.0


class Blocking:
    """Never suspends, so `run_blocking` runs its coroutines without an event loop."""

    async def run(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        return self._wait(result) if hasattr(result, "__await__") else result

    async def gather(self, steps: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
        return [await step for step in steps]

    def _wait(self, awaitable: Awaitable[T]) -> T:
        import asyncio

        if asyncio._get_running_loop() is None:
            return self._on_loop(_awaited(awaitable))
        import concurrent.futures
        import contextvars

        with concurrent.futures.ThreadPoolExecutor(1) as pool:  # this thread's loop cannot be entered twice
            return pool.submit(contextvars.copy_context().run, BLOCKING._on_loop, _awaited(awaitable)).result()

    def _on_loop(self, coroutine: Coroutine[Any, Any, T]) -> T:
        import asyncio

        # With a factory, the runner leaves this thread's current event loop as the host set it.
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            return runner.run(coroutine)


class KeepingLoops(Blocking):
    """Keeps one event loop for each thread, as an async client that a tool holds on to dies with its loop.

    A loop runs only during a call, and is closed when its thread ends or this object is closed or dropped.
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
        self._loop.set_default_executor(workers := ThreadPoolExecutor())
        task = self._loop.create_task(coroutine)
        try:
            return self._loop.run_until_complete(task)
        finally:
            if task.cancel():  # it was interrupted, and must not go on during the next call
                with contextlib.suppress(BaseException):
                    self._loop.run_until_complete(task)
            workers.shutdown(wait=False)


class Awaiting(Blocking):
    """Sends plain functions to a worker thread."""

    async def run(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        import asyncio

        if inspect.iscoroutinefunction(function):
            return await function(*args, **kwargs)
        result = await asyncio.to_thread(_without_stop, function, args, kwargs)
        return await result if hasattr(result, "__await__") else result

    async def gather(self, steps: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
        import asyncio

        return await asyncio.gather(*steps)


Driver = Blocking
BLOCKING, AWAITING = Blocking(), Awaiting()


def run_blocking(coroutine: Coroutine[Any, Any, T]) -> T:
    """The result of a coroutine that waits only through `BLOCKING`."""
    try:
        coroutine.send(None)
    except StopIteration as done:
        return done.value  # type: ignore[no-any-return]
    raise RuntimeError("a blocking call was suspended")


def _close_loop(loop: "asyncio.AbstractEventLoop", owner: int) -> None:
    import asyncio

    if loop.is_running():  # at exit, a daemon thread may be in a call
        return
    # Tasks that a tool left behind, such as a client's keep-alive, get to clean up. Else asyncio prints about each.
    if (tasks := asyncio.all_tasks(loop)) and os.getpid() == owner and asyncio._get_running_loop() is None:
        for task in tasks:
            task.cancel()
        loop.run_until_complete(asyncio.wait(tasks, timeout=_CLEANUP_SECONDS))
    loop.close()


def _without_stop(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    # A future cannot carry StopIteration, and its waiter would hang.
    try:
        return function(*args, **kwargs)
    except StopIteration as error:
        raise RuntimeError("the function raised StopIteration") from error


async def _awaited(awaitable: Awaitable[T]) -> T:
    return await awaitable
