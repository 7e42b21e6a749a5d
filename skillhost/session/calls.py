"""Routing a model's call: to a skill's tool or script, to one of the model tools, or to the host's own tool."""

import contextlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from skillhost._util.log import Logger
from skillhost._util.sync_async import Driver
from skillhost._util.text import quoted
from skillhost.activation import results
from skillhost.errors import InvalidArgumentsError, SkillhostError
from skillhost.session import long_results
from skillhost.session.approvals import Approvals
from skillhost.session.arguments import parse_arguments, text_argument
from skillhost.session.browsing import Browser, SkillRequest, path_in
from skillhost.session.drivers import Drivers
from skillhost.session.events import EventEmitter
from skillhost.session.execution import Execution, Executor
from skillhost.session.failures import Failures
from skillhost.session.loaded_skills import LoadedSkills
from skillhost.session.model_tools import Action
from skillhost.session.settings import Fallback, SessionSettings
from skillhost.session.subagents import Subagents
from skillhost.session.tool_list import ToolList
from skillhost.session.unknown_tools import UnknownTools
from skillhost.skills.skill import Skill
from skillhost.tools import Result, ToolCall

if TYPE_CHECKING:
    from skillhost.session.script_calls import ScriptCalls


class CallRouter:
    """Finds out what each call is for, and answers it.

    A failure is returned as an error result. Only the host's own cancellation or interruption is raised.
    """

    def __init__(
        self,
        loaded: LoadedSkills,
        tool_list: ToolList,
        approvals: Approvals,
        subagents: Subagents,
        settings: SessionSettings,
        events: EventEmitter,
        logger: Logger,
    ) -> None:
        self._loaded = loaded
        self._tool_list = tool_list
        self._subagents = subagents
        self._settings = settings
        self._browser = Browser(loaded, settings, events)
        self._executor = Executor(loaded, approvals, settings, events)
        self._failures = Failures(loaded, tool_list, events, logger)
        self._unknown_tools = UnknownTools(loaded, tool_list, settings)
        self._scripts: ScriptCalls | None = None
        if settings.runner:
            from skillhost.session import script_calls

            self._scripts = script_calls.ScriptCalls(settings.runner, loaded, self._executor, settings)

    async def run(
        self,
        call: ToolCall,
        drivers: Drivers,
        *,
        approved: bool = False,
        approved_code: str | None = None,
        sent_in_reply: set[str] | None = None,
    ) -> Result:
        """Answer a call. `approved_code` is `Session.call`'s `code_digest`; `Browser.load` explains `sent_in_reply`."""
        driver = drivers.general
        execution = None
        try:
            if execution := await self._plan(call, driver):
                if approved is True:
                    refusal = await self._executor.check_approval(execution, approved_code, driver)
                else:
                    refusal = await self._executor.seek_approval(execution, driver)
                if refusal:
                    self._executor.report_refusal(execution, refusal)
                    return refusal
                return await self._shortened(await self._executor.run(execution, drivers), driver)
            if action := self._tool_list.action_of(call.name):
                arguments = parse_arguments(call.arguments)
                outcome: Result | SkillRequest = await driver.run(self._browse, action, arguments, sent_in_reply)
                if isinstance(outcome, SkillRequest):
                    return await self.delegate(outcome.skill, outcome.arguments, drivers)
                return outcome
            raise await driver.run(self._unknown_tools.error_for, call.name)
        except BaseException as error:
            result = self._failures.result_of(call, error)
            if execution is None:
                self._failures.report_not_run(call, error)
            return await self._shortened(result, driver)

    async def delegate(self, skill: Skill, arguments: str | None, drivers: Drivers) -> Result:
        """Run a `context: fork` skill in a subagent, and return the subagent's answer."""
        try:
            result = await self._subagents.run(skill, arguments, drivers.tools)
        except BaseException as error:
            call = ToolCall(name=self._settings.style.tool("load"), arguments={"name": skill.lookup_name})
            result = self._failures.result_of(call, error)
        return await self._shortened(result, drivers.general)

    async def run_fallback(self, call: ToolCall, fallback: Fallback, driver: Driver) -> Result:
        """Pass a call that the session does not handle to the host's `fallback`.

        The model may instead have called a tool of a skill that is not loaded. If the host has listed its tools in
        `reserved`, that is checked first. Otherwise it is checked only after the fallback has failed.
        """
        reserved = self._settings.reserved
        try:
            if reserved and call.name not in reserved:
                await driver.run(self._unknown_tools.raise_if_a_skill_has, call.name)
            try:
                # A subclass of str marks a custom tool's free text, which is not JSON.
                arguments = parse_arguments(call.arguments) if type(call.arguments) is str else call.arguments or {}
                result = results.from_value(await driver.run(fallback, call.name, arguments))
            except Exception:
                if not reserved:
                    await driver.run(self._unknown_tools.raise_if_a_skill_has, call.name)
                raise
        except BaseException as error:
            result = self._failures.result_of(call, error)
        return await self._shortened(result, driver)

    async def check(self, call: ToolCall, driver: Driver) -> Result | None:
        """Without running the call, return the result that would stop it, or None if it would run."""
        try:
            if execution := await self._plan(call, driver):
                if refusal := await self._executor.seek_approval(execution, driver, runs_later=True):
                    self._executor.report_refusal(execution, refusal)
                return refusal
            if self._tool_list.action_of(call.name):
                return None
            raise await driver.run(self._unknown_tools.error_for, call.name)
        except BaseException as error:
            return self._failures.result_of(call, error)

    def host_tool_call(self, call: ToolCall) -> ToolCall | None:
        """See `Session.host_tool_call`. A mistaken call gives None, and `run` then explains the mistake."""
        if self._tool_list.action_of(call.name) != "dispatch":
            return None
        with contextlib.suppress(SkillhostError):
            arguments = parse_arguments(call.arguments)
            skill = self._executor.usable_skill(self._loaded_name_in(arguments))
            tool = text_argument(arguments, "tool")
            if tool in skill.presentation.host_tools and tool not in skill.activated.tools:
                return ToolCall(name=tool, arguments=_dispatched_arguments(arguments))
        return None

    async def _plan(self, call: ToolCall, driver: Driver) -> Execution | None:
        """Check the arguments of a call that runs a tool, script or command. Any other call gives None."""
        if self._loaded.is_behind_library:
            await driver.run(self._loaded.follow_refresh)
        if owner := self._loaded.tool_owners.get(call.name):
            return self._executor.plan_tool(owner.skill, owner.tool, parse_arguments(call.arguments), call.id)
        if self._settings.host_tools.runs(call.name):
            return self._executor.plan_host_tool(call.name, parse_arguments(call.arguments), call.id)
        action = self._tool_list.action_of(call.name)
        if action not in ("dispatch", "script", "command"):
            return None
        arguments = parse_arguments(call.arguments)
        skill = self._loaded_name_in(arguments)
        if action == "dispatch":
            tool = text_argument(arguments, "tool")
            return self._executor.plan_tool(skill, tool, _dispatched_arguments(arguments), call.id)
        assert self._scripts
        plan = self._scripts.plan_script if action == "script" else self._scripts.plan_command
        execution: Execution = await driver.run(plan, skill, arguments, call.id, driver)
        return execution

    def _loaded_name_in(self, arguments: Mapping[str, Any]) -> str:
        """The name that this session uses for the skill of a dispatch, script or command call."""
        name = text_argument(arguments, "skill", "name")
        return name if name in self._loaded.skills else self._loaded.name_of(self._browser.skill_named(name))

    def _browse(
        self, action: Action, arguments: Mapping[str, Any], sent_in_reply: set[str] | None
    ) -> Result | SkillRequest:
        """Answer a list, search, load or read. For a skill that a subagent must run, return the request instead."""
        if action == "list":
            return self._browser.list_page(arguments)
        if action == "search":
            return self._browser.search(arguments)
        path = path_in(arguments)
        if page := long_results.read(path, self._settings):
            return page
        if self._scripts and path:
            workspace_file = self._scripts.read(self._browser.skill_of(arguments), path)
            if workspace_file:
                return workspace_file
        request = self._browser.parse_request(arguments, path_required=action == "read")
        if request.file:
            return self._browser.read(request.file, request.page)
        if self._subagents.would_run(request.skill):
            return request
        return self._browser.load(request.skill, request.arguments, set() if sent_in_reply is None else sent_in_reply)

    async def _shortened(self, result: Result, driver: Driver) -> Result:
        if not long_results.is_too_long(result, self._settings):
            return result
        shortened: Result = await driver.run(long_results.cut, result, self._settings)
        return shortened


def _dispatched_arguments(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The tool's arguments in a dispatch call. Models often put them beside `skill` and `tool`, not in `arguments`."""
    own = ("skill" if arguments.get("skill") else "name", "tool", "arguments")
    beside = {key: value for key, value in arguments.items() if key not in own}
    nested = parse_arguments(arguments.get("arguments"))
    if nested:
        beside.pop("approved", None)  # only the host can approve a call, as the result will tell the model
    if twice := sorted(key for key in beside.keys() & nested.keys() if beside[key] != nested[key]):
        raise InvalidArgumentsError(f"Invalid arguments. {quoted(twice[0])} is given twice.")
    return beside | nested if beside else nested
