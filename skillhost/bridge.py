"""Logic is written once, as coroutines, and a driver says how they wait: by blocking, or on the event loop."""

import inspect
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from typing import Any, TypeVar

T = TypeVar("T")


class Blocking:
    """Never suspends, so `finish` runs its coroutines without an event loop."""

    async def run(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        return _wait(result) if hasattr(result, "__await__") else result

    async def gather(self, steps: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
        return [await step for step in steps]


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


def _without_stop(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    # A future cannot carry StopIteration, and its waiter would hang.
    try:
        return function(*args, **kwargs)
    except StopIteration as error:
        raise RuntimeError("the function raised StopIteration") from error


def _wait(awaitable: Awaitable[T]) -> T:
    import asyncio
    import concurrent.futures
    import contextvars

    async def awaited() -> T:
        return await awaitable

    def on_own_loop() -> T:
        # With a factory, the runner leaves this thread's current event loop as the host set it.
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            return runner.run(awaited())

    if asyncio._get_running_loop() is None:
        return on_own_loop()
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        return pool.submit(contextvars.copy_context().run, on_own_loop).result()
