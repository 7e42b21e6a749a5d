"""The conversation during one task or kickoff."""

import contextlib
import copy
import json
import threading
import zlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, cast

import attrs
from crewai.tools import BaseTool
from crewai.utilities.agent_utils import convert_tools_to_openai_schema, extract_tool_call_info, is_tool_call_list
from crewai.utilities.string_utils import sanitize_tool_name
from pydantic import BaseModel, Field

from skillhost.adapters.crewai.messages import (
    DIALECT,
    Message,
    dumped,
    loaded,
    media_part,
    with_instructions,
    with_media,
)
from skillhost.adapters.crewai.pause import PAUSE_VERSION, ApprovalRequired, Resumption
from skillhost.adapters.kit import (
    DECLINED,
    Conversation,
    OutgoingRequest,
    Store,
    from_strict_arguments,
    has_class_named,
    strict_parameters,
)
from skillhost.adapters.kit.storage import KEYS
from skillhost.errors import ConfigError, InvalidArgumentsError
from skillhost.history import envelopes
from skillhost.session.arguments import parse_arguments
from skillhost.tools import ToolCall, ToolSpec

if TYPE_CHECKING:
    from crewai.agents.agent_executor import AgentExecutor

    from skillhost.adapters.crewai.agent import SkillsAgent

_MEDIA = "skillhost_media"
"""The store's key for the media of the history's results, by call id. CrewAI's own results are text alone."""
PLACEHOLDER = "skillhost_placeholder"
"""The name of a tool that we always register, since an executor that starts without tools never looks for calls."""
_WAITING = "This call waits for approval, and has not run."
_PROVIDERS_WITHOUT_MEDIA = ("gemini", "google", "bedrock", "aws")
"""CrewAI's own clients for these take no media in a message's content."""


class Run:
    """The conversation during one task or kickoff. It stands in for the executor's model, to see each request."""

    def __init__(
        self, agent: "SkillsAgent", executor: "AgentExecutor", typed: str, resumption: Resumption | None = None
    ) -> None:
        if not agent._supports_native_tool_calling([]):
            raise ConfigError(f"Skills need a model that calls tools natively, which that of {agent.role!r} does not.")
        if agent.planning_enabled:
            raise ConfigError(f"{agent.role!r} cannot have both skills and planning, whose steps we do not see.")
        self._agent = agent
        self._executor = executor
        llm = cast(Any, agent.llm)
        self._llm = llm
        self._skills = agent.skillhost
        if llm.provider in _PROVIDERS_WITHOUT_MEDIA and not llm.is_litellm:
            self._skills = copy.copy(self._skills)
            self._skills.options = {**self._skills.options, "media": ()}
        self._typed = typed
        self._resumption = resumption
        self._store: Store = {} if agent.skills_store is None else agent.skills_store
        self._specs: dict[str, ToolSpec] = {}
        """Our tools, by the names that CrewAI gives them."""
        self._adopted: list[BaseTool] = []
        """CrewAI's own tools among the `host_tools` that a loaded skill asks for."""
        self._unanswered: list[ToolCall] = []
        """The last reply's calls. CrewAI does not tell a tool the id of its call."""
        self._paused: list[ToolCall] = []
        self._decisions: Mapping[str, bool] = {}
        self._lock = threading.Lock()
        self._is_strict = has_class_named(self._llm, "OpenAICompletion")
        vars(executor)["llm"] = self
        self._register([])

    def __getattr__(self, name: str) -> Any:
        return getattr(self._llm, name)

    def is_context_window_overflowing_threshold(self, *arguments: Any) -> bool:
        """Never during a pause, since a summary could remove a call that waits for approval."""
        is_pausing = self._paused or self._resumption or self._decisions
        return not is_pausing and bool(self._llm.is_context_window_overflowing_threshold(*arguments))

    def is_tool_result_overflowing_threshold(self, result: str) -> tuple[bool, int]:
        """Whether CrewAI moves a long result to a file, and its tokens. A skill's text has to stay in the history."""
        is_too_long, tokens = self._llm.is_tool_result_overflowing_threshold(result)
        return is_too_long and not (result.startswith(envelopes.MARK) and envelopes.find([result])), tokens

    def call(self, messages: Any, tools: list[dict[str, Any]] | None = None, **settings: Any) -> Any:
        """Send a request to the model. Only the agent's own turns get the skills, not a request for a summary."""
        if messages is not self._executor.messages:
            return self._llm.call(messages, tools=tools, **settings)
        if self._resumption:
            return self._repeat_paused_calls(self._resumption)
        if self._decisions:
            self._move_results_into_place()
        if self._paused:
            raise self._pause()
        request = self._begin_request()
        shown = with_media(request.complete(self._history()), self._media_in_history())
        shown = with_instructions(shown, request.session.instructions())
        request.save()
        self._offer(request)
        if tools is not None:
            own = [tool for tool in tools if tool["function"]["name"] in self._own_tools()]
            ours = [self._definition(name, spec) for name, spec in self._specs.items()]
            adopted, _functions, _tools = convert_tools_to_openai_schema([] if request.dispatches else self._adopted)
            tools = [*own, *ours, *adopted] or None
        return self._read_calls(request, self._llm.call(shown, tools=tools, **settings))

    def answer(self, name: str, arguments: dict[str, Any]) -> str:
        """Run a call of one of our tools. CrewAI may run those of one reply in parallel threads."""
        with self._lock:
            call = next((call for call in self._unanswered if call.name == name and call.arguments == arguments), None)
            call = call or next(call for call in self._unanswered if call.name == name)  # a hook changed the arguments
            self._unanswered.remove(call)
        approved = self._decisions.get(str(call.id)) is True
        if self._decisions and not approved:
            return DECLINED.text
        spec = self._specs[name]
        own_arguments = from_strict_arguments(arguments, spec.parameters) if self._is_strict else arguments
        result = self._resume().call(spec.name, own_arguments, call.id, approved)
        with self._lock:
            if result.needs_approval:
                self._paused.append(ToolCall(name=name, arguments=call.arguments, id=call.id))
            if result.parts:
                parts = [media_part(media, has_class_named(self._llm, "AnthropicCompletion")) for media in result.parts]
                self._store[_MEDIA] = {**(self._store.get(_MEDIA) or {}), call.id: parts}
        return _WAITING if result.needs_approval else result.text

    def _begin_request(self) -> OutgoingRequest[Message]:
        request = OutgoingRequest(
            self._skills,
            self._store,
            self._agent.deps,
            dialect=DIALECT,
            model=f"{self._llm.provider} {self._llm.model}",
            agent_tools=self._own_tools(),
            history=self._history(),
            typed=self._typed,
        )
        self._typed = ""
        return request

    def _resume(self) -> Conversation[Message]:
        history = with_media(self._history(), self._store.get(_MEDIA) or {})
        return Conversation.for_call(self._skills, self._store, self._agent.deps, DIALECT, history)

    def _history(self) -> list[Any]:
        return list(self._executor.messages)

    def _own_tools(self) -> list[str]:
        return [sanitize_tool_name(tool.name) for tool in self._executor.original_tools if not self._is_ours(tool)]

    def _is_ours(self, tool: BaseTool) -> bool:
        return isinstance(tool, SkillTool) or any(tool is adopted for adopted in self._adopted)

    def _offer(self, conversation: Conversation[Message], *, held: bool = False) -> None:
        taken = {*self._own_tools(), *self._skills.framework_tools}
        self._specs = {}
        for spec in conversation.session.tool_specs(held=held):
            name = sanitize_tool_name(spec.name)
            if name in taken:  # CrewAI makes one name of getUser and get_user
                name = sanitize_tool_name(f"{name}_{zlib.crc32(spec.name.encode()):08x}")
                spec = attrs.evolve(spec, description=f"The skill's tool {spec.name}. {spec.description}")
            taken.add(name)
            self._specs[name] = spec
        self._register(list(conversation.framework_tools(held=held).values()))

    def _register(self, adopted: list[BaseTool]) -> None:
        """Let the executor find our tools, so that its hooks and events treat them like any other."""
        executor = self._executor
        own = [tool for tool in executor.original_tools if not self._is_ours(tool)]
        ours = [SkillTool(name=name, description="", run_of=self) for name in (PLACEHOLDER, *self._specs)]
        self._adopted = adopted
        executor.original_tools = [*own, *ours, *adopted]
        executor._setup_native_tools()

    def _definition(self, name: str, spec: ToolSpec) -> dict[str, Any]:
        parameters = strict_parameters(spec.parameters) if self._is_strict else spec.parameters
        return {
            "type": "function",
            "function": {"name": name, "description": spec.description, "parameters": parameters},
        }

    def _read_calls(self, conversation: Conversation[Message], reply: Any) -> Any:
        """Remember a reply's calls. Return it with each dispatched call of CrewAI's own tools made a direct one."""
        self._unanswered = []
        if not (isinstance(reply, list) and is_tool_call_list(reply)):
            return reply
        calls = list(reply)
        for index, call in enumerate(calls):
            if not (details := extract_tool_call_info(call)):
                continue
            id, name, arguments = details
            if direct := conversation.direct_call(name, arguments):
                calls[index] = {"id": id, "name": direct.name, "arguments": json.dumps(direct.arguments)}
                continue
            with contextlib.suppress(InvalidArgumentsError):  # CrewAI answers such a call itself
                self._unanswered.append(ToolCall(name=name, arguments=parse_arguments(arguments), id=id))
        return calls

    def _pause(self) -> ApprovalRequired:
        state = {
            "version": PAUSE_VERSION,
            "messages": list(map(dumped, self._history())),
            "calls": [
                {"id": call.id, "name": call.name, "arguments": json.dumps(call.arguments)} for call in self._paused
            ],
            "store": {key: self._store.get(key) for key in (*KEYS, _MEDIA)},
        }
        return ApprovalRequired(self._paused, state)

    def _repeat_paused_calls(self, resumption: Resumption) -> Any:
        """Reply with the paused calls in place of the model, so that the executor runs them as it runs any call."""
        self._resumption = None
        self._typed = ""
        state = resumption.state
        messages: list[Any] = self._executor.messages
        messages[:] = map(loaded, state["messages"])
        for key, value in state["store"].items():
            self._store[key] = value
        self._decisions = {call["id"]: resumption.decisions.get(call["id"], False) for call in state["calls"]}
        conversation = self._resume()
        self._offer(conversation, held=True)
        return self._read_calls(conversation, state["calls"])

    def _move_results_into_place(self) -> None:
        """Remove the repeated calls from the history, and put their results where the first ones said to wait."""
        messages: list[Any] = self._executor.messages
        results = {}
        while messages[-1]["role"] == "tool":
            result = messages.pop()
            results[result["tool_call_id"]] = result
        messages.pop()
        for index in reversed(range(len(messages))):
            messages[index] = results.pop(messages[index].get("tool_call_id"), messages[index])
        self._decisions = {}

    def _media_in_history(self) -> dict[str, Any]:
        """The stored media, by call id. That of results which have left the history is deleted."""
        stored = self._store.get(_MEDIA)
        if not stored:
            return {}
        media = {id: stored[id] for message in self._history() if (id := message.get("tool_call_id")) in stored}
        self._store[_MEDIA] = media
        return media


class _NoSchema(BaseModel):
    """A schema without fields, so that CrewAI leaves checking the arguments to the session."""


class SkillTool(BaseTool):
    """One of the session's tools, in the framework's own type."""

    args_schema: type[BaseModel] = _NoSchema
    cache_function: Any = Field(default=lambda arguments, result: False, exclude=True)
    """A cached load would load nothing, and a cached call would run without approval."""
    run_of: Any = Field(default=None, exclude=True)

    def _run(self, /, **arguments: Any) -> str:
        text: str = self.run_of.answer(self.name, arguments)
        return text
