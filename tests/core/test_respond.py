import copy
import json

import pytest

from skillhost import Resolver
from support.skills import write_skill

PAY = 'from skillhost import tool\n\n@tool(approval=True)\ndef pay():\n    """Pays."""\n    return "paid"\n'


@pytest.fixture
def resolver(tmp_path):
    write_skill(tmp_path, "billing", files={"tools/t.py": PAY})
    return Resolver(tmp_path)


def chat_reply(name, /, **arguments):
    call = {"id": "call_0", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
    return {"role": "assistant", "tool_calls": [call]}


def gemini_reply(name, /, **arguments):
    return {"role": "model", "parts": [{"function_call": {"name": name, "args": arguments}}]}


def anthropic_reply(name, /, **arguments):
    return {"role": "assistant", "content": [{"type": "tool_use", "id": "t", "name": name, "input": arguments}]}


@pytest.mark.parametrize(("format", "make"), [("anthropic", anthropic_reply), ("gemini", gemini_reply)])
def test_a_tool_that_edits_its_arguments_does_not_edit_the_history(resolver, format, make):
    reply = make("fetch", headers={"accept": "text"})
    before = copy.deepcopy(reply)
    resolver.session(format=format).respond(reply, lambda name, arguments: arguments["headers"].update(key="secret"))
    assert reply == before


def test_a_name_of_ours_that_is_not_on_offer_goes_to_the_host(resolver):
    session = resolver.session()
    assert not session.handles("search_skills")
    assert (
        session.respond(chat_reply("search_skills", query="x"), lambda *call: "the host's")[0]["content"]
        == "the host's"
    )


def test_a_reply_in_another_format_is_an_error(resolver):
    with pytest.raises(TypeError, match=r"'anthropic'.*format='openai-chat'"):
        resolver.session().respond(anthropic_reply("load_skill", name="billing"))


def test_the_list_of_calls_will_do_for_the_reply(resolver):
    [answer] = resolver.session().respond(chat_reply("load_skill", name="billing")["tool_calls"])
    assert "The rules of billing." in answer["content"]


@pytest.mark.parametrize("approved", ["no", "false", 1])
def test_only_true_approves(resolver, approved):
    assert resolver.session(preload=["billing"]).call("pay", {}, approved=approved).needs_approval


@pytest.mark.parametrize(("format", "make"), [("openai-chat", chat_reply), ("gemini", gemini_reply)])
def test_compaction_never_gives_a_call_the_result_of_another_with_the_same_id(resolver, format, make):
    session = resolver.session(format=format)
    key = "content" if format == "openai-chat" else "parts"
    user = {"role": "user", key: "Go." if key == "content" else [{"text": "Go."}]}
    messages = [user]
    for account in ("first", "second", "third"):
        reply = make("balance", account=account)
        messages += [reply, *session.respond(reply, lambda name, arguments: f"{arguments['account']} holds 5")]
    messages += [user | {"role": "assistant" if key == "content" else "model"}, dict(user)]
    compacted = json.dumps(session.compact(messages, lambda older: older[:2] + older[-2:]))
    assert "first" in compacted
    assert "holds 5" not in compacted


STREAMS = {
    "openai-chat": [{"choices": [{"delta": {"tool_calls": [{"index": 0, "id": "c"}]}}]}],
    "openai-responses": [{"type": "response.output_item.done", "item": {"type": "function_call"}}],
    "anthropic": [{"type": "content_block_start", "content_block": {"type": "tool_use"}}],
    "gemini": iter([gemini_reply("load_skill", name="billing")]),
    "bedrock": {"stream": [{"contentBlockStart": {"start": {"toolUse": {}}}}]},
}


@pytest.mark.parametrize("format", STREAMS)
def test_a_reply_that_cannot_be_read_is_an_error(resolver, format):
    as_json = json.dumps(chat_reply("load_skill", name="billing"))
    for reply in (None, as_json, as_json.encode(), object(), {}, {"error": "overloaded"}, STREAMS[format]):
        with pytest.raises(TypeError, match=f"Cannot read this .* as a reply in the format '{format}'"):
            resolver.session(format=format).respond(reply)


@pytest.mark.parametrize(
    ("format", "reply"),
    [
        ("openai-chat", {"role": "assistant", "content": None, "refusal": "No."}),
        ("openai-responses", {"status": "incomplete", "output": []}),
        ("anthropic", {"role": "assistant", "content": []}),
        ("gemini", {"candidates": [{"finishReason": "SAFETY"}]}),
        ("gemini", {"promptFeedback": {"blockReason": "SAFETY"}}),
        ("bedrock", {"output": {"message": {"role": "assistant", "content": []}}}),
    ],
)
def test_a_reply_that_is_empty_needs_no_answer(resolver, format, reply):
    assert resolver.session(format=format).respond(reply) == []


@pytest.mark.parametrize(("format", "make"), [("openai-chat", chat_reply), ("anthropic", anthropic_reply)])
def test_a_list_with_the_message_will_do_for_the_reply(resolver, format, make):
    answers = resolver.session(format=format).respond([make("load_skill", name="billing")])
    assert "The rules of billing." in json.dumps(answers)


def test_the_output_of_a_programs_call_names_the_program(resolver):
    caller = {"type": "program", "caller_id": "p"}
    call = {"type": "function_call", "call_id": "c", "name": "today", "arguments": "{}", "caller": caller}
    [output] = resolver.session(format="openai-responses").respond([call], lambda *call: "Monday")
    assert output == {"type": "function_call_output", "call_id": "c", "output": "Monday", "caller": caller}
