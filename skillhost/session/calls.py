"""Routing a model's call: to a skill's tool or script, to one of our own tools, or to the host's."""

import contextlib
import json
from collections.abc import Callable, Collection, Mapping
from typing import Any

from skillhost._util.log import DEBUG, WARNING, log
from skillhost._util.sync_async import Driver
from skillhost._util.text import quoted, suggestion
from skillhost.activation import results
from skillhost.errors import InvalidArgumentsError, SkillhostError, UnknownToolError
from skillhost.session import browsing
from skillhost.session.browsing import text_argument
from skillhost.session.directions import way_to
from skillhost.session.execution import Execution
from skillhost.session.loaded_skills import LoadedSkills
from skillhost.tools import Result, ToolCall

Fallback = Callable[[str, Any], Any]


class Calls:
    def __init__(self, roster: LoadedSkills) -> None:
        self._roster, self._options = roster, roster.options

    def handles(self, name: str) -> bool:
        return name in self._roster.tool_names or self._action(name) is not None

    def is_load(self, name: str) -> bool:
        return self._action(name) in ("load", "read")

    async def run(
        self,
        call: ToolCall,
        driver: Driver,
        approved: bool = False,
        fallback: Fallback | None = None,
        delivered: set[str] | None = None,
    ) -> Result:
        """Only cancellation and interruption escape; any other failure is a result.

        A call that comes with a `fallback` is not ours.
        """
        try:
            if fallback:
                return await self._not_ours(call, driver, fallback)
            if execution := await self._execution(call, driver):
                return (None if approved is True else await execution.refusal(driver)) or await execution.run(driver)
            if action := self._action(call.name):
                result: Result = await driver.run(self._browse, action, _parsed(call.arguments), delivered)
                return result
            return await self._not_ours(call, driver, None)
        except (Exception, SystemExit) as error:
            return _failure(call, error)

    async def check(self, call: ToolCall, driver: Driver) -> Result | None:
        """What would stop a call: a mistake, a no, or the want of a yes. None if it would run. It does not run."""
        try:
            if execution := await self._execution(call, driver):
                return await execution.refusal(driver)
            return None if self._action(call.name) else await self._not_ours(call, driver, None)
        except (Exception, SystemExit) as error:
            return _failure(call, error)

    def recall(self, call: ToolCall, delivered: Collection[str] | None) -> None:
        """Load or touch the skill that an answered call named. With `delivered`, load only a skill among those."""
        roster = self._roster
        if owner := roster.tool_names.get(call.name):
            roster.touch(owner[0])
        elif self._action(call.name) not in (None, "list", "search"):
            with contextlib.suppress(SkillhostError):
                skill, path = browsing.requested(roster, _parsed(call.arguments))
                name = skill.lookup_name
                if self.is_load(call.name) and not path and (delivered is None or name in delivered):
                    roster.load(skill, announce=False)
                else:
                    roster.touch(name)

    def _action(self, name: str) -> str | None:
        """What our own tool of that name does, if this session has one."""
        builtin = self._options.style.by_name.get(name)
        if builtin is None:
            return None
        if builtin.action == "dispatch":
            return "dispatch" if self._roster.dispatches else None
        return None if builtin.action == "script" and not self._options.scripts else builtin.action

    async def _execution(self, call: ToolCall, driver: Driver) -> Execution | None:
        """None unless the call is for a skill's tool or script."""
        roster = self._roster
        if roster.is_stale:
            await driver.run(roster.sync)
        if owner := roster.tool_names.get(call.name):
            return Execution.of_tool(roster, *owner, _parsed(call.arguments), call.id)
        action = self._action(call.name)
        if action not in ("dispatch", "script"):
            return None
        arguments = _parsed(call.arguments)
        skill = self._skill_name(arguments)
        if action == "dispatch":
            tool = text_argument(arguments, "tool")
            return Execution.of_tool(roster, skill, tool, _parsed(arguments.get("arguments")), call.id)
        execution: Execution = await driver.run(Execution.of_script, roster, skill, arguments, self._options.scripts)
        return execution

    def _skill_name(self, arguments: Mapping[str, Any]) -> str:
        name = text_argument(arguments, "skill", "name")
        if name in self._roster.loaded:
            return name
        return browsing.skill_named(self._roster, name).lookup_name

    def _browse(self, action: str, arguments: Mapping[str, Any], delivered: set[str] | None) -> Result:
        if action in ("load", "read"):
            delivered = set() if delivered is None else delivered
            return browsing.load_or_read(self._roster, arguments, delivered, file_required=action == "read")
        return (browsing.list_page if action == "list" else browsing.search)(self._roster, arguments)

    async def _not_ours(self, call: ToolCall, driver: Driver, fallback: Fallback | None) -> Result:
        """The host's own tool, a tool of a skill that is not loaded, or a mistake."""
        reserved = self._options.reserved
        if fallback is None or (reserved and call.name not in reserved):
            await self._redirect(call, driver)
        if fallback is None:
            known = [*filter(self.handles, self._options.style.by_name), *self._roster.tool_names, *reserved]
            raise UnknownToolError(f"There is no tool {quoted(call.name)}.{suggestion(call.name, known)}")
        try:
            # A subclass of str marks a custom tool's free text, which is not JSON.
            arguments = _parsed(call.arguments) if type(call.arguments) is str else call.arguments or {}
            return results.from_value(await driver.run(fallback, call.name, arguments))
        except Exception:
            if not reserved:  # only now do we learn that the name may not be the host's
                await self._redirect(call, driver)
            raise

    async def _redirect(self, call: ToolCall, driver: Driver) -> None:
        if directions := await driver.run(way_to, self._roster, call.name):
            raise UnknownToolError(directions)


def _failure(call: ToolCall, error: BaseException) -> Result:
    expected = isinstance(error, SkillhostError)
    log(DEBUG if expected else WARNING, "call failed", tool=call.name, exc_info=None if expected else error)
    return results.from_error(error)


def _parsed(arguments: Any) -> dict[str, Any]:
    if type(arguments) is dict:
        return arguments
    if isinstance(arguments, str | bytes):
        try:
            arguments = json.loads(arguments) if arguments.strip() else None
        except (ValueError, RecursionError) as error:
            raise InvalidArgumentsError(f"The arguments are not valid JSON: {error}.") from None
    if arguments is None or isinstance(arguments, Mapping):
        return dict(arguments or {})
    raise InvalidArgumentsError("The arguments must be a JSON object.")
