"""Microsoft Agent Framework: `Agent(client, context_providers=[SkillhostProvider(resolver)])`."""

import copy
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from typing import Any, TypeVar, Unpack

from agent_framework import (
    AgentSession,
    ChatContext,
    ChatMiddleware,
    ChatResponse,
    ChatResponseUpdate,
    Content,
    ContextProvider,
    FunctionInvocationContext,
    FunctionMiddleware,
    FunctionTool,
    Message,
    MiddlewareTermination,
    ResponseStream,
    SessionContext,
    apply_compaction,
    normalize_tools,
)

from skillhost.adapters.kit import (
    AdapterOptions,
    Conversation,
    Dialect,
    FrameworkTool,
    OutgoingRequest,
    Skills,
    SkillSource,
    has_class_named,
    joined,
    media_after_results,
    off_loop,
)
from skillhost.adapters.kit.storage import SESSION
from skillhost.formats.codec import decoded
from skillhost.tools import ToolCall, ToolSpec

__all__ = ["SkillhostProvider"]

_T = TypeVar("_T")
_Next = Callable[[], Awaitable[None]]
_OURS = "skillhost"
"""Marks the media of our tools' results."""
# The framework's tool loop keeps a list of tools only if the run starts with at least one.
_PLACEHOLDER = ToolSpec(name="skillhost_placeholder", description="", parameters={})


class _Skills(Skills):
    """Takes the framework's function tools and plain functions among the `host_tools`."""

    def adopt(self, given: Any) -> FrameworkTool:
        match normalize_tools(given):
            case [FunctionTool() as tool]:
                spec = ToolSpec(name=tool.name, description=tool.description, parameters=tool.parameters())
                return FrameworkTool(spec, tool)
        return super().adopt(given)


class SkillhostProvider(ContextProvider):
    """Gives a Microsoft Agent Framework agent skills.

    A conversation's state is kept in the `AgentSession` under the agent's name, so one provider serves any number of
    conversations. `deps` is `AgentSession.state`.

    Args:
        resolver: A resolver, a function from `deps` to a resolver, or the child session that `delegate` gets.
        **options: `commands`, and the options of `Resolver.session` other than `format`, `deps` and `state`.
    """

    def __init__(self, resolver: SkillSource, **options: Unpack[AdapterOptions]) -> None:
        super().__init__("skillhost")
        self._skills = _Skills(resolver, **options)

    async def before_run(
        self, *, agent: Any, session: AgentSession, context: SessionContext, state: dict[str, Any]
    ) -> None:
        # Agents may share a session, and each has its own skills.
        store = state.setdefault(agent.name or "", {})
        typed = _DIALECT.typed(context.input_messages[-1]) if context.input_messages else ""
        run = _Run(self._skills, store, session.state, typed)
        context.extend_middleware(self.source_id, [_AroundModel(run), _AroundCall(run)])
        context.extend_tools(self.source_id, [_SkillTool(_PLACEHOLDER)])
        contents = (content for message in context.input_messages for content in message.contents)
        if store.get(SESSION) and any(content.type == "function_approval_response" for content in contents):
            context.extend_tools(self.source_id, await off_loop(run.tools_of_paused_calls))


class _Run:
    """The conversation during one run of the agent."""

    def __init__(self, skills: Skills, store: dict[str, Any], deps: Any, typed: str) -> None:
        self._skills = skills
        self._store = store
        self._deps = deps
        self._typed = typed
        self._history: Sequence[Message] = ()

    def tools_of_paused_calls(self) -> list[FunctionTool]:
        """Our tools, for a resumed run: the framework runs an approved call before it makes a request."""
        conversation = self.resume()
        ours = map(_SkillTool, conversation.session.tool_specs(held=True))
        return [*ours, *conversation.framework_tools(held=True).values()]

    def is_ours(self, tool: Any) -> bool:
        adopted = self._skills.framework_tools.get(getattr(tool, "name", ""))
        return isinstance(tool, _SkillTool) or (adopted is not None and adopted.tool is tool)

    def resume(self) -> Conversation[Message]:
        return Conversation.for_call(self._skills, self._store, self._deps, _DIALECT, self._history)

    async def begin_request(
        self, model: str, agent_tools: list[str], history: Sequence[Message]
    ) -> OutgoingRequest[Message]:
        request: OutgoingRequest[Message] = await OutgoingRequest.start(
            self._skills,
            self._store,
            self._deps,
            dialect=_DIALECT,
            model=model,
            agent_tools=agent_tools,
            history=history,
            typed=self._typed,
        )
        self._typed = ""
        self._history = history
        return request


class _AroundModel(ChatMiddleware):
    """Adds the skills to each request. A provider's middleware is the last, so it sees what the host's has done."""

    def __init__(self, run: _Run) -> None:
        self._run = run

    async def process(self, context: ChatContext, call_next: _Next) -> None:
        own_messages = list(context.messages)
        own_options = context.options
        request = await self._add_skills(context, await _compacted(context, own_messages))
        sent = list(context.messages)

        def mark_received(response: ChatResponse[Any]) -> None:
            if response.conversation_id:
                request.mark_received(sent)
                request.save()

        if context.stream:
            context.stream_result_transforms.append(mark_received)
        try:
            await call_next()
        finally:  # earlier middleware may write these to the history
            context.messages = own_messages
            context.options = own_options
        if isinstance(context.result, ChatResponse):
            mark_received(context.result)
            _redirect_calls(request, context.result)
        elif context.result and request.dispatches and request.framework_tools():
            context.result = _with_calls_last(request, context.result)

    async def _add_skills(self, context: ChatContext, messages: list[Message]) -> OutgoingRequest[Message]:
        options = dict(context.options or {})
        tools = [tool for tool in options.get("tools") or () if not self._run.is_ours(tool)]
        model = f"{type(context.client).__name__} {options.get('model') or getattr(context.client, 'model', '')}"
        request = await self._run.begin_request(model, [tool.name for tool in tools if hasattr(tool, "name")], messages)
        shown = await off_loop(request.complete, messages, on_server=bool(options.get("conversation_id")))
        request.save()
        tools += map(_SkillTool, request.session.tool_specs())
        adopted = request.framework_tools().values()
        if isinstance(options.get("tools"), list):
            options["tools"][:] = [*tools, *adopted]  # the loop looks in this very list for the tool of a call
        if not request.dispatches:
            tools += adopted
        if instructions := request.session.instructions():
            options["instructions"] = joined(options.get("instructions"), instructions)
        context.options = {**options, "tools": tools or None}
        context.messages = _with_media_moved(shown) if _takes_only_text_results(context.client) else shown
        return request


class _AroundCall(FunctionMiddleware):
    """Runs the session's tools. Only middleware can ask for approval once a call's arguments are known."""

    def __init__(self, run: _Run) -> None:
        self._run = run

    async def process(self, context: FunctionInvocationContext, call_next: _Next) -> None:
        if not isinstance(context.function, _SkillTool):
            await call_next()
            return
        name = context.function.name
        arguments = dict(context.arguments)
        id = context.metadata["call_id"]
        conversation = await off_loop(self._run.resume)
        result = await conversation.acall(name, arguments, id, approved="approval_response" in context.metadata)
        if result.needs_approval:
            occurrence = context.metadata.get("function_call_occurrence_id")
            call = Content.from_function_call(id, name, arguments=arguments, id=occurrence)
            context.result = Content.from_function_approval_request(occurrence or id, call)
            raise MiddlewareTermination
        media = [
            Content.from_data(part.data, part.media_type, additional_properties={"filename": part.name, _OURS: True})
            for part in result.parts
        ]
        context.result = [Content.from_text(result.text), *media]


class _SkillTool(FunctionTool):
    """One of the session's tools, in the framework's own type. `_AroundCall` answers for it."""

    def __init__(self, spec: ToolSpec) -> None:
        # A tool without a function would be handed to the host to run.
        super().__init__(name=spec.name, description=spec.description, input_model=spec.parameters, func=lambda: None)


class _Messages(Dialect[Message]):
    """How to read and extend the framework's messages."""

    def texts(self, message: Message) -> list[str]:
        if message.role == "assistant":
            return []
        texts = []
        for content in message.contents:
            if content.type == "function_result":
                texts += [content.call_id or "", str(content.result)]
            elif content.type == "text":
                texts.append(content.text or "")
        return texts or [""]

    def typed(self, message: Message) -> str:
        return message.text if message.role == "user" else ""

    def calls(self, message: Message) -> Iterable[ToolCall]:
        calls = (content for content in message.contents if content.type == "function_call")
        return [ToolCall(name=call.name or "", arguments=call.arguments, id=call.call_id) for call in calls]

    def extended(self, message: Message, text: str) -> Message | None:
        """The text goes inside a content item, since each becomes a message of its own in Chat Completions."""
        contents = list(message.contents)
        indexes = [index for index, content in enumerate(contents) if content.type in ("text", "function_result")]
        if message.role not in ("user", "tool") or not indexes:
            return None
        last = contents[indexes[-1]]
        if last.type == "text":
            contents[indexes[-1]] = _copy(last, text=joined(last.text, text))
        else:
            contents[indexes[-1]] = _result_with(last, joined(str(last.result), text), _media_of(last))
        return _copy(message, contents=contents)

    def append(self, messages: list[Message], text: str) -> None:
        messages.append(Message("user", [text]))

    def attachments(self, message: Message) -> Iterable[bytes]:
        items = (item for content in message.contents for item in (content, *_media_of(content)))
        return [decoded(item.uri) for item in items if item.type == "data"]


_DIALECT = _Messages()


def _redirect_calls(conversation: Conversation[Message], response: ChatResponse[Any]) -> list[Content]:
    """Hand each dispatched call of one of the framework's own tools to the framework. Returns all the calls."""
    contents = (content for message in response.messages for content in message.contents)
    calls = [content for content in contents if content.type == "function_call"]
    for call in calls:
        if direct := conversation.direct_call(call.name or "", call.arguments):
            call.name = direct.name
            call.arguments = direct.arguments
    return calls


def _with_calls_last(conversation: Conversation[Message], stream: ResponseStream[Any, Any]) -> ResponseStream[Any, Any]:
    """Delay a stream's calls until we know which tool each is for, since the history is made from the updates."""

    async def updates() -> AsyncIterator[ChatResponseUpdate]:
        async with stream:
            async for update in stream:
                yield _copy(update, contents=[each for each in update.contents if each.type != "function_call"])
            if calls := _redirect_calls(conversation, await stream.get_final_response()):
                yield ChatResponseUpdate(role="assistant", contents=calls)

    return ResponseStream(updates(), finalizer=lambda _: stream.get_final_response())


async def _compacted(context: ChatContext, messages: list[Message]) -> list[Message]:
    """Compact now. The client would do it after all middleware, where we would not see it remove a skill's text."""
    strategy = context.kwargs.get("compaction_strategy") or getattr(context.client, "compaction_strategy", None)
    if strategy is None:
        return messages
    tokenizer = context.kwargs.get("tokenizer") or getattr(context.client, "tokenizer", None)
    context.kwargs["compaction_strategy"] = _keep_all
    return await apply_compaction(messages, strategy=strategy, tokenizer=tokenizer)


async def _keep_all(messages: list[Message]) -> bool:
    return False


def _takes_only_text_results(client: object) -> bool:
    """The client for Chat Completions drops a result's media."""
    return has_class_named(client, "RawOpenAIChatCompletionClient")


def _with_media_moved(messages: list[Message]) -> list[Message]:
    def detach(message: Message) -> tuple[Message, list[Any]]:
        media = [
            item for content in message.contents for item in _media_of(content) if _OURS in item.additional_properties
        ]
        if not media:
            return message, []
        results = [_result_with(content, str(content.result), []) for content in message.contents]
        return _copy(message, contents=results), media

    return media_after_results(
        messages,
        lambda message: message.role == "tool",
        detach,
        lambda text: Message("assistant", [text]),
        lambda caption, media: Message("user", media),  # the client makes a message of each content
    )


def _media_of(result: Content) -> list[Content]:
    return [item for item in result.items or () if item.type != "text"]


def _result_with(result: Content, text: str, media: list[Content]) -> Content:
    return _copy(result, result=text, items=[Content.from_text(text), *media])


def _copy(original: _T, **changes: Any) -> _T:
    changed = copy.copy(original)
    for name, value in changes.items():
        setattr(changed, name, value)
    return changed
