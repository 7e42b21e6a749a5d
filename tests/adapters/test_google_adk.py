import asyncio

import pytest
from adapters.contract import BILLING_TOOLS, Contract, run_example
from adapters.script import HOST_PROMPT, SUMMARY, Request, answer_later, call, load, played
from google.adk.agents import LlmAgent, RunConfig
from google.adk.agents.run_config import StreamingMode
from google.adk.apps.app import App, EventsCompactionConfig
from google.adk.apps.llm_event_summarizer import LlmEventSummarizer
from google.adk.models import BaseLlm, Gemini, LlmResponse
from google.adk.plugins.context_filter_plugin import ContextFilterPlugin
from google.adk.runners import InMemoryRunner, Runner
from google.adk.sessions.sqlite_session_service import SqliteSessionService
from google.adk.tools import FunctionTool
from google.genai import types

from skillhost import Resolver
from skillhost.adapters.google_adk import with_skills
from support.skills import REPOSITORY, write_files


class Scripted(BaseLlm):
    async def generate_content_async(self, llm_request, stream=False):
        declared = [d for tool in llm_request.config.tools or () for d in tool.function_declarations]
        request = Request(llm_request.config.system_instruction, {d.name: d.parameters_json_schema for d in declared})
        assert len(request.tools) == len(declared)
        for part in (part for content in llm_request.contents if content.role == "user" for part in content.parts):
            if response := part.function_response:
                (text,) = response.response.values()
                request.add_result(text)
                request.media += [(p.inline_data.mime_type, p.inline_data.data) for p in response.parts or ()]
            else:
                request.add_user(part.text)
        calls = [types.FunctionCall(name=c.name, args=c.arguments, id=c.id) for c in await answer_later(request)]
        parts = [types.Part(function_call=call) for call in calls] or [types.Part(text="Done.")]
        yield LlmResponse(content=types.ModelContent(parts))


class Summariser(BaseLlm):
    async def generate_content_async(self, llm_request, stream=False):
        yield LlmResponse(content=types.Content(role="model", parts=[types.Part(text=SUMMARY)]))


class Host:
    def __init__(self, resolver, storage, *, model="gpt", tools=(), trimming=None, stream=False, **options):
        model = Scripted(model=model) if isinstance(model, str) else model
        agent = LlmAgent(name="assistant", model=model, instruction=HOST_PROMPT, tools=list(tools))
        app = App(name="host", root_agent=with_skills(agent, resolver, **options))
        if trimming == "context-filter":
            app.plugins.append(ContextFilterPlugin(num_invocations_to_keep=2))
        elif trimming == "compaction":
            summariser = LlmEventSummarizer(Summariser(model="summariser"))
            app.events_compaction_config = EventsCompactionConfig(
                summarizer=summariser, compaction_interval=2, overlap_size=0
            )
        self.sessions = SqliteSessionService(str(storage / "sessions.db"))
        self.runner = Runner(app=app, session_service=self.sessions, auto_create_session=True)
        self.config = RunConfig(streaming_mode=StreamingMode.SSE if stream else StreamingMode.NONE)

    async def events(self, user):
        return (await self.sessions.get_session(app_name="host", user_id=user, session_id=user)).events

    @staticmethod
    def guarding(function):
        return {"host_tools": [FunctionTool(function, require_confirmation=True)]}

    @staticmethod
    def real_model(url):
        return Gemini(model="gemini-2.5-flash", base_url=url)

    @staticmethod
    def own_tool(function):
        return FunctionTool(function)

    async def say(self, user, given):
        message = types.UserContent(given)
        run = self.runner.run_async(user_id=user, session_id=user, new_message=message, run_config=self.config)
        asked = confirmations([event async for event in run])
        self.paused = [call.args["originalFunctionCall"]["name"] for call in asked]

    async def decide(self, user, approve):
        asked = confirmations(await self.events(user))[-1]
        response = types.FunctionResponse(id=asked.id, name=asked.name, response={"confirmed": approve})
        await self.say(user, types.Part(function_response=response))


def confirmations(events):
    return [call for event in events for call in event.get_function_calls() if call.name == "adk_request_confirmation"]


class TestGoogleADK(Contract):
    Host = Host
    trimmings = ("context-filter", "compaction")

    def test_a_static_instruction_and_the_hosts_callback_stay(self, skills):
        heard = []
        agent = LlmAgent(
            name="assistant",
            model=Scripted(model="gemini"),
            static_instruction=HOST_PROMPT,
            instruction="It is Monday.",
            before_model_callback=lambda callback_context, llm_request: heard.append(llm_request.model),
        )
        run = InMemoryRunner(with_skills(agent, Resolver(skills), commands=True)).run_debug("/deploy x", quiet=True)
        requests = played(run, call("release"), load("billing"))
        assert heard == ["gemini"] * 3
        assert all(r.system.startswith(HOST_PROMPT) and r.count("Deploy to x") == 1 for r in requests)

    def test_the_agents_of_a_session_have_skills_of_their_own(self, skills):
        def agent(name, **settings):
            return with_skills(LlmAgent(name=name, model=Scripted(model="gemini"), **settings), Resolver(skills))

        run = InMemoryRunner(agent("front", sub_agents=[agent("back")])).run_debug("Go", quiet=True)
        requests = played(run, load("billing"), call("transfer_to_agent", agent_name="back"), load("shipping"))
        offered = [("invoice" in request.tools, "track" in request.tools) for request in requests]
        assert offered == [(False, False), (True, False), (False, False), (False, True)]

    def test_a_late_yes_does_not_cover_edited_code(self, start, skills, tmp_path):
        """ADK lets the user go on talking while a call waits."""
        ledger = write_files(tmp_path, {"ledger": ""}) / "ledger"
        played(start().say("ann", "Refund"), load("billing"), call("refund", ledger=str(ledger)))
        write_files(skills / "billing", {"tools/billing.py": BILLING_TOOLS.replace("paid ", "paid twice ")})
        played(start().say("ann", "Still there?"))
        played(start().decide("ann", True))
        assert ledger.read_text() == ""

    def test_the_catalog_is_stored_once(self, start):
        host = start()
        played(host.say("ann", "Bill"), load("billing"), call("invoice", number=1))
        deltas = [str(event.actions.state_delta) for event in asyncio.run(host.events("ann"))]
        assert sum("Handles invoices" in delta for delta in deltas) == 1

    def test_the_stored_calls_do_not_pile_up(self, start):
        host = start()
        played(host.say("ann", "Bill"), load("billing"), call("invoice", number=1))
        session = asyncio.run(host.sessions.get_session(app_name="host", user_id="ann", session_id="ann"))
        assert session.state["skillhost_calls:assistant"] == {}

    def test_skills_are_attached_once(self, skills):
        agent = with_skills(LlmAgent(name="assistant"), Resolver(skills))
        with pytest.raises(ValueError, match="has skills already"):
            with_skills(agent, Resolver(skills))


def test_the_manual(monkeypatch):
    monkeypatch.chdir(REPOSITORY)
    example = asyncio.to_thread(run_example, "Google ADK", model=Scripted(model="gemini"))
    last = played(example, load("order-refunds"), call("look_up_order", order_id="A-1001"))[-1]
    assert "Ceramic teapot" in last.results[-1]
