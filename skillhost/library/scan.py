"""Reading one source. Only what changed since the last scan, or since the cache was written, is read."""

from collections.abc import Sequence
from typing import NamedTuple

import attrs

from skillhost import limits, manifest
from skillhost.diagnostics import Diagnostic, describe, report
from skillhost.entries import SkillEntry
from skillhost.errors import SourceError
from skillhost.frontmatter import Refusal
from skillhost.library import cache
from skillhost.library.sources import Opened, redact
from skillhost.library.validation import Validation
from skillhost.log import WARNING, log
from skillhost.manifest import Reading
from skillhost.skill import Skill


class Row(NamedTuple):
    entry: SkillEntry
    reading: Reading
    skill: Skill | None
    """None if it was refused."""
    findings: Sequence[Diagnostic]
    content: bytes | None
    """The manifest's hash, kept only while the entry has no revision."""
    edition: object
    """Stays equal for as long as the manifest is known to be the same."""


@attrs.frozen(eq=False)
class Listing:
    rows: dict[str, Row] = attrs.field(factory=dict)
    notes: list[Diagnostic] = attrs.field(factory=list)
    failure: Diagnostic | None = None
    items: list[object] | None = None
    """What the source gave, if a scan that gives the very same needs no further look."""


def scan(opened: Opened, previous: Listing | None, validation: Validation) -> Listing:
    try:
        items: list[object] = list(opened.source.scan())
        if previous and items == previous.items:
            return previous
        entries, notes = _sort_out(items)
    except (Exception, SystemExit) as error:
        return _failed(opened, previous, error)

    old = previous.rows if previous else {}
    cached = cache.applies(entries.values())
    readings = cache.load(opened.source.name) if cached and not previous else {}
    rows: dict[str, Row] = {}
    origin, validators = opened.origin, validation.deciding
    stale, settled = len(readings or old) != len(entries), True
    for key, entry in entries.items():
        revision, row = entry.revision, old.get(key)
        content: bytes | None = None
        edition: object = revision
        if revision is None or (row and row.content):
            content = _content_hash(entry)
            edition = row.edition if row and row.content == content else content
        elif row and row.entry.revision == revision:
            edition = row.edition
        if row and row.edition == edition and row.skill:
            reading = row.reading
            stale = stale or row.entry.revision != revision
        elif revision is not None and (hit := readings.get(key)) and hit[0] == revision:
            reading = hit[1]
        else:
            reading = manifest.read(entry)
            stale = stale or _worth_caching(entry, reading)
        if revision is None or reading[1] is None:
            settled = settled and _worth_caching(entry, reading)
        if row and row.entry is entry and row.reading is reading and revision is not None:
            rows[key] = row
            continue
        skill = None if reading[1] is None else Skill(reading[0], reading[1], entry, origin)
        findings = validation.run(validators, skill) if skill and validators else ()
        if findings and any(finding.severity == "error" for finding in findings):
            skill = None
        rows[key] = Row(entry, reading, skill, findings, content if revision is None else None, edition)
    if cached and stale:
        kept = {key: (row.entry.revision, row.reading) for key, row in rows.items() if _worth_caching(*row[:2])}
        cache.save(opened.source.name, kept)
    return Listing(rows, notes, items=items if settled else None)


def _worth_caching(entry: SkillEntry, reading: Reading) -> bool:
    """A failed read says nothing about the file, and may succeed next time."""
    return entry.revision is not None and (reading[1] is not None or reading[2][-1][0] != "unreadable")


def _sort_out(items: list[object]) -> tuple[dict[str, SkillEntry], list[Diagnostic]]:
    entries: dict[str, SkillEntry] = {}
    notes = []
    for item in items:
        entry = item.entry if type(item) is Skill else item
        if isinstance(entry, SkillEntry):
            key = entry.location
            entries[key if key not in entries else f"{key}#{len(entries)}"] = entry
        elif isinstance(item, Diagnostic):
            notes.append(item)
        else:
            raise TypeError(f"its scan gave {type(item).__name__}, not SkillEntry, Skill or Diagnostic")
    return entries, notes


def _content_hash(entry: SkillEntry) -> bytes:
    import hashlib

    if entry.frontmatter is not None:
        return hashlib.sha256(repr(entry.frontmatter).encode()).digest()
    try:
        return hashlib.sha256(manifest.read_bytes(entry, entry.manifest, limits.SKILL_FILE_BYTES + 1)).digest()
    except Refusal:
        return b"unreadable"


def _failed(opened: Opened, previous: Listing | None, error: BaseException) -> Listing:
    cause = str(error) if isinstance(error, SourceError) else describe(error)
    message = redact(f"The source {opened.origin.label} failed: {cause}")
    if previous is None and opened.named:
        raise SourceError(message) from error
    log(WARNING, "source failed", source=opened.origin.label, cause=message)
    if previous and previous.rows:
        message += " Its skills stay as they were last seen."
    return attrs.evolve(previous or Listing(), failure=report("source-failed", message), items=None)
