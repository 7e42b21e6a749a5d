"""What a refresh reports."""

import attrs

from skillhost._util.text import name_key
from skillhost.library.visible import VisibleSkills


@attrs.frozen
class Changes:
    """The names of the enabled skills that a refresh found new, different or gone."""

    added: list[str] = attrs.field(factory=list)
    changed: list[str] = attrs.field(factory=list)
    removed: list[str] = attrs.field(factory=list)

    def __bool__(self) -> bool:
        return bool(self.added or self.changed or self.removed)


def changes_between(before: VisibleSkills, after: VisibleSkills) -> Changes:
    if after is before:
        return Changes()
    old, new = ({name_key(skill.name): skill for skill in selection.enabled} for selection in (before, after))
    changed = (
        key
        for key in old.keys() & new.keys()
        if old[key].entry.location != new[key].entry.location or before.edits(key) != after.edits(key)
    )
    return Changes(
        added=sorted(new[key].name for key in new.keys() - old.keys()),
        changed=sorted(new[key].name for key in changed),
        removed=sorted(old[key].name for key in old.keys() - new.keys()),
    )
