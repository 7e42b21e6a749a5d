"""The cache file of a large source's parsed frontmatter.

It may be deleted at any time. It holds no validation results, so the validators run on every start.
"""

import contextlib
import functools
import importlib.util
import itertools
import marshal
import os
import struct
import sys
import time
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import yaml

from skillhost._util.storage import cache_location, replacing
from skillhost.skills.entries import FolderEntry, SkillEntry
from skillhost.skills.frontmatter import Problem
from skillhost.skills.manifest import ParsedManifest

if TYPE_CHECKING:
    from pathlib import Path

_SMALLEST_SOURCE = 200
"""Below this many skills, parsing costs less than finding the cache folder."""
_ROWS_PER_BATCH = 100
"""The file is written and read in batches, so that it never has to be in memory as a whole."""
_BATCH_HEADER = struct.Struct("<LL")
"""The batch's size and checksum."""
_OTHER_VERSIONS_KEPT = 4
_DAYS_KEPT = 14
_PARTS_THAT_FILL_CACHES = ("_util", "library", "skills")


class PackedManifest(NamedTuple):
    """A `ParsedManifest` whose fields may be marshalled."""

    name: str
    fields: bytes | dict[str, Any] | None
    problems: tuple[Problem, ...]


ScannedManifest = ParsedManifest | PackedManifest
ManifestsByLocation = dict[str, ScannedManifest]


def applies(entries: Collection[SkillEntry]) -> bool:
    """Whether a source is cached. Only folders are, since another source's revisions need not outlast the process."""
    return len(entries) >= _SMALLEST_SOURCE and all(issubclass(kind, FolderEntry) for kind in set(map(type, entries)))


def cache_file(source: str, suffix: str) -> "Path":
    """The path of a source's cache file. If the file is new, old files of other versions are removed.

    Each version of skillhost has a file of its own, or two installs would keep rebuilding each other's.
    """
    from pathlib import Path

    path = Path(_location(source, suffix))
    with contextlib.suppress(OSError):
        if not path.exists():
            _remove_old(path.parent.glob(f"{_short_hash(source)}.*{suffix}"))
    return path


def _location(source: str, suffix: str) -> str:
    return os.path.join(cache_location(), "library", f"{_short_hash(source)}.{code_version():08x}.{suffix}")


def _short_hash(source: str) -> str:
    """Python's own 64-bit SipHash, since importing hashlib loads OpenSSL, which takes 3 ms and 4 MB."""
    return importlib.util.source_hash(os.fsencode(source)).hex()


def _remove_old(files: "Iterable[Path]") -> None:
    newest_first = sorted(files, key=os.path.getmtime, reverse=True)
    for position, file in enumerate(newest_first):
        if position >= _OTHER_VERSIONS_KEPT or time.time() - os.path.getmtime(file) > _DAYS_KEPT * 86_400:
            file.unlink()


@functools.cache
def code_version() -> int:
    """A number that changes with each release of skillhost, and with an edit to an editable install."""
    package = sys.modules["skillhost"].__path__[0]
    stamps = []
    for part in _PARTS_THAT_FILL_CACHES:
        for folder, subfolders, names in os.walk(os.path.join(package, part)):
            subfolders[:] = [name for name in subfolders if name != "__pycache__"]
            for name in names:
                status = os.stat(os.path.join(folder, name))
                stamps.append((name, status.st_mtime_ns, status.st_size))
    return zlib.crc32(repr((sys.version, yaml.__version__, sorted(stamps))).encode())


def packed(parsed: ParsedManifest) -> ScannedManifest:
    """The manifest with its fields as marshalled bytes, which a `Skill` decodes when they are first asked for.

    Most skills of a large library are never looked at, and the bytes take a third of the memory of the objects.
    """
    if parsed.fields is None or "disable-model-invocation" in parsed.fields:  # the catalog needs that key at once
        return parsed
    try:
        fields = marshal.dumps(parsed.fields)
    except ValueError:  # a source may supply frontmatter with values of any type
        return parsed
    return PackedManifest(parsed.name, fields, parsed.problems)


def load(source: str, entries: Mapping[str, SkillEntry]) -> ManifestsByLocation:
    """The cached manifests of those entries that have not changed."""
    locations = {entry.id: location for location, entry in entries.items()}
    found: ManifestsByLocation = {}
    for batch in _read_batches(source):
        for entry_id, revision, name, fields, problems in batch:
            location = locations.get(entry_id)
            if location and entries[location].revision == revision:
                found[location] = PackedManifest(name, fields, tuple(map(Problem._make, problems)) if problems else ())
    return found


def save(source: str, manifests: Iterable[tuple[SkillEntry, ScannedManifest]]) -> None:
    """Replace the source's cache. If it cannot be written, the next start only takes longer."""
    rows = (
        (entry.id, entry.revision, name, fields, _as_plain_tuples(problems) if problems else ())
        for entry, (name, fields, problems) in manifests
    )
    with contextlib.suppress(OSError, ValueError):
        path = cache_file(source, "scan")
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with replacing(path, durable=False) as file:
            while batch := list(itertools.islice(rows, _ROWS_PER_BATCH)):
                data = marshal.dumps(batch)
                file.write(_BATCH_HEADER.pack(len(data), _checksum(data)) + data)


def _as_plain_tuples(problems: Iterable[Problem]) -> list[tuple[object, ...]]:
    return [(*problem,) for problem in problems]  # marshal takes no NamedTuple


def _read_batches(source: str) -> Iterator[list[Any]]:
    """The file's batches of rows, up to the first that is damaged."""
    with contextlib.suppress(OSError, struct.error), open(_location(source, "scan"), "rb") as file:
        file_size = os.fstat(file.fileno()).st_size
        while header := file.read(_BATCH_HEADER.size):
            size, checksum = _BATCH_HEADER.unpack(header)
            data = file.read(min(size, file_size))
            if not data or _checksum(data) != checksum:
                return
            yield marshal.loads(data)


def _checksum(data: bytes) -> int:
    return zlib.crc32(data, code_version())
