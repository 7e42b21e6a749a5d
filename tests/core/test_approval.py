import asyncio
import json

import pytest

from skillhost import CodeChangedError, Resolver, Tool
from support.skills import tool_file, write_skill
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


def guarded_skill(root, word, approval=True):
    code = tool_file("pay", repr(word)).replace("@tool", f"@tool(approval={approval})")
    write_skill(root, "bank", files={"tools/pay.py": code})


@pytest.mark.parametrize("state_taken", ["never", "before the question", "after the question"])
@pytest.mark.parametrize("new_code_asks", [True, False])
def test_a_yes_is_for_the_code_that_was_asked_about(tmp_path, state_taken, new_code_asks):
    guarded_skill(tmp_path, "old")
    resolver = Resolver(tmp_path)
    session = resolver.session(preload=["bank"])
    states = {"before the question": session.state()}
    assert session.call("pay").needs_approval
    states["after the question"] = session.state()
    guarded_skill(tmp_path, "new", new_code_asks)
    resolver.refresh()
    if state_taken != "never":
        session = Resolver(tmp_path).session(state=states[state_taken])
    refused = session.call("pay", approved=True)
    assert refused.needs_approval and isinstance(refused.exception, CodeChangedError)
    assert session.call("pay", approved=True).text == "new"


def test_a_newer_question_does_not_renew_an_older_yes(tmp_path):
    guarded_skill(tmp_path, "old")
    resolver = Resolver(tmp_path)
    session = resolver.session(preload=["bank"])
    first = session.call("pay", id="first")
    guarded_skill(tmp_path, "new")
    resolver.refresh()
    second = session.call("pay", id="second")
    assert session.call("pay", approved=True, id="first").needs_approval
    assert session.call("pay", approved=True, code_digest=first.code_digest).needs_approval
    assert session.call("pay", approved=True, code_digest=second.code_digest).text == "new"


def test_a_script_that_is_edited_while_a_person_decides_does_not_run(tmp_path):
    folder = write_skill(tmp_path, "a", files={"scripts/go.py": "print('old')"})

    def approve(skill, tool, arguments):
        (folder / "scripts/go.py").write_text("print('new')")
        return True

    session = Resolver(tmp_path).session(preload=["a"], scripts=True, approve=approve)
    result = session.call("run_skill_script", {"skill": "a", "script": "scripts/go.py"})
    assert isinstance(result.exception, CodeChangedError)
