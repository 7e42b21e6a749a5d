import asyncio
import json

import pytest

from skillhost import Resolver, Tool
from support.skills import write_files, write_skill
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


class Shop:
    """A skill on disk, whose code can be edited while its text stays the same."""

    def __init__(self, root):
        self.root = root
        write_skill(root, "shop")
        self.write("old")
        self.resolver = Resolver(root, scopes=())

    def write(self, answer, approval=True):
        code = (
            f"from skillhost import tool\n@tool(approval={approval})\ndef refund(amount: int):\n    return {answer!r}"
        )
        write_files(self.root / "shop", {"tools/pay.py": code})

    def edit(self, answer="the new code", approval=True):
        self.write(answer, approval)
        self.resolver.refresh()

    def session(self, **options):
        return self.resolver.session(preload=["shop"], **options)

    def resume(self, state):
        return Resolver(self.root, scopes=()).session(state=json.dumps(state))


FIVE = {"amount": 5}


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


@pytest.mark.parametrize("expose", ["native", "dispatch"])
@pytest.mark.parametrize("still_asks", [True, False])
@pytest.mark.parametrize("resumed", [None, "before the pause", "after the pause", "before, then saved again"])
def test_a_yes_does_not_cover_code_that_was_edited_since_the_question(shop, expose, still_asks, resumed):
    session = shop.session(expose=expose)
    state = session.state()
    assert session.call(*request(expose)).needs_approval
    if resumed == "after the pause":
        state = session.state()
    shop.edit(approval=still_asks)
    if resumed == "before, then saved again":
        state = shop.resume(state).state()
    if resumed:
        session = shop.resume(state)
    session.prepare([{"role": "user", "content": "Go on"}])

    refused = session.call(*request(expose), approved=True)
    assert refused.needs_approval and "has changed" in refused.text
    assert shop.resume(session.state()).call(*request(expose), approved=True).text == "the new code"
    assert session.call(*request(expose), approved=True).text == "the new code"


def test_a_yes_without_a_question_is_for_the_code_as_it_is(shop):
    session = shop.session()
    assert session.call("refund", FIVE).needs_approval
    assert session.call("refund", FIVE, approved=True).text == "old"
    shop.edit()
    assert session.call("refund", FIVE, approved=True).text == "the new code"


def test_a_yes_outlasts_an_edit_of_the_text(shop):
    session = shop.session()
    session.call("refund", FIVE)
    write_skill(shop.root, "shop", body="Refund with a smile.")
    session = shop.resume(session.state())
    session.prepare([{"role": "user", "content": "Go on"}])
    assert session.call("refund", FIVE, approved=True).text == "old"


@pytest.mark.parametrize(("second", "first_id", "second_id"), [(FIVE, "a", "b"), ({"amount": 6}, None, None)])
def test_a_newer_question_does_not_renew_an_older_one(shop, second, first_id, second_id):
    session = shop.session()
    session.call("refund", FIVE, id=first_id)
    shop.edit()
    session.call("refund", second, id=second_id)
    session = shop.resume(session.state())
    assert session.call("refund", second, approved=True, id=second_id).text == "the new code"
    assert session.call("refund", FIVE, approved=True, id=first_id).needs_approval


@pytest.mark.parametrize(("arguments", "id"), [(FIVE, "chat/a"), ({"amount": 4}, "a"), ({"amount": 4}, None)])
def test_changing_the_id_or_the_arguments_does_not_lose_the_question(shop, arguments, id):
    session = shop.session()
    session.call("refund", FIVE, id="a")
    shop.edit()
    assert session.call("refund", arguments, approved=True, id=id).needs_approval


def test_unanswered_questions_neither_fill_the_state_nor_lapse(shop):
    session = shop.session()
    session.call("refund", {"amount": 987654321}, id="first")
    assert "987654321" not in json.dumps(session.state())
    shop.edit()
    for amount in range(300):
        session.call("refund", {"amount": amount}, id=str(amount))
    assert len(session.state()["approvals"]["questions"]) < 110
    assert session.call("refund", {"amount": 299}, approved=True, id="299").text == "the new code"
    assert session.call("refund", {"amount": 987654321}, approved=True, id="first").needs_approval


def test_the_digest_of_the_question_needs_no_state(shop):
    state = shop.session().state()
    old = shop.resume(state).call("refund", FIVE).code_digest
    shop.edit()
    refused = shop.session().call("refund", FIVE, approved=True, code_digest=old)
    assert refused.needs_approval
    assert shop.resume(state).call("refund", FIVE, True, code_digest=refused.code_digest).text == "the new code"


@pytest.mark.parametrize("edited", ["scripts/run.py", "scripts/helper.py"])
@pytest.mark.parametrize("when", ["while the callback waits", "after a check"])
def test_a_yes_does_not_cover_a_script_that_was_edited_on_disk(shop, edited, when):
    write_files(shop.root / "shop", {"scripts/run.py": "import helper", "scripts/helper.py": "print('old')"})
    shop.resolver.refresh()
    ran = []

    def edit():
        write_files(shop.root / "shop", {edited: "print('the new code')"})

    def approve(*asked):
        if when == "while the callback waits":
            edit()
        return True

    session = shop.session(approve=approve, scripts=lambda *run: ran.append(run))
    script = ("run_skill_script", {"skill": "shop", "script": "scripts/run.py"})
    if when == "after a check":
        assert asyncio.run(session.acheck(*script)) is None
        edit()
    assert "changed" in session.call(*script, approved=when == "after a check").text
    assert not ran
    assert not session.call(*script, approved=True).is_error and len(ran) == 1
