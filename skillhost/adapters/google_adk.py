"""Google ADK: `with_skills(LlmAgent(...), resolver)`."""

import asyncio
import json
from collections.abc import Iterable
from typing import Any, TypeVar, Unpack

from google.adk.agents.context import Context
from google.adk.agents.llm_agent import LlmAgent
from google.adk.agents.readonly_context import ReadonlyContext
from google.adk.models.llm_request import LlmRequest
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.base_toolset import BaseToolset
from google.genai import types

from skillhost.adapters.kit import (
    DECLINED,
    AdapterOptions,
    Conversation,
    Dialect,
    OutgoingRequest,
    Skills,
    SkillSource,
    joined,
)
from skillhost.adapters.kit.storage import SESSION
from skillhost.tools import ToolCall, ToolSpec

__all__ = ["with_skills"]

A = TypeVar("A", bound=LlmAgent)


def with_skills(agent: A, resolver: SkillSource, **options: Unpack[AdapterOptions]) -> A:
    """Give the agent a toolset and a last `before_model_callback`, and return it."""
    if any(isinstance(tool, _Toolset) for tool in agent.tools):
        raise ValueError(f"The agent {agent.name!r} has skills already. Give one Resolver all the sources.")
    toolset = _Toolset(Skills(resolver, **options))
    callbacks = agent.before_model_callback or []
    agent.tools = [*agent.tools, toolset]
    agent.before_model_callback = [*(callbacks if isinstance(callbacks, list) else [callbacks]), toolset.before_model]
    return agent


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
        self._skills = skills

    async def get_tools(self, readonly_context: ReadonlyContext | None = None) -> list[BaseTool]:
        """ADK looks here for the tool of a call that it resumes, which does not pass `before_model`."""
        if not (readonly_context and _AgentState(readonly_context).get(SESSION)):
            return []
        conversation = await _resume(self._skills, readonly_context)
        return [_SkillTool(self._skills, spec) for spec in conversation.session.tool_specs(held=True)]

    async def before_model(self, callback_context: Context, llm_request: LlmRequest) -> None:
        """A callback, unlike a toolset, runs after the plugins that trim the contents, and may write to the state."""
        await asyncio.to_thread(self._add_skills, callback_context, llm_request)

    def _add_skills(self, context: Context, request: LlmRequest) -> None:
        request.tools_dict = {n: tool for n, tool in request.tools_dict.items() if not isinstance(tool, _SkillTool)}
        step = OutgoingRequest(
            self._skills,
            _AgentState(context),
            context,
            dialect=_DIALECT,
            model=request.model or "",
            agent_tools=request.tools_dict,
            history=request.contents,
            typed=_DIALECT.typed(context.user_content) if context.user_content and _is_first_step(context) else "",
        )
        request.contents = step.complete(request.contents)
        step.save()
        if instructions := step.session.instructions():
            request.append_instructions([instructions])
        request.append_tools([_SkillTool(self._skills, spec) for spec in step.session.tool_specs()])


def _is_first_step(context: Context) -> bool:
    """Whether this agent has yet to answer the user's message."""
    for event in reversed(context.session.events):
        if event.invocation_id != context.invocation_id:
            break
        if event.author == context.agent_name and event.content:
            return False
    return True


async def _resume(skills: Skills, context: ReadonlyContext) -> Conversation:
    history = [event.content for event in context.session.events if event.content]
    return await asyncio.to_thread(Conversation.for_call, skills, _AgentState(context), context, _DIALECT, history)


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
        """Callable, but not declared until `before_model` has seen the contents."""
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
        return [ToolCall(name=call.name or "", arguments=call.args) for call in calls if call]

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


_DIALECT = _Contents()


def _response_with(response: dict[str, Any], text: str) -> dict[str, Any]:
    """In a single key, since some of ADK's clients show the model nothing but "result" if there is one."""
    for key in ("result", "error"):
        if list(response) == [key] and isinstance(response[key], str):
            return {key: joined(response[key], text)}
    return {"result": joined(json.dumps(response, ensure_ascii=False, default=str), text)}
