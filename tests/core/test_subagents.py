"""`delegate`: a `context: fork` skill runs in a child session."""

import asyncio
import json

import pytest

from skillhost import Resolver
from support.conversation import Conversation, load
from support.docs import run_page
from support.skills import tool_names, write_skill
from support.wire import PROVIDERS

FORK = "context: fork\n"
PAY = 'from skillhost import tool\n\n@tool\ndef pay():\n    """Pays."""\n    return "paid"\n'


@pytest.fixture
def resolver(tmp_path):
    write_skill(tmp_path, "research", body="Research $ARGUMENTS.", extra=FORK, files={"tools/t.py": PAY})
    write_skill(tmp_path, "secret")
    write_skill(tmp_path, "deploy", extra="disable-model-invocation: true\n")
    return Resolver(tmp_path, scopes=())


def research(session, arguments="otters"):
    return session.call("load_skill", {"name": "research", "arguments": arguments})


def test_only_the_answer_enters_the_parent(resolver):
    seen = []

    def delegate(child, task):
        seen.append((task, child.active, tool_names(child), "Research otters." in child.instructions()))
        return "They hold hands."

    session = resolver.session(delegate=delegate)
    result = research(session)
    assert seen == [("otters", ["research"], ["load_skill", "pay"], True)]
    assert (result.text, result.pinned, result.is_error) == ("They hold hands.", False, False)
    assert (session.active, tool_names(session), session.prepare([])) == ([], ["load_skill"], [])


def test_without_a_delegate_it_loads_like_any_other(resolver):
    assert "Research otters." in research(resolver.session()).text


@pytest.mark.parametrize("format", PROVIDERS)
def test_a_whole_conversation_with_the_users_command(resolver, format):
    tasks = []

    async def delegate(child, task):
        tasks.append(task)
        return f"All about {task}."

    talk = Conversation(resolver, format, delegate=delegate)
    talk.turn("Look it up.", ("load_skill", {"name": "research", "arguments": "otters"}))
    assert talk.session.activate("research", "seals").text == "All about seals."
    talk.round()
    talk.turn("Thanks.")
    assert (talk.count("All about otters."), talk.count("All about seals.")) == (1, 1)
    assert talk.count("Research ") == 0

    compacted = []
    talk.compact(lambda older: compacted.append(json.dumps(older)) or [])
    assert "All about seals." in compacted[0]
    assert tasks == ["otters", "seals"]


def test_the_child_has_the_parents_view_and_approval_rules_and_no_more(resolver):
    def delegate(child, task):
        refused = [child.call(*load(name)).is_error for name in ("secret", "deploy")]
        return json.dumps([*refused, child.call("pay").text])

    session = resolver.view(exclude=["secret"]).session(delegate=delegate, approve=lambda *_: False)
    session.activate("deploy")
    assert json.loads(research(session).text) == [True, True, "Error: this call was declined and has not run."]


def test_untrusted_code_stays_withheld_in_the_child(project):
    write_skill(project / ".agents/skills", "research", extra=FORK, files={"tools/t.py": PAY})
    session = Resolver(scopes=["project"]).session(delegate=lambda child, task: json.dumps(tool_names(child)))
    assert json.loads(research(session).text) == ["load_skill"]


def test_depth_is_bounded(tmp_path):
    write_skill(tmp_path, "ping", extra=FORK)
    write_skill(tmp_path, "pong", extra=FORK)
    children = []

    def delegate(child, task):
        children.append(child)
        return child.call(*load("pong" if child.active == ["ping"] else "ping"))

    result = Resolver(tmp_path, scopes=()).session(delegate=delegate).call(*load("ping"))
    assert result.is_error
    assert "only 3 deep" in result.text
    assert len({child.id for child in children}) == 3


@pytest.mark.parametrize(
    ("delegate", "cause"), [(lambda *_: 1 / 0, "ZeroDivisionError"), (lambda *_: None, "no answer")]
)
def test_a_failure_is_an_error_result(resolver, delegate, cause):
    result = research(resolver.session(delegate=delegate))
    assert result.is_error
    assert cause in result.text


def test_cancelling_the_parents_call_cancels_the_child(resolver):
    async def main():
        started, cancelled = asyncio.Event(), asyncio.Event()

        async def delegate(child, task):
            started.set()
            try:
                await asyncio.Event().wait()
            finally:
                cancelled.set()

        call = asyncio.create_task(resolver.session(delegate=delegate).acall(*load("research")))
        await started.wait()
        call.cancel()
        with pytest.raises(asyncio.CancelledError):
            await call
        return cancelled.is_set()

    assert asyncio.run(main())


def test_the_manuals_examples():
    assert run_page("docs/working-together.md")["session"].would_delegate("research")
