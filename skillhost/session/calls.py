"""Routing a model's call: to a skill's tool or script, to one of the model tools, or to the host's own tool."""

import contextlib
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from skillhost._util.log import Logger
from skillhost._util.sync_async import Driver, is_stray_cancellation
from skillhost._util.text import quoted, suggestion
from skillhost.activation import results
from skillhost.errors import InvalidArgumentsError, SkillhostError, UnknownToolError
from skillhost.library.visible import VisibleSkills
from skillhost.session import long_results
from skillhost.session.arguments import parse_arguments, text_argument
from skillhost.session.browsing import Browser, Requested
from skillhost.session.events import EventEmitter
from skillhost.session.execution import Drivers, Execution, Executor
from skillhost.session.loaded_skills import LoadedSkills
from skillhost.session.model_tools import Action
from skillhost.session.settings import SessionSettings
from skillhost.session.subagents import Subagents
from skillhost.skills.skill import Skill
from skillhost.tools import Result, ToolCall

if TYPE_CHECKING:
    from skillhost.session.script_calls import ScriptCalls

Fallback = Callable[[str, Any], Any]
"""Runs one of the host's own tools, given its name and arguments."""

_SKILLS_SEARCHED_FOR_A_TOOL = 2_000


class CallRouter:
    """Finds out what a call is for and answers it. A failure is a result: only cancellation and interruption escape."""

    def __init__(
        self,
        loaded: LoadedSkills,
        browser: Browser,
        executor: Executor,
        subagents: Subagents,
        scripts: "ScriptCalls | None",
        settings: SessionSettings,
        events: EventEmitter,
        logger: Logger,
    ) -> None:
        self._loaded = loaded
        self._browser = browser
        self._executor = executor
        self._subagents = subagents
        self._scripts = scripts
        self._settings = settings
        self._events = events
        self._logger = logger

    def can_route(self, name: str) -> bool:
        """Whether a call by this name would work, even if the tool is not on offer."""
        is_a_skills = name in self._loaded.tool_owners or self._settings.host_tools.runs(name)
        return is_a_skills or self._action(name) is not None

    def loads_or_reads(self, name: str) -> bool:
        return self._action(name) in ("load", "read")

    async def run(
        self,
        call: ToolCall,
        drivers: Drivers,
        *,
        approved: bool = False,
        approved_code: str | None = None,
        sent_in_reply: set[str] | None = None,
    ) -> Result:
        """`approved_code` is the `code_digest` of `Session.call`, and `sent_in_reply` is for `Browser.load`."""
        driver = drivers.general
        execution = None
        try:
            if execution := await self._plan(call, driver):
                if approved is True:
                    obstacle = await self._executor.check_yes(execution, approved_code, driver)
                else:
                    obstacle = await self._executor.ask(execution, driver)
                if obstacle:
                    return self._refused(execution, obstacle)
                return await self._for_model(await self._executor.run(execution, drivers), driver)
            if action := self._action(call.name):
                arguments = parse_arguments(call.arguments)
                outcome: Result | Requested = await driver.run(self._browse, action, arguments, sent_in_reply)
                return await self.delegate(outcome, drivers) if isinstance(outcome, Requested) else outcome
            raise await self._unknown_tool(call.name, driver)
        except BaseException as error:
            result = self._failure(call, error)
            if execution is None:
                self._report_mistake(call, error)
            return await self._for_model(result, driver)

    async def delegate(self, request: Requested, drivers: Drivers) -> Result:
        """Run a forking skill in a subagent."""
        try:
            result = await self._subagents.run(request.skill, request.arguments, drivers.tools)
        except BaseException as error:
            call = ToolCall(name=self._settings.style.tool("load"), arguments={"name": request.skill.lookup_name})
            result = self._failure(call, error)
        return await self._for_model(result, drivers.general)

    async def run_fallback(self, call: ToolCall, fallback: Fallback, driver: Driver) -> Result:
        """Answer a call that is not ours: the host's own tool, a tool of a skill that is not loaded, or a mistake."""
        reserved = self._settings.reserved
        try:
            if reserved and call.name not in reserved:
                await self._raise_if_a_skills_tool(call.name, driver)
            try:
                # A subclass of str marks a custom tool's free text, which is not JSON.
                arguments = parse_arguments(call.arguments) if type(call.arguments) is str else call.arguments or {}
                result = results.from_value(await driver.run(fallback, call.name, arguments))
            except Exception:
                if not reserved:  # only now do we learn that the name may not be the host's
                    await self._raise_if_a_skills_tool(call.name, driver)
                raise
        except BaseException as error:
            result = self._failure(call, error)
        return await self._for_model(result, driver)

    async def check(self, call: ToolCall, driver: Driver) -> Result | None:
        """What would stop a call: a mistake, a no, or the want of a yes. None if it would run. It does not run."""
        try:
            if execution := await self._plan(call, driver):
                obstacle = await self._executor.ask(execution, driver, runs_later=True)
                return obstacle and self._refused(execution, obstacle)
            if self._action(call.name):
                return None
            raise await self._unknown_tool(call.name, driver)
        except BaseException as error:
            return self._failure(call, error)

    def host_tool_call(self, call: ToolCall) -> ToolCall | None:
        """None also for a mistaken call, which `run` will explain."""
        if self._action(call.name) != "dispatch":
            return None
        with contextlib.suppress(SkillhostError):
            arguments = parse_arguments(call.arguments)
            skill = self._executor.usable_skill(self._loaded.name_of(self._browser.skill_of(arguments)))
            tool = text_argument(arguments, "tool")
            if tool in skill.presentation.host_tools and tool not in skill.activated.tools:
                return ToolCall(name=tool, arguments=parse_arguments(arguments.get("arguments")))
        return None

    def recall(self, call: ToolCall, in_context: Collection[str] | None, rendered: Mapping[str, str]) -> None:
        """Load the skill that an answered call loaded, or mark it used. With `in_context`, load only one of those."""
        if owner := self._loaded.tool_owners.get(call.name):
            self._loaded.mark_used(owner.skill)
        elif self._action(call.name) not in (None, "list", "search"):
            with contextlib.suppress(SkillhostError):
                arguments = parse_arguments(call.arguments)
                request = self._browser.requested(arguments) if self.loads_or_reads(call.name) else None
                name = self._loaded.name_of(request.skill if request else self._browser.skill_of(arguments))
                if request and self._subagents.takes(request.skill):
                    return
                if request and not request.file and (in_context is None or name in in_context):
                    self._loaded.load(request.skill, request.arguments, recalled=rendered)
                else:
                    self._loaded.mark_used(name)

    def _action(self, name: str) -> Action | None:
        """What the model tool of that name does, if this session has one."""
        model_tool = self._settings.style.by_name.get(name)
        if model_tool is None:
            return None
        if model_tool.action == "dispatch" and not (self._settings.always_dispatches or self._loaded.any_dispatched):
            return None
        if model_tool.action == "script" and not self._settings.runner:
            return None
        if model_tool.action == "command" and not self._settings.confines:
            return None
        return model_tool.action

    async def _plan(self, call: ToolCall, driver: Driver) -> Execution | None:
        """None unless the call is for a skill's tool or script."""
        if self._loaded.is_behind_library:
            await driver.run(self._loaded.follow_refresh)
        if owner := self._loaded.tool_owners.get(call.name):
            return self._executor.plan_tool(owner.skill, owner.tool, parse_arguments(call.arguments), call.id)
        if self._settings.host_tools.runs(call.name):
            return self._executor.plan_host_tool(call.name, parse_arguments(call.arguments), call.id)
        action = self._action(call.name)
        if action not in ("dispatch", "script", "command"):
            return None
        arguments = parse_arguments(call.arguments)
        skill = text_argument(arguments, "skill", "name")
        if skill not in self._loaded.skills:
            skill = self._loaded.name_of(self._browser.skill_named(skill))
        if action == "dispatch":
            tool = text_argument(arguments, "tool")
            return self._executor.plan_tool(skill, tool, _dispatched_arguments(arguments), call.id)
        assert self._scripts
        plan = self._scripts.plan_script if action == "script" else self._scripts.plan_command
        execution: Execution = await driver.run(plan, skill, arguments, call.id, driver)
        return execution

    def _browse(
        self, action: Action, arguments: Mapping[str, Any], sent_in_reply: set[str] | None
    ) -> Result | Requested:
        """The result, or else the request for a skill that a subagent is to run."""
        if action == "list":
            return self._browser.list_page(arguments)
        if action == "search":
            return self._browser.search(arguments)
        path = self._browser.path_of(arguments)
        if rest := long_results.read(path, self._settings):
            return rest
        if self._scripts and path:
            in_workspace = self._scripts.read(self._browser.skill_of(arguments), path)
            if in_workspace:
                return in_workspace
        request = self._browser.requested(arguments, path_required=action == "read")
        if request.file:
            return self._browser.read(request.file, request.page)
        if self._subagents.takes(request.skill):
            return request
        return self._browser.load(request.skill, request.arguments, set() if sent_in_reply is None else sent_in_reply)

    async def _unknown_tool(self, name: str, driver: Driver) -> UnknownToolError:
        if directions := await driver.run(self._directions_to, name):
            return UnknownToolError(directions)
        model_tools = filter(self.can_route, self._settings.style.by_name)
        known = [*model_tools, *self._loaded.tool_owners, *self._settings.reserved]
        return UnknownToolError(f"There is no tool {quoted(name)}.{suggestion(name, known)}")

    async def _raise_if_a_skills_tool(self, name: str, driver: Driver) -> None:
        if directions := await driver.run(self._directions_to, name):
            raise UnknownToolError(directions)

    def _directions_to(self, tool: str) -> str | None:
        """How to reach a tool that is not on offer by this name. None if no visible skill is known to have it."""
        style = self._settings.style
        for skill in self._loaded.skills.values():
            for public_name, bound in skill.presentation.tools.items():
                if bound.tool.name != tool:
                    continue
                name = quoted(skill.name)
                if skill.presentation.dispatched:
                    return f"Call it as {style.tool('dispatch')}(skill={name}, tool={quoted(tool)}, arguments)."
                return f"The tool {quoted(tool)} of the skill {name} is called {quoted(public_name)} here."
        visible = self._loaded.visible
        if tool in self._settings.host_tools.names:
            owner = visible.derived("by host tool", lambda: _by_tool(visible, _host_tools_of)).get(tool)
        else:
            owner = visible.derived("by tool", lambda: _by_tool(visible, visible.declared_tools)).get(tool)
        if owner is None:
            return None
        if owner in self._loaded.skills:
            return f"The tool {quoted(tool)} of the skill {quoted(owner)} is unavailable; the skill's text says why."
        return f"{quoted(tool)} belongs to the skill {quoted(owner)}. Call {style.load_call(owner)} first."

    async def _for_model(self, result: Result, driver: Driver) -> Result:
        if not long_results.is_too_long(result, self._settings):
            return result
        shortened: Result = await driver.run(long_results.cut, result, self._settings)
        return shortened

    def _refused(self, execution: Execution, obstacle: Result) -> Result:
        self._executor.report(
            "refuse", execution, is_error=True, reason="approval" if obstacle.needs_approval else "declined"
        )
        return obstacle

    def _report_mistake(self, call: ToolCall, error: BaseException) -> None:
        """Tell observers of a load that failed, or of a call that never came to run. A read has told them itself."""
        skill = self._skill_of(call)
        reason = type(error).__name__
        if not self.loads_or_reads(call.name):
            tool = call.name if self.can_route(call.name) else None
            self._events.emit("refuse", skill=skill, tool=tool, is_error=True, reason=reason)
            return
        with contextlib.suppress(SkillhostError):
            arguments = parse_arguments(call.arguments)
            if not self._browser.path_of(arguments):
                self._events.emit("load", skill=skill, is_error=True, reason=reason, arguments=arguments)

    def _failure(self, call: ToolCall, error: BaseException) -> Result:
        """Raises the error again if it is the host's own interruption or cancellation."""
        if not (isinstance(error, Exception | SystemExit) or is_stray_cancellation(error)):
            raise error
        logger = self._logger.bind(tool=call.name)
        if skill := self._skill_of(call):
            logger = logger.bind(skill=skill)
        if isinstance(error, SkillhostError):
            logger.debug("call failed")
        else:
            logger.warning("call failed", exc_info=error)
        return results.from_error(error)

    def _skill_of(self, call: ToolCall) -> str | None:
        """The skill that a call is about, for the log. A name that the model made up stays out of it."""
        if owner := self._loaded.tool_owners.get(call.name):
            return owner.skill
        if self._action(call.name):
            with contextlib.suppress(SkillhostError):
                name = text_argument(parse_arguments(call.arguments), "skill", "name", "skill_name")
                skill = self._loaded.visible.find(name)
                return skill.lookup_name if skill else None
        return None


def _dispatched_arguments(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Models often put a tool's arguments beside `skill` and `tool`, and not under `arguments`."""
    own = ("skill" if arguments.get("skill") else "name", "tool", "arguments")
    beside = {key: value for key, value in arguments.items() if key not in own}
    nested = parse_arguments(arguments.get("arguments"))
    if nested:
        beside.pop("approved", None)  # only the host approves, and the result says that the call waits for it
    if twice := sorted(key for key in beside.keys() & nested.keys() if beside[key] != nested[key]):
        raise InvalidArgumentsError(f"Invalid arguments. {quoted(twice[0])} is given twice.")
    return beside | nested if beside else nested


def _host_tools_of(skill: Skill) -> Iterable[str]:
    return skill.requires.host_tools


def _by_tool(visible: VisibleSkills, tools_of: Callable[[Skill], Iterable[str]]) -> dict[str, str]:
    """For each tool name, the skill of the highest precedence that has it."""
    skills = reversed(visible.offered[:_SKILLS_SEARCHED_FOR_A_TOOL])
    return {tool: skill.lookup_name for skill in skills for tool in tools_of(skill)}
