"""Running one of a skill's scripts on this machine."""

import contextlib
import os
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import attrs

from skillhost._util.sync_async import AWAITING
from skillhost.errors import ConfigError, InvalidArgumentsError, ToolError
from skillhost.hooks.runners import Runner
from skillhost.hooks.script_run import ScriptRun
from skillhost.scripts.launch import Launch, Outcome
from skillhost.skills import written_paths
from skillhost.skills.skill import Skill
from skillhost.tools import Result

if TYPE_CHECKING:
    from skillhost.skills.requirements import Unmet

INHERITED = (
    *("PATH", "HOME", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "TMPDIR", "SSL_CERT_FILE", "SSL_CERT_DIR"),
    *("XDG_CACHE_HOME", "UV_CACHE_DIR"),
    *("SYSTEMROOT", "PATHEXT", "COMSPEC", "TEMP", "TMP", "USERPROFILE", "APPDATA", "LOCALAPPDATA"),
)
LEFT_RUNNING = "[It left processes running. They were stopped, because no process may outlive a run.]"
_DATA_VARIABLES = ("SKILL_DATA", "CLAUDE_PLUGIN_DATA", "PLUGIN_DATA")

Secrets = Mapping[str, str] | Callable[[Any], Mapping[str, str]]


class _Python(NamedTuple):
    """The Python that a run gets."""

    executable: str = sys.executable
    environment: Path | None = None
    install_failure: str = ""
    """Why it lacks the packages that were declared."""


def _requirements(given: str | Iterable[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)


@attrs.frozen(kw_only=True)
class ScriptRunner:
    """The default script runner. It starts a script as a child process with the host's permissions, without a shell.

    Pass one as `scripts=` to change its options. To run scripts in a sandbox of your own, make a subclass that
    overrides `execute` and sets `confines`.
    """

    confines: ClassVar[bool] = False
    """Whether a run can do no harm outside its folders. If so, it may run untrusted scripts and the model's commands.
    """
    inherited: ClassVar[Sequence[str]] = INHERITED
    """The names of the host's environment variables that a script gets."""

    interpreters: Mapping[str, Sequence[str]] = attrs.field(factory=dict)
    """The command for each suffix, such as `{".py": ["/opt/venv/bin/python"]}`. It overrides a script's `#!` line."""
    cwd: str | os.PathLike[str] | None = None
    """The workspace for sessions that do not set `workspace=`. By default each conversation has its own."""
    env: Mapping[str, str] = attrs.field(factory=dict, repr=False)
    """Environment variables for every script. They are added to a few inherited ones, such as PATH and HOME."""
    timeout: float = 120.0
    """The time limit for one run, in seconds. The time taken to install packages does not count."""
    max_output: int = 30_000
    """How many bytes to keep of stdout, and as many of stderr. Longer output loses its middle."""
    packages: tuple[str, ...] = attrs.field(default=(), converter=_requirements)
    """Python packages to install for every script, such as `["pypdf", "pillow>=10"]`. This needs uv."""
    secrets: Secrets = attrs.field(factory=dict, repr=False)
    """Secret values by variable name, or a function that returns them when given the session's `deps`.

    A trusted skill's script gets those that the skill declares. They are masked in the output that the model reads.
    """
    approval: bool = False
    """Whether each run must be approved first."""

    def named(self, name: str) -> Runner:
        """Return this runner as a `Runner`, which a plugin can yield from `skillhost_script_runners`."""
        return Runner(
            name=name, run=self.run, confines=self.confines, approval=self.approval, unmet=self.unmet, mask=self._mask
        )

    def search_path(self) -> str:
        """Return the PATH on which a script finds programs, other than those that its packages install."""
        hosts = self.env.get("PATH", os.environ.get("PATH", os.defpath))
        return _joined(os.path.dirname(sys.executable), hosts) if self.confines else hosts

    def unmet(self, skill: Skill) -> "list[Unmet]":
        """Return the programs, variables and systems that the skill requires and that its scripts would not find."""
        env = _from_host(self.inherited) | dict(self.env)
        requires = skill.requires
        secrets = requires.variables if callable(self.secrets) else self._secrets(None)  # a function needs `deps`
        return requires.unmet(self.search_path(), {*env, *secrets})

    async def __call__(self, skill: Skill, script: str, args: Sequence[str]) -> Result:
        """Run a script without a session, as from your own `scripts=` function.

        It runs in `cwd` or the working folder.
        """
        assert skill.path
        workspace = Path(self.cwd or ".").absolute()
        # Which tenant asks is not known here, so no data folder is safe to give.
        run = ScriptRun(skill=skill, script=script, args=tuple(args), readable=(skill.path,), workspace=workspace)
        return await self.run(run)

    async def run(self, run: ScriptRun) -> Result:
        """Find the interpreter, install the packages, and `execute` the process."""
        from skillhost.scripts import interpreters

        if any("\0" in word for word in (*run.args, run.command or "")):
            raise InvalidArgumentsError("Invalid arguments. An argument or command cannot hold a NUL character.")
        assert run.skill.path
        script = Path(os.path.normpath(run.skill.path / run.script)) if run.script else None
        search_path = await AWAITING.run(self.search_path)
        if script:
            interpreter = await AWAITING.run(interpreters.interpreter_of, script, self.interpreters, search_path)
            arguments = [str(script), *run.args]
        else:
            interpreter = await AWAITING.run(interpreters.installed, ["bash"], "A command", search_path)
            arguments = ["--norc", "-c", run.command or ""]
        python = await self._python(run, script) if interpreter.may_use_python else _Python()
        program = python.executable if interpreter.is_our_python else interpreter.program
        command = [program, *interpreter.options, *arguments]
        launch = await AWAITING.run(self._launch, run, command, python, script, search_path)
        return _result(await self.execute(run, launch), run, python)

    async def execute(self, run: ScriptRun, launch: Launch) -> Outcome:
        """Start the process, and wait until it and all that it started have ended."""
        from skillhost.scripts.process import run_process

        return await run_process(launch)

    async def _python(self, run: ScriptRun, script: Path | None) -> _Python:
        from skillhost.scripts.environments import Environment
        from skillhost.scripts.packages import packages_for

        if ".py" in self.interpreters:  # the host has its own environment
            return _Python()

        def needed() -> Environment | None:
            assert run.skill.path
            packages = packages_for(run.skill.path, script, self.packages, trusted=run.trusted)
            if not packages:
                return None
            environment = Environment(packages, _from_host(INHERITED) | dict(self.env))
            return environment if environment.is_built or not packages.are_in_the_hosts_python() else None

        try:
            environment: Environment | None = await AWAITING.run(needed)
            if environment is None:
                return _Python()
            if not environment.is_built:
                await environment.build()
        except (ToolError, OSError) as error:  # this script may well need none of them
            return _Python(install_failure=str(error))
        return _Python(str(environment.python), environment.folder)

    def _launch(
        self, run: ScriptRun, command: Sequence[str], python: _Python, script: Path | None, search_path: str
    ) -> Launch:
        secrets = self._secrets(run.deps)
        env = _from_host(self.inherited) | {"PYTHONUTF8": "1", "PYTHONUNBUFFERED": "1", "PYTHONDONTWRITEBYTECODE": "1"}
        env |= _folder_variables(run) | dict(self.env)
        env["PYTHONPATH"] = _joined(*_import_roots(run.skill, script), env.get("PYTHONPATH"))
        env["PATH"] = _joined(os.path.dirname(python.executable), search_path) if python.environment else search_path
        if run.trusted and script and secrets:  # a command is the model's code, which could print one in disguise
            requires = run.skill.requires
            declared = (*requires.variables, *requires.optional_variables)
            env |= {name: secrets[name] for name in declared if name in secrets}
        return Launch(
            command=command,
            cwd=run.workspace,
            env=env,
            stdin=run.stdin,
            timeout=self.timeout,
            max_output=self.max_output,
            secrets=secrets,
            environment=python.environment,
        )

    def _secrets(self, deps: Any) -> Mapping[str, str]:
        given = self.secrets(deps) if callable(self.secrets) else self.secrets
        secrets = {name: value for name, value in given.items() if value is not None}  # as `os.environ.get` gives
        if wrong := [name for name, value in secrets.items() if not isinstance(value, str)]:
            raise ConfigError(f"The value of the secret {wrong[0]} must be text.")
        return secrets

    def _mask(self, data: bytes, deps: Any) -> bytes:
        from skillhost.scripts.output import Masker

        return Masker(self._secrets(deps)).mask(data, is_last=True)


def _from_host(names: Iterable[str]) -> dict[str, str]:
    return {name: os.environ[name] for name in names if name in os.environ}


def _joined(*folders: str | None) -> str:
    return os.pathsep.join(dict.fromkeys(filter(None, folders)))


def _folder_variables(run: ScriptRun) -> dict[str, str]:
    """The variables that name the run's folders, under each name that some agent uses for them."""
    skill = run.skill
    assert skill.path
    plugin_root = written_paths.plugin_root_meant(str(skill.path), skill.entry)
    if skill.copied_from and not Path(plugin_root).is_relative_to(_collection_of(skill)):
        plugin_root = str(_collection_of(skill))  # anyone can write to the folder above a private copy
    variables = dict.fromkeys(written_paths.FOLDER_VARIABLES, str(skill.path))
    variables |= dict.fromkeys(written_paths.ROOT_VARIABLES, plugin_root)
    variables["CLAUDE_PROJECT_DIR"] = str(run.workspace)
    with contextlib.suppress(OSError):  # a host with no home folder still runs the scripts that keep nothing
        if data_folder := run.data_folder:
            variables |= dict.fromkeys(_DATA_VARIABLES, str(data_folder))
    return variables


def _import_roots(skill: Skill, script: Path | None) -> list[str]:
    """The folders for PYTHONPATH, so that `from scripts.util import X` works in a skill's own and shared scripts."""
    assert skill.path
    if script is None or script.is_relative_to(skill.path):
        return [str(skill.path)]
    above = [str(folder.parent) for folder in script.parents if folder.name == "scripts"]
    in_collection = [folder for folder in above if Path(folder).is_relative_to(_collection_of(skill))]
    return [*in_collection[:1], str(skill.path)]


def _collection_of(skill: Skill) -> Path:
    assert skill.path
    return Path(skill.entry.collection.folder) if skill.entry.collection else skill.path


def _result(outcome: Outcome, run: ScriptRun, python: _Python) -> Result:
    failed = outcome.exit_code != 0
    notes = []
    if outcome.stopped_because:
        notes.append(f"[{outcome.stopped_because} and was stopped]")
    elif failed:
        notes.append(f"[exit code {outcome.exit_code}]")
    if outcome.left_running:
        notes.append(LEFT_RUNNING)
    missing = re.findall(r"(?m)(?:^ModuleNotFoundError|python[\d.]*): No module named '?(\w+)", outcome.stderr)
    if python.install_failure and (failed or missing):
        notes.append(f"[{python.install_failure}]")
    elif missing:
        from skillhost.scripts.modules import how_to_supply

        advice = how_to_supply(trusted=run.trusted)
        notes.append(f"[The module {missing[-1]} is missing. Do not try to install it; tell the user. {advice}]")
    text = outcome.stdout + (f"\n[stderr]\n{outcome.stderr}" if outcome.stderr else "")
    return Result(text="\n".join([text, *notes]).lstrip("\n") or "[no output]", value=outcome, is_error=failed)
