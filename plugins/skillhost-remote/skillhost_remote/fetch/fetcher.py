"""Filling the cache from one source. Every download starts here, and secrets are removed from every error here."""

import contextlib
from collections.abc import Iterator, Sequence
from functools import cached_property

import attrs

from skillhost import SourceError
from skillhost_remote import limits
from skillhost_remote.address import Address
from skillhost_remote.cache import SourceCache
from skillhost_remote.fetch.context import Backend, FetchContext, ReportProgress
from skillhost_remote.fetch.retries import RetryPolicy
from skillhost_remote.versions import LOCK_FORMAT, Listing, SkillVersion


class Fetcher:
    """Fetches one source's skills into the cache, through the backend for its kind."""

    def __init__(self, address: Address, progress: ReportProgress = lambda *_: None) -> None:
        self.address = address
        self.cache = SourceCache(address)
        self._progress = progress

    def latest(self, *, revalidate: bool = False, has_fallback: bool = False) -> Listing:
        """Put the source's current skills in the cache, and list them. Only what has changed is transferred.

        Args:
            revalidate: Hash the cached files again, and ask the server whatever its cache headers say.
            has_fallback: Give up quickly, since the caller can serve the cache instead.
        """
        self.cache.forget_verified()
        with self._context(RetryPolicy.quick() if has_fallback else RetryPolicy(), revalidate=revalidate) as context:
            known = self.cache.last_listing() or Listing()
            current_format = [version for version in known.versions if version.lock_format == LOCK_FORMAT]
            intact = self._verified(current_format) if revalidate else list(filter(self.cache.has, current_format))
            self._progress(f"Fetching {self.address.label}", 0, None)
            # If a skill is missing, the backend must not conclude from its saved state that there is nothing to do.
            listing = self._backend.latest(context, known if intact == known.versions else Listing(intact))
            if listing != known:
                self.cache.save_listing(listing)
            return listing

    def restore(self, versions: Sequence[SkillVersion]) -> None:
        """Make sure that exactly these versions are in the cache, or raise `SourceError`."""
        self.cache.forget_verified()
        if not self._missing(versions):
            return
        with self._context(RetryPolicy(), revalidate=True) as context:
            missing = self._missing(versions)  # another process may have fetched them while we waited for the lock
            self._progress(f"Fetching {self.address.label}", 0, None)
            for lock_format in {version.lock_format for version in missing}:
                self._backend.restore(
                    attrs.evolve(context, in_lock_format_1=lock_format == 1),
                    [version for version in missing if version.lock_format == lock_format],
                )
        if names := [version.name for version in self._missing(versions)]:
            raise SourceError(
                f"What the source has for {', '.join(names[:5])} does not match the digest and name in the lock. "
                "If the change is expected, run skillhost update."
            )

    def _verified(self, versions: Sequence[SkillVersion]) -> list[SkillVersion]:
        verified = []
        for done, version in enumerate(versions):
            self._progress("Checking the cache", done, len(versions))
            if self.cache.verify(version):
                verified.append(version)
        return verified

    def _missing(self, versions: Sequence[SkillVersion]) -> list[SkillVersion]:
        return sorted(set(versions).difference(self._verified(versions)))

    @contextlib.contextmanager
    def _context(self, retries: RetryPolicy, *, revalidate: bool) -> Iterator[FetchContext]:
        if limits.offline() and self.address.kind != "file":
            raise SourceError("The source would have to be fetched, but SKILLHOST_OFFLINE is set.")
        try:
            with self.cache.scratch(retries.lock_seconds) as scratch:
                yield FetchContext(self.address, self.cache, scratch, retries, self._progress, revalidate)
        except (OSError, ValueError) as error:
            raise SourceError(self.address.redact(str(error))) from None

    @cached_property
    def _backend(self) -> Backend:
        """The backend is made on first use because its imports are slow, and kept because it may hold a connection."""
        if self.address.kind == "git":
            from skillhost_remote.fetch.backends.git import GitBackend

            return GitBackend()
        if self.address.kind == "site":
            from skillhost_remote.fetch.backends.site import SiteBackend

            return SiteBackend()
        if self.address.kind == "bucket":
            from skillhost_remote.fetch.backends.bucket import BucketBackend

            return BucketBackend()
        from skillhost_remote.fetch.backends.single_file import DownloadBackend, LocalArchiveBackend

        return LocalArchiveBackend() if self.address.kind == "file" else DownloadBackend()
