"""The runner behind `scripts=True`: a child process with the host's own permissions."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from skillhost.hooks.runners import Runner
from skillhost.hooks.specs import hookimpl

if TYPE_CHECKING:
    from skillhost.scripts.runner import ScriptRunner


@hookimpl
def skillhost_script_runners() -> Iterator[Runner]:
    yield Runner(name="local", run=lambda run: _default().run(run), unmet=lambda skill: _default().unmet(skill))


def _default() -> "ScriptRunner":
    """Imported only when it is used, since most resolvers run no script."""
    from skillhost.scripts.runner import ScriptRunner

    return ScriptRunner()
