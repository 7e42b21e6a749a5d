"""A line on stderr that shows what a slow command is doing.

It is drawn here and not by rich, because importing rich on a second thread takes seconds while the first is busy.
"""

import contextlib
import itertools
import sys
import threading
from collections.abc import Iterator

import click

from skillhost._util.text import one_line

_DELAY_SECONDS = 0.5
_REDRAW_SECONDS = 0.1
_SPINNER = "|/-\\"
_ERASE_LINE = "\r\x1b[K"


class Progress:
    """How far a piece of work has come. Updating it costs nothing, since the line is redrawn on a timer."""

    def __init__(self, description: str, total: int | None = None) -> None:
        self.update(description, 0, total)

    def advance(self, steps: int = 1) -> None:
        """Count further steps as done."""
        self.completed += steps

    def update(self, description: str, completed: int = 0, total: int | None = None) -> None:
        """Say what is being done now, how many of its steps are done, and how many there are if that is known."""
        self.description = description
        self.completed = completed
        self.total = total

    def __str__(self) -> str:
        if total := self.total:
            return f"{self.description}: {self.completed:,} of {total:,} ({self.completed / total:.0%})"
        return f"{self.description}: {self.completed:,}" if self.completed else self.description


@contextlib.contextmanager
def progress(description: str, total: int | None = None) -> Iterator[Progress]:
    """Show progress on stderr while the block runs, and erase it afterwards.

    Nothing is shown unless stderr is a terminal and the block has run for half a second. If blocks are nested, the
    innermost is shown. Inside a block, print only with `echo` and the other functions of `skillhost.cli`, and ask the
    user nothing.

    Args:
        description: What is being done, such as "Checking skills".
        total: The number of steps, if it is known.
    """
    state = Progress(description, total=total)
    with _line.showing(state) if sys.stderr.isatty() else contextlib.nullcontext():
        yield state


def hidden() -> contextlib.AbstractContextManager[None]:
    """Keep the progress line off the screen while the block prints something."""
    return _line.hidden()


class _Line:
    """The terminal's last line, which all open `progress` blocks share."""

    def __init__(self) -> None:
        self._open: list[Progress] = []
        self._is_drawn = False
        self._lock = threading.RLock()

    @contextlib.contextmanager
    def showing(self, state: Progress) -> Iterator[None]:
        finished = threading.Event()
        with self._lock:
            self._open.append(state)
        threading.Thread(target=self._draw_until, args=(state, finished), daemon=True).start()
        try:
            yield
        finally:
            with self.hidden():
                finished.set()
                self._open = [other for other in self._open if other is not state]

    @contextlib.contextmanager
    def hidden(self) -> Iterator[None]:
        with self._lock:
            if self._is_drawn:
                click.echo(_ERASE_LINE, nl=False, err=True)
                self._is_drawn = False
            yield

    def _draw_until(self, state: Progress, finished: threading.Event) -> None:
        frames = itertools.cycle(_SPINNER)
        finished.wait(_DELAY_SECONDS)
        while not finished.wait(_REDRAW_SECONDS):
            with self._lock:
                if not finished.is_set() and state is self._open[0]:  # the outermost block's thread draws for all
                    self._draw(f"{next(frames)} {self._open[-1]}")

    def _draw(self, text: str) -> None:
        # With wrapping switched off, a long text stays on the one line that we can erase.
        click.echo(f"{_ERASE_LINE}\x1b[?7l{one_line(text)}\x1b[?7h", nl=False, err=True)
        self._is_drawn = True


_line = _Line()
