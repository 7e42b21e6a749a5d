import asyncio
import base64
import json

import pytest
from adapters.contract import BILLING, PNG, Contract, read_media, run_example
from adapters.script import HOST_PROMPT, SUMMARY, Request, answer_later, call, load, played
from agent_framework import (
    Agent,
    AgentSession,
    BaseChatClient,
    ChatMiddlewareLayer,
    ChatResponse,
    ChatResponseUpdate,
    Content,
    FunctionInvocationLayer,
    InMemoryHistoryProvider,
    Message,
    ResponseStream,
    SlidingWindowStrategy,
    SummarizationStrategy,
    function_middleware,
    tool,
)
from agent_framework_openai import OpenAIChatCompletionClient

from skillhost import Resolver
from skillhost.adapters.agent_framework import SkillhostProvider
from support.skills import REPOSITORY


async def reply_to(messages, options):
    tools = {tool.name: tool.parameters() for tool in options.get("tools") or ()}
    request = Request(options.get("instructions") or "", tools)
    for content in (content for message in messages if message.role != "assistant" for content in message.contents):
        if content.type == "text":
            request.add_user(content.text)
        for item in content.items or ():
            if item.type == "text":
                request.add_result(item.text)
            else:
                request.media.append((item.media_type, base64.b64decode(item.uri.partition(",")[2])))
    calls = [Content.from_function_call(c.id, c.name, arguments=c.arguments) for c in await answer_later(request)]
    return calls or [Content.from_text("Done.")]


class Scripted(FunctionInvocationLayer, ChatMiddlewareLayer, BaseChatClient):
    def __init__(self, model="gpt"):
        super().__init__()
        self.model = model

    def _inner_get_response(self, *, messages, stream, options, **settings):
        conversation_id = f"resp_{call('')[0].id}" if self.STORES_BY_DEFAULT else None

        async def respond():
            message = Message("assistant", await reply_to(messages, options))
            return ChatResponse(messages=[message], conversation_id=conversation_id)

        async def updates():
            contents = await reply_to(messages, options)
            yield ChatResponseUpdate(role="assistant", contents=contents, conversation_id=conversation_id)

        return ResponseStream(updates(), finalizer=ChatResponse.from_updates) if stream else respond()


class Storing(Scripted):
    """As the client for OpenAI's Responses API, whose server keeps the history."""

    STORES_BY_DEFAULT = True


class Summariser(BaseChatClient):
    async def _inner_get_response(self, **settings):
        return ChatResponse(messages=[Message("assistant", [SUMMARY])])


class Host:
    def __init__(self, resolver, storage, *, model="gpt", tools=(), trimming=None, stream=False, **options):
        self.storage = storage
        self.stream = stream
        client = Scripted(model) if isinstance(model, str) else model
        strategy = None
        if trimming == "summary":
            strategy = SummarizationStrategy(client=Summariser(), target_count=3, threshold=1)
        elif trimming == "clients-window":
            client.compaction_strategy = SlidingWindowStrategy(keep_last_groups=3)
        self.agent = Agent(
            client,
            HOST_PROMPT,
            tools=list(tools),
            context_providers=[InMemoryHistoryProvider(), SkillhostProvider(resolver, **options)],
            compaction_strategy=strategy,
            require_per_service_call_history_persistence=trimming == "clients-window",
        )

    @staticmethod
    def guarding(function):
        return {"host_tools": [tool(function, approval_mode="always_require")]}

    @staticmethod
    def real_model(url):
        return OpenAIChatCompletionClient(model="local", base_url=url)

    @staticmethod
    def own_tool(function):
        return tool(function)

    async def say(self, user, given):
        file = self.storage / f"{user}.json"
        session = AgentSession.from_dict(json.loads(file.read_text())) if file.exists() else AgentSession()
        session.state["user"] = user
        run = self.agent.run(given, session=session, stream=self.stream)
        response = await (run.get_final_response() if self.stream else run)
        file.write_text(json.dumps(session.to_dict()))
        asked = response.user_input_requests
        self.paused = [request.function_call.name for request in asked]
        (self.storage / f"{user}-asked.json").write_text(json.dumps([request.to_dict() for request in asked]))

    async def decide(self, user, approve):
        asked = map(Content.from_dict, json.loads((self.storage / f"{user}-asked.json").read_text()))
        await self.say(user, Message("user", [request.to_function_approval_response(approve) for request in asked]))


class TestAgentFramework(Contract):
    Host = Host
    trimmings = ("summary", "clients-window")

    @pytest.mark.parametrize("stream", [False, True])
    def test_a_history_on_the_server_gets_each_text_once(self, start, stream):
        def host():
            host = start(commands=True, stream=stream)
            host.agent.client = Storing()
            del host.agent.context_providers[0]
            return host

        requests = played(host().say("ann", "/deploy x"), load("billing"))
        requests += played(host().say("ann", "More"), call("invoice", number=1), call("release"))
        assert requests[0].count("Deploy to x") == requests[1].count(BILLING) == 1
        assert [request.texts for request in requests[2:]] == [["More"], ["Invoice 1 in EUR"], ["Released"]]

    @pytest.mark.parametrize("stream", [False, True])
    def test_the_history_gets_none_of_our_notes(self, start, tmp_path, trimming, stream):
        host = start(trimming=trimming, commands=True, stream=stream)
        played(host.say("ann", "/deploy x"), *(call("release") for _ in range(4)))
        history = json.dumps(json.loads((tmp_path / "ann.json").read_text())["state"]["in_memory"])
        assert "Released" in history and "<skill_" not in history

    def test_the_hosts_middleware_can_refuse_a_load(self, skills):
        @function_middleware
        async def refuse(context, call_next):
            context.result = f"No {context.function.name}."

        agent = Agent(Scripted(), middleware=[refuse], context_providers=[SkillhostProvider(Resolver(skills))])
        last = played(agent.run("Bill"), load("billing"))[-1]
        assert last.texts == ["Bill", "No load_skill."] and "invoice" not in last.tools

    def test_messages_alone_resume_a_conversation(self, skills):
        agent = Agent(Scripted(), context_providers=[SkillhostProvider(Resolver(skills))])

        async def talk():
            await agent.run(["Bill", *(await agent.run("Bill")).messages, "More"])

        last = played(talk(), load("billing"), [], call("invoice", number=1))[-1]
        assert last.results[-1] == "Invoice 1 in EUR" and last.count(BILLING) == 1

    def test_chat_completions_gets_alternating_turns_and_media_from_the_user(self, skills):
        payloads = []

        class Recorded(OpenAIChatCompletionClient):
            async def _inner_get_response(self, *, messages, options, **settings):
                payloads.append(self._prepare_options(messages, options)["messages"])
                return ChatResponse(messages=[Message("assistant", await reply_to([], {}))])

        client = Recorded(model="gpt", api_key="unused", base_url="http://127.0.0.1:9")
        agent = Agent(client, context_providers=[SkillhostProvider(Resolver(skills), media=["image/*"])])
        played(agent.run("/shipping now"), read_media(), load("billing"))
        assert [message["role"] for message in payloads[0]] == ["system", "user"]
        assert [message["role"] for message in payloads[1][3:]] == ["tool", "tool", "assistant", "user"]
        assert payloads[1][-1]["content"][0]["image_url"]["url"].endswith(base64.b64encode(PNG).decode())


def test_the_manual(monkeypatch):
    monkeypatch.chdir(REPOSITORY)
    example = asyncio.to_thread(run_example, "Microsoft Agent Framework", model=Scripted())
    last = played(example, load("order-refunds"), call("look_up_order", order_id="A-1001"))[-1]
    assert "Ceramic teapot" in last.results[-1]
