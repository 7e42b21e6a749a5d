"""The tree of a resolver and its views, and refreshing it."""

import collections
import contextlib
import weakref
from collections.abc import Callable, Mapping

from skillhost.config.loading import Config
from skillhost.library.filters import Filter
from skillhost.library.library import Library
from skillhost.library.visible import VisibleSkills

_VIEWS_KEPT_READY = 256
"""The number of idle views that keep their lists and catalogs in memory. The others compute them again."""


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
        self._visible: Callable[[], VisibleSkills | None] = lambda: None
        """A weak reference, so that an idle view holds neither its lists nor an old snapshot."""
        self._kept: VisibleSkills | None = None
        self._ready: collections.deque[weakref.ref[View]] = parent._ready if parent else collections.deque()
        """The views that keep their visible skills in memory, oldest first. All of a resolver's views share it."""
        self._below: set[weakref.ref[View]] = set()
        """The views under this one, at any depth, that have a library. Unlike a WeakSet, it is copied in one step."""
        for ancestor in self._ancestors() if library else ():
            ancestor._below.add(weakref.ref(self, ancestor._below.discard))

    def _ancestors(self) -> list["View"]:
        """The views above this one, from the root down."""
        return [*self.parent._ancestors(), self.parent] if self.parent else []

    def visible(self) -> VisibleSkills:
        """The skills that it offers now. It is the same object for as long as nothing changes."""
        above = self.parent.visible() if self.parent else None
        if above and self.filter.is_empty and not self.library:
            return above
        disabled = self.root.disabled
        last = self._visible()
        if last and last.parent is above and last.disabled is disabled and not last.is_behind_its_library:
            return last
        visible = VisibleSkills(above, self.filter, self.library, disabled)
        self._visible = weakref.ref(visible)
        self._kept = visible
        if self.parent:
            self._ready.append(weakref.ref(self))
            self._release_all_but(_VIEWS_KEPT_READY)
        return visible

    def _release_all_but(self, count: int) -> None:
        with contextlib.suppress(IndexError):  # another thread has taken the last
            while len(self._ready) > count:
                if oldest := self._ready.popleft()():
                    oldest._kept = None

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
        before = self.root.visible()
        for view in [*self._ancestors(), self]:
            if view.library:
                view.library.refresh(config if view is self.root else None)
        if self.root.visible() is not before:
            self._release_all_but(0)
        below = (reference() for reference in self._below.copy())
        libraries = [view.library for view in below if view and view.library]
        for library in sorted(libraries, key=lambda library: library.refresh_seconds):  # so that a slow one comes last
            library.refresh()

    def close(self) -> None:
        for ancestor in self._ancestors():
            ancestor._below.discard(weakref.ref(self))
        if self.library:
            self.library.close()
