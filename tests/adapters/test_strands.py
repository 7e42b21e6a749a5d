import asyncio
import json

from adapters.contract import BILLING, Contract, run_example
from adapters.script import HOST_PROMPT, SUMMARY, Request, answer_later, call, load, played
from strands import Agent, tool
from strands.hooks import BeforeToolCallEvent
from strands.middleware import InvokeModelStage
from strands.models import BedrockModel, Model
from strands.session import SnapshotSessionManager
from strands.storage import LocalFileStorage
from strands.vended_plugins.context_injector import ContextInjector

from skillhost import Resolver
from skillhost.adapters.strands import SkillsPlugin
from support.skills import REPOSITORY


class Scripted(Model):
    def __init__(self, name="gpt"):
        self.config, self.settings = {"model_id": name, "context_window_limit": 100_000}, []

    def get_config(self):
        return self.config

    def update_config(self, **config):
        self.config |= config

    def structured_output(self, *arguments, **settings):
        raise NotImplementedError

    async def calls(self, messages, tool_specs, system_prompt):
        request = Request(system_prompt or "", {spec["name"]: spec["inputSchema"]["json"] for spec in tool_specs or ()})
        for block in (block for message in messages if message["role"] == "user" for block in message["content"]):
            if "text" in block:
                request.add_user(block["text"])
            for item in block.get("toolResult", {}).get("content", ()):
                if "text" in item:
                    request.add_result(item["text"])
                else:
                    kind, media = ("image", item["image"]) if "image" in item else ("application", item["document"])
                    request.media.append((f"{kind}/{media['format']}", media["source"]["bytes"]))
        return await answer_later(request)

    async def stream(self, messages, tool_specs=None, system_prompt=None, **settings):
        self.settings.append(settings)
        calls = await self.calls(messages, tool_specs, system_prompt)
        yield {"messageStart": {"role": "assistant"}}
        for c in calls:
            yield {"contentBlockStart": {"start": {"toolUse": {"name": c.name, "toolUseId": c.id}}}}
            yield {"contentBlockDelta": {"delta": {"toolUse": {"input": json.dumps(c.arguments)}}}}
            yield {"contentBlockStop": {}}
        if not calls:
            yield {"contentBlockDelta": {"delta": {"text": "Done."}}}
            yield {"contentBlockStop": {}}
        yield {"messageStop": {"stopReason": "tool_use" if calls else "end_turn"}}


class Summariser(Scripted):
    async def stream(self, *arguments, **settings):
        yield {"messageStart": {"role": "assistant"}}
        yield {"contentBlockDelta": {"delta": {"text": SUMMARY}}}
        yield {"contentBlockStop": {}}
        yield {"messageStop": {"stopReason": "end_turn"}}


def context_manager(trimming):
    from strands.context_manager import ContextManager, Offload  # later than the oldest release that we support

    large = {"block_threshold": 100}
    summary = {"model": Summariser()}
    strategies = {
        "offload-truncate": Offload.truncate("tool_results", {"preview_tokens": 20}).when(**large),
        "offload-drop": Offload.drop("tool_results").when(**large),
        "offload-summarise-results": Offload.summarize("tool_results", summary).when(**large),
        "offload-summarise": Offload.summarize("*", summary).when(preserve_recent=2),
    }
    return ContextManager(strategies=[strategies[trimming]])


class Host:
    """A Strands agent is one conversation, so what users share is the plugin."""

    def __init__(
        self, resolver, storage, *, model="gpt", tools=(), trimming=None, stream=False, reviewed=None, **options
    ):
        self.plugin = SkillsPlugin(resolver, **options)
        self.storage = storage
        self.model = model
        self.tools = tools
        self.trimming = trimming
        self.stream = stream
        self.reviewed = reviewed

    def review(self, event: BeforeToolCallEvent):
        if event.tool_use["name"] == self.reviewed and event.interrupt("review", {"tool": self.reviewed}) != "yes":
            event.cancel_tool = "Declined."

    @staticmethod
    def guarding(function):
        return {"host_tools": [tool(function)], "reviewed": function.__name__}

    @staticmethod
    def real_model(url):
        return BedrockModel(model_id="us.meta.llama4-maverick-17b-instruct-v1:0", endpoint_url=url, streaming=False)

    @staticmethod
    def own_tool(function):
        return tool(function)

    async def say(self, user, given):
        offloading = {} if self.trimming in (None, "window") else {"context_manager": context_manager(self.trimming)}
        agent = Agent(
            model=Scripted(self.model) if isinstance(self.model, str) else self.model,
            system_prompt=HOST_PROMPT,
            tools=[tool(function) for function in self.tools],
            plugins=[self.plugin],
            session_manager=SnapshotSessionManager(user, storage=LocalFileStorage(str(self.storage))),
            callback_handler=None,
            **offloading,
        )
        agent.add_hook(self.review)
        if self.trimming == "window":
            agent.conversation_manager.window_size = 4
        if self.stream:
            result = [event async for event in agent.stream_async(given, invocation_state={"user": user})][-1]["result"]
        else:
            result = await agent.invoke_async(given, invocation_state={"user": user})
        self.paused = [interrupt.reason["tool"] for interrupt in result.interrupts or ()]
        (self.storage / f"{user}.json").write_text(json.dumps([interrupt.id for interrupt in result.interrupts or ()]))

    async def decide(self, user, approve):
        (id,) = json.loads((self.storage / f"{user}.json").read_text())
        await self.say(user, [{"interruptResponse": {"interruptId": id, "response": "yes" if approve else "no"}}])


def agent_with(skills, *plugins, **settings):
    plugins = [*plugins, SkillsPlugin(Resolver(skills), commands=True)]
    return Agent(model=Scripted(), plugins=plugins, callback_handler=None, **settings)


class TestStrands(Contract):
    Host = Host
    trimmings = ("window", "offload-truncate", "offload-drop", "offload-summarise-results", "offload-summarise")

    def test_cache_markers_stay_where_they_are(self, skills):
        prompt = [{"text": HOST_PROMPT}, {"cachePoint": {"type": "default"}}]
        agent = agent_with(skills, system_prompt=list(prompt))
        played(agent.invoke_async("Bill"), load("billing"))
        assert [settings["system_prompt_content"][:-1] for settings in agent.model.settings] == [prompt] * 2
        assert agent.system_prompt_content == prompt

    def test_injected_context_is_not_the_users_command(self, skills):
        agent = agent_with(skills, ContextInjector(lambda context: "It is Monday."))
        assert played(agent.invoke_async("/deploy x"))[0].count("Deploy to x with care.") == 1
        agent = agent_with(skills, ContextInjector(lambda context: "/deploy x", trigger="everyTurn"))
        assert not any("release" in request.tools for request in played(agent.invoke_async("Bill"), load("billing")))

    def test_blocks_for_one_request_stay_last(self, skills):
        def clock(context):
            context.messages[-1]["content"].append({"text": "It is noon."})
            return context.replace(dynamic_trailing_blocks=1)

        agent = agent_with(skills)
        agent.add_middleware(InvokeModelStage.Input, clock)
        first, second = played(agent.invoke_async("/deploy x"), call("release"))
        assert first.texts[2:] == ["It is noon."] and second.texts == [*first.texts[:2], "Released", "It is noon."]
        assert agent.messages[0]["content"] == [{"text": "/deploy x"}]

    def test_the_hosts_hook_can_cancel_a_load(self, skills):
        def refuse(event: BeforeToolCallEvent):
            event.cancel_tool = f"No {event.selected_tool.tool_name}."

        agent = agent_with(skills)
        agent.add_hook(refuse)
        last = played(agent.invoke_async("Bill"), load("billing"))[-1]
        assert last.texts == ["Bill", "No load_skill."] and "invoice" not in last.tools

    def test_the_text_follows_the_providers_summary(self, skills):
        agent = agent_with(skills)
        played(agent.invoke_async("/deploy x"))
        agent.messages[1:] = [
            {"role": "assistant", "content": [{"summary": {"text": SUMMARY, "provider": "anthropic"}}]}
        ]
        (request,) = played(agent.invoke_async("More"))
        assert request.texts[-2] == "More" and "with care." in request.texts[-1]

    def test_messages_alone_resume_a_conversation(self, skills):
        agent = agent_with(skills)
        played(agent.invoke_async("Bill"), load("billing"))
        last = played(agent_with(skills, messages=agent.messages).invoke_async("More"), call("invoice", number=1))[-1]
        assert last.results[-1] == "Invoice 1 in EUR" and last.count(BILLING) == 1


def test_the_manual(monkeypatch):
    monkeypatch.chdir(REPOSITORY)
    example = asyncio.to_thread(run_example, "Strands", model=Scripted())
    last = played(example, load("order-refunds"), call("look_up_order", order_id="A-1001"))[-1]
    assert "Ceramic teapot" in last.results[-1]
