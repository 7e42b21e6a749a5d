"""What `skillhost_script_runners` yields, and what such a runner is given."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import attrs

from skillhost._util.field_checks import is_callable
from skillhost._util.folders import make_private_folder
from skillhost._util.records import frozen
from skillhost.hooks.contributions import Contribution
from skillhost.skills.skill import Skill

if TYPE_CHECKING:
    from skillhost.skills.requirements import Unmet


@attrs.frozen(kw_only=True, eq=False, repr=False)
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


@frozen(kw_only=True)
class Runner(Contribution):
    """A way to run scripts, which a host picks with `scripts="NAME"`."""

    run: Callable[[ScriptRun], Any] = attrs.field(validator=is_callable)
    """Does one run, and returns text or a `Result`. It may be sync or async."""
    confines: bool = False
    """Whether a run can do no harm outside its folders. If so, it gets untrusted skills' scripts, and commands."""
    approval: bool = False
    """Whether each run needs approval first."""
    unmet: "Callable[[Skill], Iterable[Unmet]] | None" = None
    """Lists what a run would lack of `skill.requires`. The model is told when it loads the skill."""
    mask: Callable[[bytes, Any], bytes] | None = None
    """Gets the bytes of a workspace file that the model asks for, and `deps`. It returns them without secrets."""
