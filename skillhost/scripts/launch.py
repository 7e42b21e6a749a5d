"""What goes into a child process, and what comes of it."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import attrs


@attrs.frozen(kw_only=True)
class Launch:
    """A process that is about to start."""

    command: Sequence[str]
    cwd: Path
    env: Mapping[str, str] = attrs.field(repr=False)
    """Its whole environment."""
    timeout: float
    max_output: int
    stdin: str | None = attrs.field(default=None, repr=False)
    secrets: Mapping[str, str] = attrs.field(factory=dict, repr=False)
    """The values to mask in its output, by name."""
    environment: Path | None = None
    """The virtual environment that was built for it, if it needs one."""
    check: Callable[[int], str | None] | None = None
    """Asked many times a second, with the process's id. A text that it returns stops the run, and says why."""


@attrs.frozen
class Outcome:
    """How a process ended, and what it wrote."""

    exit_code: int | None
    """None if we stopped it."""
    stdout: str
    stderr: str
    stopped_because: str | None = None
    left_running: bool = False
    """Whether it left other processes behind, which we then ended."""
