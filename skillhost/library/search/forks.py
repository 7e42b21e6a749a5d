"""Keeping a fork out of the middle of a transaction.

A child inherits SQLite's mutexes and its record of locked files, but not the threads that would release them. So a
fork waits for the transactions under way. They are short, and none of them reads a skill.
"""

import contextlib
import os
import threading
from collections.abc import Iterator


class _ForkBarrier:
    """A lock that any number of working threads can share, and that a fork takes for itself alone."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Forget all threads, as a child process must."""
        self._changed = threading.Condition()
        self._working: list[int] = []
        self._forking: list[int] = []

    @contextlib.contextmanager
    def postponed(self) -> Iterator[None]:
        """Make other threads wait to fork until the block ends."""
        thread = threading.get_ident()
        changed = self._changed
        working = self._working
        with changed:
            # A finalizer or a signal handler may enter on a thread that the others are waiting for.
            changed.wait_for(lambda: not self._forking or thread in self._forking or thread in working)
            working.append(thread)
        try:
            yield
        finally:
            with changed:
                working.remove(thread)
                changed.notify_all()

    def before_fork(self) -> None:
        thread = threading.get_ident()
        with self._changed:
            self._forking.append(thread)
            self._changed.wait_for(lambda: set(self._working) <= set(self._forking))

    def after_fork(self) -> None:
        with self._changed:
            if (thread := threading.get_ident()) in self._forking:  # it is not if we were imported during the fork
                self._forking.remove(thread)
            self._changed.notify_all()


_barrier = _ForkBarrier()
forks_postponed = _barrier.postponed

if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_barrier.before_fork, after_in_parent=_barrier.after_fork, after_in_child=_barrier.reset)
