"""Filling the cache from one source. Every download starts here, and every failure leaves without its secrets."""

import contextlib
from collections.abc import Iterator, Sequence

import attrs

from skillhost import SourceError
from skillhost_remote import limits
from skillhost_remote.address import Address, Kind
from skillhost_remote.job import Backend, Job, Progress
from skillhost_remote.pins import VERSION, Listing, Pin
from skillhost_remote.retries import Patience
from skillhost_remote.store import Store


class Fetcher:
    """Fetches one source's skills into its store, through the backend for its kind."""

    def __init__(self, address: Address, progress: Progress = lambda *_: None) -> None:
        self.address = address
        self.store = Store(address)
        self._progress = progress
        self._backend: Backend | None = None

    def latest(self, *, revalidate: bool = False, brief: bool = False) -> Listing:
        """The source's present skills, all in the store. Only what has changed is transferred."""
        with self._job(revalidate, Patience.brief() if brief else Patience()) as job:
            known = self.store.last_listing() or Listing()
            is_intact = self.store.verify if revalidate else self.store.has
            intact = [pin for pin in known.pins if pin.version == VERSION and is_intact(pin)]
            listing = self._its_backend().latest(job, known if intact == known.pins else Listing(intact))
            if listing != known:
                self.store.remember(listing)
            return listing

    def restore(self, pins: Sequence[Pin]) -> None:
        """Make sure that exactly these versions are in the store."""
        missing = [pin for pin in pins if not self.store.verify(pin)]
        if missing:
            with self._job(True, Patience()) as job:
                still_missing = [pin for pin in missing if not self.store.verify(pin)]  # another process may have come
                for version in {pin.version for pin in still_missing}:
                    by_its_rules = attrs.evolve(job, first_lock_rules=version == 1)
                    self._its_backend().restore(by_its_rules, [pin for pin in still_missing if pin.version == version])
        if wrong := [pin.name for pin in missing if not self.store.verify(pin)]:
            raise SourceError(
                f"What it has for {', '.join(wrong[:5])} does not match the digest and name in the lock. "
                "If the change is expected, run skillhost update."
            )

    @contextlib.contextmanager
    def _job(self, revalidate: bool, patience: Patience) -> Iterator[Job]:
        if limits.offline() and self.address.kind != "file":
            raise SourceError("It would have to be fetched, and SKILLHOST_OFFLINE is set.")
        try:
            with self.store.scratch(patience.lock_wait) as scratch:
                yield Job(self.address, self.store, scratch, patience, self._progress, revalidate)
        except (OSError, ValueError) as error:
            raise SourceError(self.address.scrub(str(error))) from None

    def _its_backend(self) -> Backend:
        """Made on first use, as its imports are slow, and kept, as it may hold a connection."""
        if self._backend is None:
            self._backend = _backend_for(self.address.kind)
        return self._backend


def _backend_for(kind: Kind) -> Backend:
    if kind == "git":
        from skillhost_remote.backends.git import GitBackend

        return GitBackend()
    if kind == "site":
        from skillhost_remote.backends.site import SiteBackend

        return SiteBackend()
    if kind == "bucket":
        from skillhost_remote.backends.bucket import BucketBackend

        return BucketBackend()
    from skillhost_remote.backends.downloads import DownloadBackend, FileBackend

    return FileBackend() if kind == "file" else DownloadBackend()
