"""Routing a model's call to the right tool, asking for approval, and running it."""

import contextlib
import json
import time
from collections.abc import Callable, Collection, Mapping
from typing import Any

from skillhost.bridge import Driver
from skillhost.code import results
from skillhost.conversation import browsing, opening
from skillhost.conversation.browsing import text_argument
from skillhost.conversation.roster import Loaded, Roster
from skillhost.errors import SkillhostError, ToolError
from skillhost.log import DEBUG, WARNING, log
from skillhost.text import quoted, suggestion
from skillhost.tools import Result, Tool, ToolCall, ToolContext

Fallback = Callable[[str, Any], Any]

_NEEDS_APPROVAL = Result(
    text="This call needs a person's approval and has not run. Do not repeat it; say that it awaits approval.",
    is_error=True,
    needs_approval=True,
)
_DECLINED = Result(text="Error: this call was declined and has not run.", is_error=True)
_CLEARED = Result(text="")
_SEARCHED_FOR_TOOL = 2_000


class Calls:
    def __init__(self, roster: Roster) -> None:
        self._roster, self._options = roster, roster.options
        enabled = {"dispatch": self._options.dispatch, "script": self._options.scripts}
        self._builtins = {n: b for n, b in self._options.style.by_name.items() if enabled.get(b.action, True)}

    def handles(self, name: str) -> bool:
        return name in self._builtins or name in self._roster.tool_names

    def is_load(self, name: str) -> bool:
        return name in self._builtins and self._builtins[name].action in ("load", "read")

    async def check(self, call: ToolCall, driver: Driver) -> Result | None:
        """What would stop a call: a mistake, a no, or the want of a yes. None if it would run. It does not run."""
        builtin = self._builtins.get(call.name)
        if builtin and builtin.action not in ("dispatch", "script"):
            return None
        result = await self.run(call, driver, approved=None)
        return None if result is _CLEARED else result

    async def run(
        self,
        call: ToolCall,
        driver: Driver,
        approved: bool | None = False,
        fallback: Fallback | None = None,
        delivered: set[str] | None = None,
    ) -> Result:
        """Only cancellation and interruption escape; any other failure is a result. `approved=None` only checks."""
        roster = self._roster
        try:
            if roster.is_stale:
                await driver.run(roster.sync)
            if owner := roster.tool_names.get(call.name):
                return await self._skill_tool(owner[0], call.name, _parsed(call.arguments), call, driver, approved)
            if builtin := self._builtins.get(call.name):
                arguments = _parsed(call.arguments)
                if builtin.action == "dispatch":
                    skill, tool = self._loaded_name(arguments), text_argument(arguments, "tool")
                    return await self._skill_tool(
                        skill, tool, _parsed(arguments.get("arguments")), call, driver, approved
                    )
                if builtin.action == "script":
                    return await self._script(arguments, driver, approved)
                result: Result = await driver.run(self._browse, builtin.action, arguments, delivered)
                return result
            return await self._foreign(call, driver, fallback)
        except (Exception, SystemExit) as error:
            expected = isinstance(error, SkillhostError)
            log(DEBUG if expected else WARNING, "call failed", tool=call.name, exc_info=None if expected else error)
            return results.from_error(error)

    def recall(self, call: ToolCall, delivered: Collection[str] | None) -> None:
        """Load or touch the skill that an answered call named. With `delivered`, load only a skill among those."""
        roster, builtin = self._roster, self._builtins.get(call.name)
        if owner := roster.tool_names.get(call.name):
            roster.touch(owner[0])
        elif builtin and builtin.action not in ("list", "search"):
            with contextlib.suppress(SkillhostError):
                arguments = _parsed(call.arguments)
                skill = browsing.skill_named(roster, text_argument(arguments, "name", "skill", "skill_name"))
                name = skill.alias or skill.name
                path = text_argument(arguments, "path", "resource", "reference", "file", required=False)
                loads = self.is_load(call.name) and path.removeprefix("./").lower() in ("", "skill.md")
                if loads and (delivered is None or name in delivered):
                    roster.load(skill, announce=False)
                else:
                    roster.touch(name)

    def _browse(self, action: str, arguments: Mapping[str, Any], delivered: set[str] | None) -> Result:
        if action in ("load", "read"):
            delivered = set() if delivered is None else delivered
            return browsing.load_or_read(self._roster, arguments, delivered, file_required=action == "read")
        return (browsing.list_page if action == "list" else browsing.search)(self._roster, arguments)

    def _loaded_name(self, arguments: Mapping[str, Any]) -> str:
        skill = browsing.skill_named(self._roster, text_argument(arguments, "skill", "name"))
        return skill.alias or skill.name

    def _ready(self, name: str) -> Loaded:
        loaded = self._roster.loaded.get(name)
        if loaded and not loaded.waiting:
            return loaded
        if not self._roster.selection.find(name):
            raise ToolError(f"The skill {quoted(name)} is no longer available.")
        state = "has changed" if loaded else "is not loaded"
        raise ToolError(f"The skill {quoted(name)} {state}. Call {self._options.style.load_call(name)} first.")

    async def _skill_tool(
        self, name: str, tool: str, arguments: dict[str, Any], call: ToolCall, driver: Driver, approved: bool | None
    ) -> Result:
        loaded = self._ready(name)
        bound, skill = loaded.tools.get(tool), loaded.bundle.skill
        if bound is None:
            hint = suggestion(tool, loaded.tools) if loaded.bundle.trusted else " Its code is withheld until trusted."
            raise ToolError(f"The skill {quoted(name)} has no tool {quoted(tool)}.{hint}")
        values = bound.validate(arguments)
        context = ToolContext(deps=self._options.deps, skill=skill, call_id=call.id) if bound.context_names else None
        positional, keywords = bound.arrange(values, context)
        return await self._perform(loaded, bound.tool, values, driver, approved, bound.function, positional, keywords)

    async def _script(self, arguments: Mapping[str, Any], driver: Driver, approved: bool | None) -> Result:
        loaded = self._ready(self._loaded_name(arguments))
        runnable, run = loaded.bundle.runnable, self._options.scripts
        assert run
        if runnable is None:
            raise ToolError(f"The scripts of {quoted(loaded.name)} are withheld until the user trusts the skill.")
        script = await driver.run(runnable.find, text_argument(arguments, "script", "path"))
        if script not in loaded.bundle.scripts:
            raise ToolError(f"{quoted(script)} is not a script.{suggestion(script, loaded.bundle.scripts)}")
        args = arguments.get("args") or []
        if not isinstance(args, list) or not all(type(arg) in (str, int, float) for arg in args):
            raise ToolError('Invalid arguments. args must be a list of text, such as ["--out", "a b.txt"].')
        values = {"script": script, "args": [str(arg) for arg in args]}
        tool = Tool(name=self._options.style.tool("script"), handler=run)
        return await self._perform(loaded, tool, values, driver, approved, run, [runnable, *values.values()], {})

    async def _perform(
        self,
        loaded: Loaded,
        tool: Tool,
        values: dict[str, Any],
        driver: Driver,
        approved: bool | None,
        function: Callable[..., Any],
        positional: list[Any],
        keywords: dict[str, Any],
    ) -> Result:
        if not approved:
            approve = self._options.approve
            answer = await driver.run(approve, loaded.bundle.skill, tool, dict(values)) if approve else None
            if answer is None and tool.approval:
                return _NEEDS_APPROVAL
            if answer is not None and answer is not True:
                return _DECLINED
        if approved is None:
            return _CLEARED
        self._roster.touch(loaded.name)
        started, failed = time.perf_counter(), True
        try:
            result = results.from_value(await driver.run(function, *positional, **keywords))
            failed = result.is_error
            return result
        finally:
            seconds = time.perf_counter() - started
            self._roster.emit(
                "call", skill=loaded.name, tool=tool.name, is_error=failed, seconds=seconds, arguments=values
            )

    async def _foreign(self, call: ToolCall, driver: Driver, fallback: Fallback | None) -> Result:
        """A name that is not ours: the host's own tool, a tool of a skill that is not loaded, or a mistake."""
        reserved = self._options.reserved
        if fallback is None or (reserved and call.name not in reserved):
            if hint := await driver.run(self._where_is, call.name):
                raise ToolError(hint)
            if fallback is None:
                near = suggestion(call.name, [*self._builtins, *self._roster.tool_names, *reserved])
                raise ToolError(f"There is no tool {quoted(call.name)}.{near}")
        try:
            arguments = _parsed(call.arguments) if type(call.arguments) is str else call.arguments or {}
            return results.from_value(await driver.run(fallback, call.name, arguments))
        except Exception as error:
            if call.name not in reserved and (hint := await driver.run(self._where_is, call.name)):
                raise ToolError(hint) from error
            raise

    def _where_is(self, tool: str) -> str | None:
        roster, style = self._roster, self._options.style
        selection = roster.selection

        def owners() -> dict[str, str]:
            skills = opening.offered(selection)[:_SEARCHED_FOR_TOOL][::-1]
            return {name: skill.name for skill in skills for name in selection.bundles(skill).declared_tools(skill)}

        loaded = next((s for s in list(roster.loaded.values()) if tool in s.tools), None)
        if loaded and self._options.dispatch:
            return f"Call it as {style.tool('dispatch')}(skill={quoted(loaded.name)}, tool={quoted(tool)}, arguments)."
        owner = selection.derived("tool owners", owners).get(tool)
        if owner in roster.loaded:
            return f"The tool {quoted(tool)} of the skill {quoted(owner)} is unavailable; the skill's text says why."
        return owner and f"{quoted(tool)} belongs to the skill {quoted(owner)}. Call {style.load_call(owner)} first."


def _parsed(arguments: Any) -> dict[str, Any]:
    if type(arguments) is dict:
        return arguments
    if isinstance(arguments, str | bytes):
        try:
            arguments = json.loads(arguments) if arguments.strip() else None
        except (ValueError, RecursionError) as error:
            raise ToolError(f"The arguments are not valid JSON: {error}.") from None
    if arguments is None or isinstance(arguments, Mapping):
        return dict(arguments or {})
    raise ToolError("The arguments must be a JSON object.")
