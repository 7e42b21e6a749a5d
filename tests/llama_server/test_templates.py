"""A real llama-server sees every request, under each family's chat template. A script plays the model's part."""

import json

import openai
import pytest

from skillhost import Resolver
from support.conversation import Conversation, drop_all, load
from support.docs import blocks
from support.llama_server import PATHS
from support.loops import run_loop
from support.media import pdf, png
from support.schemas import FOREIGN_SCHEMAS, tool_with
from support.skills import REPOSITORY, write_skill
from support.stand_in import serving
from support.wire import Refused

RULE = "Never rely on an amount that the customer quotes."
EXAMPLES = REPOSITORY / "docs/examples"
LOOK_UP = ("order-refunds/look_up_order", {"order_id": "A-1001"})
READ = ("load_skill", {"name": "order-refunds", "resource": "references/exceptions.md"})
COMPACTORS = [
    drop_all,
    lambda older: older[-3:],
    lambda older: ["A summary.", *older[-2:]],
    lambda older: [{"role": "system", "content": "A summary."}],
    lambda older: [{"role": "assistant", "content": "A summary."}],
    lambda older: older[::2],
]

every_api = pytest.mark.parametrize("format", PATHS)


class Invoking(Resolver):
    """Its user begins with a `/name`."""

    def session(self, **options):
        session = super().session(**options)
        session.activate("sql-review", "SELECT * FROM orders")
        return session


@pytest.fixture
def relay(llama, monkeypatch):
    with serving(monkeypatch) as server:
        server.judge = llama.check
        yield server


@every_api
def test_the_documented_loop(relay, format, monkeypatch):
    monkeypatch.chdir(EXAMPLES)
    relay.script = [[load("order-refunds")], [READ], *[[LOOK_UP]] * 5, [load("release-notes")], [LOOK_UP]]
    run_loop(format, Invoking("skills", scopes=()))
    sent = [json.dumps(request.messages) for request in relay.accepted[format]]
    assert [text.count(RULE) for text in sent] == [0] + [1] * len(relay.script)
    assert all("SELECT * FROM orders" in text for text in sent)
    assert "Earlier material" in sent[-1], "it never compacted"


@every_api
def test_the_documented_loop_with_no_skills(relay, format, monkeypatch):
    monkeypatch.chdir(EXAMPLES)
    run_loop(format, Resolver(scopes=()))
    assert len(relay.accepted[format]) == 1


def test_the_readmes_loop(relay, monkeypatch):
    monkeypatch.chdir(REPOSITORY)
    relay.script = [[load("order-refunds")], [READ], *[[LOOK_UP]] * 20]
    namespace = {}
    exec(blocks("README.md")[0], namespace)
    assert namespace["answer"](openai.OpenAI(), "m", "Refund A-1001.") == "Refunded."
    assert "Earlier material" in json.dumps(relay.accepted["openai-chat"][-1].messages)


def test_the_readmes_loop_with_no_skills(relay, monkeypatch):
    monkeypatch.chdir(REPOSITORY)
    namespace = {}
    exec(blocks("README.md")[0], namespace)
    namespace["resolver"] = Resolver(scopes=())
    assert namespace["answer"](openai.OpenAI(), "m", "Hello.") == "Refunded."


class Relayed(Conversation):
    def __init__(self, llama, resolver, format):
        super().__init__(resolver, format)
        self.llama = llama

    def request(self):
        request = super().request()
        self.llama.check(self.format, self.body(request))
        return request

    def body(self, request):
        history = "input" if self.format == "openai-responses" else "messages"
        system = {} if self.provider.system_in_history else {"system": request.system}
        return {"model": "m", history: request.messages, "tools": request.tools, **system}


@every_api
def test_a_conversation_with_commands_edits_media_and_careless_compactors(llama, format, tmp_path):
    files = {"chart.png": png(), "terms.pdf": pdf()}
    write_skill(tmp_path, "refunds", body=RULE, files=files)
    write_skill(tmp_path, "review")
    talk = Relayed(llama, Resolver(tmp_path, scopes=()), format)
    talk.turn("Refund it.", load("refunds"))
    talk.say("Show me.")
    for path in files:
        talk.round(("load_skill", {"name": "refunds", "resource": path}))
    write_skill(tmp_path, "refunds", body=f"{RULE} Be kind.", files=files)
    talk.round(("search_web", {"text": "The edit came with a result."}))
    talk.session.activate("review", "in the middle of a turn")
    talk.round()
    talk.session.activate("review", "after an answer")
    talk.round()
    talk.say("Go on.")
    for number in range(4):
        talk.round(("search_web", {"text": f"Page {number}."}))
    whole = talk.messages
    for compactor in COMPACTORS:
        talk.messages = whole
        talk.compact(compactor)
        request = talk.request()
        assert talk.count(RULE) == talk.count("Go on.") == 1
        if format == "openai-chat":
            assert llama.prompt(talk.body(request)).count(RULE) == 1, "the template left the text out"


@pytest.mark.parametrize("name", FOREIGN_SCHEMAS)
def test_a_foreign_schema(llama, name, tmp_path):
    write_skill(tmp_path, "foreign", files={"tools/t.py": tool_with(FOREIGN_SCHEMAS[name])})
    talk = Relayed(llama, Resolver(tmp_path, scopes=()), "openai-chat")
    talk.turn("Go.", load("foreign"))
    assert "use" in talk.offered()


@every_api
def test_mistrals_templates_refuse_a_note_that_is_a_message_of_its_own(llama, family, format):
    if "stral" not in family:
        pytest.skip("this template takes any order")
    history = "input" if format == "openai-responses" else "messages"
    with pytest.raises(Refused, match="must alternate"):
        llama.check(format, {history: [{"role": "user", "content": text} for text in ("Go.", "A note.")]})
