"""No attachment may make the provider refuse the rest of a conversation."""

import base64
import json
import zlib

import pytest

from skillhost import ConfigError, Media, Resolver, Result
from support.conversation import Conversation, drop_all
from support.media import GIF, pdf, png
from support.skills import write_skill
from support.wire import PROVIDERS

FILES = {"a.png": png(), "a.pdf": pdf(), "a.gif": GIF}
ALL = ["image/*", "application/pdf"]
every_format = pytest.mark.parametrize("format", PROVIDERS)


@pytest.fixture
def resolver(tmp_path):
    write_skill(tmp_path, "charts", files=FILES)
    return Resolver(tmp_path, scopes=())


def read(path):
    return "load_skill", {"name": "charts", "resource": path}


def attached(talk, data):
    return talk.count(base64.b64encode(data).decode())


def shown(talk, data, media_type):
    """One round, in which the host's tool returns this."""
    media = Media(data=data, media_type=media_type, name="shot")
    results = talk.session.respond(talk.reply(("screenshot", {})), fallback=lambda *call: media)
    talk.messages = [*talk.messages, *results]
    talk.request()
    return json.dumps(talk.session.dump(results))


def begun(resolver, format, **options):
    talk = Conversation(resolver, format, **options)
    talk.say("Look.")
    return talk


@every_format
def test_by_default_only_an_api_whose_models_all_see_gets_media(resolver, format):
    talk = begun(resolver, format)
    results = talk.round(read("a.png"), read("a.pdf"))
    talk.request()
    sees = format in ("anthropic", "gemini")
    assert attached(talk, png()) == attached(talk, pdf()) == sees
    assert (results.count("is attached"), results.count("is not attached")) == ((2, 0) if sees else (0, 2))


@every_format
@pytest.mark.parametrize(
    ("media", "expected"), [((), []), ("image/png", ["a.png"]), ([" Application/PDF"], ["a.pdf"]), (ALL, FILES)]
)
def test_the_host_chooses_the_types(resolver, format, media, expected):
    talk = begun(resolver, format, media=media)
    talk.round(*map(read, FILES))
    talk.request()
    expected = [path for path in expected if (path, format) != ("a.gif", "gemini")]
    assert [path for path, data in FILES.items() if attached(talk, data)] == expected


@pytest.mark.parametrize("media", [True, False, ["png"], ["audio/*"], [None]])
def test_a_wrong_choice_is_a_clear_error(resolver, media):
    with pytest.raises(ConfigError, match="application/pdf"):
        resolver.session(media=media)


def test_a_direct_call_is_limited_only_by_the_hosts_choice(resolver):
    result = resolver.session().call(*read("a.png"))
    assert [part.data for part in result.parts] == [png()]
    assert resolver.session().limit_media(result).parts == resolver.session(media=()).call(*read("a.png")).parts == ()


def compressed_pdf(pages):
    stream = zlib.compress(b"<</Type /Page>>" * pages)
    return b"%PDF-1.5\n1 0 obj\n<</Type/ObjStm/Filter/FlateDecode>>\nstream\r\n" + stream + b"\nendstream\n%%EOF"


@pytest.mark.parametrize("format", ["anthropic", "bedrock"])
@pytest.mark.parametrize(
    ("make", "media_type", "reason"),
    [
        (lambda: png(1, 8000), "image/png", "is attached"),
        (lambda: png(1, 8001), "image/png", "8,001 pixels"),
        (lambda: png()[:14], "image/png", "damaged"),
        (lambda: png(padding=4_000_000), "image/png", "cannot be shown"),
        (lambda: png(), "image/jpeg", "cannot be shown"),
        (lambda: pdf(100), "application/pdf", "is attached"),
        (lambda: pdf(101), "application/pdf", "101 pages"),
        (lambda: compressed_pdf(101), "application/pdf", "101 pages"),
        (lambda: pdf(trailer=b"/Encrypt 9 0 R"), "application/pdf", "encrypted"),
    ],
)
def test_what_the_provider_refuses_is_left_out_with_the_reason(resolver, format, make, media_type, reason):
    talk = begun(resolver, format, media=ALL)
    assert reason in shown(talk, make(), media_type)
    assert attached(talk, make()) == (reason == "is attached")


def test_a_tools_own_text_stays_beside_the_reason(resolver):
    result = Result(text="The page.", parts=(Media(data=png(1, 9000), media_type="image/png", name="page"),))
    limited = resolver.session(format="anthropic").limit_media(result)
    assert limited.parts == () and limited.text.startswith("The page.\npage (image/png) is not attached: a side of")


@pytest.mark.parametrize(
    ("format", "first", "later", "room"),
    [
        ("anthropic", png(1, 2001), png(), 19),
        ("bedrock", png(2, 2), png(), 19),
        ("bedrock", pdf(2), pdf(), 4),
        ("anthropic", pdf(97), pdf(), 3),
    ],
    ids=["many images", "images", "documents", "pages"],
)
def test_limits_on_a_whole_request_count_the_history(resolver, format, first, later, room):
    talk = begun(resolver, format, media=ALL)
    media_type = "application/pdf" if later == pdf() else "image/png"
    shown(talk, first, media_type)
    talk.round(*[read("a.pdf" if later == pdf() else "a.png")] * (room + 1))
    assert attached(talk, later) == room
    assert "no room" in shown(talk, later, media_type)
    talk.compact()
    assert "is attached" in shown(talk, later, media_type)


def test_the_size_of_a_whole_request_is_limited(resolver):
    session = resolver.session(format="gemini")
    reply = [{"function_call": {"name": "screenshot", "args": {}}}] * 5
    *_, answer = session.respond(reply, fallback=lambda *call: png(padding=3_000_000))
    assert sum("inline_data" in part for part in answer["parts"]) == 4


@every_format
@pytest.mark.parametrize("compactor", [drop_all, list])
@pytest.mark.parametrize("then", ["refused", "restarted", "the user spoke"])
def test_a_compaction_removes_an_attachment_that_was_not_answered(resolver, format, compactor, then):
    talk = begun(resolver, format, media=ALL)
    talk.round(read("a.png"), read("a.pdf"))
    if then == "restarted":
        talk.resume()
    else:
        talk.request()
    if then == "the user spoke":
        talk.say("Are you there?")
    talk.compact(compactor)
    talk.provider.takes_media = False
    talk.request()
    assert attached(talk, png()) == attached(talk, pdf()) == 0


@every_format
def test_a_compaction_keeps_an_attachment_only_until_it_has_been_sent(resolver, format):
    talk = Conversation(resolver, format, media=ALL)
    talk.turn("Hello.")
    talk.say("Look.")
    talk.round(read("a.pdf"))
    talk.round(read("a.png"))
    talk.compact()
    talk.request()
    assert (attached(talk, pdf()), attached(talk, png()), talk.count("removed by compaction")) == (0, 1, 1)


def test_a_compaction_keeps_the_users_own_image(resolver):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    history = [{"role": "user", "content": "Hi."}, {"role": "assistant", "content": "Hello."}]
    request = {"role": "user", "content": [image]}
    assert resolver.session().compact([*history, request], drop_all) == [request]
