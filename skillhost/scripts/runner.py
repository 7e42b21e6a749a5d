"""Running one of a skill's scripts on this machine."""

import os
import posixpath
import re
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import attrs

from skillhost._util.text import quoted
from skillhost.errors import ToolError
from skillhost.hooks.runners import Runner, ScriptRun
from skillhost.scripts.detection import INTERPRETERS
from skillhost.skills.skill import Skill
from skillhost.tools import Result

if TYPE_CHECKING:
    from skillhost.scripts.process import Outcome

_INHERITED = (
    *("PATH", "HOME", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "TMPDIR", "SSL_CERT_FILE", "SSL_CERT_DIR"),
    *("XDG_CACHE_HOME", "UV_CACHE_DIR"),
    *("SYSTEMROOT", "PATHEXT", "COMSPEC", "TEMP", "TMP", "USERPROFILE", "APPDATA", "LOCALAPPDATA"),
)
_INLINE_METADATA = re.compile(rb"(?m)^(\xef\xbb\xbf)?# /// script\r?$")
_NO_UV = "\n[The script declares packages, which are installed for it only when uv is installed.]"


class _Interpreter(NamedTuple):
    """What runs a script."""

    command: list[str]
    wants_uv: bool
    """Whether the script declares packages, so that uv should make an environment for it instead."""


@attrs.frozen(kw_only=True)
class ScriptRunner:
    """The default script runner: a child process, with no shell. Any callable like it can take its place."""

    interpreters: Mapping[str, Sequence[str]] = attrs.field(factory=dict)
    """Commands by suffix, such as `{".py": ["/opt/venv/bin/python"]}`, over the defaults."""
    cwd: str | os.PathLike[str] | None = None
    """The workspace. Defaults to the host's working folder."""
    env: Mapping[str, str] = attrs.field(factory=dict, repr=False)
    """Added to a short list of inherited variables, such as PATH and HOME."""
    timeout: float = 120.0
    max_output: int = 30_000
    """The bytes kept of stdout and of stderr, half from the start and half from the end."""

    approval: bool = False

    def named(self, name: str) -> Runner:
        """This runner as the record that a plugin yields."""
        return Runner(name=name, run=self.run, approval=self.approval)

    async def run(self, run: ScriptRun) -> Result:
        assert run.script
        return await attrs.evolve(self, cwd=run.workspace)(run.skill, run.script, run.args)

    async def __call__(self, skill: Skill, script: str, args: Sequence[str]) -> Result:
        import asyncio

        from skillhost.scripts.process import run_process

        assert skill.path
        file = skill.path / script
        env = self._environment(skill)
        deadline = time.monotonic() + self.timeout

        async def run(command: Sequence[str], cwd: str | os.PathLike[str] | None) -> "Outcome":
            return await run_process(command, cwd, env, deadline - time.monotonic(), self.max_output)

        interpreter = await asyncio.to_thread(self._interpreter, file, env.get("PATH"))
        command = interpreter.command
        uv = await asyncio.to_thread(_find_uv, env.get("PATH")) if interpreter.wants_uv else None
        if uv:
            # Not `uv run`, nor in the workspace: uv would start any `.venv/bin/python` that it finds there.
            for step in (("sync", "--quiet"), ("python", "find")):
                outcome = await run([uv, *step, "--no-config", "--script", str(file)], sys.prefix)
                if outcome.exit_code != 0:
                    return self._result(outcome)
            command = [outcome.stdout.strip()]
        result = self._result(await run([*command, str(file), *args], self.cwd))
        if result.is_error and interpreter.wants_uv and not uv:
            return attrs.evolve(result, text=result.text + _NO_UV)
        return result

    def _environment(self, skill: Skill) -> dict[str, str]:
        env = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        env |= {"PYTHONUTF8": "1", "PYTHONUNBUFFERED": "1", "PYTHONDONTWRITEBYTECODE": "1"}
        return env | {"SKILL_DIR": str(skill.path), "CLAUDE_SKILL_DIR": str(skill.path), **self.env}

    def _interpreter(self, script: Path, search_path: str | None) -> _Interpreter:
        source = script.read_bytes()
        command = self.interpreters.get(script.suffix) or INTERPRETERS.get(script.suffix)
        if not command and source.startswith(b"#!"):
            command = _shebang(source)
        if not command:
            raise ToolError(f"There is no interpreter for {quoted(script.name)}.")
        program, *options = [command] if isinstance(command, str) else command
        if not (interpreter := _find(program, search_path)):
            raise ToolError(f"{quoted(script.name)} needs {program}, which is not installed.")
        wants_uv = script.suffix == ".py" and ".py" not in self.interpreters and _INLINE_METADATA.search(source)
        return _Interpreter([interpreter, *options], bool(wants_uv))

    def _result(self, outcome: "Outcome") -> Result:
        text = outcome.stdout + (f"\n[stderr]\n{outcome.stderr}" if outcome.stderr else "")
        if outcome.exit_code is None:
            text += f"\n[timed out after {self.timeout:g} seconds and was stopped]"
        elif outcome.exit_code:
            text += f"\n[exit code {outcome.exit_code}]"
        return Result(text=text.lstrip("\n") or "[no output]", value=outcome, is_error=outcome.exit_code != 0)


def _shebang(source: bytes) -> list[str]:
    """Where the path that it names does not exist, as on Windows, the program is looked up by its name."""
    words = source[2:].partition(b"\n")[0].decode(errors="replace").split()
    if not words or os.path.exists(words[0]):
        return words
    name = posixpath.basename(words[0])
    return [word for word in words[1:] if word != "-S"] if name == "env" else [name, *words[1:]]


def _find(program: str, search_path: str | None) -> str | None:
    import shutil

    found = shutil.which(program, path=search_path)
    return found and os.path.abspath(found)


def _find_uv(search_path: str | None) -> str | None:
    """pip puts it beside the host's Python, which is on PATH only in an activated environment."""
    import sysconfig

    return _find("uv", search_path) or _find("uv", sysconfig.get_path("scripts"))
