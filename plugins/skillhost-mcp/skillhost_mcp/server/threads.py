"""Running blocking work so that one client's slow request holds up no other's."""

from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

from anyio import CapacityLimiter, to_thread

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


async def in_thread(function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """Run a function in a thread. Slow loads must not use up anyio's 40 threads, which the host's app shares."""
    return await to_thread.run_sync(function, *arguments, limiter=CapacityLimiter(1))
