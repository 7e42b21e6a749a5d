"""A set of sources and their current snapshot, which a refresh swaps in one step."""

import threading
from collections import Counter
from collections.abc import Mapping

from skillhost._util.text import name_key
from skillhost.activation.trust import Trust
from skillhost.hooks.registry import PluginRegistry
from skillhost.library.gate import Gate, Key
from skillhost.library.scan import scan
from skillhost.library.search import SearchIndex
from skillhost.library.snapshot import Snapshot
from skillhost.library.sources import Sources
from skillhost.library.validation import Validation
from skillhost.skills.skill import Skill


class Library:
    def __init__(self, sources: Sources, host: PluginRegistry, trust: Trust, disabled: Mapping[str, str]) -> None:
        self._sources = sources
        self.disabled = disabled
        self.validation = Validation(host)
        self.bundles = Gate(host, trust, lambda key: self.snapshot.is_contested(key))
        self.index = SearchIndex([opened.source.name for opened in sources.opened])
        self._positions = {opened.origin: position for position, opened in enumerate(sources.opened)}
        self._refreshing = threading.Lock()
        self.snapshot = Snapshot(
            [scan(opened, None, self.validation) for opened in sources.opened], disabled, self.validation, Counter()
        )

    def owns(self, skill: Skill) -> bool:
        return skill.origin in self._positions

    def disable(self, disabled: Mapping[str, str]) -> None:
        with self._refreshing:
            if disabled != self.disabled:
                self.snapshot = Snapshot(self.snapshot.listings, disabled, self.validation, self.snapshot.edits)
            self.disabled = disabled

    def refresh(self) -> None:
        """Sessions and views notice a change by the snapshot's identity."""
        with self._refreshing:
            old = self.snapshot
            pairs = zip(self._sources.opened, old.listings, strict=True)
            listings = [scan(opened, listing, self.validation) for opened, listing in pairs]

            def current(key: Key) -> Skill | None:
                row = listings[self._positions[key[0]]].rows.get(key[1])
                return row.skill if row else None

            edited = self.bundles.recheck(current)
            for before, after in zip(old.listings, listings, strict=True):
                for key, row in after.rows.items() if after is not before else ():
                    if (earlier := before.rows.get(key)) and earlier.edition != row.edition:
                        edited.append(row.reading[0])
            if edited or listings != old.listings:
                edits = old.edits + Counter(map(name_key, edited))
                self.snapshot = Snapshot(listings, self.disabled, self.validation, edits)

    def close(self) -> None:
        self.bundles.clear()
        self.index.close()
        self._sources.close()
