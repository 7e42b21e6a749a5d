"""LangChain and deepagents: `create_agent(model, middleware=[SkillhostMiddleware(resolver)])`."""

import asyncio
from collections import ChainMap
from collections.abc import Awaitable, Callable, Iterable
from typing import Annotated, Any, NotRequired, Unpack, cast

from langchain.agents.middleware.types import (
    AgentMiddleware,
    AgentState,
    ExtendedModelResponse,
    ModelRequest,
    ModelResponse,
    PrivateStateAttr,
)
from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, SystemMessage, ToolCall, ToolMessage
from langchain_core.tools import BaseTool
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command, interrupt

from skillhost import tools
from skillhost.adapters.conversation import DECLINED, Conversation, Options, Resolvers, Skills, Step, after
from skillhost.adapters.transcript import Dialect
from skillhost.formats.codec import encoded

__all__ = ["SkillhostMiddleware"]

_Answer = ToolMessage | Command[Any]
_Updates = dict[str, Any]


def _add_or_clear(calls: dict[str, bool], new: dict[str, bool]) -> dict[str, bool]:
    return calls | new if new else {}


class _State(AgentState[Any]):
    skillhost_opening: NotRequired[Annotated[str, PrivateStateAttr]]
    skillhost_session: NotRequired[Annotated[str, PrivateStateAttr]]
    skillhost_calls: NotRequired[Annotated[dict[str, bool], PrivateStateAttr, _add_or_clear]]


class SkillhostMiddleware(AgentMiddleware[_State, Any]):
    """List it after any middleware that edits the messages or picks the model, so that it sees the result."""

    state_schema = _State

    def __init__(self, resolver: Resolvers, **options: Unpack[Options]) -> None:
        self._skills = Skills(resolver, **options)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ExtendedModelResponse[Any]:
        request, updates = self._with_skills(request)
        return ExtendedModelResponse(handler(request), Command(update=updates) if updates else None)

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ExtendedModelResponse[Any]:
        request, updates = await asyncio.to_thread(self._with_skills, request)
        return ExtendedModelResponse(await handler(request), Command(update=updates) if updates else None)

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], _Answer]) -> _Answer:
        return handler(request if request.tool else self._with_tool(request))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[_Answer]]
    ) -> _Answer:
        return await handler(request if request.tool else await asyncio.to_thread(self._with_tool, request))

    def _with_skills(self, request: ModelRequest[Any]) -> tuple[ModelRequest[Any], _Updates]:
        updates: _Updates = {}
        history = request.state["messages"]
        step = Step(
            self._skills,
            ChainMap(updates, cast(_Updates, request.state)),
            request.runtime.context,
            dialect=_DIALECT,
            model=_describe(request.model),
            host_tools=filter(None, map(_name, request.tools)),
            history=history,
            typed=_DIALECT.typed(history[-1]) if history else "",
        )
        messages = step.complete(request.messages)
        step.save()
        offered = [
            _SkillTool(name=spec.name, description=spec.description, args_schema=dict(spec.parameters))
            for spec in step.session.tool_specs()
        ]
        system = _extended(request.system_message, step.session.instructions())
        return request.override(system_message=system, messages=messages, tools=[*request.tools, *offered]), updates

    def _with_tool(self, request: ToolCallRequest) -> ToolCallRequest:
        """The call goes on down the chain with a tool, so other middleware and callbacks treat it like any other."""
        updates: _Updates = {}
        call = request.tool_call
        store, deps = ChainMap(updates, request.state), request.runtime.context
        conversation = Conversation.for_call(self._skills, store, deps, _DIALECT, store["messages"])
        if not conversation.session.handles(call["name"]):
            return request
        pending = _PendingCall(conversation, call, updates)
        return request.override(tool=_SkillTool(name=call["name"], description="", args_schema={}, pending=pending))


class _PendingCall:
    def __init__(self, conversation: Conversation, call: ToolCall, updates: _Updates) -> None:
        self._conversation, self._updates = conversation, updates
        self._name, self._id = call["name"], call["id"]

    def run(self, arguments: dict[str, Any]) -> _Answer:
        result = self._conversation.call(self._name, arguments, self._id)
        if result.needs_approval:
            result = self._refusal(arguments) or self._conversation.call(self._name, arguments, self._id, True)
        return self._answer(result)

    async def arun(self, arguments: dict[str, Any]) -> _Answer:
        result = await self._conversation.acall(self._name, arguments, self._id)
        if result.needs_approval:
            result = self._refusal(arguments) or await self._conversation.acall(self._name, arguments, self._id, True)
        return self._answer(result)

    def _refusal(self, arguments: dict[str, Any]) -> tools.Result | None:
        """Asks in the shape of `HumanInTheLoopMiddleware`, so that the host's review screen serves both."""
        action = {"name": self._name, "args": arguments, "description": "A skill's tool needs approval."}
        review = {"action_name": self._name, "allowed_decisions": ["approve", "reject"]}
        match interrupt({"action_requests": [action], "review_configs": [review]}):
            case {"decisions": [{"type": "approve"}]}:
                return None
            case {"decisions": [{"message": str(reason)}]}:
                return tools.Result(text=f"{DECLINED.text} Their reason: {reason}", is_error=True)
        return DECLINED

    def _answer(self, result: tools.Result) -> _Answer:
        message = ToolMessage(
            [{"type": "text", "text": result.text}, *map(_block, result.parts)] if result.parts else result.text,
            name=self._name,
            tool_call_id=self._id,
            status="error" if result.is_error else "success",
        )
        return Command(update={"messages": [message], **self._updates}) if self._updates else message


class _SkillTool(BaseTool):
    pending: _PendingCall | None = None
    """None while the tool is only on offer."""

    def _run(self, /, **arguments: Any) -> _Answer:
        assert self.pending
        return self.pending.run(arguments)

    async def _arun(self, /, **arguments: Any) -> _Answer:
        assert self.pending
        return await self.pending.arun(arguments)


class _Messages(Dialect[AnyMessage]):
    def texts(self, message: AnyMessage) -> list[str]:
        if message.type == "ai":
            return []
        text = message.content if isinstance(message.content, str) else str(message.text)
        return [message.tool_call_id, text] if message.type == "tool" else [text]

    def typed(self, message: AnyMessage) -> str:
        return str(message.text) if message.type == "human" else ""

    def calls(self, message: AnyMessage) -> Iterable[tools.ToolCall]:
        calls = message.tool_calls if isinstance(message, AIMessage) else ()
        return [tools.ToolCall(name=call["name"], arguments=call["args"]) for call in calls]

    def append(self, messages: list[AnyMessage], text: str) -> None:
        messages.append(HumanMessage(text))

    def ends_context(self, message: AnyMessage) -> bool:
        blocks = () if isinstance(message.content, str) else message.content
        # With standard content blocks, a provider's own block is wrapped in "value".
        return any(isinstance(b, dict) and "compaction" in (b.get("type"), _wrapped_type(b)) for b in blocks)


_DIALECT = _Messages()


def _wrapped_type(block: dict[str, Any]) -> object:
    return block["value"].get("type") if block.get("type") == "non_standard" else None


def _describe(model: object) -> str:
    model = getattr(model, "bound", model)
    return " ".join([type(model).__name__, *(str(getattr(model, a, "")) for a in ("model", "model_name", "model_id"))])


def _name(tool: BaseTool | dict[str, Any]) -> str | None:
    return tool.get("function", tool).get("name") if isinstance(tool, dict) else tool.name


def _extended(system: SystemMessage | None, instructions: str) -> SystemMessage | None:
    if not instructions:
        return system
    if system is None:
        return SystemMessage(instructions)
    if isinstance(system.content, str):
        return system.model_copy(update={"content": after(system.content, instructions)})
    return system.model_copy(update={"content": [*system.content, {"type": "text", "text": instructions}]})


def _block(media: tools.Media) -> dict[str, Any]:
    block = {"base64": encoded(media), "mime_type": media.media_type}
    return block | (
        {"type": "image"} if media.media_type.startswith("image/") else {"type": "file", "filename": media.name}
    )
