"""Which shard holds which of a library's skills."""

import os
import zlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from skillhost.library import scan_cache
from skillhost.library.scan import ScannedSkill, SourceScan
from skillhost.skills.skill import Skill

if TYPE_CHECKING:
    from skillhost.library.search.shard import Shard, SkillsByKey


class Group(NamedTuple):
    """A shard and the skills that it should hold."""

    shard: "Shard"
    skills: "SkillsByKey"


class _Grouped(NamedTuple):
    """The groups that were worked out for one snapshot's scans."""

    scans: Sequence[SourceScan]
    groups: list[Group]


class SearchIndex:
    """A library's shards: a file for each large folder of skills, and one in memory for all the rest."""

    def __init__(self) -> None:
        self._shards: dict[str | None, Shard] = {}
        """The shards by the name of their source. The one in memory is under None."""
        self._latest: _Grouped | None = None

    def groups(self, scans: Sequence[SourceScan]) -> list[Group]:
        """Each shard with the skills of these scans that belong in it. Threads that race here get the same shards."""
        latest = self._latest
        if latest is None or latest.scans is not scans:
            groups = [Group(self._shard(name), skills) for name, skills in _skills_by_shard(scans).items() if skills]
            self._latest = latest = _Grouped(scans, groups)
        return latest.groups

    def _shard(self, name: str | None) -> "Shard":
        from skillhost.library.search.shard import Shard

        if name not in self._shards:
            self._shards.setdefault(name, Shard(None if name is None else scan_cache.cache_file(name, "sqlite")))
        return self._shards[name]

    def close(self) -> None:
        """Free the shards that are in memory. A later search builds them again."""
        for shard in list(self._shards.values()):
            shard.close()


def _skills_by_shard(scans: Sequence[SourceScan]) -> dict[str | None, dict[int, Skill]]:
    by_shard: dict[str | None, dict[int, Skill]] = {}
    for position, scan in enumerate(scans):
        name = scan.opened.source.name
        if scan_cache.applies(scan.listing.entries.values()) and name not in by_shard:
            by_shard[name] = {
                _persistent_key(scanned): scanned.skill for scanned in scan.skills.values() if scanned.skill
            }
            continue
        in_memory = by_shard.setdefault(None, {})
        for location, scanned in scan.skills.items():
            if scanned.skill:
                in_memory[hash((position, location, scanned.version.id))] = scanned.skill
    return by_shard


def _persistent_key(scanned: ScannedSkill) -> int:
    """A key that changes with the skill's content, and is the same in every process.

    Only numbers are hashed, because Python's hash of a string differs from one process to the next.
    """
    content = scanned.entry.revision or scanned.version.digest or b""
    if isinstance(content, str | bytes):
        content = int.from_bytes(os.fsencode(content))
    return hash((scan_cache.code_version(), zlib.crc32(os.fsencode(scanned.entry.location)), content))
