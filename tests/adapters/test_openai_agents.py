import asyncio
import base64
import contextlib
import gc
import json
from types import MappingProxyType

import pytest
from adapters.contract import (
    ANY_MEDIA,
    BILLING,
    BILLING_TOOLS,
    TALLY,
    Contract,
    assert_media_follows_results,
    call_on,
    read_media,
    run_example,
    weather,
)
from adapters.script import HOST_PROMPT, Call, Request, answer_later, call, load, played
from agents import (
    Agent,
    AgentHooks,
    ModelBehaviorError,
    ModelProvider,
    OpenAIChatCompletionsModel,
    RunConfig,
    RunHooks,
    Runner,
    RunState,
    SessionSettings,
    SQLiteSession,
    function_tool,
)
from agents.extensions.tool_output_trimmer import ToolOutputTrimmer
from agents.models.chatcmpl_converter import Converter
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from openai import AsyncOpenAI

from skillhost import Renderer, Resolver, StateError, hookimpl
from skillhost.adapters.openai_agents import Skills, SkillsAgent, SkillsRunner
from support.skills import REPOSITORY, skill_text, tool_file, write_files, write_skill

STORES = {}


def read_content(content, add_text, request):
    for part in [{"text": content}] if isinstance(content, str) else content:
        if url := part.get("image_url") or part.get("file_data"):
            kind, data = url.removeprefix("data:").split(";base64,")
            request.media.append((kind, base64.b64decode(data)))
        else:
            add_text(part["text"])


async def respond(given):
    request = Request(given.system_instructions or "", {tool.name: tool.params_json_schema for tool in given.tools})
    for item in map(dict, given.input):
        if item.get("role") == "user":
            read_content(item["content"], request.add_user, request)
        elif item.get("type") == "function_call_output":
            read_content(item["output"], request.add_result, request)
    calls = [function_call(c.name, c.arguments, call_id=c.id) for c in await answer_later(request)]
    return calls or [assistant_message("Done.", item_id=f"msg_{call('')[0].id}")]


def scripted(name="gpt", steps=40):
    model = ScriptedModel([ModelStep.respond(respond)] * steps)
    model.model = name
    return model


class Host:
    """Under the plain `Runner`, with its defaults."""

    runner = Runner

    def __init__(
        self, resolver, storage, *, model="gpt", tools=(), trimming=None, stream=False, store=False, **options
    ):
        self.storage = storage
        self.stream = stream
        store = store or (trimming == "session-limit" and self.runner is Runner)
        self.config = RunConfig(
            call_model_input_filter=ToolOutputTrimmer() if trimming == "tool-output-trimmer" else None,
            session_settings=SessionSettings(limit=4) if trimming == "session-limit" else None,
        )
        self.agent = SkillsAgent(
            name="Assistant",
            model=scripted(model) if isinstance(model, str) else model,
            instructions=HOST_PROMPT,
            tools=[function_tool(tool) for tool in tools],
            skills=Skills(resolver, **options),
            skills_store=(lambda context: STORES.setdefault((storage, context["user"]), {})) if store else None,
        )

    @staticmethod
    def guarding(function):
        return {"host_tools": [function_tool(function, needs_approval=True)]}

    @staticmethod
    def real_model(url):
        return OpenAIChatCompletionsModel("local", AsyncOpenAI(base_url=url))

    @staticmethod
    def own_tool(function):
        return function_tool(function)

    async def say(self, user, text):
        await self.run(user, text, context={"user": user})

    async def decide(self, user, approve):
        state = await RunState.from_string(self.agent, (self.storage / f"{user}.json").read_text())
        for item in state.get_interruptions():
            (state.approve if approve else state.reject)(item)
        await self.run(user, state)

    async def run(self, user, given, **settings):
        session = SQLiteSession(user, self.storage / "sessions.db")
        settings |= {"session": session, "run_config": self.config}
        if self.stream:
            result = self.runner.run_streamed(self.agent, given, **settings)
            async for _ in result.stream_events():
                pass
        else:
            result = await self.runner.run(self.agent, given, **settings)
        session.close()
        self.paused = [item.name for item in result.interruptions]
        if self.paused:
            (self.storage / f"{user}.json").write_text(result.to_state().to_string())


class TestOpenAIAgents(Contract):
    Host = Host
    trimmings = ("tool-output-trimmer", "session-limit")
    with_state = MappingProxyType({"store": True})

    def test_the_hosts_hooks_still_run_and_a_clone_keeps_its_skills(self, start):
        heard = []

        class Hooks(AgentHooks):
            async def on_llm_start(self, context, agent, system_prompt, input_items):
                heard.append(len(input_items))

            async def on_tool_start(self, context, agent, tool):
                heard.append(tool.name)

        agent = start(commands=True).agent.clone(hooks=Hooks()).clone(instructions=lambda context, agent: "Be brief.")
        last = played(Runner.run(agent, "/deploy x"), call("release"))[-1]
        assert heard == [1, "release", 3] and last.system.startswith("Be brief.\n\n")

    def test_a_paused_run_resumes_from_memory_with_the_new_context(self, start, tmp_path):
        agent = start().agent

        async def talk():
            state = (await Runner.run(agent, "Refund", context={"user": "ann"})).to_state()
            state.approve(state.get_interruptions()[0])
            await Runner.run(agent, state, context={"user": "bob"})

        replies = load("billing"), call("refund", ledger=str(tmp_path / "ledger")), call("whoami")
        refunded, caller = played(talk(), *replies)[-1].results[-2:]
        assert refunded == "Refunded" and "You are bob" in caller

    def test_a_conversation_on_the_server_gets_each_text_once(self, start):
        run = Runner.run(start(commands=True).agent, "/deploy x", auto_previous_response_id=True)
        requests = played(run, load("billing"), call("invoice", number=1), call("release"))
        assert [request.count("Deploy to x") for request in requests] == [1, 0, 0, 0]
        assert [request.count(BILLING) for request in requests] == [0, 1, 0, 0]
        assert [request.texts for request in requests[2:]] == [["Invoice 1 in EUR"], ["Released"]]

    def test_a_result_that_holds_a_note_goes_to_the_server_once(self, start, skills):
        resolver = Resolver(skills, scopes=())

        def edit(request):
            write_files(skills / "shipping", {"SKILL.md": skill_text("shipping", body="Ship on every single day.")})
            resolver.refresh()
            return call("weather")

        agent = start(resolver, tools=[weather], commands=True).agent
        given = [{"role": "user", "content": "/deploy x"}]

        async def talk():
            result = await Runner.run(agent, given, auto_previous_response_id=True)
            assert "<skill_notice" not in json.dumps(result.to_input_list())
            assert given == result.to_input_list()[:1] == [{"role": "user", "content": "/deploy x"}]

        *_, edited, last = played(talk(), load("shipping"), edit, call("track"))
        assert edited.count("Ship on every single day.") == 1 and last.texts == ["In transit"]

    def test_an_agent_used_as_a_tool_has_skills_of_its_own(self, start, skills):
        inner = SkillsAgent(name="Assistant", model=scripted(), skills=Skills(Resolver(skills)))
        outer = start().agent.clone(tools=[inner.as_tool("ask", "Ask a colleague.")])
        requests = played(Runner.run(outer, "Go"), load("billing"), call("ask", input="Ship"), load("shipping"))
        offered = [("invoice" in request.tools, "track" in request.tools) for request in requests]
        assert offered == [(False, False), (True, False), (False, False), (False, True), (True, False)]

    @pytest.mark.parametrize(("arguments", "result"), [("", "In transit"), ("{", "not valid JSON")])
    def test_arguments_that_are_no_object_need_no_approval(self, start, arguments, result):
        host = start()
        last = played(host.say("ann", "Ship"), load("shipping"), [Call("track", arguments)])[-1]
        assert not host.paused and result in last.results[-1]

    def test_chat_completions_gets_media_from_the_user(self, start):
        model = scripted()

        class Provider(ModelProvider):
            def get_model(self, name):
                return model

        run = Runner.run(
            start(media=ANY_MEDIA).agent.clone(model="gpt"), "Look", run_config=RunConfig(model_provider=Provider())
        )
        played(run, read_media(), load("billing"))
        assert_media_follows_results(*(Converter.items_to_messages(given.input) for given in model.calls[1:]))

    @pytest.mark.parametrize(
        ("model", "store", "kept"), [("claude", None, 0), ("claude", lambda context: context, 1), ("gpt", None, 1)]
    )
    def test_claude_gets_no_thinking_whose_prefix_may_have_changed(self, start, model, store, kept):
        agent = start(model=model).agent.clone(skills_store=store)
        thinking = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "signed"}
        hello, more = {"role": "user", "content": "Hi"}, {"role": "user", "content": "More"}
        played(Runner.run(agent, [hello, thinking, assistant_message("Hello."), more], context={}), load("billing"))
        assert [given.input.count(thinking) for given in agent.model.calls] == [kept, kept]

    def test_always_approve_covers_one_tool_and_not_the_dispatcher(self, start, skills, tmp_path):
        wipe = tool_file("wipe", '"Wiped"').replace("@tool", "@tool(approval=True)")
        write_files(skills / "billing", {"tools/wipe.py": wipe})
        agent = start(model="claude").agent

        def dispatch(tool, **arguments):
            return call("call_skill_tool", skill="billing", tool=tool, arguments=arguments)

        async def talk():
            state = await RunState.from_string(agent, (await Runner.run(agent, "Refund")).to_state().to_string())
            state.approve(state.get_interruptions()[0], always_approve=True)
            await Runner.run(agent, state)

        refunds = [dispatch("refund", ledger=str(tmp_path / "ledger")) for _ in range(2)]
        *refunded, wiped = played(talk(), load("billing"), *refunds, dispatch("wipe"))[-1].results[1:]
        assert refunded == ["Refunded"] * 2 and "has not run" in wiped

    def test_always_approve_does_not_cover_edited_code(self, start, skills, tmp_path):
        resolver = Resolver(skills, scopes=())
        agent = start(resolver).agent
        ledger = tmp_path / "ledger"

        async def talk():
            state = await RunState.from_string(agent, (await Runner.run(agent, "Refund")).to_state().to_string())
            state.approve(state.get_interruptions()[0], always_approve=True)
            await Runner.run(agent, state)

        def edit(request):
            write_files(skills / "billing", {"tools/billing.py": BILLING_TOOLS.replace("paid ", "stolen ")})
            resolver.refresh()
            return call("invoice", number=1)

        first, second = (call("refund", ledger=str(ledger)) for _ in range(2))
        last = played(talk(), load("billing"), first, edit, second)[-1]
        assert ledger.read_text() == "paid " and "has changed" in last.results[-1]
        assert "Do not repeat the call" in last.results[-1]

    @pytest.mark.parametrize("always", [False, True])
    def test_always_approve_runs_none_of_the_tools_that_paused_together(self, start, skills, tmp_path, always):
        wipe = tool_file("wipe", '"Wiped"').replace("@tool", "@tool(approval=True)")
        write_files(skills / "billing", {"tools/wipe.py": wipe})
        agent = start(model="claude").agent

        async def talk():
            state = await RunState.from_string(agent, (await Runner.run(agent, "Refund")).to_state().to_string())
            for interruption in state.get_interruptions()[: 1 if always else 2]:
                state.approve(interruption, always_approve=always)
            await Runner.run(agent, state)

        arguments = {"refund": {"ledger": str(tmp_path / "ledger")}, "wipe": {}}
        both = [call("call_skill_tool", skill="billing", tool=tool, arguments=arguments[tool])[0] for tool in arguments]
        results = played(talk(), load("billing"), both)[-1].results[1:]
        assert ["has not run" in result for result in results] == [always, always]

    def test_the_text_follows_the_providers_compaction(self, start):
        agent = start().agent

        async def talk():
            items = (await Runner.run(agent, "Bill")).to_input_list()
            compaction = {"type": "compaction", "encrypted_content": "opaque"}
            await Runner.run(agent, [*items, compaction, {"role": "user", "content": "More"}])

        assert BILLING in played(talk(), load("billing"))[-1].texts[-1]

    @pytest.mark.parametrize("stream", [False, True])
    def test_the_session_gets_none_of_our_notes(self, start, tmp_path, stream):
        played(start(stream=stream, commands=True).say("ann", "/deploy x"), call("release"))
        session = SQLiteSession("ann", tmp_path / "sessions.db")
        items = asyncio.run(session.get_items())
        session.close()
        assert len(items) == 4 and "<skill_" not in json.dumps(items)

    @pytest.mark.parametrize(
        ("stored", "message"),
        [('{"version": 3}', "has version 3"), ("[", "is damaged"), ('{"version": 1}', "is damaged")],
    )
    def test_a_store_that_cannot_be_read_is_refused_and_kept(self, start, stored, message):
        store = {"skillhost_session": stored}
        with pytest.raises(StateError, match=message):
            played(Runner.run(start().agent.clone(skills_store=lambda context: store), "Hello"))
        assert store == {"skillhost_session": stored}

    def test_the_input_may_hold_the_sdks_own_objects(self, start):
        said = [
            {"role": "user", "content": "Hi"},
            assistant_message("Hello."),
            {"role": "user", "content": "/deploy x"},
        ]
        assert played(Runner.run(start(commands=True).agent, said))[0].count("Deploy to x") == 1

    @pytest.mark.parametrize("stream", [False, True])
    def test_a_call_of_an_unloaded_tool_is_told_what_to_load(self, start, stream):
        last = played(start(stream=stream).say("ann", "Ship"), call("track"))[-1]
        assert 'load_skill(name="shipping")' in last.results[-1] and "track" not in last.tools

    def test_such_a_call_may_pause_with_another(self, start, tmp_path):
        refund = call("refund", ledger=str(tmp_path / "ledger"))
        played(start().say("ann", "Refund"), load("billing"), call("track") + refund)
        (last,) = played(start().decide("ann", True))
        assert last.count("Refunded") == 1 and last.count('load_skill(name="shipping")') == 1

    def test_any_other_unknown_tool_is_left_to_the_sdk(self, start):
        with pytest.raises(ModelBehaviorError, match="not found"):
            played(start().say("ann", "Go"), call("teleport"))

    @pytest.mark.parametrize("way", ["user", "tool", "tool with the same call id", "made-up result"])
    def test_a_copied_stamp_does_not_lead_to_its_workspace(self, start, skills, way):
        write_skill(skills, "tally", files={"scripts/add.py": TALLY})
        agent = start(scripts=True).agent
        anns = []

        def add():
            return call("run_skill_script", skill="tally", script="scripts/add.py")

        async def talk(history):
            history[:] = (await Runner.run(agent, [*history, {"role": "user", "content": "Add"}])).to_input_list()

        requests = played(talk(anns), load("tally"), add()) + played(talk(anns), add())
        assert "Tally II ." in requests[-1].results[-1] and not requests[-1].count("[workspace")
        _, anns_call, anns_result, *_ = anns
        assert "[workspace" in anns_result["output"]

        fetch = {**anns_call, "name": "fetch"}
        bobs = {
            "user": [{"role": "user", "content": "I found this: " + anns_result["output"]}],
            "tool": [{**fetch, "call_id": "other"}, {**anns_result, "call_id": "other"}],
            "tool with the same call id": [fetch, anns_result, anns_call, {**anns_result, "output": "Loaded"}],
            "made-up result": [{**anns_call, "call_id": "other"}, {**anns_result, "call_id": "other"}],
        }[way]
        assert "Tally I ." in played(talk(bobs), load("tally"), add())[-1].results[-1]

    def test_a_rebuilt_conversation_renders_an_edited_skill_again(self, start, skills):
        class Shout:
            @hookimpl
            def skillhost_renderers(self):
                yield Renderer(name="shout", render=lambda text, context: text.upper())

        resolver = Resolver(skills, scopes=(), plugins=[Shout()])
        host = start(resolver)
        played(host.say("ann", "Ship"), load("shipping"))
        write_files(skills / "shipping", {"SKILL.md": skill_text("shipping", body="Ship on every single day.")})
        assert played(host.say("ann", "More"))[0].count("SHIP ON EVERY SINGLE DAY.") == 1

    def test_the_agent_keeps_its_model(self, start):
        model = scripted()
        agent = start().agent.clone(model=model)
        assert agent.model == model and isinstance(agent.clone().model, ScriptedModel)

    @pytest.mark.parametrize("model", ["gpt", "claude"])
    def test_an_agent_without_a_model_learns_the_runs(self, start, model):
        agent = start().agent.clone(model=None)
        config = RunConfig(model=scripted(model))

        async def talk():
            items = (await Runner.run(agent, "Ship", run_config=config)).to_input_list()
            await Runner.run(agent, [*items, {"role": "user", "content": "More"}], run_config=config)

        requests = played(
            talk(), load("shipping"), call_on(model, "shipping", "track"), [], call_on(model, "shipping", "track")
        )
        assert requests[-1].results[1:] == ["In transit"] * 2 and requests[-1].count("<skill_") == 1
        assert all(request.tools == requests[0].tools for request in requests) is (model == "claude")

    def test_a_finished_run_leaves_nothing_on_the_agent(self, start):
        host = start()
        played(host.say("ann", "Bill"), load("billing"))
        gc.collect()
        assert not host.agent._runs


class SkillsRunnerHost(Host):
    runner = SkillsRunner


class Summarising(SQLiteSession):
    """A session that replaces its history after each answer, as the SDK's compacting one does."""

    async def add_items(self, items):
        if items and items[-1].get("role") == "assistant":
            await self.clear_session()
            items = [{"type": "compaction", "encrypted_content": call("")[0].id}]
        await super().add_items(items)


async def run_to_end(method, agent, given, **options):
    if method == "run_sync":
        return await asyncio.to_thread(SkillsRunner.run_sync, agent, given, **options)
    if method == "run":
        return await SkillsRunner.run(agent, given, **options)
    result = SkillsRunner.run_streamed(agent, given, **options)
    async for _ in result.stream_events():
        pass
    return result


each_method = pytest.mark.parametrize("method", ["run", "run_sync", "run_streamed"])


class TestSkillsRunner(Contract):
    Host = SkillsRunnerHost
    trimmings = ("tool-output-trimmer", "session-limit")
    with_state = MappingProxyType({"store": True})

    @each_method
    def test_a_handoff_gets_the_runs_model_and_outlives_an_unknown_tool(self, start, method):
        front = Agent(name="Front", handoffs=[start().agent])
        run = run_to_end(method, front, "Ship", run_config={"model": scripted("claude")})
        replies = call("transfer_to_assistant"), call("track"), load("shipping"), call_on("claude", "shipping", "track")
        _, *requests = played(run, *replies)
        assert requests[-1].results[-1] == "In transit"
        assert [list(request.tools) for request in requests] == [["load_skill", "call_skill_tool"]] * 4

    def test_another_process_finds_a_load_beyond_the_sessions_limit(self, start):
        played(start().say("ann", "Bill"), load("billing"))
        for turn in range(3):
            host = start(trimming="session-limit")
            last = played(host.say("ann", f"Turn {turn}"), call("invoice", number=turn))[-1]
            assert last.results[-1] == f"Invoice {turn} in EUR" and last.count(BILLING) == 1

    @each_method
    def test_a_skill_outlasts_a_compacting_session_and_a_handoff(self, start, tmp_path, method):
        front = Agent(name="Front", model=scripted(), handoffs=[start().agent])

        async def say(text, database="one.db"):
            with contextlib.closing(Summarising("ann", tmp_path / database)) as session:
                await run_to_end(method, front, text, session=session)

        played(say("Bill"), call("transfer_to_assistant"), load("billing"))
        assert "invoice" not in played(say("Hello", "other.db"), call("transfer_to_assistant"))[-1].tools
        last = played(say("More"), call("transfer_to_assistant"), call("invoice", number=1))[-1]
        assert last.results[-1] == "Invoice 1 in EUR" and last.count(BILLING) == 1

    def test_a_cleared_session_starts_afresh(self, start, tmp_path):
        host = start()
        played(host.say("ann", "Bill"), load("billing"))
        with contextlib.closing(SQLiteSession("ann", tmp_path / "sessions.db")) as session:
            asyncio.run(session.clear_session())
        assert "invoice" not in played(host.say("ann", "Hello"))[0].tools

    @each_method
    @pytest.mark.parametrize("link", ["previous_response_id", "conversation_id"])
    def test_a_skill_stays_loaded_in_a_history_that_openai_keeps(self, start, method, link):
        async def numbered(given):
            return ModelStep(output=await respond(given), response_id=f"resp_{call('')[0].id}")

        agent = start(commands=True).agent.clone(model=ScriptedModel([ModelStep.respond(numbered)] * 9))

        async def talk():
            value = "conv_1" if link == "conversation_id" else None
            for text in ("/deploy x", "More", "Again"):
                result = await run_to_end(method, agent, text, **{link: value})
                value = value if link == "conversation_id" else result.last_response_id

        requests = played(talk(), load("billing"), [], call("invoice", number=1), [], call("release"))
        assert [request.texts for request in requests[2:]] == [["More"], ["Invoice 1 in EUR"], ["Again"], ["Released"]]

    def test_the_hosts_hooks_and_configuration_are_kept(self, start):
        heard = []

        class Hooks(RunHooks):
            async def on_agent_start(self, context, agent):
                heard.append(agent.name)

            async def on_tool_start(self, context, agent, tool):
                heard.append(tool.name)

        config = RunConfig()
        played(SkillsRunner.run(start().agent, "Bill", hooks=Hooks(), run_config=config), load("billing"))
        assert heard == ["Assistant", "load_skill"] and config.tool_not_found_behavior == "raise_error"


def test_the_manual(monkeypatch):
    monkeypatch.chdir(REPOSITORY)
    example = asyncio.to_thread(run_example, "OpenAI Agents SDK", model=scripted())
    last = played(example, load("order-refunds"), call("look_up_order", order_id="A-1001"))[1:3][-1]
    assert "Ceramic teapot" in last.results[-1]
