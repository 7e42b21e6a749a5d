"""Threads and locks for a service in which one caller's slow work must not hold up another's."""

import contextlib
import contextvars
import functools
import os
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from concurrent.futures import Future

T = TypeVar("T")


def start_thread(function: Callable[[], T]) -> "Future[T]":
    """Call a function in a new thread, with the caller's context variables.

    There is no pool, since any pool can be filled by calls that hang. A thread costs a tenth of a millisecond, and as
    a daemon it does not keep the process from ending.
    """
    from concurrent.futures import Future

    future: Future[T] = Future()
    future.set_running_or_notify_cancel()  # a waiter that gives up cannot stop it

    def work() -> None:
        try:
            future.set_result(function())
        except StopIteration as error:  # asyncio's futures cannot carry it, and their waiter would hang
            stand_in = RuntimeError("the function raised StopIteration")
            stand_in.__cause__ = error
            future.set_exception(stand_in)
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(work,), name="skillhost", daemon=True).start()
    return future


class ProcessLock:
    """A reentrant lock that a forked child gets anew, since the thread that held it does not exist there."""

    def __init__(self) -> None:
        self._by_process: dict[int, threading.RLock] = {}

    def held(self) -> contextlib.AbstractContextManager[object]:
        return self._by_process.setdefault(os.getpid(), threading.RLock())


class cached_property(functools.cached_property[T]):
    """A cached property that takes no lock. Threads that race may each compute it, but all get the first result.

    Python 3.11's holds one lock for all objects of a class, so that one tenant would wait for another.
    """

    if not TYPE_CHECKING:

        def __get__(self, instance, owner=None):
            return self if instance is None else vars(instance).setdefault(self.attrname, self.func(instance))
