"""Keeping blocking work off the event loop."""

from collections.abc import Callable
from typing import ParamSpec, TypeVar

from skillhost._util.sync_async import AWAITING

P = ParamSpec("P")
T = TypeVar("T")


async def off_loop(function: Callable[P, T], /, *arguments: P.args, **keywords: P.kwargs) -> T:
    """Run a blocking function in a new thread, and await its result.

    Unlike `asyncio.to_thread`, it does not wait for the event loop's thread pool, which a host's slow tools can fill.
    """
    result: T = await AWAITING.run(function, *arguments, **keywords)
    return result
