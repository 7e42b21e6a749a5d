"""skillhost's log. It goes wherever the host has set up logging, and costs nothing if the host has not.

A host that has configured structlog gets each event through its own processors. Any other host gets it on the standard
`skillhost` logger, if that has a handler. Neither library is configured here, or imported for a host that uses neither.
"""

import contextlib
import sys
from typing import Any

DEBUG = 10
WARNING = 30

_LOGGER_NAME = "skillhost"


class Logger:
    """A log with fields, such as the session, skill or plugin, that go with each of its events.

    A field may not be called `name` or `message`, which `logging` keeps for itself. `exc_info=` takes an exception.
    """

    __slots__ = ("_fields",)

    def __init__(self, fields: dict[str, Any]) -> None:
        self._fields = fields

    def bind(self, **fields: Any) -> "Logger":
        """A logger with these fields as well."""
        return Logger(self._fields | fields)

    def debug(self, event: str, **fields: Any) -> None:
        self._write(DEBUG, "debug", event, fields)

    def warning(self, event: str, **fields: Any) -> None:
        self._write(WARNING, "warning", event, fields)

    def _write(self, level: int, method: str, event: str, fields: dict[str, Any]) -> None:
        # Most events report a failure that was contained, so a host's broken log processor must not raise either.
        with contextlib.suppress(Exception):
            listener = _listener(level)
            if listener is not None:
                getattr(listener.bind(**self._fields), method)(event, **fields)


logger = Logger({})


def _listener(level: int) -> Any:
    """The structlog logger that reaches the host, or None. It is looked up each time, as a host may set up late."""
    if sys.modules.get("structlog"):
        import structlog

        if structlog.is_configured():  # unconfigured, it would print to stdout
            return structlog.get_logger(_LOGGER_NAME)

    logging = sys.modules.get("logging")
    if logging is None:
        return None
    standard = logging.getLogger(_LOGGER_NAME)
    if not (standard.isEnabledFor(level) and standard.hasHandlers()):
        return None
    import structlog

    processors = [structlog.stdlib.render_to_log_kwargs]
    return structlog.wrap_logger(standard, processors=processors, wrapper_class=structlog.stdlib.BoundLogger)
