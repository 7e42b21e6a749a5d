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
    """Its `path` is a folder on disk."""
    script: str | None = None
    """The script's path from the skill's folder. None for a command."""
    args: tuple[str, ...] = ()
    command: str | None = None
    """A line for a shell. Only a runner that confines gets one."""
    stdin: str | None = None
    trusted: bool = True
    """Only a runner that confines gets a skill that is not trusted."""
    readable: tuple[Path, ...] = ()
    """What the run has to read: the skill's folder and its shared files."""
    deps: Any = None
    """The session's `deps`."""
    _workspace: Path
    """The conversation's folder, in which to run. Asking for it makes it."""
    _data_folder: Path | None = None
    """Where the skill keeps what must last, apart for each tenant. Asking for it makes it."""

    @property
    def workspace(self) -> Path:
        return make_private_folder(self._workspace)

    @property
    def data_folder(self) -> Path | None:
        return self._data_folder and make_private_folder(self._data_folder)


@frozen(kw_only=True)
class Runner(Contribution):
    """A way to run scripts, which a host picks with `scripts="NAME"`."""

    run: Callable[[ScriptRun], Any] = attrs.field(validator=is_callable)
    """Sync or async. It returns text or a `Result`."""
    confines: bool = False
    """Whether a run can do no harm outside its folders. If so, it gets untrusted skills' scripts, and commands."""
    approval: bool = False
    """Whether a run waits for a yes."""
    unmet: "Callable[[Skill], Iterable[Unmet]] | None" = None
    """Says which of `skill.requires` a run would lack. The model is told at the load."""
    mask: Callable[[bytes, Any], bytes] | None = None
    """Given a workspace file that the model asks for and `deps`, returns it without secrets."""
