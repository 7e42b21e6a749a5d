"""A call of a skill's tool or script: checking its arguments, asking for approval, and running it."""

import functools
import time
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import attrs

from skillhost._util.callbacks import with_deps
from skillhost._util.sync_async import Driver
from skillhost._util.text import quoted, suggestion
from skillhost.activation import results
from skillhost.errors import (
    CodeChangedError,
    ToolError,
    UnknownToolError,
    UntrustedCodeError,
)
from skillhost.session.approvals import Approvals, Question
from skillhost.session.arguments import checked_arguments
from skillhost.session.drivers import Drivers
from skillhost.session.events import EventEmitter
from skillhost.session.loaded_skills import LoadedSkills, SessionSkill
from skillhost.session.settings import SessionSettings, TimeLimit
from skillhost.session.time_limits import run_limited
from skillhost.tools import Result, Tool, ToolContext

if TYPE_CHECKING:
    from skillhost.activation.binding import BoundTool

_DECLINED = Result(text="Error: this call was declined and has not run.", is_error=True)
_NEEDS_APPROVAL = "This call needs a person's approval and has not run. Do not repeat it; say that it awaits approval."


class Execution(NamedTuple):
    """A call of a tool or script whose arguments have passed their check."""

    skill: SessionSkill
    tool: Tool
    call_id: str | None
    given_arguments: Mapping[str, Any]
    """The arguments as the model sent them."""
    checked_arguments: dict[str, Any]
    """The arguments after conversion, as `approve` and observers see them."""
    function: Callable[..., Any]
    positional: Sequence[Any]
    keywords: Mapping[str, Any]
    script: str | None = None
    digest_on_disk: Callable[[], str] | None = None
    """For a script or command, a function that hashes its code as it is on disk now. None for a tool."""

    @property
    def target(self) -> str:
        """The tool's own name, or the script's path."""
        return self.script or self.tool.name


class Executor:
    """Runs one session's tools and scripts, in three steps.

    First a `plan_` method checks the call. Then `seek_approval` or `check_approval` decides whether it may run. Last,
    `run` runs it.
    """

    def __init__(
        self, loaded: LoadedSkills, approvals: Approvals, settings: SessionSettings, events: EventEmitter
    ) -> None:
        self._loaded = loaded
        self._approvals = approvals
        self._settings = settings
        self._events = events
        self._approve = settings.approve and with_deps(settings.approve, settings.deps)

    def plan_tool(self, skill_name: str, tool: str, arguments: dict[str, Any], call_id: str | None) -> Execution:
        """Check a call of a skill's tool. Raises `ToolError` for a model's mistake."""
        skill = self.usable_skill(skill_name)
        activated = skill.activated
        bound = activated.tools.get(tool) or skill.presentation.host_tools.get(tool)
        if bound is None:
            missing = f"The skill {quoted(skill_name)} has no tool {quoted(tool)}."
            if activated.trusted:
                raise UnknownToolError(missing + suggestion(tool, activated.tools))
            raise UntrustedCodeError(f"{missing} Its code is withheld until it is trusted.")
        return self._plan(skill, bound, arguments, call_id)

    def plan_host_tool(self, tool: str, arguments: dict[str, Any], call_id: str | None) -> Execution | None:
        """Check a call of a host tool, on behalf of a loaded skill that names it.

        Return None if no loaded skill does.
        """
        naming = [skill for skill in self._loaded.skills.values() if tool in skill.presentation.host_tools]
        if not naming:
            return None
        skill = self.usable_skill(min(naming, key=lambda skill: skill.outdated).name)
        return self._plan(skill, skill.presentation.host_tools[tool], arguments, call_id)

    def _plan(
        self, skill: SessionSkill, bound: "BoundTool", arguments: dict[str, Any], call_id: str | None
    ) -> Execution:
        checked = checked_arguments(bound, arguments)
        context = None
        if bound.context_names:
            owner = skill.activated.runnable or skill.activated.skill
            context = ToolContext(deps=self._settings.deps, skill=owner, call_id=call_id)
        positional, keywords = bound.arrange(checked, context)
        return Execution(skill, bound.tool, call_id, arguments, checked, bound.function, positional, keywords)

    async def seek_approval(self, execution: Execution, driver: Driver, *, runs_later: bool = False) -> Result | None:
        """For a call that is not yet approved, return the result that stops it, or None if it may run.

        `runs_later` says that the host will repeat the call with `approved=True`, which then covers only this code.
        """
        approvals = self._approvals
        approve = self._approve
        # A framework that resumes a paused call repeats it as unapproved, and the edited tool may not ask for approval.
        code_changed = approvals.may_repeat_saved_calls and approvals.code_differs_from_saved(
            execution.skill, execution.target
        )
        needs_approval = execution.tool.approval or code_changed
        if not (approve or needs_approval or runs_later):
            return None

        code_digest = await _code_digest(execution, driver)
        answer = None
        if approve:
            skill = execution.skill.activated.skill
            arguments = dict(execution.checked_arguments)
            answer = await driver.run(approve, skill, execution.tool, arguments)
            await self._require_unchanged(execution, code_digest, driver)  # a person may have taken minutes
        may_run = answer is True or (answer is None and not needs_approval)
        if runs_later or not may_run:
            approvals.record(self._question(execution, code_digest))
        if may_run:
            return None
        if answer is not None:
            return _DECLINED
        return _approval_request(execution, code_digest, code_changed=code_changed)

    async def check_approval(self, execution: Execution, approved_code: str | None, driver: Driver) -> Result | None:
        """For an approved call, return None, or a new request for approval if the approval was for other code."""
        approvals = self._approvals
        accepted = None
        if approved_code is not None or approvals.has_asked_about(execution.skill.name, execution.target):
            call = self._question(execution, await _code_digest(execution, driver))
            accepted = approvals.accept_approval(call, approved_code)
        if accepted is None:
            accepted = not approvals.code_differs_from_saved(execution.skill, execution.target)
        if accepted:
            return None
        code_digest = await _code_digest(execution, driver)
        approvals.record(self._question(execution, code_digest))
        return _approval_request(execution, code_digest, code_changed=True)

    async def run(self, execution: Execution, drivers: Drivers) -> Result:
        """Run the tool or script within its time limit. Raises what it raises."""
        driver = drivers.tools
        if execution.digest_on_disk:
            driver = drivers.general
            await driver.run(self._validate_files, execution.skill.name)
        elif (runnable := execution.skill.activated.runnable) and runnable.copied_from:
            from skillhost.activation import private_copy

            if private_copy.is_due_for_a_check(runnable):  # asking first spares most async calls a thread
                await drivers.general.run(private_copy.restore, runnable)
        self._loaded.mark_used(execution.skill.name)
        function = functools.partial(execution.function, *execution.positional, **execution.keywords)
        owner = (self._settings.tenant, execution.skill.name, execution.tool.name)
        started = time.perf_counter()
        try:
            result = results.from_value(await run_limited(function, self._time_limit(execution), owner, driver))
        except BaseException as error:
            self._report_call(execution, started, Result(text="", is_error=True), reason=type(error).__name__)
            raise
        self._report_call(execution, started, result)
        return result

    def _report_call(self, execution: Execution, started: float, result: Result, reason: str | None = None) -> None:
        if self._events.is_observed:
            outcome = {"is_error": result.is_error, "files": result.files, "size": len(result.text), "reason": reason}
            self._report("call", execution, seconds=time.perf_counter() - started, **outcome)

    def report_refusal(self, execution: Execution, refusal: Result) -> None:
        """Tell observers that a call was declined, or needs approval."""
        self._report("refuse", execution, is_error=True, reason="approval" if refusal.needs_approval else "declined")

    def _report(self, kind: str, execution: Execution, **fields: Any) -> None:
        """Send observers an event about a call."""
        self._events.emit(
            kind,
            skill=execution.skill.name,
            tool=execution.tool.name,
            call_id=execution.call_id,
            resource=execution.script,
            arguments=execution.checked_arguments,
            **fields,
        )

    def _time_limit(self, execution: Execution) -> TimeLimit:
        if execution.tool.timeout:
            return TimeLimit(execution.tool.timeout)
        if execution.digest_on_disk and self._settings.time_limit.is_default:
            return TimeLimit(None)  # a runner has a limit of its own, which may be longer
        return self._settings.time_limit

    def _validate_files(self, skill_name: str) -> None:
        """Validate the skill again, since a script runs from disk, where it may have been edited."""
        visible = self._loaded.visible
        with visible.validated(visible.get(skill_name)):
            pass

    def _question(self, execution: Execution, code_digest: str) -> Question:
        return Question(
            skill=execution.skill.name,
            tool=execution.target,
            arguments_hash=self._approvals.hash_arguments(execution.given_arguments),
            call_id=str(execution.call_id or ""),
            code_digest=code_digest,
        )

    async def _require_unchanged(self, execution: Execution, code_digest: str, driver: Driver) -> None:
        if self._loaded.is_behind_library:
            await driver.run(self._loaded.follow_refresh)
        name = execution.skill.name
        replaced = self.usable_skill(name).activated is not execution.skill.activated
        if replaced or await _code_digest(execution, driver) != code_digest:
            raise CodeChangedError(f"The skill {quoted(name)} changed in the meantime, so the call has not run.")

    def usable_skill(self, name: str) -> SessionSkill:
        """The loaded skill of this name. Raises `ToolError` unless it is current and has not lost its trust."""
        skill = self._loaded.skills.get(name)
        if skill is None or skill.outdated:
            if not self._loaded.visible.find(name):
                raise ToolError(f"The skill {quoted(name)} is no longer available.")
            reason = "has changed" if skill else "is not loaded"
            raise ToolError(f"The skill {quoted(name)} {reason}. Call {self._settings.style.load_call(name)} first.")
        if skill.activated.is_revoked():
            raise UntrustedCodeError(f"The code of the skill {quoted(name)} is withheld: the user no longer trusts it.")
        return skill


def _approval_request(execution: Execution, code_digest: str, *, code_changed: bool) -> Result:
    result = Result(text=_NEEDS_APPROVAL, is_error=True, needs_approval=True, code_digest=code_digest)
    if not code_changed:
        return result
    error = CodeChangedError(
        f"The code of the skill {quoted(execution.skill.name)} has changed, and no earlier approval covers it."
    )
    return attrs.evolve(result, text=f"{error} {result.text}", exception=error)


async def _code_digest(execution: Execution, driver: Driver) -> str:
    """A hash of the code that would run now: a tool's as it was imported, or a script's as it is on disk."""
    if not execution.digest_on_disk:
        return execution.skill.activated.code_digest
    digest: str = await driver.run(execution.digest_on_disk)
    return digest
