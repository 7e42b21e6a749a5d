"""Running a tool's function within its time limit.

An async function is cancelled when its time is up. A sync one cannot be stopped, so it is *abandoned*: it is left to
finish in its thread. A tool that has too many abandoned calls is refused until some of them have ended.
"""

import functools
import inspect
import os
import threading
from collections.abc import Awaitable, Callable, Hashable
from typing import TYPE_CHECKING, Any

from skillhost._util.sync_async import AWAITING, Driver
from skillhost._util.threads import start_thread
from skillhost.errors import ToolError, ToolTimeoutError
from skillhost.session.settings import TimeLimit

if TYPE_CHECKING:
    from concurrent.futures import Future

MOST_ABANDONED_CALLS = 16
"""The limit for one tool and one tenant."""

_abandoned: dict["Future[Any]", Hashable] = {}
"""The calls that nobody waits for any more and whose threads still run, each with its tenant and tool."""

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_abandoned.clear)


async def run_limited(function: Callable[[], Any], limit: TimeLimit, owner: Hashable, driver: Driver) -> Any:
    """Return what `function` returns, or raise `ToolTimeoutError`. `owner` identifies the tenant and the tool."""
    if inspect.iscoroutinefunction(function):
        return await driver.run(_await_within, function, limit.seconds)
    if driver is AWAITING:
        return await _await_within(functools.partial(_in_thread, function, owner), limit.seconds)
    if limit.is_default or limit.seconds is None:
        value = function()
    else:
        value = _wait_for_thread(function, limit.seconds, owner)
    return await driver.run(_await_within, lambda: value, limit.seconds) if inspect.isawaitable(value) else value


async def _await_within(start: Callable[[], Awaitable[Any]], seconds: float | None) -> Any:
    import asyncio

    try:
        async with asyncio.timeout(seconds) as deadline:
            return await start()
    except Exception:
        if seconds is not None and deadline.expired():
            raise _timed_out(seconds) from None
        raise


async def _in_thread(function: Callable[[], Any], owner: Hashable) -> Any:
    import asyncio

    future = _start(function, owner)
    try:
        value = await asyncio.wrap_future(future)
    finally:
        _abandon_unless_done(future, owner)
    return await value if inspect.isawaitable(value) else value


def _wait_for_thread(function: Callable[[], Any], seconds: float, owner: Hashable) -> Any:
    from concurrent.futures import wait

    future = _start(function, owner)
    try:
        if not wait([future], min(seconds, threading.TIMEOUT_MAX)).done:
            raise _timed_out(seconds)
        return future.result()
    finally:
        _abandon_unless_done(future, owner)


def _start(function: Callable[[], Any], owner: Hashable) -> "Future[Any]":
    if list(_abandoned.values()).count(owner) >= MOST_ABANDONED_CALLS:
        raise ToolError("This call has not run, because too many earlier calls are still running. Try again later.")
    return start_thread(function)


def _abandon_unless_done(future: "Future[Any]", owner: Hashable) -> None:
    if not future.done():
        _abandoned[future] = owner
        future.add_done_callback(lambda done: _abandoned.pop(done, None))


def _timed_out(seconds: float) -> ToolTimeoutError:
    return ToolTimeoutError(
        f"The call timed out after {seconds:g} seconds. It may still be running, so its outcome is unknown. "
        "Find out whether it took effect before you repeat it."
    )
