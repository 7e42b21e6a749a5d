"""Reading one source. Only what changed since the last scan, or since the cache was written, is read."""

from collections.abc import Sequence
from typing import NamedTuple

import attrs

from skillhost._util import limits
from skillhost._util.log import WARNING, log
from skillhost.diagnostics.diagnostic import Diagnostic, describe, report
from skillhost.errors import SourceError
from skillhost.library import scan_cache
from skillhost.library.sources import Opened, redact
from skillhost.library.validation import Validation
from skillhost.skills import manifest
from skillhost.skills.entries import SkillEntry
from skillhost.skills.frontmatter import Refusal
from skillhost.skills.manifest import ParsedManifest
from skillhost.skills.skill import Skill


class Row(NamedTuple):
    entry: SkillEntry
    reading: ParsedManifest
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
    readings: scan_cache.Readings = attrs.field(factory=dict)
    """Those that hold for as long as their entry's revision does."""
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

    cached = scan_cache.applies(entries.values())
    old, known = (previous.rows, previous.readings) if previous else ({}, {})
    if cached and not old:
        known = scan_cache.load(opened.source.name)
    rows: dict[str, Row] = {}
    readings: scan_cache.Readings = {}
    valid = {key: kept for key, entry in entries.items() if (kept := known.get(key)) and kept[0] == entry.revision}
    unknown = manifest.read_all([entry for key, entry in entries.items() if key not in valid])
    for key, entry in entries.items():
        revision, earlier, remembered = entry.revision, old.get(key), valid.get(key)
        if remembered and earlier and earlier.entry is entry:
            rows[key], readings[key] = earlier, remembered
            continue
        content, edition = _identify(entry, earlier) if earlier or revision is None else (None, revision)
        reading = remembered[1] if remembered else next(unknown)
        skill = None if reading[1] is None else Skill(reading[0], reading[1], entry, opened.origin)
        findings = validation.run(validation.deciding, skill) if skill and validation.deciding else ()
        if findings and any(finding.severity == "error" for finding in findings):
            skill = None
        rows[key] = Row(entry, reading, skill, findings, content, edition)
        if revision is not None and (skill or not _may_pass_next_time(reading, findings)):
            readings[key] = remembered or (revision, reading)
    if cached and readings != known:
        scan_cache.save(opened.source.name, readings)
    return Listing(rows, notes, readings, items=items if len(readings) == len(rows) else None)


def _identify(entry: SkillEntry, earlier: Row | None) -> tuple[bytes | None, object]:
    """A row's `content` and `edition`. Where either scan had no revision, the manifest's bytes decide."""
    if entry.revision is None or (earlier and earlier.content):
        content = _content_hash(entry)
        edition = earlier.edition if earlier and earlier.content == content else content
        return content if entry.revision is None else None, edition
    return None, earlier.edition if earlier and earlier.entry.revision == entry.revision else entry.revision


def _may_pass_next_time(reading: ParsedManifest, findings: Sequence[Diagnostic]) -> bool:
    """A failed read or a validator's crash says nothing about the skill."""
    codes = [problem[0] for problem in reading[2]] + [finding.code for finding in findings]
    return "unreadable" in codes or "validator-crashed" in codes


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
    message = redact(
        f"The source {opened.origin.label}{f' of {opened.provider}' if opened.provider else ''} failed: {cause}"
    )
    if previous is None and opened.named:
        raise SourceError(message) from error
    log(WARNING, "source failed", source=opened.origin.label, cause=message)
    if previous and previous.rows:
        message += " Its skills stay as they were last seen."
    return attrs.evolve(
        previous or Listing(), failure=report("source-failed", message, provider=opened.provider), items=None
    )
