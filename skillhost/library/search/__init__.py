"""Finding skills by what a request says. Nothing is built, or imported, before the first search."""

import contextlib
import itertools
import os
import threading
import zlib
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from skillhost.errors import SkillhostError
from skillhost.library import scan_cache
from skillhost.library.scan import ScannedSkill, SourceScan
from skillhost.skills.skill import Skill

if TYPE_CHECKING:
    from skillhost.library.search.shard import Shard


class _Group(NamedTuple):
    """A shard and the skills that it should hold, each under a number that changes with the skill's content."""

    shard: "Shard"
    skills: dict[int, Skill]


class SearchIndex:
    """A library's shards: a file for each large folder of skills, and one in memory for all the rest."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._shards: dict[str | None, Shard] = {}
        """By the name of the source, or None for the one in memory."""
        self._scans: Sequence[SourceScan] | None = None
        self._groups: list[_Group] = []

    def groups(self, scans: Sequence[SourceScan]) -> list[_Group]:
        from skillhost.library.search.shard import Shard

        if scans is not self._scans:
            by_shard = _skills_by_shard(scans)
            for name in by_shard.keys() - self._shards.keys():
                self._shards[name] = Shard(None if name is None else scan_cache.cache_file(name, "sqlite"))
            order = sorted(by_shard, key=str)  # every process locks the files in the same order
            self._groups = [_Group(self._shards[name], by_shard[name]) for name in order if by_shard[name]]
            self._scans = scans
        return self._groups

    def close(self) -> None:
        with self.lock:
            for shard in self._shards.values():
                shard.close()


def _skills_by_shard(scans: Sequence[SourceScan]) -> dict[str | None, dict[int, Skill]]:
    by_shard: dict[str | None, dict[int, Skill]] = {}
    for position, scan in enumerate(scans):
        name = scan.opened.source.name
        if scan_cache.applies(scan.listing.entries.values()) and name not in by_shard:
            by_shard[name] = {_lasting_key(scanned): scanned.skill for scanned in scan.skills.values() if scanned.skill}
            continue
        in_memory = by_shard.setdefault(None, {})
        for location, scanned in scan.skills.items():
            if scanned.skill:
                in_memory[hash((position, location, scanned.version.id))] = scanned.skill
    return by_shard


def _lasting_key(scanned: ScannedSkill) -> int:
    """The same in every process: Python salts the hashes of text, but not those of numbers."""
    content = scanned.entry.revision or scanned.version.digest or b""
    if isinstance(content, str | bytes):
        content = int.from_bytes(os.fsencode(content))
    return hash((scan_cache.code_version(), zlib.crc32(os.fsencode(scanned.entry.location)), content))


def search(
    layers: Sequence[tuple[SearchIndex, Sequence[SourceScan]]], query: str, admits: Callable[[Skill], bool], limit: int
) -> list[Skill]:
    """The best skills that `admits` lets through. `layers` run from a view up to its root, which orders the locks."""
    try:
        import sqlite3
    except ImportError as error:
        raise SkillhostError("Search needs the sqlite3 module, and this Python was built without it.") from error

    from skillhost.library.search.ranking import ranked

    with contextlib.ExitStack() as locks:
        for index, _ in layers:
            locks.enter_context(index.lock)
        wanted = [group for index, scans in layers for group in index.groups(scans)]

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
