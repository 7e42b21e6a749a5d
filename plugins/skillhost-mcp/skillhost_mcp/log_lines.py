"""The log of `skillhost serve`."""

import logging
import traceback

from skillhost.cli import echo_line


class _LineHandler(logging.Handler):
    """Writes each record as one line and indents its traceback, so that a skill's name cannot fake a log line."""

    def emit(self, record: logging.LogRecord) -> None:
        try:
            echo_line(f"{record.levelname} {record.name}: {record.getMessage()}", err=True)
            if record.exc_info:
                for line in "".join(traceback.format_exception(*record.exc_info)).splitlines():
                    echo_line(f"  | {line}", err=True)
        except Exception:
            self.handleError(record)


def log_to_stderr() -> None:
    logging.basicConfig(level=logging.WARNING, handlers=[_LineHandler()])
