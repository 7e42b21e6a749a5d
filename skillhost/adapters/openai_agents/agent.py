"""An agent that has skills, under any runner."""

import asyncio
import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from agents import (
    Agent,
    AgentHooks,
    FunctionTool,
    Handoff,
    Model,
    ModelResponse,
    RunConfig,
    RunContextWrapper,
    TContext,
    Tool,
)

from skillhost._util.threads import cached_property
from skillhost.adapters import kit
from skillhost.adapters.kit import (
    Conversation,
    FrameworkTool,
    OutgoingRequest,
    Store,
    has_class_named,
    is_claude,
    joined,
    off_loop,
)
from skillhost.adapters.kit.conversation import Expose
from skillhost.adapters.kit.latest import LatestItems
from skillhost.adapters.kit.storage import SESSION
from skillhost.adapters.openai_agents import stamps
from skillhost.adapters.openai_agents.items import (
    DIALECT,
    in_original_objects,
    is_result,
    with_media_moved,
    without_earlier_reasoning,
)
from skillhost.adapters.openai_agents.record import ASKED, BEGUN, IS_WATCHED, MODEL, ON_SERVER, RunRecord
from skillhost.adapters.openai_agents.tools import SkillTool
from skillhost.adapters.openai_agents.watched_model import WatchedModel, watched
from skillhost.session.session import Session
from skillhost.tools import ToolCall, ToolSpec

_CHAT_MODELS = ("OpenAIChatCompletionsModel", "LitellmModel", "AnyLLMModel")
_NATIVE_TOOLS = "Tools now available: "
"""The words that begin the list of tools in a loaded skill's text, unless those are dispatched."""


class Skills(kit.Skills):
    """The skills of one agent, and the options of its sessions. `host_tools` may hold the SDK's function tools."""

    def adopt(self, given: Any) -> FrameworkTool:
        """Describe one of the SDK's function tools."""
        if not isinstance(given, FunctionTool):
            return super().adopt(given)
        spec = ToolSpec(name=given.name, description=given.description, parameters=given.params_json_schema)
        return FrameworkTool(spec, given)

    @cached_property
    def _recent(self) -> LatestItems[Any]:
        """The latest conversations, which `SkillsRunner` keeps from one run to the next."""
        return LatestItems()


@dataclass(kw_only=True)
class SkillsAgent(Agent[TContext]):
    """An `Agent` that has `skills`: their catalog, the tools of those that are loaded, and pinning."""

    skills: Skills
    """The agent's skills, and the options of its sessions."""
    skills_store: Callable[[TContext], Store] | None = None
    """A function from the run's context to a dictionary that the host saves, as JSON, with the conversation."""
    _runs: WeakKeyDictionary[RunContextWrapper[Any], "_Run"] = field(
        default_factory=WeakKeyDictionary, init=False, repr=False, compare=False
    )

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "hooks" and not isinstance(value, _Hooks):
            value = _Hooks(value)
        elif name == "model":
            value = watched(value)
        super().__setattr__(name, value)

    async def get_all_tools(self, run_context: RunContextWrapper[TContext]) -> list[Tool]:
        """The agent's own tools, followed by ours."""
        tools = await super().get_all_tools(run_context)
        run = self._runs.setdefault(run_context, _Run(self))
        await run.begin_step(run_context, self._names(tools), run_context.turn_input)
        ours = [SkillTool.of(run, spec) for spec in run.session.tool_specs(held=True)]
        requested = [tool for tool in run.framework_tools(run_context) if await self._is_enabled(tool, run_context)]
        return [*tools, *ours, *requested]

    async def get_system_prompt(self, run_context: RunContextWrapper[TContext]) -> str | None:
        """The agent's own prompt, followed by the catalog."""
        prompt = await super().get_system_prompt(run_context)
        if run_context not in self._runs:
            await self.get_all_tools(run_context)
        return joined(prompt, self._runs[run_context].session.instructions()) or prompt

    async def resume_skills(self, context: RunContextWrapper[TContext], history: list[Any]) -> None:
        """Load the skills that were loaded in `history`. `SkillsRunner` calls it if a run's input may lack them."""
        names = self._names(await super().get_all_tools(context))
        run = _Run(self)
        await run.begin_step(context, names, history)
        run.request.save()

    async def _is_enabled(self, tool: FunctionTool, context: RunContextWrapper[TContext]) -> bool:
        enabled = tool.is_enabled(context, self) if callable(tool.is_enabled) else tool.is_enabled
        return bool(await enabled if inspect.isawaitable(enabled) else enabled)

    def _names(self, tools: list[Tool]) -> list[str]:
        handoffs = [h.tool_name if isinstance(h, Handoff) else Handoff.default_tool_name(h) for h in self.handoffs]
        return [*(tool.name for tool in tools), *handoffs]


def record_config(record: RunRecord, config: RunConfig) -> None:
    record[MODEL] = _name_of(config.model)


class _Run:
    """The conversation during one run of the agent."""

    request: OutgoingRequest[Any]

    def __init__(self, agent: SkillsAgent[Any]) -> None:
        self.agent = agent
        self._agent_tools: list[str] = []
        self._input: list[Any] = []
        """The last request's items, as the SDK made them."""
        self._sent: list[Any] = []
        """The same with our notes."""
        self._learning_model = asyncio.Lock()

    @property
    def session(self) -> Session:
        return self.request.session

    def store(self, context: RunContextWrapper[Any]) -> Store:
        return self.agent.skills_store(context.context) if self.agent.skills_store else RunRecord(context, self.agent)

    async def begin_step(
        self, context: RunContextWrapper[Any], agent_tools: list[str], history: list[Any], expose: Expose | None = None
    ) -> None:
        record = RunRecord(context, self.agent)
        if config := getattr(context, "run_config", None):  # an agent that is used as a tool is given it
            record_config(record, config)
        store = self.store(context)
        is_model_unknown = self.agent.model is None and record.get(MODEL) is None
        if is_model_unknown and not (store.get(SESSION) or self.agent.skills.framework_tools):
            # Dispatch works with every model, but one that has called tools by name would go on doing so.
            was_native = any(_NATIVE_TOOLS in text for text in DIALECT.visible_texts(history))
            expose = None if was_native else "dispatch"
        self._agent_tools = agent_tools
        is_rebuilt = not (self.agent.skills_store or store.get(SESSION))
        inherited = await off_loop(stamps.stamped_state, history, self.agent.name) if is_rebuilt and history else None
        self.request = await OutgoingRequest.start(
            self.agent.skills,
            store,
            context.context,
            dialect=DIALECT,
            model=self._model_name(context),
            agent_tools=agent_tools,
            history=history,
            typed=DIALECT.typed(history[-1]) if history and not record.get(BEGUN) else "",
            expose=expose,
            inherited=inherited,
            replacing=getattr(self, "request", None),
        )

    def framework_tools(self, context: RunContextWrapper[Any]) -> list[FunctionTool]:
        """The SDK's own tools among the `host_tools` that this step offers.

        A tool can be hidden only from a `WatchedModel`. If any other model needs a fixed list, it gets them all.
        """
        record = RunRecord(context, self.agent)
        is_watched = record.get(IS_WATCHED) or (isinstance(self.agent.model, WatchedModel) and not record.get(MODEL))
        if self.request.dispatches and not is_watched:
            own = self.agent.skills.framework_tools
            return [own[name].tool for name in own if name not in self._agent_tools]
        return list(self.request.framework_tools(held=True).values())

    def complete(self, context: RunContextWrapper[Any], items: list[Any]) -> list[Any]:
        """The input items to send to the model."""
        record = RunRecord(context, self.agent)
        # When OpenAI keeps the conversation, a later step's input is only what is new, and so begins with a result.
        on_server = bool(record.get(ON_SERVER) or (items and is_result(items[0]) and record.get(BEGUN)))
        if not self.agent.skills_store and is_claude(self._model_name(context)):
            items = without_earlier_reasoning(items)
        self._input = list(items)
        self._sent = self.request.complete(list(map(stamps.without_stamp, items)), on_server=on_server)
        self.request.save()
        if record.get(MODEL) or not _takes_media_in_results(self.agent.model):
            self._sent = with_media_moved(self._sent, self.session.handles)
        if on_server or not record.get(BEGUN):
            self._sent = in_original_objects(self._sent, items, context.turn_input, with_results=on_server)
        record[BEGUN] = True
        record[ASKED] = {}
        return self._sent

    def mark_answered(self, response: ModelResponse) -> None:
        """Record what the provider has, since a later request may continue from this response."""
        self.request.mark_received([*self._sent, *response.output])
        self.request.save()

    async def resume(self, context: RunContextWrapper[Any]) -> Conversation[Any]:
        """The conversation, for answering a call."""
        async with self._learning_model:
            if getattr(context, "run_config", None) and RunRecord(context, self.agent).get(MODEL) is None:
                await self._learn_model(context)
        skills = self.agent.skills
        store = self.store(context)
        return await off_loop(Conversation.for_call, skills, store, context.context, DIALECT, self._input)

    async def stamped(self, text: str, call: ToolCall) -> str:
        """A result's text, with a stamp if a later run could not find the workspace without one."""
        runs_scripts = bool(self.agent.skills.options.get("scripts"))
        if self.agent.skills_store or not stamps.is_needed(text, runs_scripts=runs_scripts):
            return text
        return await off_loop(stamps.stamped, text, self.session, self.agent.name, call)

    async def _learn_model(self, context: Any) -> None:
        """Under the plain `Runner`, we see `RunConfig.model` only at the first tool call."""
        assumed = self._model_name(context)
        record_config(RunRecord(context, self.agent), context.run_config)
        actual = self._model_name(context)
        if assumed and actual == assumed:
            return
        may_change = self.agent.model is None and not (is_claude(actual) or self.session.active)
        await self.begin_step(context, self._agent_tools, [], "native" if may_change else None)
        self.request.save()

    def _model_name(self, context: RunContextWrapper[Any]) -> str:
        return RunRecord(context, self.agent).get(MODEL) or _name_of(self.agent.model)


class _Hooks(AgentHooks[Any]):
    """Our hooks, which also call the host's. Only a hook sees the input after the run's filter has changed it."""

    def __init__(self, host: AgentHooks[Any] | None) -> None:
        self._host = host or AgentHooks[Any]()
        for name in dir(AgentHooks[Any]()):
            if name.startswith("on_") and name not in vars(_Hooks):
                setattr(self, name, getattr(self._host, name))

    async def on_llm_start(
        self, context: RunContextWrapper[Any], agent: Agent[Any], system_prompt: str | None, input_items: list[Any]
    ) -> None:
        if isinstance(agent, SkillsAgent):
            input_items[:] = agent._runs[context].complete(context, input_items)
        await self._host.on_llm_start(context, agent, system_prompt, input_items)

    async def on_llm_end(self, context: RunContextWrapper[Any], agent: Agent[Any], response: ModelResponse) -> None:
        if isinstance(agent, SkillsAgent) and (run := agent._runs.get(context)):
            run.mark_answered(response)
        await self._host.on_llm_end(context, agent, response)


def _name_of(model: str | Model | None) -> str:
    if model is None or isinstance(model, str):
        return model or ""
    return str(getattr(model, "model", model.__class__.__name__))


def _takes_media_in_results(model: object) -> bool:
    """False also for a model's name, which the run's provider may turn into a client for Chat Completions."""
    return isinstance(model, Model) and not has_class_named(model, *_CHAT_MODELS)
