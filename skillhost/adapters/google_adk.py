"""Google ADK: `with_skills(LlmAgent(...), resolver)`."""

import json
from collections.abc import Iterable
from typing import Any, TypeVar, Unpack

from google.adk.agents.context import Context
from google.adk.agents.llm_agent import LlmAgent
from google.adk.agents.readonly_context import ReadonlyContext
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.base_toolset import BaseToolset
from google.adk.tools.function_tool import FunctionTool
from google.genai import types

from skillhost.adapters.kit import (
    DECLINED,
    AdapterOptions,
    Conversation,
    Dialect,
    FrameworkTool,
    OutgoingRequest,
    Skills,
    SkillSource,
    joined,
    off_loop,
)
from skillhost.adapters.kit.storage import SESSION
from skillhost.tools import ToolCall, ToolSpec

__all__ = ["with_skills"]

A = TypeVar("A", bound=LlmAgent)


def with_skills(agent: A, resolver: SkillSource, **options: Unpack[AdapterOptions]) -> A:
    """Give a Google ADK agent skills, and return it.

    This appends a toolset to the agent's `tools` and a callback to its `before_model_callback`. With ADK's own tools in
    `host_tools`, it also puts one first in `after_model_callback`. A conversation's state is kept in the session's
    state, and `deps` is the call's `ToolContext`.

    Args:
        agent: The agent, which is changed in place.
        resolver: A resolver, a function from `deps` to a resolver, or the child session that `delegate` gets.
        **options: `commands`, and the options of `Resolver.session` other than `format`, `deps` and `state`.
    """
    if any(isinstance(tool, _Toolset) for tool in agent.tools):
        raise ValueError(f"The agent {agent.name!r} has skills already. Give one Resolver all the sources.")
    toolset = _Toolset(_Skills(resolver, **options))
    agent.tools = [*agent.tools, toolset]
    agent.before_model_callback = [*_listed(agent.before_model_callback), toolset.before_model]
    if toolset.skills.framework_tools:
        agent.after_model_callback = [toolset.after_model, *_listed(agent.after_model_callback)]
    return agent


def _listed(callbacks: Any) -> list[Any]:
    return callbacks if isinstance(callbacks, list) else [callbacks] if callbacks else []


class _Skills(Skills):
    """Takes ADK's tools and plain functions among the `host_tools`."""

    def adopt(self, given: Any) -> FrameworkTool:
        tool = FunctionTool(given) if callable(given) and not isinstance(given, BaseTool) else given
        declaration = tool._get_declaration() if isinstance(tool, BaseTool) else None
        if declaration is None:
            return super().adopt(given)
        parameters = declaration.parameters_json_schema or {"type": "object", "properties": {}}
        if declaration.parameters:
            parameters = declaration.parameters.json_schema.model_dump(mode="json", by_alias=True, exclude_none=True)
        return FrameworkTool(ToolSpec(name=tool.name, description=tool.description, parameters=parameters), tool)


class _AgentState:
    """One agent's `Store` in the state that a session's agents share. The colon exempts a key from a schema."""

    def __init__(self, context: ReadonlyContext) -> None:
        self._state: Any = context.state
        self._agent = context.agent_name

    def get(self, key: str) -> Any:
        return self._state.get(f"{key}:{self._agent}")

    def __setitem__(self, key: str, value: Any) -> None:
        self._state[f"{key}:{self._agent}"] = value


class _Toolset(BaseToolset):
    """Lets ADK find a skill's tool for a call, and holds the callback that adds the skills to each request."""

    def __init__(self, skills: Skills) -> None:
        super().__init__(disable_invocation_cache=True)
        self.skills = skills

    async def get_tools(self, readonly_context: ReadonlyContext | None = None) -> list[BaseTool]:
        """ADK looks here for the tool of a call that it resumes, which does not pass `before_model`."""
        if not (readonly_context and _AgentState(readonly_context).get(SESSION)):
            return []
        conversation = await _resume(self.skills, readonly_context)
        ours = [_SkillTool(self.skills, spec) for spec in conversation.session.tool_specs(held=True)]
        return [*ours, *conversation.framework_tools(held=True).values()]

    async def before_model(self, callback_context: Context, llm_request: LlmRequest) -> None:
        """A callback, unlike a toolset, runs after the plugins that trim the contents, and may write to the state."""
        context = callback_context
        self._take_back_tools(llm_request)
        request: OutgoingRequest[types.Content] = await OutgoingRequest.start(
            self.skills,
            _AgentState(context),
            context,
            dialect=_DIALECT,
            model=llm_request.model or "",
            agent_tools=llm_request.tools_dict,
            history=llm_request.contents,
            typed=_DIALECT.typed(context.user_content) if context.user_content and _is_first_step(context) else "",
        )
        llm_request.contents = await off_loop(request.complete, llm_request.contents)
        request.save()
        if instructions := request.session.instructions():
            llm_request.append_instructions([instructions])
        llm_request.append_tools([_SkillTool(self.skills, spec) for spec in request.session.tool_specs()])
        if request.dispatches:
            llm_request.tools_dict.update(request.framework_tools())
        else:
            llm_request.append_tools(list(request.framework_tools().values()))

    async def after_model(self, callback_context: Context, llm_response: LlmResponse) -> None:
        """Hand each dispatched call of one of ADK's own tools to ADK."""
        parts = llm_response.content.parts if llm_response.content else None
        if calls := [part.function_call for part in parts or () if part.function_call]:
            conversation = await _resume(self.skills, callback_context)
            for call in calls:
                if direct := conversation.direct_call(call.name or "", call.args):
                    call.name = direct.name
                    call.args = direct.arguments

    def _take_back_tools(self, request: LlmRequest) -> None:
        """Remove the tools that `get_tools` added, since it had not seen this request's contents."""
        adopted = {
            name for name, own in self.skills.framework_tools.items() if request.tools_dict.get(name) is own.tool
        }
        request.tools_dict = {
            name: tool
            for name, tool in request.tools_dict.items()
            if name not in adopted and not isinstance(tool, _SkillTool)
        }
        for group in request.config.tools or ():
            if isinstance(group, types.Tool) and group.function_declarations:
                group.function_declarations[:] = [
                    each for each in group.function_declarations if each.name not in adopted
                ]


def _is_first_step(context: Context) -> bool:
    """Whether this agent has yet to answer the user's message."""
    for event in reversed(context.session.events):
        if event.invocation_id != context.invocation_id:
            break
        if event.author == context.agent_name and event.content:
            return False
    return True


async def _resume(skills: Skills, context: ReadonlyContext) -> Conversation[types.Content]:
    history = [event.content for event in context.session.events if event.content]
    return await off_loop(Conversation.for_call, skills, _AgentState(context), context, _DIALECT, history)


class _SkillTool(BaseTool):
    """One of the session's tools, in the framework's own type."""

    def __init__(self, skills: Skills, spec: ToolSpec) -> None:
        super().__init__(name=spec.name, description=spec.description)
        self._skills = skills
        self._parameters = spec.parameters

    def _get_declaration(self) -> types.FunctionDeclaration:
        return types.FunctionDeclaration(
            name=self.name, description=self.description, parameters_json_schema=self._parameters
        )

    async def process_llm_request(self, *, tool_context: Context, llm_request: LlmRequest) -> None:
        """Make the tool callable. It is not declared until `before_model` has seen the contents."""
        llm_request.tools_dict.setdefault(self.name, self)

    async def run_async(self, *, args: dict[str, Any], tool_context: Context) -> dict[str, Any]:
        confirmation = tool_context.tool_confirmation
        if confirmation and not confirmation.confirmed:
            return {"error": DECLINED.text}
        conversation = await _resume(self._skills, tool_context)
        result = await conversation.acall(self.name, args, tool_context.function_call_id, confirmation is not None)
        if result.needs_approval:
            tool_context.request_confirmation(hint=f"Approve or reject the call of {self.name}.")
            tool_context.actions.skip_summarization = True
        media = [types.Part.from_bytes(data=part.data, mime_type=part.media_type) for part in result.parts]
        return {"error" if result.is_error else "result": result.text, **({"media": media} if media else {})}


class _Contents(Dialect[types.Content]):
    """How to read and extend ADK's contents."""

    def texts(self, message: types.Content) -> list[str]:
        if message.role == "model":
            return []
        # ADK drops the ids of calls, but one content holds all the results of a step.
        texts = []
        for part in message.parts or ():
            if part.text:
                texts.append(part.text)
            elif part.function_response:
                texts += [text for text in (part.function_response.response or {}).values() if isinstance(text, str)]
        return texts or [""]

    def typed(self, message: types.Content) -> str:
        return "" if message.role == "model" else "\n".join(part.text for part in message.parts or () if part.text)

    def calls(self, message: types.Content) -> Iterable[ToolCall]:
        calls = (part.function_call for part in message.parts or ())
        return [ToolCall(name=call.name or "", arguments=call.args, id=call.id) for call in calls if call]

    def extended(self, message: types.Content, text: str) -> types.Content | None:
        parts = list(message.parts or ())
        if message.role == "model" or not parts:
            return None
        results = [index for index, part in enumerate(parts) if part.function_response]
        last = results[-1] if results else -1
        if result := parts[last].function_response:
            response = _response_with(result.response or {}, text)
            parts[last] = parts[last].model_copy(
                update={"function_response": result.model_copy(update={"response": response})}
            )
        elif parts[last].text:
            parts[last] = parts[last].model_copy(update={"text": joined(parts[last].text, text)})
        else:
            parts.append(types.Part(text=text))
        return message.model_copy(update={"parts": parts})

    def append(self, messages: list[types.Content], text: str) -> None:
        messages.append(types.Content(role="user", parts=[types.Part(text=text)]))

    def attachments(self, message: types.Content) -> Iterable[bytes]:
        parts: list[Any] = list(message.parts or ())
        parts += [inner for part in parts if part.function_response for inner in part.function_response.parts or ()]
        return [part.inline_data.data or b"" for part in parts if part.inline_data]


_DIALECT = _Contents()


def _response_with(response: dict[str, Any], text: str) -> dict[str, Any]:
    """The response and the text under one key, since some of ADK's clients show the model only "result"."""
    for key in ("result", "error"):
        if list(response) == [key] and isinstance(response[key], str):
            return {key: joined(response[key], text)}
    return {"result": joined(json.dumps(response, ensure_ascii=False, default=str), text)}
