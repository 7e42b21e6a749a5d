"""Pydantic AI: `Agent(model, capabilities=[SkillsCapability(resolver)])`."""

import copy
from collections.abc import AsyncGenerator, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any, Unpack

from pydantic_ai import AgentRunResult, RunContext
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.exceptions import ApprovalRequired, ToolFailed
from pydantic_ai.messages import (
    BinaryContent,
    CompactionPart,
    InstructionPart,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    RetryPromptPart,
    SystemPromptPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import Model, ModelRequestParameters, StreamedResponse
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import Tool, ToolDefinition
from pydantic_ai.toolsets import AbstractToolset, FunctionToolset, ToolsetTool, WrapperToolset
from pydantic_core import SchemaValidator, core_schema

from skillhost.adapters.kit import (
    AdapterOptions,
    Dialect,
    FrameworkTool,
    OutgoingRequest,
    Skills,
    SkillSource,
    has_class_named,
    joined,
)
from skillhost.adapters.kit.dialect import SEPARATOR
from skillhost.tools import ToolCall, ToolSpec

__all__ = ["SkillsCapability"]

# The UI adapters hand all other metadata to the browser and take it back, and ours holds part of the system prompt.
_SERVER_SIDE = "__pydantic_ai__"
_KEY = "skillhost"
_ANY_OBJECT = SchemaValidator(core_schema.dict_schema())  # the session checks the arguments


class _Skills(Skills):
    """Takes Pydantic AI's tools and plain functions among the `host_tools`."""

    def adopt(self, given: Any) -> FrameworkTool:
        if not (isinstance(given, Tool) or callable(given)):
            return super().adopt(given)
        tool = given if isinstance(given, Tool) else Tool(given)
        own = tool.tool_def
        spec = ToolSpec(name=own.name, description=own.description or "", parameters=own.parameters_json_schema)
        return FrameworkTool(spec, tool)


class SkillsCapability(AbstractCapability[Any]):
    """Gives a Pydantic AI agent skills.

    A conversation's state is kept in the metadata of each run's last message, and `deps` is `RunContext.deps`.

    Args:
        resolver: A resolver, a function from `deps` to a resolver, or the child session that `delegate` gets.
        **options: `commands`, and the options of `Resolver.session` other than `format`, `deps` and `state`.
    """

    def __init__(self, resolver: SkillSource, **options: Unpack[AdapterOptions]) -> None:
        self._run = _Run(_Skills(resolver, **options))

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    def get_ordering(self) -> CapabilityOrdering:
        """Innermost, so that other capabilities' wrappers see our tools, and we see their messages."""
        return CapabilityOrdering(position="innermost")

    async def for_run(self, ctx: RunContext[Any]) -> AbstractCapability[Any]:
        fresh = copy.copy(self)
        fresh._run = _Run(self._run.skills)
        return fresh

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return _Toolset(toolset, self._run)

    def get_wrapper_model(self, model: Model) -> Model | None:
        """Wrap the model, since only a wrapper sees the messages after compaction."""
        return _Model(model, self._run) if self._run.step else None

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: Any, response: ModelResponse
    ) -> ModelResponse:
        """Hand each dispatched call of one of the framework's own tools to the framework."""
        step = self._run.step
        for part in response.parts:
            if step and isinstance(part, ToolCallPart) and (direct := step.direct_call(part.tool_name, part.args)):
                part.tool_name = direct.name
                part.args = direct.arguments
        return response

    async def after_node_run(self, ctx: RunContext[Any], *, node: Any, result: Any) -> Any:
        self._run.attach_state(ctx.messages, ctx.run_id)
        return result

    async def after_run(self, ctx: RunContext[Any], *, result: AgentRunResult[Any]) -> AgentRunResult[Any]:
        self._run.attach_state(result.all_messages(), ctx.run_id)
        return result


class _Run:
    """The conversation during one run of the agent."""

    def __init__(self, skills: Skills) -> None:
        self.skills = skills
        self.store: dict[str, Any] = {}
        self.step: OutgoingRequest[ModelMessage] | None = None
        self._typed = ""
        self._message_with_state: ModelMessage | None = None

    async def begin_step(self, ctx: RunContext[Any], agent_tools: Iterable[str]) -> OutgoingRequest[ModelMessage]:
        if self.step is None:
            self.store.update(next(filter(None, map(_state_of, reversed(ctx.messages))), {}))
            self._typed = _DIALECT.typed(ctx.messages[-1]) if ctx.messages else ""
        self.step = await OutgoingRequest.start(
            self.skills,
            self.store,
            ctx.deps,
            dialect=_DIALECT,
            model=f"{ctx.model.system} {ctx.model.model_name}",
            agent_tools=agent_tools,
            history=ctx.messages,
            typed=self._typed,
            replacing=self.step,
        )
        self.step.save()
        return self.step

    def complete(self, messages: list[ModelMessage]) -> list[ModelMessage]:
        assert self.step
        # A history that ends with a response continues a suspended turn, which nothing may follow.
        end = len(messages) - isinstance(messages[-1], ModelResponse)
        shown = self.step.complete(messages[:end])
        self.step.save()
        self._typed = ""
        return shown + messages[end:]

    def declared(self, parameters: ModelRequestParameters) -> ModelRequestParameters:
        """The parameters without the tools that are called through `call_skill_tool`."""
        assert self.step
        hidden = self.step.framework_tools(held=True) if self.step.dispatches else {}
        if not hidden:
            return parameters
        return replace(
            parameters, function_tools=[tool for tool in parameters.function_tools if tool.name not in hidden]
        )

    def attach_state(self, messages: list[ModelMessage], run_id: str | None) -> None:
        """Move the state to the newest message. Earlier runs keep theirs, so a history can be cut back to any."""
        if not (self.store and messages and messages[-1].run_id == run_id):
            return
        if self._message_with_state:
            _set_state(self._message_with_state, None)
        self._message_with_state = messages[-1]
        _set_state(self._message_with_state, dict(self.store))


def _state_of(message: ModelMessage) -> Any:
    return (message.metadata or {}).get(_SERVER_SIDE, {}).get(_KEY)


def _set_state(message: ModelMessage, state: dict[str, Any] | None) -> None:
    metadata = dict(message.metadata or {})
    others = {key: value for key, value in metadata.pop(_SERVER_SIDE, {}).items() if key != _KEY}
    if server_side := others | ({_KEY: state} if state else {}):
        metadata[_SERVER_SIDE] = server_side
    message.metadata = metadata or None


@dataclass(kw_only=True)
class _SkillTool(ToolsetTool[Any]):
    """One of the session's tools, in the framework's own type."""


@dataclass
class _Toolset(WrapperToolset[Any]):
    """Adds our tools and the catalog. It wraps the host's toolset in order to learn the names of its tools."""

    run: _Run

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        tools = dict(await super().get_tools(ctx))
        step = await self.run.begin_step(ctx, list(tools))
        for spec in step.session.tool_specs(held=True):
            definition = ToolDefinition(
                name=spec.name, description=spec.description, parameters_json_schema=dict(spec.parameters)
            )
            tools[spec.name] = _SkillTool(
                toolset=self, tool_def=definition, max_retries=ctx.max_retries, args_validator=_ANY_OBJECT
            )
        if requested := step.framework_tools(held=True):
            tools |= await FunctionToolset(list(requested.values())).get_tools(ctx)
        return tools

    async def get_instructions(self, ctx: RunContext[Any]) -> list[str | InstructionPart]:
        """The catalog is marked static, so that it is cached with the host's static instructions."""
        given = await super().get_instructions(ctx) or []
        parts = [given] if isinstance(given, str | InstructionPart) else list(given)
        text = self.run.step.session.instructions() if self.run.step else ""
        return [*parts, InstructionPart(text)] if text else parts

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        assert self.run.step
        if name in self.run.step.framework_tools(held=True):
            return await tool.toolset.call_tool(name, tool_args, ctx, tool)
        if not isinstance(tool, _SkillTool):
            return await super().call_tool(name, tool_args, ctx, tool)
        result = await self.run.step.acall(name, tool_args, ctx.tool_call_id, ctx.tool_call_approved)
        if result.needs_approval:
            raise ApprovalRequired
        if result.is_error:
            raise ToolFailed(result.text)
        media = [BinaryContent(part.data, media_type=part.media_type) for part in result.parts]
        return [result.text, *media] if media else result.text


class _Model(WrapperModel):
    """The agent's model, with the pinned texts added to each request."""

    def __init__(self, wrapped: Model, run: _Run) -> None:
        super().__init__(wrapped)
        self._run = run

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        shown, parameters = self._with_skills(messages, model_request_parameters)
        return await super().request(shown, model_settings, parameters)

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: RunContext[Any] | None = None,
    ) -> AsyncGenerator[StreamedResponse]:
        shown, parameters = self._with_skills(messages, model_request_parameters)
        async with super().request_stream(shown, model_settings, parameters, run_context) as stream:
            yield stream

    def _with_skills(
        self, messages: list[ModelMessage], parameters: ModelRequestParameters
    ) -> tuple[list[ModelMessage], ModelRequestParameters]:
        assert self._run.step
        shown = self._run.complete(messages)
        declared = self._run.declared(parameters)
        if self._run.step.session.instructions() and _is_chat_completions(self.wrapped):
            return _with_one_system_message(shown, declared)
        return shown, declared


def _is_chat_completions(model: Model) -> bool:
    while isinstance(model, WrapperModel):
        model = model.wrapped
    return has_class_named(model, "OpenAIChatModel")


def _with_one_system_message(
    messages: list[ModelMessage], parameters: ModelRequestParameters
) -> tuple[list[ModelMessage], ModelRequestParameters]:
    """Join the system prompt's parts: each would be a message of its own, and some chat templates refuse a second."""
    first, *later = messages
    prompts = [part.content for part in first.parts if isinstance(part, SystemPromptPart)]
    if isinstance(first, ModelRequest) and prompts:
        first = replace(first, parts=[part for part in first.parts if not isinstance(part, SystemPromptPart)])
    text = SEPARATOR.join([*prompts, *(part.content for part in parameters.instruction_parts or ())])
    return [first, *later], replace(parameters, instruction_parts=[InstructionPart(text)])


class _Messages(Dialect[ModelMessage]):
    """How to read and extend the framework's messages."""

    def texts(self, message: ModelMessage) -> list[str]:
        if isinstance(message, ModelResponse):
            return []
        texts = []
        for part in message.parts:
            if isinstance(part, ToolReturnPart):
                texts += [part.tool_call_id, *_strings(part.content)]
            elif isinstance(part, UserPromptPart):
                texts += _strings(part.content)
        retries = [part.content for part in message.parts if isinstance(part, RetryPromptPart)]
        return [*(texts or [""]), *_strings(retries)]

    def typed(self, message: ModelMessage) -> str:
        prompts = [part for part in message.parts if isinstance(part, UserPromptPart)]
        return "\n".join(_strings(prompts[-1].content)) if prompts else ""

    def calls(self, message: ModelMessage) -> Iterable[ToolCall]:
        calls = message.tool_calls if isinstance(message, ModelResponse) else ()
        return [ToolCall(name=call.tool_name, arguments=call.args, id=call.tool_call_id) for call in calls]

    def extended(self, message: ModelMessage, text: str) -> ModelMessage | None:
        """The text goes inside a part, since each part becomes a message of its own in Chat Completions."""
        if isinstance(message, ModelResponse):
            return None
        parts = list(message.parts)
        for index, part in reversed(list(enumerate(parts))):
            if isinstance(part, UserPromptPart | ToolReturnPart | RetryPromptPart):
                parts[index] = replace(part, content=_content_with(part, text))
                return replace(message, parts=parts)
        return None

    def append(self, messages: list[ModelMessage], text: str) -> None:
        request = messages.pop() if messages and isinstance(messages[-1], ModelRequest) else ModelRequest([])
        assert isinstance(request, ModelRequest)
        messages.append(replace(request, parts=[*request.parts, UserPromptPart(text)]))

    def attachments(self, message: ModelMessage) -> Iterable[bytes]:
        contents = (part.content for part in message.parts if isinstance(part, UserPromptPart | ToolReturnPart))
        return [item.data for content in contents for item in _items(content) if isinstance(item, BinaryContent)]

    def ends_context(self, message: ModelMessage) -> bool:
        return any(isinstance(part, CompactionPart) for part in message.parts)


_DIALECT = _Messages()


def _content_with(part: UserPromptPart | ToolReturnPart | RetryPromptPart, text: str) -> Any:
    if isinstance(part.content, str):
        return joined(part.content, text)
    if isinstance(part, UserPromptPart):
        return [*part.content, SEPARATOR + text]
    if isinstance(part, RetryPromptPart):
        return joined(part.model_response(), text)
    result = joined(part.model_response_str(wrap_if_error=False), text)
    return [result, *part.files] if part.files else result


def _strings(content: object) -> list[str]:
    return [item for item in _items(content) if isinstance(item, str)]


def _items(content: object) -> Iterable[object]:
    return content if isinstance(content, list | tuple) else [content]
