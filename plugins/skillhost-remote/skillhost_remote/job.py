"""One visit to a source: what a backend works with."""

import os
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Protocol, TypeVar

import attrs

from skillhost_remote import limits
from skillhost_remote.address import Address
from skillhost_remote.pins import Listing, Pin, is_plain_name
from skillhost_remote.retries import Patience
from skillhost_remote.store import Store
from skillhost_remote.tree import Tree

T = TypeVar("T")
R = TypeVar("R")

Progress = Callable[[str, float, float | None], None]
"""Gets what is being done, how much of it is done, and the total if that is known."""


class Backend(Protocol):
    """A way of fetching skills from one kind of source."""

    def latest(self, job: "Job", known: Listing) -> Listing:
        """Put the source's present skills in the store. All of `known` is there already."""

    def restore(self, job: "Job", pins: Sequence[Pin]) -> None:
        """Put these versions in the store, as far as the source still has them. The caller checks."""


@attrs.frozen
class Job:
    """One visit to a source, with the store, the scratch folder and the time limits that a backend needs."""

    address: Address
    store: Store
    scratch: Path
    patience: Patience
    progress: Progress
    revalidate: bool
    """Ask the server even if its cache headers say that there is no need."""
    first_lock_rules: bool = False
    """Fetch skills as they were when version 1 of the lock took their digests."""

    def new_path(self) -> Path:
        return self.scratch / os.urandom(8).hex()

    def new_tree(self, name: str = "") -> Tree:
        """A nameless skill at the tree's root takes `name`, or else the source's."""
        stem = re.split(r"[/\\:]", self.address.label.rstrip("/"))[-1].partition(".")[0]
        folder_name = next(filter(is_plain_name, (name, stem, "skill")))
        return Tree(self.new_path() / folder_name, first_lock_rules=self.first_lock_rules)

    def in_parallel(self, work: Callable[[T], R], items: Sequence[T]) -> list[R]:
        pool = ThreadPoolExecutor(limits.PARALLEL_REQUESTS)
        try:
            results = []
            for result in pool.map(work, items):
                results.append(result)
                self.progress("Downloading", len(results), len(items))
            return results
        finally:
            pool.shutdown(cancel_futures=True)
