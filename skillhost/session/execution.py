"""A call of a skill's tool or script: checking its arguments, asking for approval, and running it."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import attrs

from skillhost._util.sync_async import BLOCKING, Driver
from skillhost._util.text import quoted, suggestion
from skillhost.activation import results
from skillhost.activation.activated import ActivatedSkill
from skillhost.errors import InvalidArgumentsError, ToolError, UnknownToolError, UntrustedCodeError
from skillhost.session.browsing import text_argument
from skillhost.session.loaded_skills import LoadedSkills, SessionSkill
from skillhost.tools import Result, Tool, ToolContext

if TYPE_CHECKING:
    from skillhost.session.options import RunScript

_NEEDS_APPROVAL = Result(
    text="This call needs a person's approval and has not run. Do not repeat it; say that it awaits approval.",
    is_error=True,
    needs_approval=True,
)
_DECLINED = Result(text="Error: this call was declined and has not run.", is_error=True)


@attrs.define
class Execution:
    """A call whose arguments have passed their check. Making one raises `ToolError` for a model's mistake."""

    roster: LoadedSkills
    skill: str
    bundle: ActivatedSkill
    tool: Tool
    arguments: dict[str, Any]
    """As `approve` and observers see them."""
    function: Callable[..., Any]
    positional: Sequence[Any]
    keywords: Mapping[str, Any]
    script: str | None = None

    @classmethod
    def of_tool(
        cls, roster: LoadedSkills, skill: str, tool: str, arguments: dict[str, Any], call_id: str | None
    ) -> "Execution":
        bundle = _ready(roster, skill).bundle
        bound = bundle.tools.get(tool)
        if bound is None or bundle.runnable is None:
            hint = suggestion(tool, bundle.tools) if bundle.trusted else " Its code is withheld until it is trusted."
            error = UnknownToolError if bundle.trusted else UntrustedCodeError
            raise error(f"The skill {quoted(skill)} has no tool {quoted(tool)}.{hint}")
        values, context = bound.validate(arguments), None
        if bound.context_names:
            context = ToolContext(deps=roster.options.deps, skill=bundle.runnable, call_id=call_id)
        return cls(roster, skill, bundle, bound.tool, values, bound.function, *bound.arrange(values, context))

    @classmethod
    def of_script(cls, roster: LoadedSkills, skill: str, arguments: Mapping[str, Any], run: "RunScript") -> "Execution":
        """Lists the skill's files, and so may block."""
        bundle = _ready(roster, skill).bundle
        if bundle.runnable is None:
            raise UntrustedCodeError(f"The scripts of {quoted(skill)} are withheld until the user trusts the skill.")
        script = bundle.runnable.find(text_argument(arguments, "script", "path"))
        if script not in bundle.scripts:
            raise UnknownToolError(f"{quoted(script)} is not a script.{suggestion(script, bundle.scripts)}")
        given = arguments.get("args") or []
        if not isinstance(given, list | tuple) or not all(type(arg) in (str, int, float) for arg in given):
            raise InvalidArgumentsError('Invalid arguments. args must be a list of text, such as ["--out", "a b.txt"].')
        args = [str(arg) for arg in given]
        tool = Tool(name=roster.options.style.tool("script"), handler=run)
        values = {"script": script, "args": args}
        return cls(roster, skill, bundle, tool, values, run, (bundle.runnable, script, args), {}, script)

    async def refusal(self, driver: Driver) -> Result | None:
        """The result of a call that lacks a yes, or None if it may run."""
        approve, answer = self.roster.options.approve, None
        if approve:
            answer = await driver.run(approve, self.bundle.skill, self.tool, dict(self.arguments))
            # A person may have taken minutes.
            if self.roster.is_stale:
                await driver.run(self.roster.sync)
            if _ready(self.roster, self.skill).bundle is not self.bundle:
                raise ToolError(f"The skill {quoted(self.skill)} changed meanwhile, so the call has not run.")
        if answer is None:
            return _NEEDS_APPROVAL if self.tool.approval else None
        return None if answer is True else _DECLINED

    async def run(self, driver: Driver) -> Result:
        roster = self.roster
        if driver is BLOCKING and not self.script:
            driver = roster.blocking
        roster.touch(self.skill)
        started, failed = time.perf_counter(), True
        try:
            result = results.from_value(await driver.run(self.function, *self.positional, **self.keywords))
            failed = result.is_error
            return result
        finally:
            roster.emit(
                "call",
                skill=self.skill,
                tool=self.tool.name,
                resource=self.script,
                is_error=failed,
                seconds=time.perf_counter() - started,
                arguments=self.arguments,
            )


def _ready(roster: LoadedSkills, name: str) -> SessionSkill:
    loaded = roster.loaded.get(name)
    if loaded is None or loaded.waiting:
        if not roster.selection.find(name):
            raise ToolError(f"The skill {quoted(name)} is no longer available.")
        state = "has changed" if loaded else "is not loaded"
        raise ToolError(f"The skill {quoted(name)} {state}. Call {roster.options.style.load_call(name)} first.")
    if loaded.bundle.is_revoked():
        raise UntrustedCodeError(f"The code of the skill {quoted(name)} is withheld: the user no longer trusts it.")
    return loaded
