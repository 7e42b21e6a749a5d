"""The log of `skillhost serve`."""

import logging
import traceback

from skillhost.cli import echo_line


class _LineHandler(logging.Handler):
    """Writes each record as one line and sets off its traceback, so that no name in either can start a line."""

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
