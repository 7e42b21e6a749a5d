"""A runner that tells its agents what only a run knows, and keeps their skills from one run to the next."""

import asyncio
import dataclasses
import hashlib
import inspect
import json
import threading
from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Any

from agents import Agent, ModelResponse, RunConfig, RunContextWrapper, RunHooks, Runner, RunResult, RunResultStreaming
from agents.lifecycle import RunHooksBase

from skillhost.adapters.kit.storage import KEYS, SESSION
from skillhost.adapters.openai_agents.agent import Skills, SkillsAgent, record_config
from skillhost.adapters.openai_agents.items import is_users
from skillhost.adapters.openai_agents.record import IS_WATCHED, ON_SERVER, RunRecord
from skillhost.adapters.openai_agents.watched_model import WatchedProvider, watched

_MOST_RECENT = 1_000
"""How many conversations one `Skills` keeps in memory."""
_ALL_ITEMS = 2**31 - 1
"""As a session's limit. None would stand for the session's own."""
_RECENT_LOCK = threading.Lock()

_Stores = dict[tuple[Skills, str], dict[str, Any]]
"""One conversation: the store of each agent, by its skills and its name."""


class SkillsRunner(Runner):
    """The SDK's `Runner`, with the same methods and options, and with what a `SkillsAgent` cannot do by itself.

    A call of a tool that is not on offer gives the model an error, and the run goes on. `RunConfig.model` counts from
    the first request. A skill stays loaded when its load is no longer in the run's input.
    """

    @classmethod
    async def run(cls, starting_agent: Agent[Any], input: Any, **options: Any) -> RunResult:
        hooks = _RunHooks(options)
        try:
            return await super().run(starting_agent, input, **hooks.options)
        finally:
            await hooks.remember()

    @classmethod
    def run_sync(cls, starting_agent: Agent[Any], input: Any, **options: Any) -> RunResult:
        hooks = _RunHooks(options)
        try:
            return super().run_sync(starting_agent, input, **hooks.options)
        finally:
            if hooks.has_begun:  # on the loop that the SDK leaves open, to which a session may be tied
                asyncio.get_event_loop().run_until_complete(hooks.remember())

    @classmethod
    def run_streamed(cls, *arguments: Any, **options: Any) -> RunResultStreaming:
        hooks = _RunHooks(inspect.signature(Runner.run_streamed).bind(*arguments, **options).arguments)
        result = super().run_streamed(**hooks.options)
        own_events: Any = result.stream_events

        async def stream_events() -> AsyncIterator[Any]:
            try:
                async with aclosing(own_events()) as events:
                    async for event in events:
                        yield event
            finally:
                await hooks.remember()

        vars(result)["stream_events"] = stream_events
        return result


class _RunHooks(RunHooks[Any]):
    """The host's hooks, and ours for one run. Unlike its configuration, they do not pass to an agent used as a tool.

    The SDK has no storage for us, and a session may forget. So a conversation is remembered under the place where its
    last run ended: a response, one of OpenAI's conversations, or a session with exactly that history. Where nothing is
    remembered, it is rebuilt from all that the session holds.
    """

    def __init__(self, options: dict[str, Any]) -> None:
        self._host = options.get("hooks") or RunHooks[Any]()
        if not isinstance(self._host, RunHooksBase):
            raise TypeError(f"hooks must be RunHooks, not {type(self._host).__name__}.")
        for name in dir(RunHooks[Any]()):
            if name.startswith("on_") and name not in vars(_RunHooks):
                setattr(self, name, getattr(self._host, name))
        given = options.get("run_config") or {}
        config = RunConfig(**given) if isinstance(given, dict) else given
        self._config = dataclasses.replace(
            config,
            tool_not_found_behavior="return_error_to_model",
            model=watched(config.model),
            model_provider=WatchedProvider(config.model_provider),
        )
        self.options = {**options, "hooks": self, "run_config": self._config}
        self._session = options.get("session")
        self._conversation_id = options.get("conversation_id")
        self._response_id = options.get("previous_response_id")
        self._is_on_server = bool(self._conversation_id or self._response_id)
        self._context: RunContextWrapper[Any] | None = None
        self._history: list[Any] = []
        self._start: str | None = None
        self._stores: _Stores = {}
        self._agents: dict[str, SkillsAgent[Any]] = {}

    @property
    def has_begun(self) -> bool:
        return self._context is not None

    async def on_agent_start(self, context: Any, agent: Agent[Any]) -> None:
        await self._meet(context, agent)
        await self._host.on_agent_start(context, agent)

    async def on_llm_end(self, context: RunContextWrapper[Any], agent: Agent[Any], response: ModelResponse) -> None:
        await self._meet(context, agent)  # the agent of a resumed run does not start again
        self._response_id = response.response_id
        await self._host.on_llm_end(context, agent, response)

    async def remember(self) -> None:
        """Keep each agent's store under the place where the run has ended."""
        if self._context is None or not self._agents:
            return
        for agent in self._agents.values():
            record = RunRecord(self._context, agent)
            self._stores[agent.skills, agent.name] = {key: record.get(key) for key in KEYS}
        place = self._place(await self._read_session(self._context))
        if place is None:
            return
        with _RECENT_LOCK:
            for skills, _ in self._stores:
                skills.recent[place] = self._stores
                skills.recent.move_to_end(place)
                if len(skills.recent) > _MOST_RECENT:
                    skills.recent.popitem(last=False)

    async def _meet(self, context: RunContextWrapper[Any], agent: Agent[Any]) -> None:
        if self._context is None:
            self._history = await self._read_session(context)
            self._start = self._place(self._history)
        self._context = context
        if not isinstance(agent, SkillsAgent):
            return
        record = RunRecord(context, agent)
        record_config(record, self._config)
        record[IS_WATCHED] = True
        if self._is_on_server:
            record[ON_SERVER] = True
        if agent.skills_store or agent.name in self._agents:
            return
        self._agents[agent.name] = agent
        self._stores = self._recall(agent.skills) | self._stores
        if record.get(SESSION):
            return
        if store := self._stores.get((agent.skills, agent.name)):
            for key, value in store.items():
                record[key] = value
        elif self._history:
            await agent.resume_skills(context, self._history)

    def _recall(self, skills: Skills) -> _Stores:
        """A session's entry is taken out, so that two with the same id and history cannot come to share a workspace."""
        if self._start is None:
            return {}
        with _RECENT_LOCK:
            stores: _Stores = (
                skills.recent.pop(self._start, {}) if self._session else skills.recent.get(self._start, {})
            )
        return stores

    async def _read_session(self, context: RunContextWrapper[Any]) -> list[Any]:
        """All its items but the user's last messages, which the SDK may or may not have saved yet."""
        if self._session is None:
            return []
        is_scoped = "wrapper" in inspect.signature(self._session.get_items).parameters
        items = list(await self._session.get_items(_ALL_ITEMS, **({"wrapper": context} if is_scoped else {})))
        while items and is_users(items[-1]):
            items.pop()
        return items

    def _place(self, history: list[Any]) -> str | None:
        if self._session is None:
            place: str | None = self._conversation_id or self._response_id
            return place
        if not history:
            return None
        text = json.dumps([self._session.session_id, history], sort_keys=True, default=str)
        return hashlib.sha256(text.encode()).hexdigest()
