import asyncio
import json

from adapters.contract import BILLING, Contract, run_example
from adapters.script import HOST_PROMPT, SUMMARY, Request, answer_later, call, load, played
from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, Tool, capabilities
from pydantic_ai.capabilities import AbstractCapability, ProcessHistory
from pydantic_ai.messages import (
    CachePoint,
    CompactionPart,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelResponse,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models.function import DeltaToolCall, FunctionModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.ui.vercel_ai import VercelAIAdapter

from skillhost import Resolver
from skillhost.adapters.pydantic_ai import SkillsCapability
from support.skills import REPOSITORY
from support.stand_in import serving


def scripted(name="gpt", seen=None):
    async def calls(messages, info):
        if seen is not None:
            seen.append((messages, info))
        request = Request(info.instructions or "", {t.name: t.parameters_json_schema for t in info.function_tools})
        for part in (part for message in messages for part in message.parts):
            if isinstance(part, ToolReturnPart | UserPromptPart):
                for item in part.content if isinstance(part.content, list) else [part.content]:
                    if isinstance(item, str):
                        (request.add_result if isinstance(part, ToolReturnPart) else request.add_user)(item)
                    elif not isinstance(item, CachePoint):
                        request.media.append((item.media_type, item.data))
        return await answer_later(request)

    async def reply(messages, info):
        parts = [ToolCallPart(c.name, c.arguments, c.id) for c in await calls(messages, info)]
        return ModelResponse(parts or [TextPart("Done.")])

    async def stream(messages, info):
        deltas = [
            DeltaToolCall(c.name, json.dumps(c.arguments), tool_call_id=c.id) for c in await calls(messages, info)
        ]
        yield dict(enumerate(deltas)) or "Done."

    return FunctionModel(reply, stream_function=stream, model_name=name)


def this_turn(messages):
    starts = [i for i, message in enumerate(messages) if any(isinstance(p, UserPromptPart) for p in message.parts)]
    return messages[starts[-1] :]


class Summarise(AbstractCapability):
    async def before_model_request(self, ctx, request_context):
        if len(ctx.messages) > 4:
            ctx.request_compaction()
        return request_context

    async def compact_history(self, ctx, request):
        part = CompactionPart(SUMMARY)
        return capabilities.CompactionResult(
            messages=[ModelRequest([part]), *this_turn(request.messages)], part=part, handler="test"
        )


class Host:
    def __init__(self, resolver, storage, *, model="gpt", tools=(), trimming=None, stream=False, **options):
        trimmers = {None: [], "process-history": [ProcessHistory(this_turn)], "compaction": [Summarise()]}[trimming]
        self.storage = storage
        self.stream = stream
        self.agent = Agent(
            scripted(model) if isinstance(model, str) else model,
            instructions=HOST_PROMPT,
            tools=tools,
            output_type=[str, DeferredToolRequests],
            capabilities=[SkillsCapability(resolver, **options), *trimmers],
        )

    def history(self, user):
        file = self.storage / f"{user}.json"
        return ModelMessagesTypeAdapter.validate_json(file.read_bytes()) if file.exists() else []

    @staticmethod
    def guarding(function):
        return {"host_tools": [Tool(function, requires_approval=True)]}

    @staticmethod
    def real_model(url):
        return OpenAIChatModel("local", provider=OpenAIProvider(base_url=url))

    @staticmethod
    def own_tool(function):
        return Tool(function)

    async def say(self, user, text, **settings):
        settings |= {"message_history": self.history(user), "deps": {"user": user}}
        if self.stream:
            async with self.agent.run_stream(text, **settings) as result:
                output = await result.get_output()
        else:
            result = await self.agent.run(text, **settings)
            output = result.output
        (self.storage / f"{user}.json").write_bytes(result.all_messages_json())
        self.paused = [call.tool_name for call in getattr(output, "approvals", ())]

    async def decide(self, user, approve):
        last = next(m for m in reversed(self.history(user)) if isinstance(m, ModelResponse))
        decisions = DeferredToolResults(approvals={last.tool_calls[0].tool_call_id: approve})
        await self.say(user, None, deferred_tool_results=decisions)


class TestPydanticAI(Contract):
    Host = Host
    trimmings = ("process-history", "compaction")

    def test_cache_markers_stay_where_they_are(self, skills):
        seen = []
        prompt = ["/deploy x", CachePoint()]
        agent = Agent(
            scripted(seen=seen),
            instructions=HOST_PROMPT,
            capabilities=[SkillsCapability(Resolver(skills), commands=True)],
        )
        played(agent.run(prompt))
        ((messages, info),) = seen
        assert messages[0].parts[0].content[:2] == prompt
        host, catalog = info.model_request_parameters.instruction_parts
        assert (host.content, host.dynamic, catalog.dynamic) == (HOST_PROMPT, False, False)

    def test_chat_completions_gets_one_system_message(self, skills, monkeypatch):
        with serving(monkeypatch) as server:
            capabilities = [SkillsCapability(Resolver(skills))]
            model = Host.real_model(server.url)
            Agent(model, system_prompt=HOST_PROMPT, instructions="Be brief.", capabilities=capabilities).run_sync("Hi")
        [request] = server.accepted["openai-chat"]
        system, _user = request.messages
        assert system["content"].startswith(f"{HOST_PROMPT}\n\nBe brief.\n\n") and "billing" in system["content"]

    def test_a_browser_gets_no_state_and_resumes_from_the_messages(self, start):
        host = start()
        played(host.say("ann", "Bill"), load("billing"))
        for_browser = VercelAIAdapter.dump_messages(host.history("ann"))
        assert "skillhost" not in json.dumps([message.metadata for message in for_browser])
        run = host.agent.run("More", message_history=VercelAIAdapter.load_messages(for_browser))
        last = played(run, call("invoice", number=1))[-1]
        assert last.results[-1] == "Invoice 1 in EUR" and last.count(BILLING) == 1

    def test_the_text_follows_the_providers_compaction(self, start):
        host = start()
        played(host.say("ann", "Bill"), load("billing"))
        history = host.history("ann")
        history[-1].parts = [CompactionPart(SUMMARY, provider_name="function"), TextPart("Done.")]
        assert BILLING in played(host.agent.run("More", message_history=history))[0].texts[-1]

    def test_the_history_holds_the_state_once_for_each_run(self, start):
        host = start()
        played(host.say("ann", "Bill"), load("billing"), call("invoice", number=1))
        played(host.say("ann", "More"), call("invoice", number=2))
        assert [i for i, message in enumerate(host.history("ann")) if "skillhost" in str(message.metadata)] == [5, 9]


def test_the_manuals_host_tool(monkeypatch):
    monkeypatch.chdir(REPOSITORY)
    example = asyncio.to_thread(run_example, "The host's tools", model=scripted())
    first, _, last = played(example, load("customers"), call("find_customer", number=7))
    assert "find_customer" not in first.tools and last.results[-1] == "Customer 7 lives in Oslo."


def test_the_manuals_subagent(monkeypatch):
    monkeypatch.chdir(REPOSITORY)
    example = asyncio.to_thread(run_example, "Subagents", model=scripted())
    _, subagents, parents = played(example, call("load_skill", name="audit", arguments="A-1001"))
    assert "Audit the order A-1001" in subagents.system and parents.results == ["Done."]


def test_the_manual(monkeypatch):
    monkeypatch.chdir(REPOSITORY)
    example = asyncio.to_thread(run_example, "Pydantic AI", model=scripted())
    last = played(example, load("order-refunds"), call("look_up_order", order_id="A-1001"))[-1]
    assert "Ceramic teapot" in last.results[-1]
