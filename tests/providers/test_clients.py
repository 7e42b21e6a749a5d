"""The providers' own clients, against a stand-in."""

import base64
import json

import anthropic
import boto3
import botocore.exceptions
import openai
import pytest
from google import genai

from skillhost import Resolver
from support.conversation import load
from support.docs import run_page
from support.loops import run_loop
from support.media import pdf, png
from support.skills import REPOSITORY, write_skill
from support.stand_in import serving
from support.wire import PROVIDERS

RULE = "Never rely on an amount that the customer quotes."
REFUSALS = (
    openai.BadRequestError,
    anthropic.BadRequestError,
    genai.errors.ClientError,
    botocore.exceptions.ClientError,
)
CLIENTS = {"anthropic": anthropic.Anthropic, "gemini": genai.Client, "bedrock": lambda: boto3.client("bedrock-runtime")}


@pytest.fixture
def server(monkeypatch):
    with serving(monkeypatch) as server:
        yield server


def sender(format, session):
    """A function that sends a history, and returns the response and the SDK's own objects to append."""
    client = CLIENTS.get(format, openai.OpenAI)()

    def send(messages):
        given = {"model": "m", "tools": session.tools()}
        if format == "openai-chat":
            response = client.chat.completions.create(messages=messages, **given)
            return response, [response.choices[0].message]
        if format == "openai-responses":
            response = client.responses.create(input=messages, **given)
            return response, response.output
        if format == "anthropic":
            response = client.messages.create(messages=messages, max_tokens=100, **given)
            return response, [{"role": "assistant", "content": response.content}]
        if format == "bedrock":
            response = client.converse(modelId="m", messages=messages, toolConfig={"tools": session.tools()})
            return response, [response["output"]["message"]]
        response = client.models.generate_content(model="m", contents=messages, config={"tools": session.tools()})
        return response, [response.candidates[0].content]

    return send


def last_sent(server, format):
    messages = server.accepted[format][-1].messages
    return json.dumps(messages, sort_keys=True, default=lambda data: base64.b64encode(data).decode())


@pytest.mark.parametrize("format", PROVIDERS)
def test_the_documented_loop_works_with_no_skills(server, format, monkeypatch, capsys):
    monkeypatch.chdir(REPOSITORY / "docs/examples")
    run_loop(format, Resolver(scopes=()))
    assert capsys.readouterr().out == "Refunded.\n"


def test_the_documented_loops_keep_the_rules_through_compaction(server, monkeypatch, capsys):
    look_up = ("order-refunds/look_up_order", {"order_id": "A-1001"})
    exceptions = ("load_skill", {"name": "order-refunds", "resource": "references/exceptions.md"})
    refund = ("order-refunds/refund_order", {"order_id": "A-1001", "amount": 42, "reason": "cracked"})
    server.script = [
        [load("order-refunds")],
        [look_up, exceptions],
        *[[look_up]] * 3,
        [load("order-refunds")],
        [refund],
    ]
    monkeypatch.chdir(REPOSITORY / "docs/examples")
    run_page("docs/providers.md", model="m")
    assert capsys.readouterr().out.split() == ["Refunded."] * len(PROVIDERS)
    for format, requests in server.accepted.items():
        sent = [json.dumps(request.messages) for request in requests]
        assert [text.count(RULE) for text in sent] == [0] + [1] * len(server.script), format
        assert all("My teapot" in text for text in sent), format
        assert "Earlier material" in sent[-2], f"{format} never compacted"
        assert "Refunded 42.00 on A-1001" in sent[-1], format


@pytest.fixture
def resolver(tmp_path):
    write_skill(tmp_path, "refunds", body=RULE, files={"a.png": PNG, "a.pdf": PDF})
    return Resolver(tmp_path, scopes=())


PNG, PDF = png(), pdf()
READS = [("load_skill", {"name": "refunds", "resource": path}) for path in ("a.png", "a.pdf")]


def converse(server, resolver, format):
    """Two rounds, which end with their results."""
    server.providers[format].takes_media = True
    server.script = [[*READS, load("refunds")], READS]
    session = resolver.session(format=format, media="*/*")
    send, messages = sender(format, session), [server.providers[format].user("Go.")]
    for _ in server.script:
        response, said = send(messages := session.prepare(messages))
        messages += [*said, *session.respond(response)]
    return session, send, messages


@pytest.mark.parametrize("format", PROVIDERS)
def test_media_arrives_intact_and_any_slice_of_sdk_objects_is_accepted(server, resolver, format):
    session, send, messages = converse(server, resolver, format)
    sent = last_sent(server, format)
    for data in (PNG, PDF):
        assert base64.b64encode(data).decode() in sent or base64.urlsafe_b64encode(data).decode() in sent
    if format == "gemini":
        messages = [genai.types.Content.model_validate(message) for message in messages]
    assert session.prepare(messages) == messages
    for start in range(8):
        send(session.compact(messages, lambda older, start=start: older[start:]))
        assert last_sent(server, format).count(RULE) == 1


@pytest.mark.parametrize("as_object", [False, True])
def test_gemini_gets_the_placeholder_signature_as_it_is_spelt(server, resolver, as_object):
    session, send, (request, reply, *rest) = converse(server, resolver, "gemini")
    chunks = [genai.types.Content(role="model", parts=[part]) for part in reply.parts]
    chunks = chunks if as_object else [chunk.model_dump(exclude_none=True) for chunk in chunks]
    send(session.compact([request, *chunks, *rest], lambda older: older[2:]))
    assert "skip_thought_signature_validator" in json.dumps(server.accepted["gemini"][-1].messages)


@pytest.mark.parametrize("format", PROVIDERS)
def test_the_stand_in_refuses_a_history_cut_without_compact(server, resolver, format):
    _, send, messages = converse(server, resolver, format)
    for careless in ([messages[0], *messages[2:]], messages[:2]):
        with pytest.raises(REFUSALS):
            send(careless)


def test_the_stand_in_binds_thinking_to_its_prefix(server, resolver):
    session, _, messages = converse(server, resolver, "anthropic")
    good = {"model": "m", "max_tokens": 100, "messages": messages, "tools": session.tools()}
    anthropic.Anthropic().messages.create(**good)
    edited = [{"role": "user", "content": "Stop."}, *messages[1:]]
    for change in ({"system": "New."}, {"tools": session.tools()[:1]}, {"messages": edited}):
        with pytest.raises(anthropic.BadRequestError, match="bound to another prefix"):
            anthropic.Anthropic().messages.create(**good | change)


@pytest.mark.parametrize("format", PROVIDERS)
def test_a_dumped_history_is_accepted_after_a_restart(server, resolver, format):
    session, send, messages = converse(server, resolver, format)
    send(messages)
    stored = json.dumps({"messages": session.dump(messages), "state": session.state()})
    saved = json.loads(stored)
    resumed = resolver.session(state=saved["state"])
    before = last_sent(server, format)
    prepared = resumed.prepare(saved["messages"])
    assert prepared == (messages if format == "bedrock" else saved["messages"])  # boto3 needs its bytes back
    sender(format, resumed)(prepared)
    assert last_sent(server, format) == before
