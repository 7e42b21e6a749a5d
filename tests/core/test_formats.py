"""What is particular to each provider."""

import base64
import copy
import json
from types import SimpleNamespace

import pytest

from skillhost import Media, Resolver, Result
from support.conversation import Conversation, drop_all, load
from support.media import GIF, pdf, png
from support.skills import write_skill
from support.wire import PROVIDERS

RULE = "Never deploy on a Friday."
FILES = {"a.png": png(), "a.pdf": pdf(), "a.gif": GIF}


@pytest.fixture
def resolver(tmp_path):
    write_skill(tmp_path, "deploy", body=RULE, files=FILES)
    return Resolver(tmp_path, scopes=())


def search(text):
    return "search_web", {"text": text}


def as_objects(node):
    if isinstance(node, dict):
        return SimpleNamespace(
            **{k: v if k in ("input", "args", "response") else as_objects(v) for k, v in node.items()}
        )
    return [as_objects(item) for item in node] if isinstance(node, list) else node


@pytest.mark.parametrize("format", PROVIDERS)
def test_objects_are_treated_as_dicts_are(resolver, format):
    talk = Conversation(resolver, format)
    talk.turn("Deploy it.", load("deploy"), search("page"))
    talk.say("More.")
    talk.round(search("another"))
    objects = as_objects(talk.messages)
    before = copy.deepcopy(objects)
    assert talk.session.prepare(objects) == objects
    for start in range(6):
        compacted = [talk.session.compact(m, lambda older, n=start: older[n:]) for m in (objects, talk.messages)]
        assert json.loads(json.dumps(compacted[0], default=vars)) == compacted[1]
    assert objects == before


@pytest.mark.parametrize(
    ("format", "image", "document"),
    [
        ("openai-chat", '"image_url": {"url": "data:image/png;base64,', '"file_data": "data:application/pdf;base64,'),
        ("openai-responses", '"image_url": "data:image/png;base64,', '"file_data": "data:application/pdf;base64,'),
        ("anthropic", '"media_type": "image/png", "data": "', '"media_type": "application/pdf", "data": "'),
        ("gemini", '"mime_type": "image/png", "data": "', '"mime_type": "application/pdf", "data": "'),
    ],
)
def test_images_and_pdfs_reach_the_model(resolver, format, image, document):
    talk = Conversation(resolver, format, media="*/*")
    talk.say("Look.")
    results = talk.round(*(("load_skill", {"name": "deploy", "resource": path}) for path in FILES), search("page"))
    assert image + base64.b64encode(FILES["a.png"]).decode() in results
    assert document + base64.b64encode(FILES["a.pdf"]).decode() in results
    assert ("a.gif (image/gif) is not attached" in results) == (format == "gemini")
    talk.request()


@pytest.mark.parametrize("format", PROVIDERS)
def test_a_result_may_be_an_image_without_text(resolver, format):
    talk = Conversation(resolver, format, media="image/*")
    talk.say("Look.")
    reply = talk.reply(("screenshot", {}))
    result = Result(text="", parts=(Media(data=FILES["a.png"], media_type="image/png"),))
    talk.messages += talk.session.respond(reply, fallback=lambda name, arguments: result)
    talk.request()
    assert talk.count(base64.b64encode(FILES["a.png"]).decode()) == 1


@pytest.mark.parametrize(
    ("format", "reply", "answer"),
    [
        (
            "openai-chat",
            {"tool_calls": [{"id": "c", "type": "custom", "custom": {"name": "sql", "input": "select 1"}}]},
            {"role": "tool", "tool_call_id": "c", "content": "SELECT 1"},
        ),
        (
            "openai-responses",
            {"output": [{"type": "custom_tool_call", "call_id": "c", "name": "sql", "input": "select 1"}]},
            {"type": "custom_tool_call_output", "call_id": "c", "output": "SELECT 1"},
        ),
    ],
)
def test_a_custom_tools_input_is_free_text(resolver, format, reply, answer):
    assert resolver.session(format=format).respond(reply, fallback=lambda name, text: text.upper()) == [answer]


@pytest.mark.parametrize("format", PROVIDERS)
def test_a_reply_without_calls_needs_no_answer(resolver, format):
    talk = Conversation(resolver, format)
    talk.say("Hello.")
    assert talk.session.respond(talk.reply()) == talk.session.respond([]) == []


def test_chat_replies_emptied_by_a_compactor_are_mended(resolver):
    talk = Conversation(resolver, "openai-chat")
    talk.say("Go.")
    talk.round(search("one"))
    talk.round(search("two"), text="Looking.")
    talk.say("More.")
    talk.compact(lambda older: [m | {"tool_calls": []} if m["role"] == "assistant" else m for m in older])
    assert [message["content"] for message in talk.request().messages[1:]] == ["Go.", "Looking.", "More."]


def test_anthropic_thinking_stays_only_while_its_prefix_does(resolver):
    talk = Conversation(resolver, "anthropic")
    talk.turn("Hello.")
    talk.say("More.")
    talk.round(search("page"))
    talk.compact(list)
    assert json.dumps(talk.messages).count("signature") == 2
    talk.compact(drop_all)
    assert "signature" not in json.dumps(talk.request().messages)


def test_anthropics_signed_compaction_block_comes_first(resolver):
    talk = Conversation(resolver, "anthropic")
    block = {"role": "assistant", "content": [{"type": "compaction", "content": "Summary.", "signature": "s"}]}
    talk.say("Deploy it.")
    talk.round(load("deploy"))
    talk.round(search("page"))
    talk.compact(lambda older: [block])
    assert talk.request().messages[0] is block
    assert talk.count(RULE) == talk.count("Deploy it.") == 1


def test_anthropics_failed_compaction_hides_nothing(resolver):
    talk = Conversation(resolver, "anthropic")
    talk.turn("Deploy it.", load("deploy"))
    messages = [*talk.messages, {"role": "assistant", "content": [{"type": "compaction", "content": None}]}]
    assert talk.session.prepare(messages) == messages


def test_anthropics_paused_turn_goes_back_with_nothing_after_it(resolver):
    session = resolver.session(format="anthropic")
    paused = {"role": "assistant", "content": [{"type": "server_tool_use", "id": "s", "name": "web_search"}]}
    session.activate("deploy")
    assert session.prepare([{"role": "user", "content": "Go."}, paused])[-1] is paused


@pytest.mark.parametrize(
    ("format", "last"),
    [("anthropic", {"role": "system", "content": "Be brief."}), ("openai-responses", {"type": "compaction_trigger"})],
)
def test_a_message_that_has_to_be_last_stays_last(resolver, format, last):
    talk = Conversation(resolver, format)
    talk.say("Go.")
    talk.messages.append(last)
    talk.session.activate("deploy")
    once = talk.request().messages
    assert once[-1] is last and talk.count(RULE) == 1 and talk.session.prepare(once) == once


def test_responses_reasoning_follows_its_item(resolver):
    talk = Conversation(resolver, "openai-responses")
    talk.turn("Go.", search("one"), search("two"))
    talk.say("More.")
    before = talk.messages
    talk.compact(lambda older: [item for item in older if item.get("type") != "reasoning"])
    assert talk.messages == before
    talk.compact(lambda older: older[3:])
    second_call = talk.request().messages[2]
    assert "two" in second_call["arguments"] and "id" not in second_call


@pytest.mark.parametrize(
    "pair",
    [
        [{"type": "computer_call", "call_id": "c"}, {"type": "computer_call_output", "call_id": "c"}],
        [{"type": "mcp_approval_request", "id": "c"}, {"type": "mcp_approval_response", "approval_request_id": "c"}],
    ],
)
def test_responses_built_in_calls_stand_or_fall_whole(resolver, pair):
    session, request = resolver.session(format="openai-responses"), {"role": "user", "content": "More."}
    history = [{"role": "user", "content": "Go."}, *pair, request]
    assert session.compact(history, list) == history
    for half in pair:
        assert session.compact(history, lambda older, half=half: [half]) == [request]


def test_responses_output_that_stands_apart_from_its_call_is_not_lost(resolver):
    talk = Conversation(resolver, "openai-responses")
    talk.say("Go.")
    reply = talk.reply(search("page"))
    talk.interrupt("Hurry.")
    talk.respond(reply)
    talk.turn("More.")
    talk.compact(list)
    talk.provider.wants_alternation = True
    assert [item["output"] for item in talk.request().messages if "output" in item] == ["page"]


def test_gemini_results_without_ids_stay_with_their_calls(resolver):
    talk = Conversation(resolver, "gemini")
    talk.say("Go.")
    talk.round(search("one"))
    talk.round(search("two"))
    talk.say("More.")
    talk.compact(lambda older: older[:2] + older[3:])
    _, calls, results, _filler, _ = talk.request().messages
    assert [part["function_call"]["args"]["text"] for part in calls["parts"]] == ["one", "two"]
    lost, kept = (part["function_response"]["response"]["output"] for part in results["parts"])
    assert "removed by compaction" in lost and kept == "two"


def test_gemini_takes_camel_case_ids_strings_and_bare_parts(resolver):
    session = resolver.session(format="gemini")
    call = {"functionCall": {"id": "c", "name": "load_skill", "args": {"name": "deploy"}}}
    [answer] = session.respond({"candidates": [{"content": {"role": "model", "parts": [call]}}]})
    response = answer["parts"][0]["function_response"]
    assert response["id"] == "c"
    messages = ["Deploy it.", call, {"functionResponse": response}, "More."]
    assert session.prepare(messages) == messages
    compacted = session.compact(messages, list)
    assert compacted[0].endswith("Deploy it.") and compacted[1] is call and compacted[-1] == "More."
    assert json.dumps(compacted).count(RULE) == 1


def test_gemini_results_follow_the_order_of_their_calls(resolver):
    talk = Conversation(resolver, "gemini")
    talk.say("Go.")
    talk.round(load("deploy"), search("page"), text="Looking.")
    talk.say("More.")
    talk.compact(lambda older: [older[0], older[3], older[2], older[4]])
    results = talk.request().messages[-3]["parts"]
    assert [part["function_response"]["name"] for part in results] == ["search_web", "load_skill"]
