"""Time limits and retries, the same for every backend."""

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

PASSING_STATUSES = (408, 429, 500, 502, 503, 504)


class PassingError(SourceError):
    """A failure that another attempt may not meet. `retry_after` is the server's header."""

    def __init__(self, message: str, retry_after: str | None = None) -> None:
        super().__init__(message)
        self.wait = _seconds_to_wait((retry_after or "").strip())


@attrs.frozen
class Patience:
    """How long to wait for a source, and how often to try."""

    silence: float = attrs.field(factory=limits.silence_seconds)
    """How long a server may say nothing."""
    attempts: int = limits.ATTEMPTS
    lock_wait: float = limits.LOCK_WAIT_SECONDS

    @classmethod
    def brief(cls) -> "Patience":
        """For a start-up that can fall back on the cache."""
        seconds = min(limits.silence_seconds(), limits.SILENCE_SECONDS_AT_START)
        return cls(seconds, attempts=1, lock_wait=seconds)

    @property
    def transfer(self) -> float:
        return self.silence * limits.TRANSFER_FACTOR

    def retrying(self, request: Callable[[], T]) -> T:
        for attempt in range(self.attempts - 1):
            try:
                return request()
            except PassingError as error:
                if error.wait > limits.RETRY_AFTER_SECONDS:
                    raise PassingError(f"{error} It asks for a pause of {error.wait:.0f} seconds.") from None
                # The random part keeps a fleet from coming back all at once.
                time.sleep(error.wait + random.uniform(0.1, 0.3) * 2**attempt)
        return request()

    def request(self, request: Callable[[], T]) -> T:
        """Retry a library call, and give up on each attempt in time, even if a server drips or a driver hangs."""
        return self.retrying(lambda: _within(self.transfer, request))


def _within(seconds: float, request: Callable[[], T]) -> T:
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(request())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name="skillhost-request", daemon=True).start()
    if not wait([outcome], seconds).done:
        raise PassingError(f"It timed out: a request took more than {seconds:g} seconds.")
    return outcome.result()


def _seconds_to_wait(header: str) -> float:
    return float(header) if header.isdecimal() else max(0.0, http_time(header) - time.time())


def http_time(header: str | None) -> float:
    """A missing or malformed date lies in the past."""
    try:
        return email.utils.parsedate_to_datetime(header or "").timestamp()
    except (ValueError, OverflowError):
        return 0.0
