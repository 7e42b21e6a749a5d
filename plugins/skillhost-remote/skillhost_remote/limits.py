"""The documented limits. Those that can be changed come from the environment, since a project could write a config."""

import math
import os

from skillhost import SourceError

DOWNLOAD_BYTES = 100 * 1024 * 1024
UNPACKED_BYTES = 256 * 1024 * 1024
UNPACKED_FILES = 20_000
FILES_OUTSIDE_SKILLS = 50_000
PATH_DEPTH = 40
INDEX_BYTES = 16 * 1024 * 1024
LOCK_BYTES = 16 * 1024 * 1024

ATTEMPTS = 3
REDIRECTS = 5
PARALLEL_REQUESTS = 8

SILENCE_SECONDS = 15.0
SILENCE_SECONDS_AT_START = 3.0
TRANSFER_FACTOR = 20
"""A whole transfer may take this many times the limit on silence from the server."""
RETRY_AFTER_SECONDS = 30
LOCK_WAIT_SECONDS = 600


def silence_seconds() -> float:
    """Return how long a server may send nothing before a request fails."""
    given = os.environ.get("SKILLHOST_TIMEOUT") or SILENCE_SECONDS
    try:
        seconds = float(given)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds <= 3600:
        raise SourceError(f"SKILLHOST_TIMEOUT must be a number of seconds up to 3600, not {given!r}.")
    return seconds


def offline() -> bool:
    """Whether SKILLHOST_OFFLINE forbids using the network."""
    return os.environ.get("SKILLHOST_OFFLINE", "").lower() not in ("", "0", "false", "no")
