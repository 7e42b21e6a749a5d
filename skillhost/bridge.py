"""Logic is written once, as coroutines, and a driver says how they wait: by blocking, or on the event loop."""

import inspect
import os
import threading
import weakref
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    import asyncio

T = TypeVar("T")


class Blocking:
    """Never suspends, so `finish` runs its coroutines without an event loop."""

    async def run(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        return _wait(result, self._runner()) if hasattr(result, "__await__") else result

    async def gather(self, steps: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
        return [await step for step in steps]

    def _runner(self) -> "asyncio.Runner | None":
        return None


class KeepingLoops(Blocking):
    """Keeps one event loop for each thread, as an async client that a tool holds on to dies with its loop.

    A loop runs only during a call, and is closed when its thread ends or this object is dropped.
    """

    def __init__(self) -> None:
        self._local = threading.local()

    def _runner(self) -> "asyncio.Runner":
        runners: dict[int, asyncio.Runner] = vars(self._local).setdefault("runners", {})
        if (pid := os.getpid()) not in runners:  # a forked worker must not use its parent's
            runners[pid] = _new_runner()
            weakref.finalize(runners[pid], _close_loop, runners[pid].get_loop(), pid)
        return runners[pid]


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


def finish(coroutine: Coroutine[Any, Any, T]) -> T:
    """The result of a coroutine that waits only through `BLOCKING`."""
    try:
        coroutine.send(None)
    except StopIteration as done:
        return done.value  # type: ignore[no-any-return]
    raise RuntimeError("a blocking call was suspended")


def _close_loop(loop: "asyncio.AbstractEventLoop", owner: int) -> None:
    if os.getpid() == owner and not loop.is_running():
        loop.close()


def _without_stop(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    # A future cannot carry StopIteration, and its waiter would hang.
    try:
        return function(*args, **kwargs)
    except StopIteration as error:
        raise RuntimeError("the function raised StopIteration") from error


def _wait(awaitable: Awaitable[T], runner: "asyncio.Runner | None") -> T:
    import asyncio
    import concurrent.futures
    import contextvars

    async def awaited() -> T:
        return await awaitable

    def on_own_loop() -> T:
        with _new_runner() as own:
            return own.run(awaited())

    if asyncio._get_running_loop() is None:
        return runner.run(awaited(), context=contextvars.copy_context()) if runner else on_own_loop()
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        return pool.submit(contextvars.copy_context().run, on_own_loop).result()


def _new_runner() -> "asyncio.Runner":
    import asyncio

    # With a factory, the runner leaves this thread's current event loop as the host set it.
    return asyncio.Runner(loop_factory=asyncio.new_event_loop)
