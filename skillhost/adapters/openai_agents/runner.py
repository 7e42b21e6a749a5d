"""A runner that tells its agents what only a run knows, and keeps their skills from one run to the next."""

import asyncio
import dataclasses
import hashlib
import inspect
import json
from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Any

from agents import Agent, ModelResponse, RunConfig, RunContextWrapper, RunHooks, Runner, RunResult, RunResultStreaming
from agents.lifecycle import RunHooksBase

from skillhost.adapters.kit.storage import KEYS, SESSION
from skillhost.adapters.openai_agents.agent import Skills, SkillsAgent, record_config
from skillhost.adapters.openai_agents.items import is_from_user
from skillhost.adapters.openai_agents.record import IS_WATCHED, ON_SERVER, RunRecord
from skillhost.adapters.openai_agents.watched_model import WatchedProvider, watched

_ALL_ITEMS = 2**31 - 1
"""A limit that reads a whole session. With None, the session would apply its own limit."""

_Stores = dict[tuple[Skills, str], dict[str, Any]]
"""One conversation: the store of each agent, by its skills and its name."""


class SkillsRunner(Runner):
    """The SDK's `Runner`, with the same methods and options, for runs that have a `SkillsAgent`.

    Unlike under the plain `Runner`, a call of an unavailable tool gives the model an error and the run goes on,
    `RunConfig.model` applies from the first request, and a skill stays loaded after its load has left the run's input.
    """

    @classmethod
    async def run(cls, starting_agent: Agent[Any], input: Any, **options: Any) -> RunResult:
        """As `Runner.run`."""
        hooks = _RunHooks(options)
        try:
            return await super().run(starting_agent, input, **hooks.options)
        finally:
            await hooks.remember()

    @classmethod
    def run_sync(cls, starting_agent: Agent[Any], input: Any, **options: Any) -> RunResult:
        """As `Runner.run_sync`."""
        hooks = _RunHooks(options)
        try:
            return super().run_sync(starting_agent, input, **hooks.options)
        finally:
            if hooks.has_begun:  # on the loop that the SDK leaves open, to which a session may be tied
                asyncio.get_event_loop().run_until_complete(hooks.remember())

    @classmethod
    def run_streamed(cls, *arguments: Any, **options: Any) -> RunResultStreaming:
        """As `Runner.run_streamed`."""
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
    """Our hooks for one run, which also call the host's. They do not reach an agent that is used as a tool.

    The SDK has no storage for us, and its sessions may drop old items. So each conversation is kept in memory, under a
    key that says where its last run ended: a response's id, a conversation's id, or a session's id and exact history.
    A conversation that is not in memory is rebuilt from all the items of its session.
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
        self._key_at_start: str | None = None
        self._stores: _Stores = {}
        self._agents: dict[str, SkillsAgent[Any]] = {}

    @property
    def has_begun(self) -> bool:
        return self._context is not None

    async def on_agent_start(self, context: Any, agent: Agent[Any]) -> None:
        await self._set_up(context, agent)
        await self._host.on_agent_start(context, agent)

    async def on_llm_end(self, context: RunContextWrapper[Any], agent: Agent[Any], response: ModelResponse) -> None:
        await self._set_up(context, agent)  # the agent of a resumed run does not start again
        self._response_id = response.response_id
        await self._host.on_llm_end(context, agent, response)

    async def remember(self) -> None:
        """Keep each agent's store in memory, for the run that continues from this one."""
        if self._context is None or not self._agents:
            return
        for agent in self._agents.values():
            record = RunRecord(self._context, agent)
            self._stores[agent.skills, agent.name] = {key: record.get(key) for key in KEYS}
        if conversation_key := self._conversation_key(await self._read_session(self._context)):
            for skills, _agent_name in self._stores:
                skills._recent.put(conversation_key, self._stores)

    async def _set_up(self, context: RunContextWrapper[Any], agent: Agent[Any]) -> None:
        """Tell an agent about the run, and on its first turn give it its stored conversation."""
        if self._context is None:
            self._history = await self._read_session(context)
            self._key_at_start = self._conversation_key(self._history)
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
        """A session's entry is removed, so that two sessions with one id and history cannot share a workspace."""
        find = skills._recent.pop if self._session else skills._recent.get
        return find(self._key_at_start) or {}

    async def _read_session(self, context: RunContextWrapper[Any]) -> list[Any]:
        """All the session's items but the user's last messages, which the SDK may or may not have saved yet."""
        if self._session is None:
            return []
        is_scoped = "wrapper" in inspect.signature(self._session.get_items).parameters
        items = list(await self._session.get_items(_ALL_ITEMS, **({"wrapper": context} if is_scoped else {})))
        while items and is_from_user(items[-1]):
            items.pop()
        return items

    def _conversation_key(self, history: list[Any]) -> str | None:
        if self._session is None:
            server_id: str | None = self._conversation_id or self._response_id
            return server_id
        if not history:
            return None
        text = json.dumps([self._session.session_id, history], sort_keys=True, default=str)
        return hashlib.sha256(text.encode()).hexdigest()
