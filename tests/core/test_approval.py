import asyncio
import json

import pytest

from skillhost import Tool
from support.tools import resolver_with


@pytest.fixture
def paid():
    return []


@pytest.fixture
def resolver(paid):
    def refund(amount: float, note: str = "none"):
        paid.append(amount)

    return resolver_with(shop=[Tool(handler=refund, approval=True), Tool(name="look", handler=lambda: "seen")])


def request(expose, tool="refund", arguments=(("amount", "5"),)):
    if expose == "native":
        return tool, dict(arguments)
    return "call_skill_tool", {"skill": "shop", "tool": tool, "arguments": dict(arguments)}


@pytest.mark.parametrize("expose", ["native", "dispatch"])
def test_with_nobody_to_ask_the_call_waits_and_can_be_repeated_elsewhere(resolver, paid, expose):
    session = resolver.session(preload=["shop"], expose=expose)
    assert session.call(*request(expose)).needs_approval
    assert not session.call(*request(expose, arguments={"amount": "lots"})).needs_approval
    assert not paid
    resumed = resolver.session(state=json.dumps(session.state()))
    assert not resumed.call(*request(expose), approved=True).is_error
    assert resumed.call(*request(expose)).needs_approval
    assert paid == [5.0]


def test_a_model_cannot_approve_its_own_call(resolver, paid):
    session = resolver.session(preload=["shop"], expose="dispatch")
    name, arguments = request("dispatch")
    assert session.call(name, arguments | {"approved": True}).needs_approval
    assert session.call(*request("dispatch", arguments={"amount": 5, "approved": True})).is_error
    assert not paid


@pytest.mark.parametrize("expose", ["native", "dispatch"])
@pytest.mark.parametrize("async_callback", [False, True])
@pytest.mark.parametrize("async_host", [False, True])
def test_the_callback_sees_the_real_skill_tool_and_arguments(resolver, paid, expose, async_callback, async_host):
    seen = []

    def approve(skill, tool, arguments):
        seen.append((skill.name, tool.name, arguments))
        return True

    async def later(*asked):
        await asyncio.sleep(0)
        return approve(*asked)

    session = resolver.session(preload=["shop"], expose=expose, approve=later if async_callback else approve)
    result = asyncio.run(session.acall(*request(expose))) if async_host else session.call(*request(expose))
    assert not result.is_error
    assert (seen, paid) == ([("shop", "refund", {"amount": 5.0, "note": "none"})], [5.0])


@pytest.mark.parametrize(
    ("answer", "waits", "looks"), [(None, True, True), (False, False, False), ("no", False, False)]
)
def test_only_true_is_a_yes_and_none_leaves_it_to_the_tool(resolver, paid, answer, waits, looks):
    session = resolver.session(preload=["shop"], approve=lambda *_: answer)
    result = session.call(*request("native"))
    assert (result.is_error, result.needs_approval, paid) == (True, waits, [])
    assert (session.call("look").text == "seen") is looks


def test_a_failing_callback_is_a_no(resolver, paid):
    result = resolver.session(preload=["shop"], approve=lambda *_: 1 / 0).call(*request("native"))
    assert isinstance(result.exception, ZeroDivisionError)
    assert not paid


def test_a_yes_does_not_run_a_skill_that_was_unloaded_meanwhile(resolver, paid):
    session = resolver.session(preload=["shop"], approve=lambda *_: session.deactivate("shop") or True)
    assert "not loaded" in session.call(*request("native")).text
    assert not paid


def test_a_check_runs_nothing(resolver, paid):
    session = resolver.session(preload=["shop"])
    assert asyncio.run(session.acheck(*request("native"))).needs_approval
    assert asyncio.run(session.acheck("absent")).is_error
    assert asyncio.run(resolver.session(preload=["shop"], approve=lambda *_: True).acheck(*request("native"))) is None
    assert not paid
