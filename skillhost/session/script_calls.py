"""The model's calls that run a script or a command, or read a file that a run made."""

import contextlib
import functools
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs

from skillhost._util import limits
from skillhost._util.sync_async import Driver
from skillhost._util.text import inert, quoted, suggestion
from skillhost.activation import results
from skillhost.errors import (
    InvalidArgumentsError,
    ResourceError,
    SkillError,
    ToolError,
    UnknownToolError,
    UntrustedCodeError,
)
from skillhost.hooks.runners import Runner, ScriptRun
from skillhost.library.reading import Reader
from skillhost.scripts.changes import Changes, FolderWatch
from skillhost.scripts.detection import scripts_of
from skillhost.scripts.folders import Folders
from skillhost.scripts.workspace import Workspace
from skillhost.session import resources
from skillhost.session.arguments import text_argument
from skillhost.session.execution import Execution, Executor
from skillhost.session.loaded_skills import LoadedSkills, SessionSkill
from skillhost.session.settings import SessionSettings
from skillhost.skills.skill import Skill
from skillhost.tools import Result, Tool

_IN_WORKSPACE = "workspace:"
_FILES_HEADING = "[Files made or changed in the workspace"
_CODE_SUFFIXES = (".py", ".sh", ".bash", ".js", ".mjs", ".cjs", ".ts", ".rb", ".ps1")


class ScriptCalls:
    """Plans one session's script runs for the executor, and tells the model and the host what each left behind."""

    def __init__(
        self, runner: Runner, loaded: LoadedSkills, executor: Executor, settings: SessionSettings, folders: Folders
    ) -> None:
        self._runner = runner
        self._loaded = loaded
        self._executor = executor
        self._settings = settings
        self._folders = folders
        self._workspace = Workspace(folders)

    def plan_script(self, name: str, arguments: Mapping[str, Any], call_id: str | None, driver: Driver) -> Execution:
        """Raises `ToolError` for a model's mistake. It lists the skill's files, and so may block."""
        skill = self._executor.usable_skill(name)
        on_disk = self._on_disk(skill)
        script = self._script_meant(skill, text_argument(arguments, "script", "path"))
        args = arguments.get("args") or []
        if not isinstance(args, list | tuple) or not all(type(arg) in (str, int, float) for arg in args):
            raise InvalidArgumentsError('Invalid arguments. args must be a list of text, such as ["--out", "a b.txt"].')
        stdin = arguments.get("stdin")
        if stdin is not None and not isinstance(stdin, str):
            raise InvalidArgumentsError("Invalid arguments. stdin must be text.")
        run = self._new_run(skill, on_disk, script=script, args=tuple(map(str, args)), stdin=stdin)
        given = {"args": list(run.args)} | ({"stdin": stdin} if stdin else {})
        return self._execution(skill, run, given, call_id, driver)

    def plan_command(self, name: str, arguments: Mapping[str, Any], call_id: str | None, driver: Driver) -> Execution:
        assert self._runner.confines  # else no call is routed here
        skill = self._executor.usable_skill(name)
        command = text_argument(arguments, "command")
        run = self._new_run(skill, self._on_disk(skill), command=command)
        return self._execution(skill, run, {"command": command}, call_id, driver)

    def _script_meant(self, skill: SessionSkill, written: str) -> str:
        activated = skill.activated
        script = written
        if written not in activated.scripts or written.startswith("../"):
            target = self._reader().resolve(activated.skill, written)
            script = target.path if target.skill is activated.skill else written
        if script not in activated.scripts:
            raise UnknownToolError(f"{quoted(script)} is not a script.{suggestion(script, activated.scripts)}")
        return script

    def _reader(self) -> Reader:
        return Reader(self._loaded.visible, self._loaded.model_may_load)

    def _readable(self, skill: SessionSkill, on_disk: Skill) -> tuple[Path, ...]:
        """For a runner that confines. The model knows the skill's own folder, also when a private copy runs."""
        listed = skill.activated.skill
        shared = self._reader().shared_files(listed) if self._runner.confines else []
        folders = dict.fromkeys(folder for folder in (on_disk.path, listed.path) if folder)
        return tuple(Path(os.path.normpath(folder / path)) for folder in folders for path in [".", *shared])

    def _on_disk(self, skill: SessionSkill) -> Skill:
        """The skill in the folder that its scripts run from."""
        activated = skill.activated
        if activated.runnable:
            return activated.runnable
        if not self._runner.confines:
            raise UntrustedCodeError(
                f"The scripts of {quoted(skill.name)} are withheld until the user trusts the skill."
            )
        if activated.skill.path:
            return activated.skill
        from skillhost.activation.private_copy import private_copy

        visible = self._loaded.visible
        with visible.validated(visible.get(skill.name)):
            return private_copy(activated.skill, activated.skill.contents())

    def _new_run(self, skill: SessionSkill, on_disk: Skill, **request: Any) -> ScriptRun:
        return ScriptRun(
            skill=on_disk,
            trusted=skill.activated.trusted,
            readable=self._readable(skill, on_disk),
            deps=self._settings.deps,
            workspace=self._workspace.path,
            data_folder=self._folders.data_folder(skill.activated.skill),
            **request,
        )

    def _execution(
        self, skill: SessionSkill, run: ScriptRun, given: Mapping[str, Any], call_id: str | None, driver: Driver
    ) -> Execution:
        tool_name = self._settings.style.tool("script" if run.script else "command")
        return Execution(
            skill=skill,
            tool=Tool(name=tool_name, handler=self._runner.run, approval=self._runner.approval),
            call_id=call_id,
            given_arguments=given,
            checked_arguments=({"script": run.script} if run.script else {}) | dict(given),
            function=self._run,
            positional=(skill, run, driver),
            keywords={},
            script=run.script,
            digest_on_disk=functools.partial(_scripts_digest, run),
        )

    async def _run(self, skill: SessionSkill, run: ScriptRun, driver: Driver) -> Result:
        workspace = self._workspace
        watch: FolderWatch = await driver.run(FolderWatch, workspace.path, whole=not workspace.is_the_hosts)
        try:
            result = results.from_value(await driver.run(self._runner.run, run))
        except BaseException:
            if self._runner.confines:
                workspace.remove_traps(watch.changes().others)
            raise
        reported: Result = await driver.run(self._with_files, result, skill.name, run, watch)
        return reported

    def _with_files(self, result: Result, skill_name: str, run: ScriptRun, watch: FolderWatch) -> Result:
        workspace = self._workspace
        words = re.findall(r"""[^\s"'`=,;()<>]+""", " ".join([*run.args, run.command or "", result.text]))
        changes = watch.changes(mentioned=dict.fromkeys([*run.args, *words]))
        workspace.remember(changes.files)
        lines = self._file_lines(skill_name, changes)
        if self._runner.confines and (removed := workspace.remove_traps(changes.others)):
            names = ", ".join(map(quoted, removed[: limits.LISTED_FILES]))
            lines.append(f"[Removed, since a pipe or a link that can lead outside is no result: {names}]")
        if not lines:
            return result
        output = [] if result.text == "[no output]" else [result.text.removesuffix("\n")]
        files = dict.fromkeys([*result.files, *(workspace.path / path for path in changes.files)])
        return attrs.evolve(result, text=results.sendable("\n".join([*output, *lines])), files=tuple(files))

    def _file_lines(self, skill_name: str, changes: Changes) -> list[str]:
        if not changes.files:
            return []
        read_call = self._settings.style.read_call(skill_name, f"{_IN_WORKSPACE}PATH")
        lines = [f"{_FILES_HEADING}, to read or view with {read_call}:]"]
        listed = changes.files[: limits.LISTED_FILES]
        lines += [f"- {inert(path)}{_size(self._workspace.path / path)}" for path in listed]
        if more := len(changes.files) - len(listed):
            lines.append(f"[and {more:,} more]")
        if not changes.complete:
            lines.append("[The workspace is large, so there may be others.]")
        return lines

    def read(self, skill: Skill, resource: str) -> Result | None:
        """The workspace's file that `resource` names. None if it is for the skill to answer."""
        path, page = resources.split_page(resource)
        if path.startswith(_IN_WORKSPACE):
            path = path.removeprefix(_IN_WORKSPACE)
            data = self._workspace.read(path)
        else:  # models leave the prefix out
            try:
                data = self._workspace.read(path)
            except ToolError:
                return None
            with contextlib.suppress(ResourceError):
                skill.find(path)
                return None
        return resources.present(data, f"{_IN_WORKSPACE}{path}", page, skill.lookup_name, self._settings.style)


def without_file_list(result: Result) -> str:
    """A run's text for a person or a test, who have `result.files` and no tool to read them with."""
    output, heading, _ = result.text.rpartition(_FILES_HEADING)
    return output if result.files and heading else result.text


def _size(file: Path) -> str:
    try:
        return f" ({os.lstat(file).st_size:,} bytes)"
    except OSError:
        return ""


def _scripts_digest(run: ScriptRun) -> str:
    """Over all the skill's scripts, since one may import or start another."""
    from skillhost.skills.digest import digest

    skill = run.skill
    files = skill.files()
    code = [path for path in [*files, *skill.shared_files()] if path.endswith(_CODE_SUFFIXES)]
    paths = {*scripts_of(skill, files), *code}
    contents = {}
    for path in paths | ({run.script} if run.script else set()):
        with contextlib.suppress(SkillError):  # it is gone, which changes the digest too, or is too large to read
            contents[path] = skill.read_listed(path)
    return digest(contents)
