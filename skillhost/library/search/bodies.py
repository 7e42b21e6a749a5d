"""Which text stands for a skill's body in the index. Nothing is downloaded for it."""

from skillhost.skills.entries import MemoryEntry, SkillEntry
from skillhost.skills.skill import Skill


def searchable_body(skill: Skill) -> str | None:
    """None if only the frontmatter can be searched. Raises `SkillError`."""
    if (text := getattr(skill.entry, "search_text", None)) is not None:
        return str(text)
    return skill.body if is_at_hand(skill.entry) else None


def is_at_hand(entry: SkillEntry) -> bool:
    """Whether reading the body is sure not to be a download."""
    return not entry.fetched_on_demand or entry.folder is not None or isinstance(entry, MemoryEntry)
