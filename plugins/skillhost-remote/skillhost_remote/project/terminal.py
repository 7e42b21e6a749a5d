"""Progress, warnings and wording that the commands share."""

import contextlib
from collections.abc import Iterator

from skillhost import SourceError
from skillhost.cli import echo_line, progress
from skillhost_remote.address import Address
from skillhost_remote.fetch.fetcher import Fetcher


@contextlib.contextmanager
def fetching(address: Address) -> Iterator[Fetcher]:
    """Provide a fetcher that shows its progress, and put the source's name before any error."""
    try:
        with progress(f"Fetching {address.label}") as state:
            yield Fetcher(address, state.update)
    except SourceError as error:
        raise SourceError(f"{address.label}: {error}") from None


def warn(message: str) -> None:
    echo_line(f"Warning: {' '.join(message.split())}", err=True)


def count_skills(number: int) -> str:
    return f"{number:,} skill{'' if number == 1 else 's'}"
