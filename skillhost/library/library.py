"""A set of sources and their current snapshot, which a refresh swaps in one step."""

import copy
import threading
from collections.abc import Mapping

import attrs

from skillhost.host import Host
from skillhost.library.bundles import Bundles, Key
from skillhost.library.scan import scan
from skillhost.library.search import SearchIndex
from skillhost.library.snapshot import Snapshot
from skillhost.library.sources import Sources
from skillhost.library.validation import Validation
from skillhost.skill import Skill
from skillhost.text import name_key
from skillhost.trust import Trust


@attrs.frozen
class Changes:
    """The names of the enabled skills that a refresh found new, different or gone."""

    added: list[str] = attrs.field(factory=list)
    changed: list[str] = attrs.field(factory=list)
    removed: list[str] = attrs.field(factory=list)

    def __bool__(self) -> bool:
        return bool(self.added or self.changed or self.removed)


class Library:
    def __init__(self, sources: Sources, host: Host, trust: Trust, disabled: Mapping[str, str]) -> None:
        self._sources = sources
        self.disabled = disabled
        self.validation = Validation(host)
        self.bundles = Bundles(host, trust, lambda key: bool(self.snapshot.shadowed(key)))
        self.index = SearchIndex([opened.source.name for opened in sources.opened])
        self._positions = {opened.origin: position for position, opened in enumerate(sources.opened)}
        self._refreshing = threading.Lock()
        self.snapshot = Snapshot(
            [scan(opened, None, self.validation) for opened in sources.opened], disabled, self.validation
        )

    def owns(self, skill: Skill) -> bool:
        return skill.origin in self._positions

    def refresh(self, disabled: Mapping[str, str]) -> set[str]:
        """Returns the name keys of the skills whose content or trust changed in place."""
        with self._refreshing:
            old = self.snapshot
            pairs = list(zip(self._sources.opened, old.listings, strict=True))
            listings = [scan(opened, listing, self.validation) for opened, listing in pairs]

            def current(key: Key) -> Skill | None:
                row = listings[self._positions[key[0]]].rows.get(key[1])
                return row.skill if row else None

            edited = {name_key(name) for name in self.bundles.recheck(current)}
            if listings != old.listings or disabled != self.disabled:
                for before, after in zip(old.listings, listings, strict=True):
                    for key, row in after.rows.items() if after is not before else ():
                        if (earlier := before.rows.get(key)) and earlier.edition != row.edition:
                            edited.add(name_key(row.reading[0]))
                self.disabled = disabled
                self.snapshot = Snapshot(listings, disabled, self.validation)
            elif edited:
                self.snapshot = copy.copy(old)  # sessions notice a change by the snapshot's identity
            return edited

    def close(self) -> None:
        self.bundles.clear()
        self.index.close()
        self._sources.close()
