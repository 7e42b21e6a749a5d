"""Keeping a value current without a thread that watches the disk, and at a bounded cost."""

import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from skillhost_mcp.server.threads import in_thread

T = TypeVar("T")

_REST_FACTOR = 20


class RefreshingValue(Generic[T]):
    """A value that is computed again on request, after a rest of twenty times as long as the last computation took.

    A small library is thus read for practically every request, and a large one costs a bounded share of the time.
    """

    def __init__(self, compute: Callable[[], T], *, max_rest_seconds: float, parts: float = 1) -> None:
        """If the value is one of several `parts`, it rests that many times longer, so that the total stays bounded."""
        self._rest_factor = _REST_FACTOR * parts
        self._compute = compute
        self._max_rest_seconds = max_rest_seconds
        self._lock = threading.Lock()
        self._due = float("-inf")
        self._value: T | None = None

    async def get(self) -> T:
        if self._value is not None and (time.monotonic() < self._due or self._lock.locked()):
            return self._value
        return await in_thread(self._update)

    def expire(self) -> None:
        self._due = float("-inf")

    def _update(self) -> T:
        with self._lock:
            if self._value is None or time.monotonic() >= self._due:
                started = time.monotonic()
                self._value = self._compute()
                ended = time.monotonic()
                self._due = ended + min(self._rest_factor * (ended - started), self._max_rest_seconds)
            return self._value
