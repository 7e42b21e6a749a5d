"""Remote sources as a resolver sees them.

A *live* source follows the latest skills at its address. A *locked* source serves what skillhost.lock names, from the
cache, and never uses the network or runs a program.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from skillhost import Diagnostic, MissingSourceError, SkillEntry, Source, SourceError, config_folder
from skillhost_remote import limits, lockfile
from skillhost_remote.address import Address
from skillhost_remote.cache import CachedEntry, SourceCache
from skillhost_remote.versions import Listing, SkillVersion, did_you_mean, successors

ScanResult = list[SkillEntry | Diagnostic]


def live(address: Address) -> Source:
    if address.kind == "file" and not os.path.exists(address.url):
        raise MissingSourceError(f"There is no file {address.base}.")
    return Source(name=address.source_string, label=address.label, remote=True, scan=_LiveScanner(address))


def locked(address: Address, lock_folders: Sequence[Path]) -> Source:
    scanner = _LockedScanner(address, lock_folders)
    return Source(name=address.source_string, label=address.label, remote=True, scan=scanner)


def find_in_locks(address: Address, folders: Sequence[Path]) -> tuple[lockfile.LockedSource, Path] | None:
    """Return the lock file's entry for an address, and that file's folder. A later folder takes precedence."""
    for folder in reversed(folders):
        if source := lockfile.find(lockfile.read(folder), address):
            return source, folder
    return None


def listing_diagnostics(address: Address, listing: Listing) -> Iterator[Diagnostic]:
    """Report what a fetch left out, and each `skill=` that names nothing."""
    for path, message, is_error in listing.omissions:
        location = address.location_of(path)
        if is_error:
            remedy = "Tell its publisher. The last good version, if any, stays in service."
            _, _, name = path.rpartition("/")
            yield Diagnostic(code="fetch-failed", path=location, message=message, remedy=remedy, skill=name)
        else:
            yield Diagnostic(code="left-out", severity="warning", path=location, message=message)
    names = {name for version in listing.versions for name in version.names}
    for name in sorted(address.included - names - {omission.path for omission in listing.omissions}):
        message = f"The source has no skill {name!r}.{did_you_mean(name, listing.unselected_names)}"
        remedy = "Correct the name, or take it out of the source string."
        yield Diagnostic(code="no-such-skill", path=address.label, message=message, remedy=remedy, skill=name)


class _LiveScanner:
    """The `scan` of a live source, which fetches whatever has changed."""

    def __init__(self, address: Address) -> None:
        from skillhost_remote.fetch.fetcher import Fetcher

        self._address = address
        self._fetcher = Fetcher(address)
        self._served: dict[SkillVersion, CachedEntry] = {}
        self._is_first_scan = True

    def __call__(self) -> ScanResult:
        is_remote = self._address.kind != "file"
        is_offline = is_remote and limits.offline()
        # Later scans need no fallback, since the resolver keeps a source's skills when its scan fails.
        fallback = self._cached_listing() if is_offline or (is_remote and self._is_first_scan) else None
        self._is_first_scan = False
        if fallback and is_offline:
            return self._serve(fallback)
        try:
            return self._serve(self._fetcher.latest(has_fallback=fallback is not None))
        except SourceError as error:
            if fallback is None:
                raise
            stale = Diagnostic(
                code="source-stale",
                severity="warning",
                path=self._address.label,
                message=f"The source could not be checked, so its skills come from the cache: {error}",
                remedy="Check the source, then refresh.",
            )
            return [*self._serve(fallback), stale]

    def _cached_listing(self) -> Listing | None:
        """Return the last listing, if all of its skills are still in the cache."""
        cache = self._fetcher.cache
        listing = cache.last_listing()
        return listing if listing and all(map(cache.has, listing.versions)) else None

    def _serve(self, listing: Listing) -> ScanResult:
        self._served = _entries(self._fetcher.cache, listing.versions, self._served)
        return [*self._served.values(), *listing_diagnostics(self._address, listing)]


class _LockedScanner:
    """The `scan` of a locked source, which reads the lock file and the cache."""

    def __init__(self, address: Address, lock_folders: Sequence[Path]) -> None:
        self._address = address
        self._lock_folders = lock_folders
        self._cache = SourceCache(address)
        self._served: dict[SkillVersion, CachedEntry] = {}
        # An archive on disk needs no download, so it is served even before it is locked.
        self._scan_archive = _LiveScanner(address) if address.kind == "file" else None

    def __call__(self) -> ScanResult:
        if found := find_in_locks(self._address, self._lock_folders):
            return self._serve(*found)
        if self._scan_archive:
            return self._scan_archive()
        source = self._address.source_string
        return [_not_synced(f"{source} is not in {lockfile.NAME}, and a project's config never causes a download.")]

    def _serve(self, source: lockfile.LockedSource, folder: Path) -> ScanResult:
        address = self._address
        problems = []
        if not source.address.has_same_selection(address):
            problems.append(_not_synced(f"{address.source_string} selects other skills than the lock has.", folder))
        versions = source.versions
        if address.included or address.excluded:
            versions = [version for version in versions if address.selects(version.names)]
        entries = _entries(self._cache, versions, self._served)
        if missing := [version for version, entry in entries.items() if not entry.is_present()]:
            # After a pull, a running process keeps the version that it has until the new one is synced.
            predecessors = {new: old for old, new in successors(self._served, versions).items()}
            for version in sorted(missing):
                del entries[version]
                if (old := predecessors.get(version)) and self._served[old].is_present():
                    entries[old] = self._served[old]
                message = f"The locked version of {version.name!r}, from {address.label}, is not in the cache."
                problems.append(_not_synced(message, folder, version.name))
        self._served = entries
        return [*entries.values(), *problems]


def _entries(
    cache: SourceCache, versions: Iterable[SkillVersion], earlier: dict[SkillVersion, CachedEntry]
) -> dict[SkillVersion, CachedEntry]:
    """Reuse the earlier entries where possible, since a refresh skips an entry that is the very same object."""
    return {version: earlier.get(version) or cache.entry(version) for version in versions}


def _not_synced(message: str, folder: Path | None = None, skill: str | None = None) -> Diagnostic:
    path = str(folder / lockfile.NAME) if folder else None
    is_global = folder is not None and folder.parent == config_folder().parent
    remedy = "Run skillhost sync --global." if is_global else "Run skillhost sync."
    return Diagnostic(code="not-synced", message=message, remedy=remedy, path=path, skill=skill)
