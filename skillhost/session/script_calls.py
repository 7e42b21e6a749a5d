"""The model's calls that run a script or a command, or read a file that a run made."""

import contextlib
import functools
import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs

from skillhost._util import limits
from skillhost._util.log import logger
from skillhost._util.sync_async import AWAITING, BLOCKING, Driver, run_blocking
from skillhost._util.text import inert, quoted, suggestion
from skillhost.activation import results
from skillhost.activation.private_copy import copied_files, restore
from skillhost.errors import (
    InvalidArgumentsError,
    ResourceError,
    SkillError,
    ToolError,
    UnknownToolError,
    UntrustedCodeError,
)
from skillhost.hooks.runners import Runner
from skillhost.hooks.script_run import ScriptRun
from skillhost.library.reading import Reader
from skillhost.scripts.changes import Changes, FolderWatch
from skillhost.scripts.detection import is_shared_script, scripts_of
from skillhost.scripts.workspace import Workspace
from skillhost.session import resources
from skillhost.session.arguments import refuse_unknown, text_argument
from skillhost.session.execution import Execution, Executor
from skillhost.session.loaded_skills import LoadedSkills, SessionSkill
from skillhost.session.script_folder import ScriptFolder, confined_folder, whole_folder
from skillhost.session.settings import SessionSettings
from skillhost.skills.skill import Skill
from skillhost.tools import Result, Tool

_IN_WORKSPACE = "workspace:"
_FILES_HEADING = "[Files made or changed in the workspace"
_CODE_SUFFIXES = (".py", ".sh", ".bash", ".js", ".mjs", ".cjs", ".ts", ".rb", ".ps1")


class ScriptCalls:
    """Plans one session's script runs for the executor, and tells the model and the host what each left behind."""

    def __init__(self, runner: Runner, loaded: LoadedSkills, executor: Executor, settings: SessionSettings) -> None:
        self._runner = runner
        self._loaded = loaded
        self._executor = executor
        self._settings = settings
        self._folders = settings.folders
        self._workspace = Workspace(settings.folders)
        self._has_warned_of_data = False

    def plan_script(self, name: str, arguments: Mapping[str, Any], call_id: str | None, driver: Driver) -> Execution:
        """Check a call that runs a script. It reads the skill's files, and raises `ToolError` for a model's mistake."""
        refuse_unknown(arguments, [["skill", "name"], ["script", "path"], ["args"], ["stdin"]])
        skill = self._runnable_skill(name)
        script = self._script_meant(skill, text_argument(arguments, "script", "path"))
        args = _args(arguments.get("args"))
        stdin = arguments.get("stdin")
        if stdin is not None and not isinstance(stdin, str):
            raise InvalidArgumentsError("Invalid arguments. stdin must be text.")
        run = self._new_run(skill, script=script, args=args, stdin=stdin)
        given = {"args": list(run.args)} | ({"stdin": stdin} if stdin else {})
        return self._execution(skill, run, given, call_id, driver)

    def plan_command(self, name: str, arguments: Mapping[str, Any], call_id: str | None, driver: Driver) -> Execution:
        """Check a call that runs a shell command. Raises `ToolError` for a model's mistake."""
        assert self._runner.confines  # else no call is routed here
        refuse_unknown(arguments, [["skill", "name"], ["command"]])
        skill = self._runnable_skill(name)
        command = text_argument(arguments, "command")
        run = self._new_run(skill, command=command)
        return self._execution(skill, run, {"command": command}, call_id, driver)

    def _runnable_skill(self, name: str) -> SessionSkill:
        skill = self._executor.usable_skill(name)
        if skill.activated.runnable:
            restore(skill.activated.runnable)
        elif not self._runner.confines:
            raise UntrustedCodeError(f"The scripts of {quoted(name)} are withheld until the user trusts the skill.")
        return skill

    def _script_meant(self, skill: SessionSkill, written: str) -> str:
        """The path of the script that the model means. Raises `ToolError` unless it is a script that may run."""
        activated = skill.activated
        if written in activated.scripts and not written.startswith("../"):
            return written
        target = resources.resolve(self._loaded, self._settings, activated.skill, written)
        is_a_file_of_it = target.skill is activated.skill and target.path and not target.listing
        script = target.path if is_a_file_of_it else written
        if activated.own_files_only and script.startswith("../"):
            raise UntrustedCodeError(f"{quoted(script)} is a shared file, withheld until the user trusts the skill.")
        # For a private copy, `scripts` is complete. Otherwise it lacks the shared scripts that SKILL.md does not name.
        runs_from_copy = activated.runnable and copied_files(activated.runnable)
        if script in activated.scripts or (is_a_file_of_it and not runs_from_copy and is_shared_script(script)):
            return script
        raise UnknownToolError(f"{quoted(script)} is not a script.{suggestion(script, activated.scripts)}")

    def _new_run(self, skill: SessionSkill, **request: Any) -> ScriptRun:
        """Describe a run. `_run` adds the folder to run from, since the wait for approval may be long."""
        activated = skill.activated
        return ScriptRun(
            skill=activated.runnable or activated.skill,
            trusted=activated.trusted,
            deps=self._settings.deps,
            workspace=self._workspace.path,
            data_folder=self._folders.data_folder(activated.skill),
            **request,
        )

    def _execution(
        self, skill: SessionSkill, run: ScriptRun, given: Mapping[str, Any], call_id: str | None, driver: Driver
    ) -> Execution:
        tool_name = self._settings.style.tool("script" if run.script else "command")
        # A time limit needs an event loop to cancel the run. Without one, a host's function stays on the host's thread.
        on_a_loop = driver is AWAITING or not self._settings.time_limit.is_default
        return Execution(
            skill=skill,
            tool=Tool(name=tool_name, handler=self._runner.run, approval=self._runner.approval),
            call_id=call_id,
            given_arguments=given,
            checked_arguments=({"script": run.script} if run.script else {}) | dict(given),
            function=self._run if on_a_loop else self._run_blocking,
            positional=(skill, run),
            keywords={},
            script=run.script,
            digest_on_disk=functools.partial(_scripts_digest, run),
        )

    def _run_blocking(self, skill: SessionSkill, planned: ScriptRun) -> Result:
        return run_blocking(self._run(skill, planned, BLOCKING))

    async def _run(self, skill: SessionSkill, planned: ScriptRun, driver: Driver = AWAITING) -> Result:
        workspace = self._workspace
        folder: ScriptFolder = await driver.run(self._folder_for, skill, planned)
        run = attrs.evolve(planned, skill=folder.skill, readable=folder.readable)
        watch: FolderWatch = await driver.run(FolderWatch, workspace.path, whole=not workspace.is_the_hosts)
        try:
            result = results.from_value(await driver.run(self._runner.run, run))
        except BaseException:
            if self._runner.confines:
                workspace.remove_unsafe(watch.changes().others)
            raise

        def report() -> Result:
            with_writes = self._with_rescued_writes(result, skill, folder)
            self._warn_if_data_will_not_last(skill)
            return self._with_files(with_writes, skill.name, run, watch)

        reported: Result = await driver.run(report)
        return reported

    def _folder_for(self, skill: SessionSkill, run: ScriptRun) -> ScriptFolder:
        if not self._runner.confines:
            return whole_folder(skill.activated)
        visible = self._loaded.visible
        reader = Reader(visible, self._loaded.model_may_load)
        with visible.validated(visible.get(skill.name)):
            named = visible.about(visible.get(skill.name), Skill.shared_files)  # finding them reads all its text
            return confined_folder(skill.activated, reader, named, with_hidden=run.trusted and not run.command)

    def _with_rescued_writes(self, result: Result, skill: SessionSkill, folder: ScriptFolder) -> Result:
        """Move what the run wrote into a temporary copy of the skill to the data folder, and tell the model."""
        rescued = folder.rescue_writes(self._folders.data_folder(skill.activated.skill))
        if not rescued:
            return result
        paths = ", ".join(inert(str(file)) for file in rescued[:5]) + (" and more" if len(rescued) > 5 else "")
        note = (
            "[Not saved where the script meant: it wrote into the skill's folder, which is a temporary copy, so its "
            f"next run will not find those files. They were moved to its data folder, $SKILL_DATA: {paths}]"
        )
        return attrs.evolve(result, text=f"{result.text}\n{note}", is_error=True)

    def _warn_if_data_will_not_last(self, skill: SessionSkill) -> None:
        """A view without `tenant=` may be a tenant's, so it has its own data folders. No later view finds them."""
        if not self._settings.tenant.unnamed_view or self._has_warned_of_data:
            return
        folder = self._folders.data_folder(skill.activated.skill)
        if folder.is_dir() and any(folder.iterdir()):
            self._has_warned_of_data = True
            logger.bind(session=self._settings.id, skill=skill.name).warning(
                "a script kept data that new views will not find; pass tenant= to view()", kept_in=str(folder)
            )

    def _with_files(self, result: Result, skill_name: str, run: ScriptRun, watch: FolderWatch) -> Result:
        """Add the files that the run made or changed to its result."""
        workspace = self._workspace
        words = re.findall(r"""[^\s"'`=,;()<>]+""", " ".join([*run.args, run.command or "", result.text]))
        changes = watch.changes(mentioned=dict.fromkeys([*run.args, *words]))
        workspace.remember(changes.files)
        lines = self._file_lines(skill_name, changes)
        if self._runner.confines and (removed := workspace.remove_unsafe(changes.others)):
            names = ", ".join(map(quoted, removed[: limits.LISTED_FILES]))
            lines.append(f"[Removed, because the workspace may not hold pipes or links that lead outside it: {names}]")
        if not lines:
            return result
        output = [] if result.text == "[no output]" else [result.text.removesuffix("\n")]
        files = dict.fromkeys([*result.files, *(workspace.path / path for path in changes.files)])
        report = self._masked("\n".join(lines).encode(errors="replace")).decode(errors="replace")
        return attrs.evolve(result, text="\n".join([*output, report]), files=tuple(files))

    def _masked(self, data: bytes) -> bytes:
        return self._runner.mask(data, self._settings.deps) if self._runner.mask else data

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
        """Read the workspace file that `resource` names. Return None if it names one of the skill's files instead."""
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
        return resources.present(
            self._masked(data), f"{_IN_WORKSPACE}{path}", page, skill.lookup_name, self._settings.style
        )


def _args(given: Any) -> tuple[str, ...]:
    """A script's arguments. Models also send the list as JSON text, or a single argument without a list."""
    if isinstance(given, str) and given.lstrip().startswith("["):
        with contextlib.suppress(ValueError, RecursionError):
            given = json.loads(given)
    if isinstance(given, str) and len(given.split()) == 1:  # with a space, it could be one argument or several
        given = [given]
    given = given or []
    if not isinstance(given, list | tuple) or not all(type(arg) in (str, int, float) for arg in given):
        raise InvalidArgumentsError('Invalid arguments. args must be a list of text, such as ["--out", "a b.txt"].')
    return tuple(map(str, given))


def without_file_list(result: Result) -> str:
    """A run's text without the list of files that the model gets, for a person or a test that has `result.files`."""
    output, heading, _ = result.text.rpartition(_FILES_HEADING)
    return output if result.files and heading else result.text


def _size(file: Path) -> str:
    try:
        return f" ({os.lstat(file).st_size:,} bytes)"
    except OSError:
        return ""


def _scripts_digest(run: ScriptRun) -> str:
    """A hash of all the skill's scripts, since one script may import or start another."""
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
