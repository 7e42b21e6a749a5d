"""The record that `skillhost_script_runners` yields."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import attrs

from skillhost._util.field_checks import is_callable
from skillhost._util.records import frozen
from skillhost.hooks.contributions import Contribution
from skillhost.skills.skill import Skill

if TYPE_CHECKING:
    from skillhost.hooks.script_run import ScriptRun
    from skillhost.skills.requirements import Unmet


@frozen(kw_only=True)
class Runner(Contribution):
    """A way to run scripts, which a host picks with `scripts="NAME"`."""

    run: "Callable[[ScriptRun], Any]" = attrs.field(validator=is_callable)
    """Does one run, and returns text or a `Result`. It may be sync or async."""
    confines: bool = False
    """Whether a run can do no harm outside its folders. If so, it gets untrusted skills' scripts, and commands."""
    approval: bool = False
    """Whether each run needs approval first."""
    unmet: "Callable[[Skill], Iterable[Unmet]] | None" = None
    """Lists what a run would lack of `skill.requires`. The model is told when it loads the skill."""
    mask: Callable[[bytes, Any], bytes] | None = None
    """Gets the bytes of a workspace file that the model asks for, and `deps`. It returns them without secrets."""
