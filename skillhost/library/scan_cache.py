"""A disposable file of a large source's parsed frontmatter. It holds no validation result, so validators always run."""

import contextlib
import functools
import marshal
import os
import sys
import time
import zlib
from collections.abc import Collection, Iterable
from pathlib import Path

import yaml

from skillhost._util.storage import cache_folder, write_atomically
from skillhost.skills.entries import FolderEntry, Revision, SkillEntry
from skillhost.skills.frontmatter import Problem
from skillhost.skills.manifest import ParsedManifest

_SMALLEST_SOURCE = 200
"""Below this many skills, parsing costs less than finding the cache folder."""
_CHECKSUM_BYTES = 4
_OTHER_VERSIONS_KEPT = 4
_DAYS_KEPT = 14

KnownManifests = dict[str, tuple[Revision, ParsedManifest]]
"""By location: the revision that was read, and what it said."""


def applies(entries: Collection[SkillEntry]) -> bool:
    """Only folders are cached: another source's names and revisions need not mean the same in the next process."""
    return len(entries) >= _SMALLEST_SOURCE and all(issubclass(kind, FolderEntry) for kind in set(map(type, entries)))


def cache_file(source: str, suffix: str) -> Path:
    """Each install has its own, or two that share a cache would rebuild each other's. Old ones are removed."""
    import hashlib

    stem = hashlib.sha256(os.fsencode(source)).hexdigest()[:32]
    path = cache_folder() / "library" / f"{stem}.{code_version():08x}.{suffix}"
    with contextlib.suppress(OSError):
        if not path.exists():
            _remove_old(path.parent.glob(f"{stem}.*{suffix}"))
    return path


def _remove_old(files: Iterable[Path]) -> None:
    newest_first = sorted(files, key=os.path.getmtime, reverse=True)
    for position, file in enumerate(newest_first):
        if position >= _OTHER_VERSIONS_KEPT or time.time() - os.path.getmtime(file) > _DAYS_KEPT * 86_400:
            file.unlink()


@functools.cache
def code_version() -> int:
    """Changes with any release of ours, and with an edit to any module of an editable install."""
    stamps = []
    for folder, subfolders, names in os.walk(sys.modules["skillhost"].__path__[0]):
        subfolders[:] = [name for name in subfolders if name != "__pycache__"]
        for name in names:
            status = os.stat(os.path.join(folder, name))
            stamps.append((name, status.st_mtime_ns, status.st_size))
    return zlib.crc32(repr((sys.version, yaml.__version__, sorted(stamps))).encode())


def load(source: str) -> KnownManifests:
    try:
        data = memoryview(cache_file(source, "scan").read_bytes())
    except OSError:
        return {}
    payload = data[_CHECKSUM_BYTES:]
    if data[:_CHECKSUM_BYTES] != _checksum(payload):
        return {}
    return {
        location: (revision, ParsedManifest(name, fields, problems and tuple(map(Problem._make, problems))))
        for location, revision, name, fields, problems in marshal.loads(payload)
    }


def save(source: str, manifests: KnownManifests) -> None:
    # marshal takes plain tuples only.
    rows = [
        (location, revision, parsed.name, parsed.fields, [(*problem,) for problem in parsed.problems] or ())
        for location, (revision, parsed) in manifests.items()
    ]
    with contextlib.suppress(OSError, ValueError):
        payload = marshal.dumps(rows)
        path = cache_file(source, "scan")
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(path, _checksum(payload) + payload, durable=False)


def _checksum(data: bytes | memoryview) -> bytes:
    return zlib.crc32(data, code_version()).to_bytes(_CHECKSUM_BYTES)
