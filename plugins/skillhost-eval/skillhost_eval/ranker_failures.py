"""Noticing that a ranker has failed. skillhost only logs that, and answers with the keyword matches instead."""

import contextlib
import logging
from collections.abc import Iterator

from skillhost import ConfigError


class _Failures(logging.Handler):
    """Collects the log's records about a ranker."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.records: list[logging.LogRecord] = []

    def emit(self, record: logging.LogRecord) -> None:
        if hasattr(record, "ranker"):
            self.records.append(record)


@contextlib.contextmanager
def ranker_must_work(name: str) -> Iterator[None]:
    """Raises `ConfigError` after the block if the ranker failed in it, since the results are then not its own."""
    failures = _Failures()
    log = logging.getLogger("skillhost")
    log.addHandler(failures)
    try:
        yield
    finally:
        log.removeHandler(failures)
    if failures.records:
        _, error, _ = failures.records[0].exc_info or (None, None, None)
        raise ConfigError(f"The ranker {name} failed, so there are no results for it. Its first error was {error!r}.")
