"""Time limits and retries, which are the same for every backend."""

import email.utils
import random
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

import attrs

from skillhost import SourceError
from skillhost_remote import limits

T = TypeVar("T")

TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)


class TransientError(SourceError):
    """A failure that may go away on another attempt. `retry_after` is the server's Retry-After header."""

    def __init__(self, message: str, retry_after: str | None = None) -> None:
        super().__init__(message)
        self.wait = _seconds_to_wait((retry_after or "").strip())


@attrs.frozen
class RetryPolicy:
    """How long to wait for a source, and how often to try."""

    silence_seconds: float = attrs.field(factory=limits.silence_seconds)
    """How long a server may send nothing."""
    attempts: int = limits.ATTEMPTS
    lock_seconds: float = limits.LOCK_WAIT_SECONDS
    """How long to wait for another process that is fetching the same source."""

    @classmethod
    def quick(cls) -> "RetryPolicy":
        """Return the policy for a start-up that can fall back on the cache."""
        seconds = min(limits.silence_seconds(), limits.SILENCE_SECONDS_AT_START)
        return cls(seconds, attempts=1, lock_seconds=seconds)

    @property
    def request_seconds(self) -> float:
        """How long a whole request may take."""
        return self.silence_seconds * limits.TRANSFER_FACTOR

    def retry(self, request: Callable[[], T]) -> T:
        """Call `request`, and call it again after a pause if it raises `TransientError`."""
        for attempt in range(self.attempts - 1):
            try:
                return request()
            except TransientError as error:
                if error.wait > limits.RETRY_AFTER_SECONDS:
                    raise TransientError(f"{error} The server asks for a pause of {error.wait:.0f} seconds.") from None
                # The random part keeps a fleet from coming back all at once.
                time.sleep(error.wait + random.uniform(0.1, 0.3) * 2**attempt)
        return request()

    def retry_with_deadline(self, request: Callable[[], T]) -> T:
        """As `retry`, and give up on each attempt in time, even if the server trickles or a driver hangs."""
        return self.retry(lambda: _with_deadline(self.request_seconds, request))


def _with_deadline(seconds: float, request: Callable[[], T]) -> T:
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(request())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name="skillhost-request", daemon=True).start()
    if not wait([outcome], seconds).done:
        raise TransientError(f"A request timed out after {seconds:g} seconds.")
    return outcome.result()


def _seconds_to_wait(header: str) -> float:
    return float(header) if header.isdecimal() else max(0.0, http_time(header) - time.time())


def http_time(header: str | None) -> float:
    """Turn an HTTP date into a timestamp. A missing or malformed date counts as long ago."""
    try:
        return email.utils.parsedate_to_datetime(header or "").timestamp()
    except (ValueError, OverflowError):
        return 0.0
