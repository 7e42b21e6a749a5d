"""The runner behind `scripts=True`: a child process with the host's own permissions."""

from collections.abc import Iterator

from skillhost.hooks.runners import Runner, ScriptRun
from skillhost.hooks.specs import hookimpl
from skillhost.tools import Result


@hookimpl
def skillhost_script_runners() -> Iterator[Runner]:
    yield Runner(name="local", run=_run)


async def _run(run: ScriptRun) -> Result:
    from skillhost.scripts.runner import ScriptRunner

    return await ScriptRunner().run(run)
