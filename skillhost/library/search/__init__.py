"""Finding skills by what a request says. Nothing is built, or imported, before the first search."""

import contextlib
import itertools
import os
import threading
import zlib
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from skillhost.library import scan_cache
from skillhost.library.scan import Listing, Row
from skillhost.skills.skill import Skill

if TYPE_CHECKING:
    from skillhost.library.search.shard import Shard

Wanted = list[tuple["Shard", dict[int, Skill]]]


class SearchIndex:
    """A library's shards: a file for each large folder of skills, and one in memory for all the rest."""

    def __init__(self, source_names: Sequence[str]) -> None:
        self.lock = threading.Lock()
        self._names = source_names
        self._shards: dict[str | None, Shard] = {}
        self._wanted: tuple[Sequence[Listing], Wanted] | None = None

    def shards(self, listings: Sequence[Listing]) -> Wanted:
        from skillhost.library.search.shard import Shard

        if self._wanted is None or self._wanted[0] is not listings:
            groups: dict[str | None, dict[int, Skill]] = {}
            for position, (name, listing) in enumerate(zip(self._names, listings, strict=True)):
                rows = listing.rows.values()
                if scan_cache.applies([row.entry for row in rows]) and name not in groups:
                    groups[name] = {_lasting_key(row): row.skill for row in rows if row.skill}
                else:
                    keyed = {hash((position, key, row.edition)): row.skill for key, row in listing.rows.items()}
                    groups.setdefault(None, {}).update({key: skill for key, skill in keyed.items() if skill})
            for key in groups.keys() - self._shards.keys():
                self._shards[key] = Shard(None if key is None else scan_cache.cache_file(key, "sqlite"))
            order = sorted(groups, key=str)  # every process locks the files in the same order
            self._wanted = listings, [(self._shards[key], groups[key]) for key in order if groups[key]]
        return self._wanted[1]

    def close(self) -> None:
        with self.lock:
            for shard in self._shards.values():
                shard.close()


def _lasting_key(row: Row) -> int:
    """The same in every process: Python salts the hashes of text, but not those of numbers."""
    content = row.entry.revision or row.content or b""
    if isinstance(content, str | bytes):
        content = int.from_bytes(os.fsencode(content))
    return hash((scan_cache.code_version(), zlib.crc32(os.fsencode(row.entry.location)), content))


def search(
    layers: Sequence[tuple[SearchIndex, Sequence[Listing]]], query: str, admits: Callable[[Skill], bool], limit: int
) -> list[Skill]:
    """The best skills that `admits` lets through. `layers` run from a view up to its root, which orders the locks."""
    import sqlite3

    from skillhost.library.search.ranking import ranked

    with contextlib.ExitStack() as locks:
        for index, _ in layers:
            locks.enter_context(index.lock)
        wanted = [pair for index, listings in layers for pair in index.shards(listings)]

        def attempt() -> list[Skill]:
            with contextlib.ExitStack() as stack:
                shards = [stack.enter_context(shard.opened(skills)) for shard, skills in wanted]
                return list(itertools.islice(filter(admits, ranked(shards, query)), limit))

        for _attempt in range(2):  # once to find a file damaged, and once to find that it cannot be rebuilt
            try:
                return attempt()
            except (sqlite3.Error, OSError, zlib.error, KeyError) as error:
                for shard, _ in wanted:
                    shard.give_up(error)
        return attempt()
