"""What a refresh reports: the difference between the visible skills before and after it."""

import attrs

from skillhost._util.text import name_key
from skillhost.library.visible import VisibleSkills
from skillhost.skills.skill import Skill


@attrs.frozen
class Changes:
    """The names of the enabled skills that a refresh found new, different or gone. It is false if there are none."""

    added: list[str] = attrs.field(factory=list)
    """The skills that are enabled now, and were not before."""
    changed: list[str] = attrs.field(factory=list)
    """The skills whose content, location or trust has changed."""
    removed: list[str] = attrs.field(factory=list)
    """The skills that are no longer enabled."""

    def __bool__(self) -> bool:
        return bool(self.added or self.changed or self.removed)


def changes_between(before: VisibleSkills, after: VisibleSkills) -> Changes:
    if after is before:
        return Changes()
    old = {name_key(skill.lookup_name): skill for skill in before.enabled}
    new = {name_key(skill.lookup_name): skill for skill in after.enabled}

    def differs(then: Skill, now: Skill) -> bool:
        return then.entry.location != now.entry.location or _edit_count(before, then) != _edit_count(after, now)

    return Changes(
        added=sorted(new[name].lookup_name for name in new.keys() - old.keys()),
        changed=sorted(new[name].lookup_name for name in old.keys() & new.keys() if differs(old[name], new[name])),
        removed=sorted(old[name].lookup_name for name in old.keys() - new.keys()),
    )


def _edit_count(visible: VisibleSkills, skill: Skill) -> int:
    return sum(level.snapshot.edits[name_key(skill.name)] for level in visible.levels)
