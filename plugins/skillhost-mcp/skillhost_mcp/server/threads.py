"""Running blocking work so that one client's slow request holds up no other's."""

from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

from anyio import CapacityLimiter, to_thread

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


async def in_thread(function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """Outside anyio's common limit of 40 threads, which the host's app uses too, and which slow loads could fill."""
    return await to_thread.run_sync(function, *arguments, limiter=CapacityLimiter(1))
