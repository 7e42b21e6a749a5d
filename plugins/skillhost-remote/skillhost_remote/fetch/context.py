"""What a backend must implement, and what it is given to work with."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import attrs

from skillhost_remote import limits
from skillhost_remote.address import Address
from skillhost_remote.cache import SourceCache
from skillhost_remote.fetch.retries import RetryPolicy
from skillhost_remote.fetch.tree import SourceTree
from skillhost_remote.paths import is_plain_name
from skillhost_remote.versions import Listing, SkillVersion

T = TypeVar("T")
R = TypeVar("R")

ReportProgress = Callable[[str, int, int | None], None]
"""Is called with what is being done, how much of it is done, and the total if that is known."""


@attrs.frozen
class FetchContext:
    """The cache, scratch folder and time limits for one fetch from one source."""

    address: Address
    cache: SourceCache
    scratch: Path
    retries: RetryPolicy
    progress: ReportProgress
    revalidate: bool
    """Whether to ask the server even if its cache headers say that there is no need."""
    in_lock_format_1: bool = False
    """Whether to fetch by the rules under which lock format 1 took its digests."""

    def new_path(self) -> Path:
        """Return an unused path in the scratch folder."""
        return self.scratch / os.urandom(8).hex()

    def new_tree(self, name: str = "") -> SourceTree:
        """Make an empty tree. A nameless skill at its root is called `name`, or else after the source."""
        *_, last_segment = re.split(r"[/\\:]", self.address.label.rstrip("/"))
        source_name, _, _ = last_segment.partition(".")
        folder_name = next(filter(is_plain_name, (name, source_name, "skill")))
        return SourceTree(self.new_path() / folder_name, in_lock_format_1=self.in_lock_format_1)

    def in_parallel(self, download: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """Call `download` for each item, on several threads, and return the results in order."""
        pool = ThreadPoolExecutor(limits.PARALLEL_REQUESTS)
        try:
            results = []
            for result in pool.map(download, items):
                results.append(result)
                self.progress("Downloading", len(results), len(items))
            return results
        finally:
            pool.shutdown(cancel_futures=True)


class Backend(ABC):
    """A way of fetching skills from one kind of source."""

    @abstractmethod
    def latest(self, context: FetchContext, known: Listing) -> Listing:
        """Put the source's current skills in the cache. `known` is the last listing, whose skills are there already."""

    def restore(self, context: FetchContext, versions: Sequence[SkillVersion]) -> None:
        """Put these versions in the cache, as far as the source still has them. The caller checks the digests.

        By default this fetches the current skills, which is all that a source without history has.
        """
        self.latest(context, Listing())
