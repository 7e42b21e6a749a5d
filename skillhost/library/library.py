"""The sources of a resolver or a view, their current snapshot, and their gate."""

import os
import threading
import time
from collections import Counter
from typing import TYPE_CHECKING

from skillhost._util.text import name_key
from skillhost._util.threads import ProcessLock, cached_property
from skillhost.activation.trust import Trust
from skillhost.config.loading import Config
from skillhost.hooks.registry import PluginRegistry
from skillhost.library.gate import Gate
from skillhost.library.scan import SourceScan, copies_of, list_source, scan
from skillhost.library.snapshot import Snapshot
from skillhost.library.sources import Sources, close_source
from skillhost.skills.skill import Skill, SkillKey

if TYPE_CHECKING:
    from skillhost.library.search import SearchIndex
    from skillhost.library.search.rankers import ChosenRanker

_Scans = dict[object, SourceScan]
"""By the `Origin.key` of each source, from the lowest precedence up."""


class Library:
    """A set of sources and the skills in them. A refresh swaps `snapshot` in one step, and only if it differs."""

    def __init__(self, sources: Sources, registry: PluginRegistry, trust: Trust, ranker: str = "keywords") -> None:
        self._registry = registry
        self._ranker_name = ranker
        if ranker != "keywords":
            _ = self.ranker  # an unknown name raises now, and not at the first search
        self.sources = sources
        self.gate = Gate(registry, trust, lambda name: self.snapshot.is_contested(name))
        self.refresh_seconds = 0.0
        """How long the last refresh took. It is infinite during a refresh, in case that one hangs."""
        self._lock = ProcessLock()
        self._refreshing_thread: tuple[int, int] | None = None
        """The process id and thread id of the thread that is refreshing."""
        self._requests: list[Config | None] = []
        self._scans = self._scans_in_snapshot = self._scan_sources({})
        self.snapshot: Snapshot = Snapshot(list(self._scans.values()), self.gate.validation, Counter())

    @cached_property
    def ranker(self) -> "ChosenRanker":
        from skillhost.library.search.rankers import ChosenRanker

        return ChosenRanker(self._registry, self._ranker_name)

    @cached_property
    def index(self) -> "SearchIndex":
        """The search index. Its code is imported on first use, since a small library is never searched."""
        from skillhost.library.search import SearchIndex

        return SearchIndex()

    def refresh(self, config: Config | None = None) -> None:
        """Scan the sources again. `config` may name other sources than before.

        If a signal handler calls this during a refresh on the same thread, the interrupted refresh does the work.
        """
        thread = (os.getpid(), threading.get_ident())
        with self._lock.held():
            self._requests.append(config)
            while self._requests and self._refreshing_thread != thread:
                started = time.perf_counter()
                try:
                    self._refreshing_thread = thread
                    self.refresh_seconds = float("inf")
                    requests, self._requests = self._requests, []
                    self._refresh(next(filter(None, reversed(requests)), None))
                finally:
                    self._refreshing_thread = None
                    self.refresh_seconds = time.perf_counter() - started

    def _refresh(self, config: Config | None) -> None:
        dropped = self.sources.follow(config) if config else []
        before = self._scans_in_snapshot  # an interrupt or a fork may have ended the last refresh halfway
        self._scans = self._scan_sources(before)
        edited = {*self.gate.activations.refresh(self._listed), *_edited_manifests(before, self._scans)}
        if edited or not _are_the_same(before, self._scans) or not self.snapshot.recheck():
            edits = self.snapshot.edits + Counter(map(name_key, edited))
            self.snapshot = Snapshot(list(self._scans.values()), self.gate.validation, edits)
            self._scans_in_snapshot = self._scans
            self.gate.validation.forget_unless(self._is_in_a_source)
        for opened in dropped:
            close_source(opened.source)

    def _scan_sources(self, before: _Scans) -> _Scans:
        """All sources are listed before any is read, since a skill's files depend on which other skills there are."""
        ranked = {opened.origin.key: opened for opened in self.sources.ranked()}
        copies = copies_of(ranked.values())
        listings = {key: list_source(opened, before.get(key), copies) for key, opened in ranked.items()}
        self.sources.locations.by_source = [listing.entries for listing in listings.values()]
        return {key: scan(opened, listings[key], before.get(key), self.gate) for key, opened in ranked.items()}

    def _is_in_a_source(self, key: SkillKey) -> bool:
        return key.source in self._scans and key.location in self._scans[key.source].skills

    def _listed(self, key: SkillKey) -> Skill | None:
        return self._scans[key.source].skills[key.location].skill if self._is_in_a_source(key) else None

    def close(self) -> None:
        self.gate.close()
        self.index.close()
        self.sources.close()


def _are_the_same(before: _Scans, after: _Scans) -> bool:
    return list(before) == list(after) and all(before[key] is after[key] for key in after)


def _edited_manifests(before: _Scans, after: _Scans) -> list[str]:
    """The names of the skills whose manifest has changed, except those that stay in their last good version."""
    edited = []
    for key, source_scan in after.items():
        if key not in before or before[key] is source_scan:
            continue
        for location, now in source_scan.skills.items():
            then = before[key].skills.get(location)
            if then and then.version.id != now.version.id and not now.is_last_good:
                edited.append(now.parsed.name)
    return edited
