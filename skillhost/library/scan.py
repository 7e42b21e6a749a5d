"""Scanning one source: list its skills, then read and validate those that changed since the last scan."""

from collections.abc import Iterable, Sequence, Set
from typing import NamedTuple

import attrs

from skillhost._util.log import logger
from skillhost._util.text import quoted
from skillhost.diagnostics.diagnostic import Diagnostic, describe, report
from skillhost.errors import SourceError
from skillhost.library import freshness, scan_cache
from skillhost.library.gate import Gate
from skillhost.library.scan_cache import ManifestsByLocation, ScannedManifest
from skillhost.library.sources import OpenSource, redact
from skillhost.library.validation import errors_among
from skillhost.skills import manifest
from skillhost.skills.entries import FolderEntry, SkillEntry
from skillhost.skills.skill import Origin, Skill


class Listing(NamedTuple):
    """The entries that a source lists, before any of them is read."""

    entries: dict[str, SkillEntry]
    """By location."""
    notes: list[Diagnostic]
    items: list[object] | None = None
    """All that the source gave. If it gives the very same objects again, nothing has changed."""
    failure: Diagnostic | None = None
    """Why the source could not be listed. The entries are then those of the last listing."""


class ScannedSkill(NamedTuple):
    """The result of reading and validating one entry."""

    entry: SkillEntry
    parsed: ScannedManifest
    skill: Skill | None
    """None if it is refused. While the manifest is broken, it is the last good version, if there was one."""
    findings: Sequence[Diagnostic] = ()
    """The findings of the blocking validators."""
    compared_version: freshness.Version | None = None
    """None if the entry's revision is enough to tell the version, which saves an object for each skill."""

    @property
    def version(self) -> freshness.Version:
        """The version of its manifest."""
        return self.compared_version or freshness.listed_manifest_version(self.entry, None)

    @property
    def is_last_good(self) -> bool:
        return self.skill is not None and self.parsed.fields is None


class SourceScan(NamedTuple):
    """One source's skills at one moment."""

    opened: OpenSource
    listing: Listing
    skills: dict[str, ScannedSkill]
    """By location."""
    settled: bool = False
    """Whether an unchanged listing is sure to give the same skills, so that nothing has to be checked again."""


def copies_of(sources: Iterable[OpenSource]) -> set[str]:
    """The locations of the copies that sources made for other agents, which would shadow their originals."""
    locations: set[str] = set()
    for opened in sources:
        try:
            locations.update(opened.source.copies() if opened.source.copies else ())
        except Exception as error:
            logger.bind(plugin=opened.provider).warning("listing copies failed", exc_info=error)
    return locations


def list_source(opened: OpenSource, previous: SourceScan | None, copies: Set[str] = frozenset()) -> Listing:
    """List a source. A failure is recorded, except at the first scan of a source that the host named: that raises."""
    try:
        items: list[object] = list(opened.source.scan())
        if copies and not opened.must_work:
            items = [item for item in items if not (isinstance(item, SkillEntry) and item.location in copies)]
        if previous and items == previous.listing.items:
            return previous.listing
        listing = _as_listing(items)
        return _without_linked_in(listing) if opened.origin.scope == "private" else listing
    except (Exception, SystemExit) as error:
        message = _why_failed(opened, error)
        if previous is None and opened.must_work:
            raise SourceError(message) from error
    logger.bind(plugin=opened.provider).warning("source failed", source=opened.origin.label, cause=message)
    last = previous.listing if previous else Listing({}, [])
    if last.entries:
        message += " Its skills stay as they were last seen."
    return Listing(last.entries, last.notes, failure=report("source-failed", message, provider=opened.provider))


def _as_listing(items: list[object]) -> Listing:
    entries: dict[str, SkillEntry] = {}
    notes = []
    for item in items:
        entry = item.entry if type(item) is Skill else item
        if isinstance(entry, (FolderEntry, SkillEntry)):  # an exact class is far quicker to test than an abstract one
            location = entry.location
            entries[location if location not in entries else f"{location}#{len(entries)}"] = entry
        elif isinstance(item, Diagnostic):
            notes.append(item)
        else:
            raise TypeError(f"its scan gave {type(item).__name__}, not SkillEntry, Skill or Diagnostic")
    return Listing(entries, notes, items)


def _without_linked_in(listing: Listing) -> Listing:
    """Drop the skills that a link brings in from outside, since they could be another tenant's."""
    for location, entry in list(listing.entries.items()):
        if entry.collection and entry.collection.is_linked_in:
            del listing.entries[location]
            message = f"{quoted(entry.id)} is a link that leads out of the folder that the view adds."
            listing.notes.append(report("link-not-followed", message, skill=entry.folder_name))
    return listing


def _why_failed(opened: OpenSource, error: BaseException) -> str:
    cause = str(error) if isinstance(error, SourceError) else describe(error)
    owner = f" of {opened.provider}" if opened.provider else ""
    return redact(f"The source {opened.origin.label}{owner} failed: {cause}")


def scan(opened: OpenSource, listing: Listing, previous: SourceScan | None, gate: Gate) -> SourceScan:
    """Read and validate the entries of a listing. Returns `previous` itself if nothing has changed."""
    if previous and previous.opened.origin.rank == opened.origin.rank:
        opened = previous.opened  # so that an unchanged skill stays the same object
        if listing is previous.listing and previous.settled:
            return previous
    earlier = previous.skills if previous else {}
    if listing.failure:
        return SourceScan(opened, listing, earlier)

    parsed = _unchanged_manifests(listing.entries, earlier)
    all_reusable = _read_missing_manifests(listing.entries, parsed, opened.source.name, use_cache=not earlier)
    origin = opened.origin
    skills = {
        location: _scan_skill(entry, parsed[location], origin, earlier.get(location), gate)
        for location, entry in listing.entries.items()
    }
    # A validator may read any file of a skill, whereas a listing only tells whether the manifests have changed.
    settled = all_reusable and not gate.validation.blocking
    if previous and listing is previous.listing and settled == previous.settled and _are_alike(earlier, skills):
        return previous
    return SourceScan(opened, listing, skills, settled)


def _are_alike(earlier: dict[str, ScannedSkill], later: dict[str, ScannedSkill]) -> bool:
    """Whether two scans of one listing had the same results."""
    return all(
        (then.parsed, then.skill, then.findings, then.version) == (now.parsed, now.skill, now.findings, now.version)
        for then, now in zip(earlier.values(), later.values(), strict=True)
    )


def _unchanged_manifests(entries: dict[str, SkillEntry], earlier: dict[str, ScannedSkill]) -> ManifestsByLocation:
    """The manifests of the last scan that need not be read again."""
    unchanged = {}
    for location, then in earlier.items():
        now = entries.get(location)
        if now and (now.revision, now.id) == (then.entry.revision, then.entry.id) and _is_reusable(now, then.parsed):
            unchanged[location] = then.parsed
    return unchanged


def _read_missing_manifests(
    entries: dict[str, SkillEntry], parsed: ManifestsByLocation, source: str, *, use_cache: bool
) -> bool:
    """Add to `parsed` what it lacks, from the cache or the source. Returns whether all of it can be reused later."""
    is_cached = scan_cache.applies(entries.values())
    if is_cached and use_cache:
        parsed |= scan_cache.load(source, entries)
    if len(parsed) == len(entries):
        return True

    missing = {location: entry for location, entry in entries.items() if location not in parsed}
    read = manifest.read_all(list(missing.values()))
    parsed.update(zip(missing, map(scan_cache.packed, read) if is_cached else read, strict=True))
    not_reusable = {location for location, entry in missing.items() if not _is_reusable(entry, parsed[location])}
    if is_cached and len(not_reusable) < len(missing):
        scan_cache.save(source, ((entries[key], parsed[key]) for key in entries if key not in not_reusable))
    return not not_reusable


def _is_reusable(entry: SkillEntry, parsed: ScannedManifest) -> bool:
    """Whether a manifest stays valid for as long as its revision does. A failed read may succeed the next time."""
    if entry.revision is None:
        return False
    return parsed.fields is not None or all(problem.code != "unreadable" for problem in parsed.problems)


def _scan_skill(
    entry: SkillEntry, parsed: ScannedManifest, origin: Origin, earlier: ScannedSkill | None, gate: Gate
) -> ScannedSkill:
    version = None
    if earlier or entry.revision is None:
        version = freshness.listed_manifest_version(entry, earlier.version if earlier else None)
    skill = earlier.skill if earlier else None
    if parsed.fields is None:
        skill = skill and _last_good(skill, origin, gate)
    elif not (earlier and earlier.parsed is parsed and skill and skill.entry is entry and skill.origin is origin):
        skill = Skill(parsed.name, parsed.fields, entry, origin)
    findings = gate.validation.current_findings(skill) if skill and gate.validation.blocking else ()
    if findings and errors_among(findings):
        skill = None
    return ScannedSkill(entry, parsed, skill, findings, version)


def _last_good(earlier: Skill, origin: Origin, gate: Gate) -> Skill:
    """The version to keep while the manifest is broken. Often it is only being saved, and soon works again."""
    activated = gate.activations.cached(earlier.key)
    in_use = activated.skill if activated else earlier
    if in_use.manifest_text == earlier.manifest_text and earlier.origin is origin:
        return earlier
    return attrs.evolve(earlier, frontmatter=in_use.frontmatter, manifest_text=in_use.manifest_text, origin=origin)
