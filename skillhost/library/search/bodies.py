"""Which text stands for a skill's body in the index. Nothing is downloaded for it."""

from collections.abc import Iterable, Iterator

from skillhost.diagnostics.diagnostic import Diagnostic, report
from skillhost.library.scan import SourceScan
from skillhost.skills.entries import MemoryEntry, SkillEntry
from skillhost.skills.skill import Skill


def searchable_body(skill: Skill) -> str | None:
    """The text to index, or None if only the frontmatter can be searched. Raises `SkillError`."""
    if skill.entry.search_text is not None:
        return str(skill.entry.search_text)
    return skill.body if _is_local(skill.entry) else None


def unsearched_bodies(scans: Iterable[SourceScan]) -> Iterator[Diagnostic]:
    """A diagnostic for each source that has skills whose body is not searched."""
    for scan in scans:
        entries = scan.listing.entries.values()
        if unsearched := sum(entry.search_text is None and not _is_local(entry) for entry in entries):
            source = scan.opened
            message = f"Search does not see the body of {unsearched:,} of the skills from {source.origin.label}."
            yield report("body-not-searched", message, provider=source.provider)


def _is_local(entry: SkillEntry) -> bool:
    """Whether the body can be read without a download."""
    return not entry.fetched_on_demand or entry.folder is not None or isinstance(entry, MemoryEntry)
