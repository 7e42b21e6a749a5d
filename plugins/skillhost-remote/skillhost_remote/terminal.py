"""What the commands show."""

import contextlib
import sys
from collections.abc import Iterator

from skillhost import SourceError
from skillhost.cli import echo_line
from skillhost_remote.address import Address
from skillhost_remote.fetcher import Fetcher
from skillhost_remote.job import Progress


@contextlib.contextmanager
def fetching(address: Address) -> Iterator[Fetcher]:
    """A fetcher with a progress bar, whose failures name the source."""
    try:
        with _progress_bar() as progress:
            yield Fetcher(address, progress)
    except SourceError as error:
        raise SourceError(f"{address.label}: {error}") from None


@contextlib.contextmanager
def _progress_bar() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield lambda *_: None
        return
    import rich.console
    import rich.progress

    with rich.progress.Progress(
        console=rich.console.Console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task("Checking the cache", total=None)
        yield lambda doing, done, total: bar.update(task, description=doing, completed=done, total=total)


def warn(message: str) -> None:
    echo_line(f"Warning: {' '.join(message.split())}", err=True)


def skills(number: int) -> str:
    return f"{number:,} skill{'' if number == 1 else 's'}"


def short(version: str) -> str:
    return version.removeprefix("sha256:")[:12]
