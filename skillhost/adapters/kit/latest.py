"""A small in-memory cache for what a framework gives us no place to store."""

import threading
from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

T = TypeVar("T")

_MOST_ITEMS = 1_000


class LatestItems(Generic[T]):
    """A thread-safe mapping that keeps only the 1,000 values that were put in last."""

    def __init__(self) -> None:
        self._items: OrderedDict[Hashable, T] = OrderedDict()
        self._lock = threading.RLock()

    def get(self, key: Hashable) -> T | None:
        with self._lock:
            return self._items.get(key)

    def pop(self, key: Hashable) -> T | None:
        with self._lock:
            return self._items.pop(key, None)

    def setdefault(self, key: Hashable, value: T) -> T:
        with self._lock:
            if key not in self._items:
                self.put(key, value)
            return self._items[key]

    def put(self, key: Hashable, value: T) -> None:
        with self._lock:
            self._items[key] = value
            self._items.move_to_end(key)
            if len(self._items) > _MOST_ITEMS:
                self._items.popitem(last=False)
