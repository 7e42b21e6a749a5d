"""Loading a skill loads those that it requires."""

import json

import pytest

from skillhost import PinPolicy, Resolver
from support.conversation import Conversation, load
from support.skills import codes, tool_file, write_skill

LATEST = PinPolicy(name="latest", keep=lambda pins: sorted(pins, key=lambda pin: pin.last_used)[-1:])


def requiring(*names):
    return f"metadata: {json.dumps({'openclaw': {'requires': {'skills': names}}})}\n"


@pytest.fixture
def chain(tmp_path):
    write_skill(tmp_path, "report", extra=requiring("sheets", "auth"))
    write_skill(tmp_path, "sheets", extra=requiring("auth"), files={"tools/t.py": tool_file("read_sheet")})
    write_skill(tmp_path, "auth")
    write_skill(tmp_path, "other")
    return Resolver(tmp_path, scopes=())


def counts(talk, *names):
    return [talk.count(f"The rules of {name}.") for name in names]


def test_each_is_pinned_once_with_its_tools(chain):
    talk = Conversation(chain, "openai-chat")
    talk.turn("Report.", load("report"), load("auth"))
    assert talk.session.active == ["report", "sheets", "auth"]
    assert counts(talk, "report", "sheets", "auth") == [1, 1, 1]
    assert talk.session.call("read_sheet").text == "done"

    talk.turn("Again.", load("sheets"))
    assert counts(talk, "report", "sheets", "auth") == [1, 1, 1]
    talk.compact()
    talk.resume()
    talk.turn("Go on.")
    assert counts(talk, "report", "sheets", "auth") == [1, 1, 1]


def test_the_users_command_and_preload_bring_them_too(chain):
    talk = Conversation(chain, "openai-chat")
    assert "The rules of auth." in talk.session.activate("sheets").text
    talk.round()
    assert counts(talk, "sheets", "auth") == [1, 1]
    assert "The rules of auth." in chain.session(preload=["sheets"]).instructions()


def test_a_cycle_ends(tmp_path):
    write_skill(tmp_path, "hen", extra=requiring("egg", "hen"))
    write_skill(tmp_path, "egg", extra=requiring("hen"))
    talk = Conversation(Resolver(tmp_path, scopes=()), "anthropic")
    talk.turn("Which came first?", load("egg"))
    assert counts(talk, "hen", "egg") == [1, 1]


def test_a_pin_policy_drops_a_requirement_only_with_what_needs_it(chain):
    talk = Conversation(chain, "openai-chat", pin=PinPolicy(name="reports", keep=lambda pins: pins[:1]))
    talk.turn("Report.", load("report"), load("other"))
    talk.compact()
    assert talk.session.active == ["report", "sheets", "auth"]

    talk = Conversation(chain, "openai-chat", pin=LATEST)
    talk.turn("Report.", load("report"), load("other"))
    talk.compact()
    assert talk.session.active == ["other"]


@pytest.mark.parametrize("obstacle", ["absent", "outside the view", "user-only"])
def test_one_that_is_out_of_reach_is_told_and_not_loaded(tmp_path, obstacle):
    write_skill(tmp_path, "report", extra=requiring("payroll"))
    if obstacle != "absent":
        write_skill(tmp_path, "payroll", extra="disable-model-invocation: true\n" * (obstacle == "user-only"))
    resolver = Resolver(tmp_path, scopes=())
    view = resolver.view(exclude=["payroll"]) if obstacle == "outside the view" else resolver
    session = view.session()
    text = session.call("load_skill", {"name": "report"}).text
    assert 'which are not available: "payroll"' in text
    assert "The rules of payroll." not in text
    assert session.active == ["report"]
    assert "missing-requirement" in codes(view)


def test_an_edit_that_adds_one_delivers_it_before_its_tools(tmp_path, chain):
    talk = Conversation(chain, "openai-chat")
    talk.turn("Hello.", load("other"))
    write_skill(tmp_path, "other", body="Now it needs sheets.", extra=requiring("sheets"))
    chain.refresh()
    assert "read_sheet" not in talk.offered()
    talk.turn("Go on.")
    assert counts(talk, "sheets", "auth") == [1, 1]
    assert "read_sheet" in talk.offered()


def test_a_resume_brings_one_that_was_added_and_not_one_that_the_host_unloaded(tmp_path, chain):
    session = chain.session()
    for name in ("sheets", "other"):
        session.call(*load(name))
    session.deactivate("auth")
    assert chain.session(state=session.state()).active == ["sheets", "other"]
    write_skill(tmp_path, "other", extra=requiring("auth"))
    assert Resolver(tmp_path, scopes=()).session(state=session.state()).active == ["sheets", "other", "auth"]


def test_one_that_arrives_later_is_loaded_then(tmp_path):
    write_skill(tmp_path, "report", extra=requiring("auth"))
    talk = Conversation(Resolver(tmp_path, scopes=()), "openai-chat")
    talk.turn("Report.", load("report"))
    write_skill(tmp_path, "auth")
    talk.resolver.refresh()
    talk.turn("Go on.")
    assert counts(talk, "report", "auth") == [1, 1]
    talk.compact()
    assert talk.count("not available") == 0


def test_one_that_has_become_user_only_is_not_loaded_again(tmp_path, chain):
    session = chain.session()
    session.call(*load("sheets"))
    session.deactivate("auth")
    write_skill(tmp_path, "auth", extra="disable-model-invocation: true\n")
    chain.refresh()
    session.call(*load("sheets"))
    assert session.active == ["sheets"]
