import asyncio
import base64
import contextlib
import json

import jsonschema
import pytest
from adapters.contract import BILLING, Contract, call_on, customer, run_example
from adapters.script import HOST_PROMPT, SUMMARY, Request, answer, call, load, played
from crewai import BaseLLM, Crew, Task
from crewai.hooks import register_before_tool_call_hook, unregister_before_tool_call_hook
from crewai.llms.providers.openai.completion import OpenAICompletion
from crewai.tools import tool
from google.genai.types import FunctionCall, Part

from skillhost import ConfigError, Resolver
from skillhost.adapters.crewai import ApprovalRequired, Skills, SkillsAgent
from skillhost.formats.text_results import ATTACHED
from support.skills import REPOSITORY, tool_file, write_files, write_skill

TASK = "\nCurrent Task: "


def reply_to(messages, tools):
    request = Request("", {tool["function"]["name"]: tool["function"]["parameters"] for tool in tools or ()})
    for message in messages:
        content = message["content"]
        if message["role"] == "system":
            request.system = content.partition("You are Assistant. ")[2]
        elif message["role"] == "tool":
            request.add_result(content)
        elif message["role"] == "user" and isinstance(content, str):
            request.add_user(content.removeprefix(TASK))
        elif message["role"] == "user":
            assert content[0]["text"] == ATTACHED
            for url in (part.get("image_url", {}).get("url") or part["file"]["file_data"] for part in content[1:]):
                kind, data = url.removeprefix("data:").split(";base64,")
                request.media.append((kind, base64.b64decode(data)))
    calls = [{"id": c.id, "function": {"name": c.name, "arguments": json.dumps(c.arguments)}} for c in answer(request)]
    return calls or "Done."


class Scripted(BaseLLM):
    most_messages: int = 1000

    def supports_function_calling(self):
        return True

    def is_context_window_overflowing_threshold(self, messages, tools=None, response_model=None):
        return len(messages) > self.most_messages and messages[-1]["role"] == "user"

    def call(self, messages, tools=None, **settings):
        return reply_to(messages, tools)

    async def acall(self, messages, **settings):
        return f"<summary>{SUMMARY}</summary>"


def agent_with(skills, **settings):
    settings.setdefault("llm", Scripted(model="gpt"))
    return SkillsAgent(role="Assistant", goal="Help.", backstory=HOST_PROMPT, skillhost=skills, **settings)


class Host:
    """CrewAI keeps no conversation, so the host does. What users share is the `Skills`."""

    def __init__(self, resolver, storage, *, model="gpt", tools=(), trimming=None, stream=False, **options):
        self.skills = Skills(resolver, **options)
        self.storage = storage
        self.llm = model
        if isinstance(model, str):
            self.llm = Scripted(model=model, stream=stream, most_messages=7 if trimming else 1000)
        self.tools = [tool(function) for function in tools]

    @staticmethod
    def real_model(url):
        return OpenAICompletion(model="local", base_url=url)

    @staticmethod
    def own_tool(function):
        return tool(function)

    async def say(self, user, text):
        await self.run(
            user, lambda agent, saved: agent.kickoff([*saved["messages"], {"role": "user", "content": text}])
        )

    async def decide(self, user, approve):
        await self.run(user, lambda agent, saved: agent.resume(saved["paused"], dict.fromkeys(saved["ids"], approve)))

    async def run(self, user, kick_off):
        file = self.storage / f"{user}.json"
        saved = json.loads(file.read_text()) if file.exists() else {"messages": [], "store": {}}
        agent = agent_with(
            self.skills, llm=self.llm, tools=self.tools, deps={"user": user}, skills_store=saved["store"]
        )
        self.paused = []
        try:
            output = await kick_off(agent, saved)
            saved["messages"] = [message for message in output.messages if message["role"] != "system"]
        except ApprovalRequired as pause:
            self.paused = [call.name for call in pause.calls]
            saved |= {"paused": pause.state, "ids": [call.id for call in pause.calls]}
        file.write_text(json.dumps(saved))


@contextlib.contextmanager
def blocking(name):
    def block(context):
        return context.tool_name != name

    register_before_tool_call_hook(block)
    try:
        yield
    finally:
        unregister_before_tool_call_hook(block)


def crew_of(agent, *descriptions):
    return Crew(
        agents=[agent], tasks=[Task(description=text, expected_output="Any.", agent=agent) for text in descriptions]
    )


class TestCrewAI(Contract):
    Host = Host
    is_async = False
    trimmings = ("summary",)

    @pytest.mark.parametrize("method", ["kickoff", "akickoff"])
    def test_each_task_of_a_copied_crew_has_skills_of_its_own(self, skills, method):
        crew = crew_of(agent_with(Skills(Resolver(skills)), deps={"user": "ann"}), "Bill", "Ship").copy()
        run = crew.akickoff() if method == "akickoff" else asyncio.to_thread(crew.kickoff)
        *_, billed, shipping, shipped = played(run, load("billing"), call("whoami"), [], load("shipping"))
        assert "You are ann" in billed.results[-1]
        assert "invoice" not in shipping.tools and "track" in shipped.tools

    def test_a_crews_cache_holds_none_of_our_results(self, skills):
        crew = crew_of(agent_with(Skills(Resolver(skills)), cache=True), "Ship", "Ship again")
        last = played(asyncio.to_thread(crew.kickoff), load("shipping"), [], load("shipping"), call("track"))[-1]
        assert last.results[-1] == "In transit"

    def test_a_task_that_needs_approval_ends_the_crew_without_a_retry(self, skills, tmp_path):
        ledger = write_files(tmp_path, {"ledger": ""}) / "ledger"
        crew = crew_of(agent_with(Skills(Resolver(skills))), "Refund")
        with pytest.raises(ApprovalRequired, match="refund"):
            played(asyncio.to_thread(crew.kickoff), load("billing"), call("refund", ledger=str(ledger)))
        assert ledger.read_text() == ""

    def test_the_hosts_hook_can_block_a_load(self, start):
        with blocking("load_skill"):
            last = played(start().say("ann", "Bill"), load("billing"))[-1]
        assert "blocked" in last.results[-1] and "invoice" not in last.tools

    @pytest.mark.parametrize("model", ["gpt", "claude"])
    def test_the_frameworks_own_guard_holds_for_a_hosts_tool(self, start, skills, model):
        """CrewAI's guard is a hook, and it has no pause."""
        write_skill(skills, "crm", extra="metadata:\n  include_tools: customer\n")
        host = start(model=model, host_tools=[tool(customer)])
        with blocking("customer"):
            last = played(host.say("ann", "Who"), load("crm"), call_on(model, "crm", "customer", number=1))[-1]
        assert "blocked" in last.results[-1]

    def test_messages_alone_resume_a_conversation(self, skills):
        agent = agent_with(Skills(Resolver(skills)))

        async def talk():
            _system, *messages = (await agent.kickoff_async("Bill")).messages
            await agent.kickoff_async([*messages, {"role": "user", "content": "More"}])

        last = played(talk(), load("billing"), [], call("invoice", number=1))[-1]
        assert last.results[-1] == "Invoice 1 in EUR" and last.count(BILLING) == 1

    def test_dispatch_works_under_the_strict_tools_of_openais_client(self, skills):
        sent = {}

        class Recorded(OpenAICompletion):
            def call(self, messages, tools=None, **settings):
                sent.update({t["function"]["name"]: t["function"] for t in self._convert_tools_for_interference(tools)})
                return reply_to(messages, tools)

        llm = Recorded(model="gpt-4o", api_key="unused", base_url="http://127.0.0.1:9")
        agent = agent_with(Skills(Resolver(skills), expose="dispatch"), llm=llm, respect_context_window=False)
        dispatch = call("call_skill_tool", skill="billing", tool="invoice", arguments='{"number": 4}')
        assert played(agent.kickoff_async("Bill"), load("billing"), dispatch)[-1].results[-1] == "Invoice 4 in EUR"
        jsonschema.validate(dispatch[0].arguments, sent["call_skill_tool"]["parameters"])

    def test_tools_whose_names_crewai_makes_alike_are_all_offered(self, start, skills):
        files = {"tools/a.py": tool_file("getUser", '"Camel"'), "tools/b.py": tool_file("get_user", '"Snake"')}
        write_skill(skills, "users", files=files)

        def call_all(request):
            return [call(name)[0] for name in request.tools if name.startswith("get_user")]

        assert sorted(played(start().say("ann", "Who"), load("users"), call_all)[-1].results[1:]) == ["Camel", "Snake"]

    def test_a_pause_with_geminis_own_objects_is_json(self, start, tmp_path):
        signatures = []

        class Gemini(Scripted):
            def call(self, messages, tools=None, **settings):
                parts = (part for message in messages for part in message.get("raw_tool_call_parts", ()))
                signatures[:] = [part.thought_signature for part in parts]
                reply = reply_to(messages, tools)
                return reply if isinstance(reply, str) else [as_part(each["id"], **each["function"]) for each in reply]

        def as_part(id, name, arguments):
            function_call = FunctionCall(id=id, name=name, args=json.loads(arguments))
            return Part(function_call=function_call, thought_signature=b"\xff\0")

        refund = call("refund", ledger=str(tmp_path / "ledger"))
        played(start(model=Gemini(model="gemini")).say("ann", "Refund"), load("billing"), refund)
        saved = json.loads((tmp_path / "ann.json").read_text())
        agent = agent_with(Skills(Resolver(tmp_path / "skills")), llm=Gemini(model="gemini"))
        (after,) = played(asyncio.to_thread(agent.resume, saved["paused"], dict.fromkeys(saved["ids"], True)))
        assert after.results[-1] == "Refunded" and signatures == [b"\xff\0"] * 2

    def test_a_long_skill_is_not_moved_to_a_file(self, start, skills):
        write_skill(skills, "long", body="A rule.\n" * 2000, files={"notes.md": "A note.\n" * 2000})
        read = call("load_skill", name="long", resource="notes.md")
        loaded, notes = played(start().say("ann", "Go"), load("long"), read)[-1].results
        assert loaded.count("A rule.") == 2000 and "temporary artifact" in notes

    def test_what_we_cannot_serve_is_refused(self, skills):
        class TextOnly(Scripted):
            def supports_function_calling(self):
                return False

        with pytest.raises(ConfigError, match="natively"):
            agent_with(Skills(Resolver(skills)), llm=TextOnly(model="old")).kickoff("Hello")
        with pytest.raises(ConfigError, match="planning"):
            agent_with(Skills(Resolver(skills)), planning=True).kickoff("Hello")


def test_the_manual(monkeypatch):
    monkeypatch.chdir(REPOSITORY)
    example = asyncio.to_thread(run_example, "CrewAI", model=Scripted(model="gpt"))
    look_up = call("look_up_order", order_id="A-1001")
    refund = call("refund_order", order_id="A-1001", amount=42, reason="Cracked")
    requests = played(example, load("order-refunds"), look_up, [], load("order-refunds"), refund)
    assert "Ceramic teapot" in requests[2].results[-1] and "Refunded" in requests[-1].results[-1]
