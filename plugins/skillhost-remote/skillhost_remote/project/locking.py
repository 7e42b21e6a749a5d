"""Deciding which skills of a source go into the lock, and in which version."""

import collections
import contextlib
from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple

from skillhost import Resolver, SourceError
from skillhost.cli import note, progress
from skillhost_remote.address import Address
from skillhost_remote.cache import SourceCache
from skillhost_remote.project.changes import SkillChange, compare, refused_change
from skillhost_remote.project.checks import Checker, cached_source
from skillhost_remote.project.config import Project
from skillhost_remote.project.terminal import fetching, warn
from skillhost_remote.sources import listing_diagnostics
from skillhost_remote.versions import Listing, SkillVersion, successors


class Requirement(NamedTuple):
    """One skill's declaration that it requires another."""

    skill: SkillVersion
    required_name: str


class Locker:
    """Locks sources for one command. It changes the project only in memory."""

    def __init__(self, project: Project, checker: Checker) -> None:
        self._project = project
        self._checker = checker
        self._listings: dict[Address, Listing] = {}
        self._warnings: set[str] = set()
        self.refused: list[SkillChange] = []
        """The updates of locked skills that were turned down because the new version has an error."""

    def latest(self, address: Address) -> Listing:
        """Fetch the source's current skills, at most once for each selection."""
        if address not in self._listings:
            with fetching(address) as fetcher:
                self._listings[address] = fetcher.latest(revalidate=True)
        return self._listings[address]

    def lock(self, address: Address, updating: Container[SkillVersion] = ()) -> list[SkillVersion]:
        """Lock the skills that the address selects, and return their versions, which are then all in the cache.

        A skill that is locked already keeps its version, unless that version is in `updating`.
        """
        listing = self.latest(address)
        with fetching(address) as fetcher:
            versions = self._choose_versions(fetcher.cache, listing, updating)
            fetcher.restore(sorted(versions.difference(listing.versions)))
        self._project.set_locked(address, sorted(versions))
        return sorted(versions)

    def _choose_versions(
        self, cache: SourceCache, listing: Listing, updating: Container[SkillVersion]
    ) -> set[SkillVersion]:
        address = cache.address
        entry = self._project.lock_entry(address)
        locked = [version for version in self._project.locked_versions(address) if address.selects(version.names)]
        selected_before = {*(entry.address.included if entry else ()), *(version.name for version in locked)}
        self._report_listing(address, listing, selected_before)
        newly_named = {name for name in address.included - selected_before if "*" not in name}

        chosen = {version for version in locked if version not in updating}
        candidates = self._candidates(cache, listing, locked)
        with progress("Checking skills", len(candidates)) as checking:
            for new, old in candidates.items():
                checking.advance()
                if old in chosen:
                    continue
                location = address.location_of(new.path)
                if not (problem := self._problem_with(cache, new, old)):
                    chosen.add(new)
                elif old:
                    self._warn(f"{location} keeps its locked version, as the new one {problem}")
                    self.refused.append(refused_change(old.name, old, new, f"The new version {problem}"))
                    chosen.add(old)
                elif not newly_named.isdisjoint(new.names):
                    raise SourceError(f"{new.name} {problem}")
                else:
                    self._warn(f"{location} {problem} It is left out.")
        return chosen

    def _report_listing(self, address: Address, listing: Listing, selected_before: Container[str | None]) -> None:
        """Raise the listing's first error, and warn of the rest. It is no error that the publisher removed a skill."""
        for diagnostic in listing_diagnostics(address, listing):
            was_removed = diagnostic.code == "no-such-skill" and diagnostic.skill in selected_before
            if diagnostic.severity == "error" and not was_removed:
                about = f"{diagnostic.skill}: " if diagnostic.code == "fetch-failed" else ""
                raise SourceError(about + diagnostic.message)
            self._warn(f"{diagnostic.path}: {diagnostic.message}")

    def _candidates(
        self, cache: SourceCache, listing: Listing, locked: Sequence[SkillVersion]
    ) -> dict[SkillVersion, SkillVersion | None]:
        """Map each current version that could be locked to the locked version that it would replace, if any."""
        broken = {version.path: version for version in listing.versions if version.problem}
        # A skill that does not load may have no name, so it is recognised by its folder.
        predecessors = {broken[old.path]: old for old in locked if old.path in broken}
        # A stale copy elsewhere in the source must not take the place of a skill that is broken for now.
        reserved = {(old.namespace, old.name) for old in predecessors.values()}
        loadable = [new for new in listing.versions if not new.problem and (new.namespace, new.name) not in reserved]
        unique = self._without_shadowed(cache, loadable)
        others = [old for old in locked if old.path not in broken]
        predecessors |= {new: old for old, new in successors(others, unique).items()}
        return {new: predecessors.get(new) for new in [*unique, *broken.values()]}

    def _without_shadowed(self, cache: SourceCache, versions: Sequence[SkillVersion]) -> list[SkillVersion]:
        """Of skills that have the same name and plugin, keep the one that a resolver would offer."""
        counts = collections.Counter((version.namespace, version.name) for version in versions)
        rivals = [version for version in versions if counts[version.namespace, version.name] > 1]
        offered = set()
        if rivals:
            with Resolver(cached_source(cache, rivals), scopes=()) as resolver:
                offered = {skill.entry.id for skill in resolver.skills()}

        def offered_first(version: SkillVersion) -> tuple[bool, str]:
            return (version.path or version.name) not in offered, version.path

        winners: dict[tuple[str, str], SkillVersion] = {}
        for version in sorted(versions, key=offered_first):
            winner = winners.setdefault((version.namespace, version.name), version)
            if winner.digest != version.digest:
                location = cache.address.location_of(version.path)
                self._warn(f"{location} is left out, as {winner.path} is also called {version.name}.")
        return list(winners.values())

    def _problem_with(self, cache: SourceCache, new: SkillVersion, old: SkillVersion | None) -> str | None:
        """Say why a version may not be locked, as the rest of a sentence about it."""
        if new.problem:
            return f"does not load: {new.problem}"
        if old and old.digest == new.digest:
            return None
        error = self._checker.check(cache, new).first_error
        return f"fails skillhost check: {error.code}: {error.message}" if error else None

    def changes(
        self, address: Address, before: Sequence[SkillVersion], after: Sequence[SkillVersion]
    ) -> list[SkillChange]:
        """Compare two sets of a source's versions."""
        self._try_to_restore(address, [old for old, new in successors(before, after).items() if _differ(old, new)])
        return list(compare(SourceCache(address), before, after, self._checker))

    def _try_to_restore(self, address: Address, versions: Sequence[SkillVersion]) -> None:
        """Fetch old versions to compare with. A source that no longer has them must not stop an update."""
        with contextlib.suppress(SourceError), fetching(address) as fetcher:
            fetcher.restore(versions)

    def new_requirements(
        self, address: Address, before: Sequence[SkillVersion], after: Sequence[SkillVersion]
    ) -> list[Requirement]:
        """Return the requirements that the skills in `after` have, and did not have in `before`."""
        predecessors = {new: old for old, new in successors(before, after).items()}
        changed = [new for new in after if new not in predecessors or _differ(predecessors[new], new)]
        requirements = requirements_of(address, changed)
        replaced = {new: predecessors[new] for new, _ in requirements if new in predecessors}
        self._try_to_restore(address, list(replaced.values()))
        cache = SourceCache(address)
        old_names = {new: _required_names(cache, old) for new, old in replaced.items() if cache.verify(old)}
        return [Requirement(skill, name) for skill, name in requirements if name not in old_names.get(skill, ())]

    def follow_requirements(
        self, address: Address, requirements: Sequence[Requirement], present: Iterable[SkillVersion]
    ) -> tuple[Address, list[SkillVersion]]:
        """Find the required skills in the source, and those that they require in turn.

        Returns an address that also selects them, and their current versions. A version in `present` is not
        returned, and its own requirements are not followed.
        """
        added: list[SkillVersion] = []
        seen = set(present)
        while requirements:
            wider = address.including(name for _, name in requirements) if address.included else address
            by_name = _by_each_name(version for version in self.latest(wider).versions if not version.problem)
            first_new = len(added)
            for skill, name in requirements:
                if not (matches := by_name.get(name)):
                    self._warn(f"{skill.name} requires {name}, which the source does not have, or which is excluded.")
                    continue
                required = min(matches, key=lambda match: match.namespace != skill.namespace)  # its own plugin's first
                if not address.selects(required.names):
                    note(f"{skill.name} requires {required.name}, which is added too.")
                    address = address.including([required.qualified_name if len(matches) > 1 else required.name])
                if required not in seen:
                    seen.add(required)
                    added.append(required)
            requirements = requirements_of(address, added[first_new:])
        return address, added

    def _warn(self, message: str) -> None:
        """Warn once, though a source may be locked twice in one command."""
        if message not in self._warnings:
            self._warnings.add(message)
            warn(message)


def requirements_of(address: Address, versions: Iterable[SkillVersion]) -> list[Requirement]:
    """Read which skills these cached versions require."""
    cache = SourceCache(address)
    return [Requirement(version, name) for version in versions for name in _required_names(cache, version)]


def _required_names(cache: SourceCache, version: SkillVersion) -> Sequence[str]:
    return cache.skill(version).reread().requires.skills


def _by_each_name(versions: Iterable[SkillVersion]) -> dict[str, list[SkillVersion]]:
    by_name = collections.defaultdict(list)
    for version in versions:
        for name in set(version.names):
            by_name[name].append(version)
    return by_name


def _differ(old: SkillVersion, new: SkillVersion) -> bool:
    return old.digest != new.digest
