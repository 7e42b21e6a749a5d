"""The record that a script runner receives."""

from pathlib import Path
from typing import Any

import attrs

from skillhost._util.folders import make_private_folder
from skillhost.skills.skill import Skill


@attrs.frozen(kw_only=True, repr=False)
class ScriptRun:
    """One run of a skill's script, or of a shell command that the model wrote for the skill."""

    skill: Skill
    """The skill. Its `path` is a folder on disk."""
    script: str | None = None
    """The script's path from the skill's folder. None for a command."""
    args: tuple[str, ...] = ()
    """The script's arguments."""
    command: str | None = None
    """A line for a shell. Only a runner that `confines` is given one."""
    stdin: str | None = None
    """The text for the standard input, if any."""
    trusted: bool = True
    """Whether the skill's code is trusted. Only a runner that `confines` is given an untrusted skill."""
    readable: tuple[Path, ...] = ()
    """What the run has to read: the skill's folder and its shared files."""
    deps: Any = None
    """The session's `deps`."""
    _workspace: Path
    _data_folder: Path | None = None

    @property
    def workspace(self) -> Path:
        """The conversation's folder, in which to run. It is created when this is first read."""
        return make_private_folder(self._workspace)

    @property
    def data_folder(self) -> Path | None:
        """The folder for the skill's lasting data. Each tenant has its own, created when this is first read."""
        return self._data_folder and make_private_folder(self._data_folder)
