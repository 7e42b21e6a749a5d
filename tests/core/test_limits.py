"""A call's limits on time and size, and what must not be lost when one goes wrong."""

import asyncio
import contextvars
import json
import math
import os
import re
import threading

import pytest

from skillhost import ConfigError, Resolver, Result, Tool, ToolError, ToolTimeoutError
from support.conversation import Conversation, load
from support.skills import codes, write_skill


@pytest.fixture
def gate():
    """What a hanging tool waits for."""
    gate = threading.Event()
    yield gate
    gate.set()


@pytest.fixture
def resolver(tmp_path):
    write_skill(tmp_path, "desk", extra="metadata: {include_tools: [work, pay]}\n")
    return Resolver(tmp_path, scopes=())


def session_with(resolver, handler, *, timeout=None, parameters=None, **options):
    work = Tool(handler=handler, name="work", description="Works.", timeout=timeout, parameters=parameters)
    return resolver.session(host_tools=[work], preload=["desk"], **options)


def sync_call(session):
    return session.call("work")


def async_call(session):
    return asyncio.run(session.acall("work"))


@pytest.mark.parametrize("call", [sync_call, async_call])
@pytest.mark.parametrize("limit", [{"tool_timeout": 0.02}, {"timeout": 0.02, "tool_timeout": None}])
@pytest.mark.parametrize("kind", ["plain", "async", "returns an awaitable"])
def test_a_call_that_times_out_has_an_unknown_outcome(resolver, gate, call, limit, kind):
    async def forever():
        await asyncio.Event().wait()

    handler = {"plain": lambda: gate.wait(), "async": forever, "returns an awaitable": lambda: forever()}[kind]
    result = call(session_with(resolver, handler, **limit))
    assert isinstance(result.exception, ToolTimeoutError)
    assert "outcome is unknown" in result.text


@pytest.mark.parametrize("call", [sync_call, async_call])
def test_a_tools_own_timeout_error_is_not_taken_for_ours(resolver, call):
    def refuse():
        raise TimeoutError("the bank is slow")

    assert "the bank is slow" in call(session_with(resolver, refuse, tool_timeout=math.inf)).text


def test_by_default_a_sync_call_stays_on_the_callers_thread(resolver):
    assert session_with(resolver, lambda: threading.get_ident()).call("work").value == threading.get_ident()


@pytest.mark.parametrize("call", [sync_call, async_call])
def test_a_tool_in_a_thread_has_the_callers_context(resolver, call):
    request = contextvars.ContextVar("request")
    request.set("r-1")
    assert call(session_with(resolver, lambda: request.get(), tool_timeout=60)).text == "r-1"


def test_hanging_tools_hold_up_no_other_work(resolver, gate):
    async def main():
        started = threading.Semaphore(0)
        hanging = session_with(resolver.view(tenant="bad"), lambda: started.release() or gate.wait())
        calls = [asyncio.create_task(hanging.acall("work")) for _ in range(64)]
        async with asyncio.timeout(60):
            await asyncio.to_thread(lambda: [started.acquire() for _ in calls])  # the host's own pool is free
            for call in calls:
                call.cancel()
            await asyncio.wait(calls)
            other = session_with(resolver.view(tenant="good"), lambda: "done")
            assert await other.aprepare([]) == []
            assert [skill.name for skill in await resolver.asearch("desk")] == ["desk"]
            assert (await other.acall("work")).text == "done"
            return await hanging.acall("work")

    assert "too many earlier calls are still running" in asyncio.run(main()).text


def test_a_refused_tool_works_again_once_its_calls_have_ended(resolver, gate):
    threads = []
    session = session_with(resolver, lambda: threads.append(threading.current_thread()) or gate.wait(), timeout=0.005)
    texts = [session.call("work").text for _ in range(20)]
    assert ["timed out" in text for text in texts] == [True] * 16 + [False] * 4
    gate.set()
    for thread in threads:
        thread.join()
    assert session_with(resolver, lambda: "done", timeout=60).call("work").text == "done"


@pytest.mark.parametrize("is_async", [False, True])
def test_a_cancelled_inner_task_loses_no_result_beside_it(resolver, is_async):
    async def work():
        inner = asyncio.create_task(asyncio.sleep(60))
        inner.cancel()
        await inner

    tools = [Tool(handler=work), Tool(handler=lambda: "paid 40 euros", name="pay")]
    talk = Conversation(resolver, "openai-chat", host_tools=tools, preload=["desk"])
    talk.say("Pay.")
    reply = talk.reply(("pay", {}), ("work", {}))
    paid, failed = asyncio.run(talk.session.arespond(reply)) if is_async else talk.session.respond(reply)
    assert paid["content"] == "paid 40 euros"
    assert "CancelledError" in failed["content"]


def test_a_lone_surrogate_never_reaches_a_request():
    assert Result(text="half \ud83d").text == "half ?"


def test_nobody_is_asked_to_approve_arguments_that_break_the_schema(resolver):
    asked = []
    schema = {"type": "object", "properties": {"ids": {"type": "array", "maxItems": 2}}, "required": ["ids"]}
    session = session_with(resolver, lambda ids: ids, parameters=schema, approve=lambda *call: asked.append(call))
    for arguments in ({}, {"ids": 3}, {"ids": [1, 2, 3]}):
        assert "Invalid arguments" in session.call("work", arguments).text
    assert asked == []
    assert session.call("work", {"ids": "[1, 2]"}).value == [1, 2]


def test_a_huge_result_is_bounded_and_the_rest_can_be_read_after_a_resume(resolver):
    whole = "".join(f"row {number}\n" for number in range(40_000))
    session = session_with(resolver, lambda: whole)
    result = session.call("work")
    assert len(result.text) <= 100_000
    assert result.value == whole
    start, path, end = re.split(
        r'\n\[.* left out here. load_skill\(name="results", resource="(.*)"\).*\]\n', result.text
    )

    elsewhere = resolver.session(state=json.dumps(session.state()))
    middle = ""
    while path:
        page = elsewhere.call("load_skill", {"name": "results", "resource": path}).text
        more = re.search(r'\n\[Page \d+ of \d+. Continue with .*resource="(.*)"\).\]$', page)
        middle += page[: more.start()] if more else page
        path = more and more[1]
    assert start + middle + end == whole


def test_another_conversation_cannot_read_the_rest(resolver):
    text = session_with(resolver, lambda: "secret " * 1000, result_chars=1000).call("work").text
    path = re.search(r"result:\w+", text)[0]
    assert "no longer kept" in resolver.session().call("load_skill", {"name": "desk", "resource": path}).text


def test_errors_and_the_hosts_own_results_are_bounded_too_but_a_skills_text_is_not(tmp_path, resolver):
    def complain():
        raise ToolError("no " * 5000)

    assert len(session_with(resolver, complain, result_chars=1000).call("work").text) <= 1000
    write_skill(tmp_path, "long", body="Rule. " * 5000)
    resolver.refresh()
    talk = Conversation(resolver, "openai-chat", result_chars=1000)
    talk.turn("Go.", load("long"), ("search_web", {"text": "Hit. " * 5000}))
    assert talk.count("Rule. ") >= 4999
    assert talk.count("Hit. ") < 5200  # 5,000 are in the call
    assert len(session_with(resolver, lambda: "x" * 200_000, result_chars=None).call("work").text) == 200_000


def test_only_the_latest_rests_are_kept(resolver, home):
    session = session_with(resolver, lambda: "x" * 2000, result_chars=1000)
    for _ in range(12):
        session.call("work")
    assert len(list(home.glob("**/results/*"))) == 8


def test_the_tenant_who_keeps_the_most_makes_room(resolver, home):
    def read_on(session, result):
        return session.call("load_skill", {"name": "results", "resource": re.search(r"result:\w+", result.text)[0]})

    modest = session_with(resolver.view(tenant="modest"), lambda: "x" * 2000, result_chars=1000)
    greedy = session_with(resolver.view(tenant="greedy"), lambda: "x" * 9000, result_chars=1000)
    oldest = modest.call("work")
    large = greedy.call("work")
    file = max(home.glob("**/results/*"), key=os.path.getsize)
    os.truncate(file, 2**30)  # sparse
    latest = greedy.call("work")
    assert not file.exists()
    assert "no longer kept" in read_on(greedy, large).text
    assert read_on(modest, oldest).text.startswith("xxx") and read_on(greedy, latest).text.startswith("xxx")


def test_a_text_too_long_for_a_model_has_a_diagnostic(tmp_path):
    write_skill(tmp_path, "tome", body="word " * 100_000)
    assert codes(Resolver(tmp_path, scopes=())) == ["text-too-long"]


@pytest.mark.parametrize("option", [{"tool_timeout": 0}, {"tool_timeout": "5"}, {"result_chars": -1}])
def test_a_wrong_limit_is_named(resolver, option):
    with pytest.raises(ConfigError, match=next(iter(option))):
        resolver.session(**option)
