"""Showing the warnings that the library only logs, such as that a ranker or an observer has failed."""

import contextlib
import logging
from collections.abc import Iterator

from skillhost.cli.output import say

_FIELDS = ("plugin", "ranker", "source", "skill", "tool")
_REPORTED_ANYWAY = ("call failed", "plugin failed", "source failed", "tools failed to load", "validator crashed")
"""These are also a call's result or a diagnostic, which the commands print themselves."""


class _WarningLines(logging.Handler):
    """Prints a warning as one line on stderr. A plugin's fault is printed once, however many skills it affects."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._seen: set[tuple[str, object]] = set()

    def emit(self, record: logging.LogRecord) -> None:
        from skillhost.diagnostics.diagnostic import describe

        event = record.getMessage()
        if logging.root.handlers or event in _REPORTED_ANYWAY:  # `serve`, for one, sets up a log of its own
            return
        fields = [f"{name} {value}" for name in _FIELDS if (value := getattr(record, name, None))]
        key = (event, getattr(record, "plugin", None) or tuple(fields))
        if key in self._seen:
            return
        self._seen.add(key)
        _, error, _ = record.exc_info or (None, None, None)
        cause = getattr(record, "cause", None) or (error and describe(error))
        about = f" ({', '.join(fields)})" if fields else ""
        say(f"{event}{about}: {cause}" if cause else f"{event}{about}", label="Warning: ", err=True)


@contextlib.contextmanager
def shown() -> Iterator[None]:
    """Print the warnings that skillhost logs while the block runs."""
    handler = _WarningLines()
    log = logging.getLogger("skillhost")
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)
