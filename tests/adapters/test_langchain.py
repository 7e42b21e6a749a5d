import asyncio
import base64
import inspect
import itertools

import jsonschema
import pytest
from adapters.contract import ANY_MEDIA, BILLING, Contract, assert_media_follows_results, read_media, run_example
from adapters.script import HOST_PROMPT, SUMMARY, Request, answer, call, load, played
from deepagents import create_deep_agent
from deepagents.backends import FilesystemBackend
from deepagents.middleware import SummarizationMiddleware as DeepSummarization
from langchain.agents import create_agent
from langchain.agents.middleware import (
    AgentMiddleware,
    ClearToolUsesEdit,
    ContextEditingMiddleware,
    HumanInTheLoopMiddleware,
    ModelFallbackMiddleware,
    SummarizationMiddleware,
)
from langchain.agents.structured_output import ProviderStrategy
from langchain_anthropic import ChatAnthropic
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, SystemMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from skillhost import Resolver
from skillhost.adapters.langchain import SkillhostMiddleware
from support.skills import REPOSITORY, tool_file, write_skill

SAVERS = {}


class Scripted(BaseChatModel):
    model: str = "gpt"
    systems: list = []  # noqa: RUF012 (a pydantic field)
    _llm_type = property(lambda self: "scripted")

    def bind_tools(self, tools, **settings):
        return self.bind(tools=[convert_to_openai_tool(tool)["function"] for tool in tools])

    def _generate(self, messages, stop=None, run_manager=None, tools=(), **settings):
        request = Request("", {tool["name"]: tool["parameters"] for tool in tools})
        for message in messages:
            if message.type == "system":
                request.system = str(message.text)
                self.systems.append(message)
            elif message.type != "ai":
                (request.add_result if message.type == "tool" else request.add_user)(str(message.text))
                blocks = [block for block in message.content_blocks if block["type"] in ("image", "file")]
                request.media += [(block["mime_type"], base64.b64decode(block["base64"])) for block in blocks]
        calls = [{"name": c.name, "args": c.arguments, "id": c.id} for c in answer(request)]
        return ChatResult(generations=[ChatGeneration(message=AIMessage("" if calls else "Done.", tool_calls=calls))])


class Summariser(BaseChatModel):
    _llm_type = property(lambda self: "summariser")

    def _generate(self, *arguments, **settings):
        return ChatResult(generations=[ChatGeneration(message=AIMessage(SUMMARY))])


class Routing(AgentMiddleware):
    def __init__(self, model):
        self.model = model

    async def awrap_model_call(self, request, handler):
        return await handler(request.override(model=self.model))


class Host:
    create = staticmethod(create_agent)
    ours_first = False

    def __init__(
        self, resolver, storage, *, model="gpt", tools=(), trimming=None, stream=False, reviewed=None, **options
    ):
        model = Scripted(model=model) if isinstance(model, str) else model
        limits = {"trigger": ("messages", 6), "keep": ("messages", 3)}
        middleware = {
            None: list,
            "summary": lambda: [SummarizationMiddleware(Summariser(), **limits)],
            "clear-tool-uses": lambda: [ContextEditingMiddleware(edits=[ClearToolUsesEdit(trigger=1, keep=1)])],
            "deep-summary": lambda: [
                DeepSummarization(Summariser(), backend=FilesystemBackend(storage, virtual_mode=True), **limits)
            ],
        }[trimming]()
        middleware.insert(0 if self.ours_first else len(middleware), SkillhostMiddleware(resolver, **options))
        if self.ours_first:
            middleware.append(Routing(model))
        if reviewed:
            middleware.append(HumanInTheLoopMiddleware({reviewed: True}))
        self.stream = stream
        self.agent = self.create(
            Scripted() if self.ours_first else model,
            list(tools),
            system_prompt=HOST_PROMPT,
            middleware=middleware,
            checkpointer=SAVERS.setdefault(storage, InMemorySaver()),
        )

    @staticmethod
    def guarding(function):
        return {"host_tools": [function], "reviewed": function.__name__}

    @staticmethod
    def real_model(url):
        return ChatOpenAI(model="local", base_url=url, use_responses_api=False)

    @staticmethod
    def own_tool(function):
        return tool(function)

    async def say(self, user, text):
        await self.run(user, {"messages": [("user", text)]})

    async def decide(self, user, approve):
        await self.run(user, Command(resume={"decisions": [{"type": "approve" if approve else "reject"}]}))

    async def run(self, user, given):
        config = {"configurable": {"thread_id": user}}
        await self.invoke(given, config, context={"user": user})
        interrupts = self.agent.get_state(config).interrupts
        self.paused = [action["name"] for interrupt in interrupts for action in interrupt.value["action_requests"]]

    async def invoke(self, *arguments, **settings):
        if self.stream:
            return [event async for event in self.agent.astream(*arguments, stream_mode="messages", **settings)]
        return await self.agent.ainvoke(*arguments, **settings)


class OursFirstHost(Host):
    """Middleware after ours edits the messages and picks the model."""

    ours_first = True


class DeepHost(Host):
    """deepagents, through the blocking interface."""

    create = staticmethod(create_deep_agent)

    async def invoke(self, *arguments, **settings):
        run = (lambda *a, **k: list(self.agent.stream(*a, **k))) if self.stream else self.agent.invoke
        return await asyncio.to_thread(run, *arguments, **settings)


class TestCreateAgent(Contract):
    Host = Host
    trimmings = ("summary", "clear-tool-uses")

    def test_cache_markers_stay_where_they_are(self, skills):
        marked = {"type": "text", "text": HOST_PROMPT, "cache_control": {"type": "ephemeral"}}
        model, middleware = Scripted(), [SkillhostMiddleware(Resolver(skills))]
        agent = create_agent(model, system_prompt=SystemMessage([marked]), middleware=middleware)
        played(agent.ainvoke({"messages": "Bill"}), load("billing"))
        assert [(system.content[0], len(system.content)) for system in model.systems] == [(marked, 2)] * 2

    def test_anthropics_own_client_gets_an_unchanging_prefix(self, skills):
        payloads = []

        class Recorded(ChatAnthropic):
            def _generate(self, messages, stop=None, run_manager=None, **settings):
                payloads.append(self._get_request_payload(messages, **settings))
                return Scripted()._generate(messages)

        model = Recorded(model="claude-sonnet-5-5", api_key="unused", base_url="http://127.0.0.1:9")
        agent = create_agent(model, middleware=[SkillhostMiddleware(Resolver(skills), commands=True)])
        replies = load("billing"), call("load_skill", name="billing", resource="stamp.png")
        played(asyncio.to_thread(agent.invoke, {"messages": "/deploy x"}), *replies)
        for before, after in itertools.pairwise(payloads):
            assert (after["system"], after["tools"]) == (before["system"], before["tools"])
            assert after["messages"][: len(before["messages"])] == before["messages"]
        (result,) = payloads[2]["messages"][-1]["content"]
        assert [block["type"] for block in result["content"]] == ["text", "image"]

    def test_chat_completions_gets_media_from_the_user(self, skills):
        payloads = []

        class Recorded(ChatOpenAI):
            def _generate(self, messages, stop=None, run_manager=None, **settings):
                payloads.append(self._get_request_payload(messages, **settings)["messages"])
                return Scripted()._generate(messages)

        model = Recorded(model="gpt", api_key="unused", base_url="http://127.0.0.1:9", use_responses_api=False)
        agent = create_agent(model, middleware=[SkillhostMiddleware(Resolver(skills), media=ANY_MEDIA)])
        played(asyncio.to_thread(agent.invoke, {"messages": "Look"}), read_media(), load("billing"))
        assert_media_follows_results(*payloads[1:])

    @pytest.mark.parametrize("expose", ["dispatch", "native"])
    def test_tools_get_their_arguments_under_strict_binding(self, skills, expose):
        code = tool_file("total", "f'{sum(prices.values())} {unit}'")
        code = code.replace("total()", "total(prices: dict[str, int], unit: str = 'EUR')")
        write_skill(skills, "sums", files={"tools/sums.py": code})
        tools = {}

        class Recorded(ChatOpenAI):
            def _generate(self, messages, stop=None, run_manager=None, **settings):
                for bound in self._get_request_payload(messages, **settings)["tools"]:
                    tools[bound["function"]["name"]] = bound["function"]
                result = Scripted()._generate(messages)
                result.generations[0].message.content = "{}"
                return result

        model = Recorded(model="gpt", api_key="unused", base_url="http://127.0.0.1:9", use_responses_api=False)
        middleware = [SkillhostMiddleware(Resolver(skills), expose=expose)]
        answer_format = ProviderStrategy({"title": "Answer", "type": "object", "properties": {}})
        agent = create_agent(model, middleware=middleware, response_format=answer_format)
        total = call("total", prices='{"tea": 2, "pot": 3}', unit=None)
        if expose == "dispatch":
            total = call("call_skill_tool", skill="sums", tool="total", arguments='{"prices": {"tea": 2, "pot": 3}}')
        run = asyncio.to_thread(agent.invoke, {"messages": "Add"})
        assert played(run, call("load_skill", name="sums", resource=None), total)[-1].results[-1] == "5 EUR"
        assert tools[total[0].name]["strict"] is True
        jsonschema.validate(total[0].arguments, tools[total[0].name]["parameters"])

    def test_the_text_follows_the_providers_compaction(self, skills):
        agent = create_agent(Scripted(), middleware=[SkillhostMiddleware(Resolver(skills))])

        async def talk():
            messages = (await agent.ainvoke({"messages": "Bill"}))["messages"]
            compacted = AIMessage([{"type": "compaction", "content": SUMMARY}])
            await agent.ainvoke({"messages": [*messages[:-1], compacted, ("user", "More")]})

        assert BILLING in played(talk(), load("billing"))[-1].texts[-1]

    def test_messages_alone_resume_a_conversation(self, skills):
        agent = create_agent(Scripted(), middleware=[SkillhostMiddleware(Resolver(skills))])

        async def talk():
            state = await agent.ainvoke({"messages": "Bill"})
            assert list(state) == ["messages"]
            await agent.ainvoke({"messages": [*state["messages"], ("user", "More")]})

        last = played(talk(), load("billing"), [], call("invoice", number=1))[-1]
        assert last.results[-1] == "Invoice 1 in EUR" and last.count(BILLING) == 1

    @pytest.mark.parametrize("mode", ["batched", "per_call"])
    def test_a_load_that_the_host_rejects_loads_nothing(self, skills, mode):
        if mode == "per_call" and "interrupt_mode" not in inspect.signature(HumanInTheLoopMiddleware).parameters:
            pytest.skip("this release of LangChain has only the batched mode")
        review = HumanInTheLoopMiddleware(
            {"load_skill": True}, **({"interrupt_mode": mode} if mode == "per_call" else {})
        )
        middleware = [SkillhostMiddleware(Resolver(skills)), review]
        agent = create_agent(Scripted(), middleware=middleware, checkpointer=InMemorySaver())
        config = {"configurable": {"thread_id": "ann"}}
        no = {"type": "reject"}

        async def talk():
            await agent.ainvoke({"messages": "Bill"}, config)
            state = await agent.ainvoke(Command(resume={"decisions": [no]} if mode == "batched" else no), config)
            await agent.ainvoke(
                {"messages": [*state["messages"], ("user", "More")]}, {"configurable": {"thread_id": 2}}
            )

        requests = played(talk(), load("billing"))
        assert len(requests) == 3 and not any("invoice" in r.tools or r.count(BILLING) for r in requests)


class TestListedFirst(Contract):
    Host = OursFirstHost
    trimmings = ("summary", "clear-tool-uses", "deep-summary")

    def test_a_preloaded_skill_is_worded_for_the_model_that_answers(self, start):
        dispatch = call("call_skill_tool", skill="shipping", tool="track")
        first, last = played(start(model="claude", preload=["shipping"]).say("ann", "Ship"), dispatch)
        assert first.system.count("to call through call_skill_tool") == 1 and "now available" not in first.system
        assert last.system == first.system and last.texts == ["Ship", "In transit"]

    def test_each_fallback_gets_what_it_can_bear(self, skills):
        class Down(Scripted):
            def _generate(self, *arguments, **settings):
                raise ConnectionError

        fallback = ModelFallbackMiddleware(Down(model="claude-a"), Scripted(model="claude-b"))
        agent = create_agent(Down(), middleware=[SkillhostMiddleware(Resolver(skills)), fallback])
        dispatch = call("call_skill_tool", skill="shipping", tool="track")
        requests = played(agent.ainvoke({"messages": "Ship"}), load("shipping"), dispatch)
        assert [list(request.tools) for request in requests] == [["load_skill", "call_skill_tool"]] * 3
        assert requests[-1].results[-1] == "In transit" and requests[-1].count("<skill_content") == 1


class TestDeepAgent(Contract):
    Host = DeepHost
    is_async = False
    trimmings = ("deep-summary",)


def test_the_manual(monkeypatch):
    monkeypatch.chdir(REPOSITORY)
    example = asyncio.to_thread(run_example, "LangChain and deepagents", model=Scripted())
    last = played(example, load("order-refunds"), call("look_up_order", order_id="A-1001"))[-1]
    assert "Ceramic teapot" in last.results[-1]
