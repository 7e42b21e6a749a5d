"""Turning the session option `scripts=` into a runner."""

import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from skillhost._util.callbacks import with_deps
from skillhost.errors import ConfigError, InvalidArgumentsError
from skillhost.hooks.registry import PluginRegistry
from skillhost.hooks.runners import Runner
from skillhost.skills.skill import Skill

RunScript = Callable[[Skill, str, Sequence[str]], Any]
"""A function of the skill, the script and its arguments. A `ScriptRunner` is one too."""
Scripts = bool | str | Runner | RunScript


class Choice(NamedTuple):
    """The runner that `scripts=` asks for, or None if scripts are off."""

    runner: Runner | None
    workspace: str | os.PathLike[str] | None = None
    """The `cwd` of a `ScriptRunner`."""


def choose_runner(scripts: Scripts | None, registry: PluginRegistry) -> Choice:
    """Return the runner for this option. Raises `ConfigError` for a wrong type, or a name that no plugin provides."""
    if not scripts:
        return Choice(None)
    if isinstance(scripts, Runner):
        return Choice(scripts)
    if isinstance(scripts, bool | str):
        return Choice(_named("local" if scripts is True else str(scripts), registry))
    if not callable(scripts):
        raise ConfigError(f"scripts must be True, a runner, its name or a function, not {type(scripts).__name__}.")

    from skillhost.scripts.runner import ScriptRunner

    if not isinstance(scripts, ScriptRunner):
        return Choice(_from_function(scripts))
    if type(scripts).__call__ is not ScriptRunner.__call__:  # a subclass's override must be called
        return Choice(_from_function(scripts, approval=scripts.approval), scripts.cwd)
    return Choice(scripts.named(type(scripts).__name__), scripts.cwd)


def _named(name: str, registry: PluginRegistry) -> Runner:
    runners = {runner.name: runner for runner in registry.contributions(Runner)}
    if name not in runners:
        hint = " It comes with the plugin skillhost-sandbox." if name == "sandbox" else ""
        raise ConfigError(f"scripts={name!r} is not available.{hint} The choices are: {', '.join(runners) or 'none'}.")
    return runners[name]


def _from_function(function: RunScript, *, approval: bool = False) -> Runner:
    from skillhost.hooks.script_run import ScriptRun

    def call(run: ScriptRun) -> Any:
        assert run.script  # it does not confine, so it gets no command
        if run.stdin:
            raise InvalidArgumentsError("Scripts cannot be given stdin here. The script has not run.")
        return with_deps(function, run.deps)(run.skill, run.script, list(run.args))

    return Runner(name="function", run=call, approval=approval)
