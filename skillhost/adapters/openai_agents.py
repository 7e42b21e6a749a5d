"""OpenAI Agents SDK: `SkillsAgent(name="...", skills=Skills(resolver))`, in place of `Agent`."""

import asyncio
import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary, proxy

from agents import (
    Agent,
    AgentHooks,
    FunctionTool,
    Handoff,
    Model,
    RunContextWrapper,
    TContext,
    Tool,
    ToolApprovalItem,
    ToolOutputFileContent,
    ToolOutputImage,
    ToolOutputText,
)
from agents.tool_context import ToolContext

from skillhost.adapters.conversation import Conversation, OutgoingRequest, Skills, Store, after, is_claude
from skillhost.adapters.transcript import Dialect, media_after_results
from skillhost.formats.codec import data_url, get
from skillhost.tools import Media, Result, ToolCall, ToolSpec

__all__ = ["Skills", "SkillsAgent"]

_BEGUN = "skillhost_begun"
_ASKED = "skillhost_asked"
_APPROVED = "skillhost_approved"
_CODE = "skillhost_code"
_CHAT_MODELS = {"OpenAIChatCompletionsModel", "LitellmModel", "AnyLLMModel"}


@dataclass
class _Run:
    """The conversation during one run of the agent."""

    step: OutgoingRequest[Any]
    items: list[Any] = field(default_factory=list)
    shown: int = 0
    """How many items the model has been given, notes included."""


@dataclass(kw_only=True)
class SkillsAgent(Agent[TContext]):
    """An `Agent` that has `skills`: their catalog, the tools of those that are loaded, and pinning."""

    skills: Skills
    skills_store: Callable[[TContext], Store] | None = None
    """From the run's context to a mapping that the host keeps with the conversation.

    Without it, each run finds the loaded skills in its input, so they last as long as their loads are there.
    """
    _runs: WeakKeyDictionary[RunContextWrapper[Any], _Run] = field(
        default_factory=WeakKeyDictionary, init=False, repr=False, compare=False
    )

    def __setattr__(self, name: str, value: Any) -> None:
        wrap = name == "hooks" and not isinstance(value, _Hooks)
        super().__setattr__(name, _Hooks(value) if wrap else value)

    async def get_all_tools(self, run_context: RunContextWrapper[TContext]) -> list[Tool]:
        tools = await super().get_all_tools(run_context)
        handoffs = [h.tool_name if isinstance(h, Handoff) else Handoff.default_tool_name(h) for h in self.handoffs]
        step = await asyncio.to_thread(self._begin_step, run_context, [*(tool.name for tool in tools), *handoffs])
        run = self._runs.setdefault(run_context, _Run(step))
        run.step = step
        return [*tools, *(_SkillTool(self, run, spec).definition() for spec in step.session.tool_specs(held=True))]

    async def get_system_prompt(self, run_context: RunContextWrapper[TContext]) -> str | None:
        prompt = await super().get_system_prompt(run_context)
        if run_context not in self._runs:
            await self.get_all_tools(run_context)
        instructions = self._runs[run_context].step.session.instructions()
        return after(prompt, instructions) if instructions else prompt

    def _store(self, context: RunContextWrapper[TContext]) -> Store:
        return self.skills_store(context.context) if self.skills_store else _RunRecord(context, self)

    def _begin_step(self, context: RunContextWrapper[TContext], host_tools: list[str]) -> OutgoingRequest[Any]:
        history, begun = context.turn_input, _RunRecord(context, self).get(_BEGUN)
        return OutgoingRequest(
            self.skills,
            self._store(context),
            context.context,
            dialect=_DIALECT,
            model=self._model_name,
            host_tools=host_tools,
            history=history,
            typed=_DIALECT.typed(history[-1]) if history and not begun else "",
        )

    def _complete(self, context: RunContextWrapper[TContext], items: list[Any]) -> list[Any]:
        run = self._runs[context]
        # When OpenAI keeps the conversation, a step's input is only what is new, and so begins with a tool's result.
        if items and _is_result(items[0]):
            run.items += items
        else:
            run.items, run.shown = list(items), 0
        if not self.skills_store and is_claude(self._model_name):
            run.items = _without_earlier_reasoning(run.items)
        shown = run.step.complete(run.items)
        if not _takes_media_in_results(self.model):
            shown = _media_moved(shown, run.step.session.handles)
        run.step.save()
        record = _RunRecord(context, self)
        record[_BEGUN], record[_ASKED] = True, {}
        new, run.shown = shown[run.shown :], len(shown)
        return new

    @property
    def _model_name(self) -> str:
        return str(getattr(self.model, "model", self.model))


class _RunRecord:
    """Values that follow a run through `RunState`, and so through a pause for approval.

    The SDK restores a paused run's tools before it shows us any input, and at that point the approval records are all
    that it has restored. So each value is the reason of a standing rejection, of a tool that does not exist.
    """

    def __init__(self, context: RunContextWrapper[Any], agent: Agent[Any]) -> None:
        self._context, self._agent = proxy(context), agent  # the agent's entry for a run must not keep the run alive

    def get(self, key: str) -> Any:
        text = self._context.get_rejection_message(f"{key}/{self._agent.name}", key)
        return text and json.loads(text)

    def __setitem__(self, key: str, value: Any) -> None:
        item = ToolApprovalItem(agent=self._agent, raw_item={}, tool_name=f"{key}/{self._agent.name}")
        self._context.reject_tool(item, always_reject=True, rejection_message=json.dumps(value))


class _SkillTool:
    """One of the session's tools, in the framework's own type."""

    def __init__(self, agent: SkillsAgent[Any], run: _Run, spec: ToolSpec) -> None:
        self._agent, self._run, self._spec = agent, run, spec
        self._checked: dict[str, Result | None] = {}

    def definition(self) -> FunctionTool:
        # With a callback, the SDK also pauses the run for arguments that it cannot parse.
        gated = self._run.step.session.may_need_approval(self._spec.name)
        return FunctionTool(
            name=self._spec.name,
            description=self._spec.description,
            params_json_schema=dict(self._spec.parameters),
            strict_json_schema=False,  # strict would make every optional parameter required
            needs_approval=self._needs_approval if gated else False,
            on_invoke_tool=self._invoke,
        )

    async def _resume(self, context: RunContextWrapper[Any]) -> Conversation:
        skills, store = self._agent.skills, self._agent._store(context)
        return await asyncio.to_thread(Conversation.for_call, skills, store, context.context, _DIALECT, self._run.items)

    async def _needs_approval(self, context: RunContextWrapper[Any], arguments: dict[str, Any], id: str) -> bool:
        conversation = await self._resume(context)
        obstacle = self._checked[id] = await conversation.acheck(self._spec.name, arguments)
        needed = bool(obstacle and obstacle.needs_approval)
        if needed and context.is_tool_approved(self._spec.name, id) is None:
            record = _RunRecord(context, self._agent)
            record[_ASKED] = {**(record.get(_ASKED) or {}), id: _target(arguments)}
            record[self._code_key(arguments)] = obstacle and obstacle.code_digest
        return needed

    def _code_key(self, arguments: dict[str, Any] | str) -> str:
        """Where we note which code a person was last asked about. `always_approve` covers that code alone."""
        if not self._spec.name.endswith("call_skill_tool"):
            return f"{_CODE}/{self._spec.name}"
        return f"{_CODE}/{_target(json.loads(arguments) if isinstance(arguments, str) else arguments)}"

    def _is_approved(self, context: RunContextWrapper[Any], id: str, arguments: str) -> bool:
        """`always_approve` covers a name, and the dispatcher's would cover every tool. It covers the one asked for."""
        if context.is_tool_approved(self._spec.name, id) is not True:
            return False
        if not self._spec.name.endswith("call_skill_tool"):
            return True
        try:
            target = _target(json.loads(arguments))
        except (ValueError, AttributeError):
            return False
        record = _RunRecord(context, self._agent)
        asked = record.get(_ASKED) or {}
        # Where several tools paused together, the SDK does not say which of them the "always" was for.
        ambiguous = len(set(asked.values())) > 1 and context.is_tool_approved(self._spec.name, _ASKED) is True
        if id in asked and not ambiguous:
            record[target] = True
        return bool(record.get(target))

    async def _invoke(self, context: ToolContext[Any], arguments: str) -> Any:
        name, id = self._spec.name, context.tool_call_id
        result = self._checked.get(id)
        if result is None or result.needs_approval:
            cleared = id in self._checked and result is None
            approved = cleared or self._is_approved(context, id, arguments)
            code = _RunRecord(context, self._agent).get(self._code_key(arguments)) if approved and not cleared else None
            result = await (await self._resume(context)).acall(name, arguments, id, approved, code)
        return [ToolOutputText(text=result.text), *map(_output, result.parts)] if result.parts else result.text


class _Hooks(AgentHooks[Any]):
    """The host's hooks, and the one place where an agent sees its input after the run's filter."""

    def __init__(self, host: AgentHooks[Any] | None) -> None:
        self._host = host or AgentHooks[Any]()
        for name in dir(AgentHooks[Any]()):
            if name.startswith("on_") and name != "on_llm_start":
                setattr(self, name, getattr(self._host, name))

    async def on_llm_start(
        self, context: RunContextWrapper[Any], agent: Agent[Any], system_prompt: str | None, input_items: list[Any]
    ) -> None:
        if isinstance(agent, SkillsAgent):
            input_items[:] = agent._complete(context, input_items)
        await self._host.on_llm_start(context, agent, system_prompt, input_items)


class _Items(Dialect[Any]):
    """How to read and extend the SDK's input items."""

    def texts(self, message: Any) -> list[str]:
        if _is_result(message):
            return [str(get(message, "call_id")), *_strings(get(message, "output"))]
        if get(message, "role") in (None, "assistant"):
            return []
        return _strings(get(message, "content")) or [""]

    def typed(self, message: Any) -> str:
        return "\n".join(self.texts(message)) if get(message, "role") == "user" else ""

    def calls(self, message: Any) -> Iterable[ToolCall]:
        is_call = get(message, "type") == "function_call"
        return [ToolCall(name=get(message, "name"), arguments=get(message, "arguments"))] if is_call else []

    def append(self, messages: list[Any], text: str) -> None:
        messages.append({"role": "user", "content": text})

    def ends_context(self, message: Any) -> bool:
        return bool(get(message, "type") == "compaction")


_DIALECT = _Items()


def _target(arguments: dict[str, Any]) -> str:
    return f"{_APPROVED}/{json.dumps([arguments.get(key) for key in ('skill', 'name', 'tool')])}"


def _is_result(item: Any) -> bool:
    return str(get(item, "type")).endswith("_output")


def _without_earlier_reasoning(items: list[Any]) -> list[Any]:
    """Claude refuses thinking whose prefix has changed, and with no store we cannot repeat an earlier run's prefix."""
    asked = max((index for index, item in enumerate(items) if get(item, "role") == "user"), default=0)
    return [item for index, item in enumerate(items) if index > asked or get(item, "type") != "reasoning"]


def _takes_media_in_results(model: object) -> bool:
    """The run's provider turns a name into a model, which may be one for Chat Completions."""
    return isinstance(model, Model) and _CHAT_MODELS.isdisjoint(base.__name__ for base in type(model).__mro__)


def _media_moved(items: list[Any], is_ours: Callable[[str], bool]) -> list[Any]:
    ours = {get(item, "call_id") for item in items for call in _DIALECT.calls(item) if is_ours(call.name)}

    def detach(result: Any) -> tuple[Any, list[Any]]:
        output = get(result, "output")
        if get(result, "call_id") not in ours or not isinstance(output, list):
            return result, []
        return {**result, "output": "\n".join(_strings(output))}, [part for part in output if "text" not in part]

    def attach(caption: str, media: list[Any]) -> Any:
        parts = [{"detail": "auto", **part} if part["type"] == "input_image" else part for part in media]
        return {"role": "user", "content": [{"type": "input_text", "text": caption}, *parts]}

    return media_after_results(items, _is_result, detach, attach)


def _strings(content: Any) -> list[str]:
    if isinstance(content, list):
        return [part["text"] for part in content if "text" in part]
    return [content] if isinstance(content, str) else []


def _output(media: Media) -> ToolOutputImage | ToolOutputFileContent:
    if media.media_type.startswith("image/"):
        return ToolOutputImage(image_url=data_url(media))
    return ToolOutputFileContent(file_data=data_url(media), filename=media.name)
