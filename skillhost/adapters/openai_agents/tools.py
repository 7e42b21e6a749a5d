"""The session's tools in the SDK's type, and the approval of their calls."""

import json
from typing import Any, NamedTuple, Protocol

from agents import Agent, FunctionTool, RunContextWrapper, ToolOutputFileContent, ToolOutputImage, ToolOutputText
from agents.tool_context import ToolContext

from skillhost.adapters.kit import Conversation
from skillhost.adapters.kit.conversation import CODE_CHANGED
from skillhost.adapters.kit.storage import PausedCalls, Store
from skillhost.adapters.openai_agents.record import ASKED, RunRecord
from skillhost.errors import CodeChangedError
from skillhost.formats.codec import data_url
from skillhost.session.session import Session
from skillhost.tools import Media, Result, ToolCall, ToolSpec

_ALWAYS_APPROVED = "skillhost_approved"
_ALWAYS_OUTDATED = Result(
    text=(
        "Error: this call has not run. The tool's code has changed since it was approved, and this run cannot ask for "
        "approval again. Do not repeat the call; tell the user."
    ),
    is_error=True,
)


class Run(Protocol):
    """What a tool needs of the run that offers it."""

    @property
    def agent(self) -> Agent[Any]: ...
    @property
    def request(self) -> Conversation[Any]: ...
    @property
    def session(self) -> Session: ...
    def store(self, context: RunContextWrapper[Any]) -> Store: ...
    async def resume(self, context: RunContextWrapper[Any]) -> Conversation[Any]: ...
    async def stamped(self, text: str, call: ToolCall) -> str: ...


class _Check(NamedTuple):
    """What was found when the SDK asked whether a call needs approval."""

    session: Session
    obstacle: Result | None
    """The result that stops the call, or None if it may run."""


class _Approval(NamedTuple):
    """An approval, with the code that it is for if that is known."""

    code_digest: str | None


class SkillTool(FunctionTool):
    """One of the session's tools, for one step."""

    run: Run

    @classmethod
    def of(cls, run: Run, spec: ToolSpec) -> "SkillTool":
        calls = _Calls(run, spec.name)
        tool = cls(
            name=spec.name,
            description=spec.description,
            params_json_schema=dict(spec.parameters),
            strict_json_schema=False,  # strict would make every optional parameter required
            # With a callback, the SDK also pauses the run for arguments that it cannot parse.
            needs_approval=calls.needs_approval if run.session.may_need_approval(spec.name) else False,
            on_invoke_tool=calls.invoke,
        )
        tool.run = run
        return tool


class _Calls:
    """The calls of one tool in one step."""

    def __init__(self, run: Run, name: str) -> None:
        self._run = run
        self._name = name
        self._is_dispatcher = name.endswith("call_skill_tool")
        self._checks: dict[str, _Check] = {}

    async def needs_approval(self, context: RunContextWrapper[Any], arguments: dict[str, Any], id: str) -> bool:
        conversation = await self._run.resume(context)
        obstacle = await conversation.session.acheck(self._name, arguments, id=id)
        obstacle = obstacle and conversation.track_pause(id, obstacle)
        self._checks[id] = _Check(conversation.session, obstacle)
        needed = bool(obstacle and obstacle.needs_approval)
        if needed and context.is_tool_approved(self._name, id) is None:
            record = RunRecord(context, self._run.agent)
            record[ASKED] = {**(record.get(ASKED) or {}), id: self._always_key(arguments)}
        return needed

    async def invoke(self, context: ToolContext[Any], arguments: str) -> Any:
        conversation = await self._run.resume(context)
        result = await self._call(conversation.session, context, arguments)
        PausedCalls(self._run.store(context)).remove(context.tool_call_id)
        conversation.record(self._name, arguments, context.tool_call_id, result)
        result = await conversation.alimit_media(result)
        call = ToolCall(name=self._name, arguments=arguments, id=context.tool_call_id)
        text = await self._run.stamped(result.text, call)
        return [ToolOutputText(text=text), *map(_output, result.parts)] if result.parts else text

    async def _call(self, session: Session, context: ToolContext[Any], arguments: str) -> Result:
        id = context.tool_call_id
        check = self._checks.get(id)
        if check and check.obstacle is None:
            # It runs in the session that checked it, which knows the version of the code that may run.
            result = await check.session.acall(self._name, arguments, True, id=id)
            return CODE_CHANGED if result.needs_approval else result
        if check and check.obstacle and not check.obstacle.needs_approval:
            result = check.obstacle
        else:
            approval = self._approval_for(context, id, arguments)
            code_digest = approval.code_digest if approval else None
            result = await session.acall(self._name, arguments, approval is not None, id=id, code_digest=code_digest)
        if result is CODE_CHANGED or (result.needs_approval and isinstance(result.exception, CodeChangedError)):
            return _ALWAYS_OUTDATED if self._is_always_approved(context) else CODE_CHANGED
        return result

    def _approval_for(self, context: RunContextWrapper[Any], id: str, arguments: str) -> _Approval | None:
        """The approval that covers a call, if there is one.

        The SDK's `always_approve` covers a name, which for the dispatcher would mean every tool, and any later code.
        Here it covers the one tool and the code that were asked about.
        """
        if context.is_tool_approved(self._name, id) is not True:
            return None
        try:
            key = self._always_key(json.loads(arguments) if self._is_dispatcher else {})
        except (ValueError, AttributeError):
            return None
        record = RunRecord(context, self._run.agent)
        asked = record.get(ASKED) or {}
        always = self._is_always_approved(context)
        # Where several tools paused together, the SDK does not say which of them the "always" was for.
        ambiguous = always and self._is_dispatcher and len(set(asked.values())) > 1
        code_digest = PausedCalls(self._run.store(context)).code_of(id)
        if id in asked and not ambiguous:
            if always:
                record[key] = code_digest or True
            return _Approval(code_digest)
        if approved_code := record.get(key):
            return _Approval(None if approved_code is True else approved_code)
        # The host approved the tool before anyone was asked.
        return None if self._is_dispatcher else _Approval(code_digest)

    def _is_always_approved(self, context: RunContextWrapper[Any]) -> bool:
        return context.is_tool_approved(self._name, ASKED) is True  # no call has that id

    def _always_key(self, arguments: dict[str, Any]) -> str:
        """The key in the run's record under which an "always" for this call's tool is kept."""
        if not self._is_dispatcher:
            return f"{_ALWAYS_APPROVED}/{self._name}"
        return f"{_ALWAYS_APPROVED}/{json.dumps([arguments.get(key) for key in ('skill', 'name', 'tool')])}"


def _output(media: Media) -> ToolOutputImage | ToolOutputFileContent:
    if media.media_type.startswith("image/"):
        return ToolOutputImage(image_url=data_url(media))
    return ToolOutputFileContent(file_data=data_url(media), filename=media.name)
