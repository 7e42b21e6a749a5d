"""The description of a child process to start, and of how it ended."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import attrs


@attrs.frozen(kw_only=True)
class Launch:
    """A process that is about to start. A `ScriptRunner` subclass gets one in `execute`, and may change it."""

    command: Sequence[str]
    """The program and its arguments."""
    cwd: Path
    """The working folder, which is the conversation's workspace."""
    env: Mapping[str, str] = attrs.field(repr=False)
    """All of its environment variables."""
    timeout: float
    """Its time limit, in seconds."""
    max_output: int
    """How many bytes to keep of stdout, and as many of stderr."""
    stdin: str | None = attrs.field(default=None, repr=False)
    """The text for its standard input, if any."""
    secrets: Mapping[str, str] = attrs.field(factory=dict, repr=False)
    """The secret values to mask in its output, by name."""
    environment: Path | None = None
    """The virtual environment that was built for it, if it needs one."""
    check: Callable[[int], str | None] | None = None
    """A function that is called with the process id many times a second. To stop the run, it returns the reason."""


@attrs.frozen
class Outcome:
    """How a script's process ended, and what it wrote. It is the `value` of the script's `Result`."""

    exit_code: int | None
    """The exit code, or None if skillhost stopped the process."""
    stdout: str
    """Its standard output, with secrets masked, and without the middle if it was too long."""
    stderr: str
    """Its standard error, treated in the same way."""
    stopped_because: str | None = None
    """Why skillhost stopped it, such as "timed out after 120 seconds", or None."""
    left_running: bool = False
    """Whether it left other processes running, which skillhost then stopped."""
