"""LangChain and deepagents: `create_agent(model, middleware=[SkillhostMiddleware(resolver)])`."""

from collections import ChainMap
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import fields, replace
from typing import Annotated, Any, NotRequired, Self, Unpack, cast

from langchain.agents.middleware.types import (
    AgentMiddleware,
    AgentState,
    ExtendedModelResponse,
    ModelRequest,
    ModelResponse,
    PrivateStateAttr,
)
from langchain.agents.structured_output import ToolStrategy
from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, SystemMessage, ToolCall, ToolMessage
from langchain_core.tools import BaseTool
from langchain_core.tools import tool as make_tool
from langchain_core.utils.function_calling import convert_to_openai_function
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command, interrupt

from skillhost import tools
from skillhost.adapters.kit import (
    DECLINED,
    AdapterOptions,
    Conversation,
    Dialect,
    FrameworkTool,
    OutgoingRequest,
    Skills,
    SkillSource,
    content_with,
    from_strict_arguments,
    has_class_named,
    joined,
    media_after_results,
    off_loop,
    strict_parameters,
)
from skillhost.adapters.kit.dialect import SEPARATOR
from skillhost.adapters.kit.models import format_of
from skillhost.adapters.kit.storage import PAUSED
from skillhost.formats.codec import decoded, encoded

__all__ = ["SkillhostMiddleware"]

_Answer = ToolMessage | Command[Any]
_Updates = dict[str, Any]

_STRICT = "skillhost_strict"
"""Whether the last request's tools were bound strictly."""


def _add_or_clear(calls: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    return calls | new if new else {}


class _State(AgentState[Any]):
    """The graph's state, with the private keys that hold the conversation."""

    skillhost_opening: NotRequired[Annotated[str, PrivateStateAttr]]
    skillhost_session: NotRequired[Annotated[str, PrivateStateAttr]]
    skillhost_strict: NotRequired[Annotated[bool, PrivateStateAttr]]
    skillhost_calls: NotRequired[Annotated[dict[str, Any], PrivateStateAttr, _add_or_clear]]


class _Skills(Skills):
    """Takes LangChain's tools and plain functions among the `host_tools`."""

    def adopt(self, given: Any) -> FrameworkTool:
        if not (isinstance(given, BaseTool) or callable(given)):
            return super().adopt(given)
        tool = given if isinstance(given, BaseTool) else make_tool(given)
        parameters = convert_to_openai_function(tool)["parameters"]
        return FrameworkTool(tools.ToolSpec(name=tool.name, description=tool.description, parameters=parameters), tool)


class SkillhostMiddleware(AgentMiddleware[_State, Any]):
    """Gives a LangChain or deepagents agent skills.

    A conversation's state is kept in private keys of the graph's state, and `deps` is `Runtime.context`. The middleware
    may be anywhere in the list: it adapts when later middleware edits the messages or picks another model.

    Args:
        resolver: A resolver, a function from `deps` to a resolver, or the child session that `delegate` gets.
        **options: `commands`, and the options of `Resolver.session` other than `format`, `deps` and `state`.
    """

    state_schema = _State

    def __init__(self, resolver: SkillSource, **options: Unpack[AdapterOptions]) -> None:
        self._skills = _Skills(resolver, **options)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ExtendedModelResponse[Any]:
        turn = _Turn(self._skills, request)
        turn.add_skills(OutgoingRequest(**turn.step_arguments()))
        return turn.end(handler(turn.request))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ExtendedModelResponse[Any]:
        turn = _Turn(self._skills, request)
        await off_loop(turn.add_skills, await OutgoingRequest.start(**turn.step_arguments()))
        return turn.end(await handler(turn.request))

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], _Answer]) -> _Answer:
        return handler(request if request.tool else self._with_tool(request))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[_Answer]]
    ) -> _Answer:
        return await handler(request if request.tool else await off_loop(self._with_tool, request))

    def _with_tool(self, request: ToolCallRequest) -> ToolCallRequest:
        """Give a call of ours a tool object, so that other middleware and callbacks treat it like any other."""
        updates: _Updates = {}
        call = request.tool_call
        store = ChainMap(updates, request.state)
        deps = request.runtime.context
        conversation = Conversation.for_call(self._skills, store, deps, _DIALECT, store["messages"])
        if own := conversation.framework_tools().get(call["name"]):
            return request.override(tool=own)
        if not conversation.session.handles(call["name"]):
            return request
        pending = _PendingCall(conversation, call, updates, store.get(_STRICT, False))
        return request.override(tool=_SkillTool(name=call["name"], description="", args_schema={}, pending=pending))


class _Turn:
    """One call of the model, from our position in the chain of middleware to the end of it."""

    _step: OutgoingRequest[AnyMessage]

    def __init__(self, skills: Skills, request: ModelRequest[Any], replacing: "_Turn | None" = None) -> None:
        self._skills = skills
        self._used: list[_Turn] = replacing._used if replacing else []
        """This turn and those made for other models, in the order of their requests. The last one was answered."""
        self._messages = request.messages
        self._model = _describe(request.model)
        self._is_strict = _binds_strictly(request)
        self._replacing = replacing
        self._updates: _Updates = {}
        self.request = request
        adopted = {id(own.tool) for own in skills.framework_tools.values()} if replacing else set()
        self._agent_tools = [
            tool for tool in request.tools if not (isinstance(tool, _SkillTool) or id(tool) in adopted)
        ]

    def step_arguments(self) -> dict[str, Any]:
        """The arguments for making the `OutgoingRequest` that `add_skills` takes."""
        history = self.request.state["messages"]
        return {
            "skills": self._skills,
            "store": ChainMap(self._updates, cast(_Updates, self.request.state)),
            "deps": self.request.runtime.context,
            "dialect": _DIALECT,
            "model": self._model,
            "agent_tools": list(filter(None, map(_name, self._agent_tools))),
            "history": history,
            "typed": _DIALECT.typed(history[-1]) if history else "",
            "replacing": self._replacing._step if self._replacing else None,
        }

    def add_skills(self, step: OutgoingRequest[AnyMessage]) -> None:
        request = self.request
        self._step = step
        if self._is_strict != request.state.get(_STRICT, False):
            self._updates[_STRICT] = self._is_strict
        messages = step.complete(request.messages)
        offered: list[Any] = list(self._agent_tools)
        for spec in step.session.tool_specs():
            schema = strict_parameters(spec.parameters) if self._is_strict else dict(spec.parameters)
            offered.append(_SkillTool(name=spec.name, description=spec.description, args_schema=schema))
        if not step.dispatches:
            offered += step.framework_tools().values()
        written = self._replacing._step.session.instructions() if self._replacing else ""
        system = _with_instructions(request.system_message, step.session.instructions(), written)
        self.request = self._pass_on(request, messages, system_message=system, tools=offered)

    def follow(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        """Adapt a request to which later middleware has given other messages, another model or another format."""
        step = self._step
        if (
            format_of(_describe(request.model)) == format_of(self._model)
            and _binds_strictly(request) == self._is_strict
        ):
            return self._pass_on(request, step.amend(request.messages, self._messages))
        bare = _without(request.messages, step.notes)
        turn = _Turn(self._skills, replace(request, messages=bare), self)
        turn.add_skills(OutgoingRequest(**turn.step_arguments()))
        return turn.request

    def end(self, response: ModelResponse[Any]) -> ExtendedModelResponse[Any]:
        """Save the conversation, and make each dispatched call of one of LangChain's own tools a direct one."""
        answered = self._used[-1]
        answered._step.save()
        calls = (call for message in response.result if isinstance(message, AIMessage) for call in message.tool_calls)
        for call in calls:
            if direct := answered._step.direct_call(call["name"], call["args"]):
                call["name"] = direct.name
                call["args"] = direct.arguments
        return ExtendedModelResponse(response, Command(update=answered._updates) if answered._updates else None)

    def _pass_on(self, request: ModelRequest[Any], messages: list[AnyMessage], **changes: Any) -> ModelRequest[Any]:
        self._used.append(self)
        if _is_openai_compatible(request.model):
            messages = media_after_results(messages, lambda m: m.type == "tool", self._detach, AIMessage, _attach)
        values = {field.name: getattr(request, field.name) for field in fields(request)}
        values.update(changes, messages=messages)
        return _FollowedRequest(**values).followed_by(self)

    def _detach(self, result: AnyMessage) -> tuple[AnyMessage, list[Any]]:
        if isinstance(result.content, str) or not self._step.session.handles(result.name or ""):
            return result, []
        media = [block for block in result.content if isinstance(block, dict) and block["type"] in ("image", "file")]
        return result.model_copy(update={"content": str(result.text)}), media


class _FollowedRequest(ModelRequest[Any]):
    """A request that tells us when later middleware changes it, which middleware does through `override`."""

    _turn: _Turn | None = None

    def followed_by(self, turn: _Turn | None) -> Self:
        vars(self)["_turn"] = turn  # assignment to a request is deprecated
        return self

    def override(self, **changes: Any) -> ModelRequest[Any]:
        changed = cast(Self, super().override(**changes)).followed_by(self._turn)
        if self._turn and changes.keys() & {"messages", "model", "response_format"}:
            return self._turn.follow(changed)
        return changed


class _PendingCall:
    """A call that is on its way down the chain of middleware."""

    def __init__(
        self, conversation: Conversation[AnyMessage], call: ToolCall, updates: _Updates, was_strict: bool
    ) -> None:
        self._was_strict = was_strict
        self._conversation = conversation
        self._updates = updates
        self._name = call["name"]
        self._id = call["id"]

    def run(self, arguments: dict[str, Any]) -> _Answer:
        arguments = self._from_strict(arguments)
        result = self._conversation.call(self._name, arguments, self._id)
        if result.needs_approval:
            result = self._refusal(arguments) or self._conversation.call(self._name, arguments, self._id, True)
        return self._answer(result)

    async def arun(self, arguments: dict[str, Any]) -> _Answer:
        arguments = self._from_strict(arguments)
        result = await self._conversation.acall(self._name, arguments, self._id)
        if result.needs_approval:
            result = self._refusal(arguments) or await self._conversation.acall(self._name, arguments, self._id, True)
        return self._answer(result)

    def _from_strict(self, arguments: dict[str, Any]) -> dict[str, Any]:
        if not self._was_strict:
            return arguments
        specs = self._conversation.session.tool_specs()
        return from_strict_arguments(
            arguments, next((spec.parameters for spec in specs if spec.name == self._name), {})
        )

    def _refusal(self, arguments: dict[str, Any]) -> tools.Result | None:
        """Ask for approval, and return None if it is given.

        The interrupt has the shape of `HumanInTheLoopMiddleware`'s, so that the host's review screen serves both.
        """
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
        self._updates.pop(PAUSED, None)  # an interrupt resumes from its own checkpoint, which knows the code
        return Command(update={"messages": [message], **self._updates}) if self._updates else message


class _SkillTool(BaseTool):
    """One of the session's tools, in the framework's own type."""

    pending: _PendingCall | None = None
    """The call to run. None for an object that only declares the tool to the model."""

    def _run(self, /, **arguments: Any) -> _Answer:
        assert self.pending
        return self.pending.run(arguments)

    async def _arun(self, /, **arguments: Any) -> _Answer:
        assert self.pending
        return await self.pending.arun(arguments)


class _Messages(Dialect[AnyMessage]):
    """How to read and extend the framework's messages."""

    def texts(self, message: AnyMessage) -> list[str]:
        if message.type == "ai":
            return []
        text = message.content if isinstance(message.content, str) else str(message.text)
        return [message.tool_call_id, text] if message.type == "tool" else [text]

    def typed(self, message: AnyMessage) -> str:
        return str(message.text) if message.type == "human" else ""

    def calls(self, message: AnyMessage) -> Iterable[tools.ToolCall]:
        calls = message.tool_calls if isinstance(message, AIMessage) else ()
        return [tools.ToolCall(name=call["name"], arguments=call["args"], id=call["id"]) for call in calls]

    def extended(self, message: AnyMessage, text: str) -> AnyMessage | None:
        if message.type not in ("human", "tool"):
            return None
        return message.model_copy(update={"content": content_with(message.content, text)})

    def append(self, messages: list[AnyMessage], text: str) -> None:
        messages.append(HumanMessage(text))

    def attachments(self, message: AnyMessage) -> Iterable[bytes]:
        blocks: Iterable[Any] = () if isinstance(message.content, str) else message.content_blocks
        return [decoded(block.get("base64")) for block in blocks if block["type"] in ("image", "file")]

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


def _is_openai_compatible(model: object) -> bool:
    """Such a client leaves an image in a tool's result, and Chat Completions then refuses every later request."""
    return has_class_named(getattr(model, "bound", model), "BaseChatOpenAI")


def _binds_strictly(request: ModelRequest[Any]) -> bool:
    """LangChain binds tools strictly for OpenAI's structured output, which it uses unless told to use a tool."""
    is_structured = request.response_format is not None and not isinstance(request.response_format, ToolStrategy)
    return _is_openai_compatible(request.model) and (is_structured or bool(request.model_settings.get("strict")))


def _without(messages: list[AnyMessage], notes: list[str]) -> list[AnyMessage]:
    """The messages as they were before the notes were added."""
    bare = []
    for message in messages:
        if _DIALECT.typed(message) in notes:
            continue
        content = message.content
        for added in (SEPARATOR + note for note in notes):
            if isinstance(content, str):
                content = content.replace(added, "")
            else:
                content = [block for block in content if block != {"type": "text", "text": added}]
        bare.append(message if content == message.content else message.model_copy(update={"content": content}))
    return bare


def _attach(caption: str, media: list[Any]) -> AnyMessage:
    return HumanMessage([{"type": "text", "text": caption}, *media])


def _with_instructions(system: SystemMessage | None, instructions: str, written: str) -> SystemMessage | None:
    """The system message with our instructions, which replace any that were `written` for another model."""
    if instructions == written:
        return system
    if system and written:
        return system.model_copy(update={"content": _replaced(system.content, written, instructions)})
    if system is None:
        return SystemMessage(instructions)
    if isinstance(system.content, str):
        return system.model_copy(update={"content": joined(system.content, instructions)})
    return system.model_copy(update={"content": [*system.content, {"type": "text", "text": instructions}]})


def _replaced(content: Any, old: str, new: str) -> Any:
    if isinstance(content, list):
        return [_replaced(block, old, new) for block in content]
    if isinstance(content, dict):
        return {key: _replaced(value, old, new) for key, value in content.items()}
    return content.replace(old, new) if isinstance(content, str) else content


def _block(media: tools.Media) -> dict[str, Any]:
    block = {"base64": encoded(media), "mime_type": media.media_type}
    if media.media_type.startswith("image/"):
        return {**block, "type": "image"}
    return {**block, "type": "file", "filename": media.name}
