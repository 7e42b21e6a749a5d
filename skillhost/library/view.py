"""One link in the chain from a resolver down to its views, and what a refresh of it reports."""

import threading
import weakref
from collections.abc import Mapping
from typing import NamedTuple

import attrs

from skillhost._util.text import name_key
from skillhost.config.loading import Config
from skillhost.library.filters import Filter
from skillhost.library.library import Library
from skillhost.library.snapshot import Snapshot
from skillhost.library.visible import VisibleSkills
from skillhost.skills.skill import Skill


@attrs.frozen
class Changes:
    """The names of the enabled skills that a refresh found new, different or gone."""

    added: list[str] = attrs.field(factory=list)
    changed: list[str] = attrs.field(factory=list)
    removed: list[str] = attrs.field(factory=list)

    def __bool__(self) -> bool:
        return bool(self.added or self.changed or self.removed)


class _Current(NamedTuple):
    """The visible skills, with all that they were worked out from."""

    above: VisibleSkills | None
    snapshot: Snapshot | None
    disabled: Mapping[str, str]
    visible: VisibleSkills


class View:
    """A filter over a parent's skills, a library of further skills, or both.

    The root has the resolver's library and no filter. A resolver's own `include` or `exclude` is a view of that root.
    """

    def __init__(self, parent: "View | None", filter: Filter, library: Library | None) -> None:
        self.parent = parent
        self.filter = filter
        self.library = library
        self.root: View = parent.root if parent else self
        self.disabled: Mapping[str, str] = {}
        """In the root: each name that config disables, with the file that says so."""
        self._current: _Current | None = None
        self._lock = threading.Lock()
        self._below: weakref.WeakSet[View] = weakref.WeakSet()
        """The views under this one, at any depth, that have a library."""
        for ancestor in self._ancestors() if library else ():
            with ancestor._lock:
                ancestor._below.add(self)

    def _ancestors(self) -> list["View"]:
        """From the root down."""
        return [*self.parent._ancestors(), self.parent] if self.parent else []

    def visible(self) -> VisibleSkills:
        """The same object for as long as nothing changes."""
        above = self.parent.visible() if self.parent else None
        if above and self.filter.is_empty and not self.library:
            return above
        snapshot = self.library.snapshot if self.library else None
        disabled = self.root.disabled
        last = self._current
        if last and last.above is above and last.snapshot is snapshot and last.disabled is disabled:
            return last.visible
        visible = VisibleSkills(above, self.filter, self.library, disabled)
        self._current = _Current(above, snapshot, disabled, visible)
        return visible

    def unfiltered(self) -> VisibleSkills:
        """What it would offer without its own filter."""
        if self.parent is None or self.filter.is_empty:
            return self.visible()
        above = self.parent.visible()
        return VisibleSkills(above, Filter(), self.library, self.root.disabled) if self.library else above

    def refresh(self, config: Config) -> None:
        """Scan again what this view draws on, and what the views below it add. A sibling's skills are left alone."""
        if (disabled := config.disabled()) != self.root.disabled:
            self.root.disabled = disabled
        with self._lock:
            below = list(self._below)
        for view in [*self._ancestors(), self, *below]:
            if view.library:
                view.library.refresh(config if view is self.root else None)

    def close(self) -> None:
        for ancestor in self._ancestors():
            with ancestor._lock:
                ancestor._below.discard(self)
        if self.library:
            self.library.close()


def changes_between(before: VisibleSkills, after: VisibleSkills) -> Changes:
    if after is before:
        return Changes()
    old = {name_key(skill.lookup_name): skill for skill in before.enabled}
    new = {name_key(skill.lookup_name): skill for skill in after.enabled}

    def differs(then: Skill, now: Skill) -> bool:
        return then.entry.location != now.entry.location or _edits(before, then) != _edits(after, now)

    return Changes(
        added=sorted(new[key].lookup_name for key in new.keys() - old.keys()),
        changed=sorted(new[key].lookup_name for key in old.keys() & new.keys() if differs(old[key], new[key])),
        removed=sorted(old[key].lookup_name for key in old.keys() - new.keys()),
    )


def _edits(visible: VisibleSkills, skill: Skill) -> int:
    return sum(level.snapshot.edits[name_key(skill.name)] for level in visible.levels)
