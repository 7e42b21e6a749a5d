"""The disposable record of what a large source's manifests said. It holds no verdict, so validators always run."""

import contextlib
import functools
import marshal
import os
import sys
import zlib
from collections.abc import Collection
from pathlib import Path

import yaml

from skillhost._util.storage import cache_folder, write_atomically
from skillhost.skills.entries import FolderEntry, Revision, SkillEntry
from skillhost.skills.frontmatter import Problem
from skillhost.skills.manifest import ParsedManifest

_SMALLEST_SOURCE = 200
"""Below this many skills, parsing costs less than finding the cache folder."""

Readings = dict[str, tuple[Revision, ParsedManifest]]


def applies(entries: Collection[SkillEntry]) -> bool:
    """Only folders are cached: another source's names and revisions need not mean the same in the next process."""
    return len(entries) >= _SMALLEST_SOURCE and all(issubclass(kind, FolderEntry) for kind in set(map(type, entries)))


def cache_file(key: str, suffix: str) -> Path:
    import hashlib

    return cache_folder() / "library" / f"{hashlib.sha256(os.fsencode(key)).hexdigest()[:32]}.{suffix}"


@functools.cache
def code_version() -> int:
    """Changes with any release of ours, and with an edit to an editable install."""
    package = Path(__file__).parent.parent
    files = package.rglob("*.py")
    stamps = sorted((file.name, (status := file.stat()).st_mtime_ns, status.st_size) for file in files)
    return zlib.crc32(repr((sys.version, yaml.__version__, stamps)).encode())


def load(source: str) -> Readings:
    try:
        data = memoryview(cache_file(source, "scan").read_bytes())
    except OSError:
        return {}
    plain = marshal.loads(data[4:]) if data[:4] == _checksum(data[4:]) else {}
    return {k: (r, ParsedManifest(n, f, tuple(map(Problem._make, p)))) for k, (r, n, f, p) in plain.items()}


def save(source: str, readings: Readings) -> None:
    with contextlib.suppress(OSError, ValueError):
        data = marshal.dumps({k: (r, m.name, m.fields, [*map(tuple, m.problems)]) for k, (r, m) in readings.items()})
        path = cache_file(source, "scan")
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(path, _checksum(data) + data, durable=False)


def _checksum(data: bytes | memoryview) -> bytes:
    return zlib.crc32(data, code_version()).to_bytes(4)
