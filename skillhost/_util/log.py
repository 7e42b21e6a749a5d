"""Our log: structlog over the standard `skillhost` logger, imported only when the host listens."""

import sys
from typing import Any

DEBUG, WARNING = 10, 30


def log(level: int, event: str, **fields: Any) -> None:
    """A field may not be called `name` or `message`, which `logging` keeps for itself."""
    logging = sys.modules.get("logging")
    if logging is None:
        return
    logger = logging.getLogger("skillhost")
    if logger.isEnabledFor(level) and logger.hasHandlers():
        import structlog

        processors = [structlog.stdlib.render_to_log_kwargs]
        bound = structlog.wrap_logger(logger, processors=processors, wrapper_class=structlog.stdlib.BoundLogger)
        bound.log(level, event, **fields)
