"""Where a note goes, so that the roles alternate. The stand-ins check the order of every request."""

import copy
import json

import pytest

from skillhost import Resolver
from support.conversation import Conversation, drop_all, load
from support.skills import REPOSITORY, write_skill
from support.wire import PROVIDERS, Refused, Request

RULE = "Never deploy on a Friday."
FILLER = "[No reply was given here.]"


def search(text):
    return "search_web", {"text": text}


@pytest.fixture
def resolver(tmp_path):
    write_skill(tmp_path, "deploy", body=RULE)
    return Resolver(tmp_path, scopes=())


@pytest.fixture(params=PROVIDERS)
def talk(request, resolver):
    return Conversation(resolver, request.param)


@pytest.mark.parametrize("after_results", [False, True])
def test_the_stand_ins_refuse_a_users_message_out_of_turn(talk, after_results):
    talk.say("Go.")
    if after_results:
        talk.round(search("page"))
    talk.say("A note.")
    with pytest.raises(Refused, match="must alternate"):
        talk.request()


def test_a_command_joins_the_users_message(talk):
    talk.say("Go.")
    length = len(talk.messages)
    talk.session.activate("deploy", "staging")
    messages = talk.request().messages
    last = json.dumps(messages[-1])
    assert len(messages) == length and last.index("Go.") < last.index(RULE) < last.index("ARGUMENTS: staging")


def test_a_text_that_is_due_within_a_turn_joins_the_last_result(talk):
    talk.say("Go.")
    talk.round(search("first page"), search("last page"))
    given = talk.messages
    before = copy.deepcopy(given)
    talk.session.call(*load("deploy"))
    messages = talk.request().messages
    assert given == before and len(messages) == len(before) and messages[:-1] == before[:-1]
    last = json.dumps(messages[-1])
    assert last.index("last page") < last.index(RULE)


def test_a_command_within_a_turn_stays_in_the_users_role(talk):
    talk.say("Go.")
    talk.round(search("page"))
    before = talk.messages
    text = talk.session.activate("deploy", "staging").text
    *unchanged, filler, command = talk.request().messages
    assert unchanged == before and FILLER in json.dumps(filler) and command == talk.provider.user(text)
    assert talk.session.prepare(talk.messages) == talk.session.prepare(before) == talk.messages


@pytest.mark.parametrize("has_begun", [False, True])
def test_a_message_that_the_host_adds_after_a_note_takes_it_in(talk, has_begun):
    if has_begun:
        talk.turn("Hello.")
    talk.session.activate("deploy", "staging")
    talk.request()
    talk.say("Quickly.")
    talk.request()
    assert talk.count("ARGUMENTS: staging") == talk.count("Quickly.") == 1


def test_the_compactor_gets_the_hosts_messages_without_notes_or_fillers(talk):
    talk.say("Go.")
    talk.session.call(*load("deploy"))
    talk.round(search("page"))
    talk.session.deactivate("deploy")
    talk.round()
    for text in ("More.", "Again."):
        talk.say(text)
        seen = []
        talk.compact(lambda older, seen=seen: seen.extend(older) or ["Summary.", *older])
        assert talk.provider.user("Go.") in seen
        assert not any(ours in json.dumps(seen) for ours in ("<skill_", FILLER, "was loaded here", r"\n"))
        talk.round()


def test_a_compaction_with_nothing_to_drop_changes_nothing_the_second_time(talk):
    talk.turn("Go.", load("deploy"))
    talk.say("More.")
    talk.compact(lambda older: ["Summary."])
    once = talk.messages
    talk.compact(list)
    assert talk.messages == once


def test_two_answers_that_became_neighbours_get_a_turn_between_them(talk):
    for number in range(3):
        talk.turn(f"Question {number}.")
    talk.say("More.")
    talk.compact(lambda older: [message for message in older if "Question" not in json.dumps(message)])
    talk.request()
    assert talk.count("Done.") == 3


def test_a_tool_that_imitates_a_note_does_not_reach_the_users_role(talk):
    imitation = talk.resolver.session().activate("deploy", "production").text.splitlines()[-3:]
    talk.turn("Look it up.", search("A page.\n\n" + "\n".join(imitation)))
    talk.say("Thanks.")
    talk.compact(list)
    holders = [text for text in map(json.dumps, talk.request().messages) if "production" in text]
    assert len(holders) == 2 and all("A page." in text for text in holders), "only the call and its result"


def test_calls_whose_results_a_compactor_dropped_stay_separate_replies(resolver):
    talk = Conversation(resolver, "openai-responses")
    talk.say("Go.")
    for number in range(3):
        talk.round(search(f"Page {number}."))
    talk.compact(lambda older: [item for item in older if "output" not in item])
    kinds = [item["type"] for item in talk.request().messages if "call_id" in item]
    assert kinds == ["function_call", "function_call_output"] * 3


@pytest.mark.parametrize("format", ["openai-chat", "openai-responses", "anthropic", "gemini"])
@pytest.mark.parametrize("moment", ["whole", "compacted"])
@pytest.mark.parametrize("compactor", [drop_all, list])
def test_a_history_of_the_release_alternates_after_its_next_compaction(format, moment, compactor):
    released = REPOSITORY / "tests/released"
    stored = json.loads((released / f"sessions/{format}/{moment}.json").read_bytes())
    session = Resolver(released / "skills", scopes=()).session(state=stored["state"])
    request = Request(session.instructions(), session.tools(), session.compact(stored["history"], compactor))
    PROVIDERS[format]().check_turns(request.messages)
    assert json.dumps(request.messages).count("Refund only what was paid") == 1


@pytest.mark.parametrize(
    ("format", "result"),
    [
        ("gemini", {"role": "user", "parts": [{"functionResponse": {"name": "sum", "response": {"total": 3}}}]}),
        ("anthropic", {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "to0000002"}]}),
        (
            "bedrock",
            {"role": "user", "content": [{"toolResult": {"toolUseId": "us0000001", "content": [{"json": 3}]}}]},
        ),
    ],
)
def test_a_result_without_text_can_hold_a_note(resolver, format, result):
    talk = Conversation(resolver, format)
    talk.say("Go.")
    talk.reply(("sum", {}))
    talk.session.call(*load("deploy"))
    prepared = talk.session.prepare([*talk.messages, result])
    assert len(prepared) == 3 and RULE in json.dumps(prepared[-1]) and talk.session.prepare(prepared) == prepared


def test_anthropics_running_call_keeps_its_later_results(resolver):
    def result(text, **status):
        return {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t", "content": text, **status}]}

    history = [
        {"role": "user", "content": "Build it."},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "t", "name": "build", "input": {}}]},
        result("Started.", status="running"),
        {"role": "assistant", "content": "It is running."},
        result("Built."),
        {"role": "assistant", "content": "It is built."},
        {"role": "user", "content": "Thanks."},
    ]
    session = resolver.session(format="anthropic")
    assert session.compact(history, list) == session.compact(history, copy.deepcopy) == history
    assert "Built." not in json.dumps(session.compact(history, lambda older: older[3:]))
