"""The two ways in which a resolver sees an address: live, when the host named it, and locked, when a project did."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from skillhost import Diagnostic, MissingSourceError, SkillEntry, Source, SourceError, config_folder
from skillhost_remote import limits, lockfile
from skillhost_remote.address import Address
from skillhost_remote.pins import Listing, Pin, successors
from skillhost_remote.store import CachedEntry, Store

Found = list[SkillEntry | Diagnostic]


def live(address: Address) -> Source:
    if address.kind == "file" and not os.path.exists(address.url):
        raise MissingSourceError(f"There is no file {address.written}.")
    return Source(name=address.spelling, label=address.label, remote=True, scan=_Live(address))


def locked(address: Address, project_folders: Sequence[Path]) -> Source:
    return Source(name=address.spelling, label=address.label, remote=True, scan=_Locked(address, project_folders))


class _Entries:
    """Gives the same object for the same pin, by which a refresh sees at a glance that nothing changed."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.last: dict[Pin, CachedEntry] = {}

    def of(self, pins: Iterable[Pin]) -> Found:
        self.last = {pin: self.last.get(pin) or self.store.entry(pin) for pin in pins}
        return list(self.last.values())


class _Live:
    """A source that the host named, which follows the address's latest skills."""

    def __init__(self, address: Address) -> None:
        from skillhost_remote.fetcher import Fetcher

        self._address = address
        self._fetcher = Fetcher(address)
        self._entries = _Entries(self._fetcher.store)
        self._started = False

    def __call__(self) -> Found:
        store = self._fetcher.store
        is_local = self._address.kind == "file"
        offline = limits.offline() and not is_local
        cached = store.last_listing() if offline or not (self._started or is_local) else None
        if cached and not all(map(store.has, cached.pins)):
            cached = None
        self._started = True
        try:
            return self._found(cached if cached and offline else self._fetcher.latest(brief=cached is not None))
        except SourceError as error:
            if cached is None:
                raise
            stale = Diagnostic(
                code="source-stale",
                severity="warning",
                path=self._address.label,
                message=f"Its skills come from the cache, as it could not be checked: {error}",
                remedy="Check the source, then refresh.",
            )
            return [*self._found(cached), stale]

    def _found(self, listing: Listing) -> Found:
        return [*self._entries.of(listing.pins), *diagnostics(self._address, listing)]


def diagnostics(address: Address, listing: Listing) -> Iterator[Diagnostic]:
    for path, message, is_error in listing.notes:
        where = address.locate(path)
        if is_error:
            remedy = "Tell its publisher. The last good version, if any, stays in service."
            yield Diagnostic(code="fetch-failed", path=where, message=message, remedy=remedy, skill=path.split("/")[-1])
        else:
            yield Diagnostic(code="left-out", severity="warning", path=where, message=message)
    names = {name for pin in listing.pins for name in pin.names}
    for name in sorted(set(address.only) - names - {note.path for note in listing.notes}):
        message = f"It has no skill {name!r}."
        remedy = "Correct the name, or take it out of the source."
        yield Diagnostic(code="no-such-skill", path=address.label, message=message, remedy=remedy, skill=name)


class _Locked:
    """A source that a project named, read from the lock and the cache. It uses no network and runs no program."""

    def __init__(self, address: Address, project_folders: Sequence[Path]) -> None:
        self._address = address
        self._folders = project_folders
        self._entries = _Entries(Store(address))
        self._unlocked_archive = _Live(address) if address.kind == "file" else None

    def __call__(self) -> Found:
        for folder in reversed(self._folders):
            if source := lockfile.find(lockfile.read(folder), self._address):
                return self._found(source, folder)
        if self._unlocked_archive:
            return self._unlocked_archive()
        message = f"{self._address.spelling} is not in {lockfile.NAME}, and a project's config never causes a download."
        return [_not_synced(message)]

    def _found(self, source: lockfile.LockedSource, folder: Path) -> Found:
        store = self._entries.store
        problems = []
        if source.address.selection != self._address.selection:
            problems.append(_not_synced(f"{self._address.spelling} chooses other skills than the lock.", folder))
        pins = source.pins
        if self._address.only or self._address.excluded:
            pins = [pin for pin in pins if self._address.wants(*pin.names)]
        present = list(filter(store.has, pins))
        if missing := sorted(set(pins) - set(present)):
            # After a pull, a running process keeps the version it has until the new one is synced.
            replaced = successors(list(self._entries.last), pins)
            present += [old for old, new in replaced.items() if new in missing and store.has(old)]
            for pin in missing:
                message = f"The locked version of {pin.name!r}, from {self._address.label}, is not in the cache."
                problems.append(_not_synced(message, folder, pin.name))
        return [*self._entries.of(present), *problems]


def _not_synced(message: str, folder: Path | None = None, skill: str | None = None) -> Diagnostic:
    path = str(folder / lockfile.NAME) if folder else None
    remedy = (
        "Run skillhost sync --global." if folder and folder.parent == config_folder().parent else "Run skillhost sync."
    )
    return Diagnostic(code="not-synced", message=message, remedy=remedy, path=path, skill=skill)
