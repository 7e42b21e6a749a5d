"""`--model`, with the real clients against a server on loopback that refuses what the providers would."""

import itertools
import threading
import time
from pathlib import Path

import pytest

from support import stand_in
from support.skills import cli, tool_file
from support.wire import Refused

MODELS = ["openai-chat:gpt-x", "openai:gpt-x", "anthropic:claude-x"]
MODEL = ("--model", MODELS[0])


class Server(stand_in.StandIn):
    """`decide` gives a reply's calls, from the request as text."""

    def __init__(self):
        super().__init__()
        self.decide = lambda text: []
        self.requests = []
        self.in_flight = []
        self.most_at_once = 0

    def answer(self, format, body):
        provider = self.providers[format]
        request = stand_in._request(format, body)
        provider.check(request)
        self.requests.append(request)
        self.in_flight.append(request)
        self.most_at_once = max(self.most_at_once, len(self.in_flight))
        try:
            calls = self.decide(str(request.messages))
        finally:
            self.in_flight.pop()
        response = stand_in._response(format, provider.reply(request, None if calls else "No.", calls), bool(calls))
        usage = {"usage": {"input_tokens": 1, "output_tokens": 1}} if format == "anthropic" else {}
        return response | {"model": body["model"], "created": 1, "created_at": 1, **usage}


@pytest.fixture
def server(monkeypatch):
    with Server() as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        for provider in ("OPENAI", "ANTHROPIC"):
            monkeypatch.setenv(f"{provider}_BASE_URL", server.url)
            monkeypatch.setenv(f"{provider}_API_KEY", "none")
        yield server
        server.shutdown()


def load(name):
    return [("load_skill", {"name": name})]


@pytest.mark.parametrize("model", MODELS)
def test_what_the_model_loads_is_the_pick_and_no_code_runs(library, server, model):
    marker = Path("ran").absolute()
    code = f"open({str(marker)!r}, 'w')\n"
    library.write("invoices", "Create invoices.", files={"tools/t.py": code + tool_file("t")})
    package = {"skill.json": '{"name": "always", "description": "On", "main": "main.py"}', "main.py": code}
    for name, text in package.items():
        Path("skills/always").mkdir(exist_ok=True)
        Path("skills/always", name).write_text(text)
    library.give("invoices", [{"query": "first"}, {"query": "second"}, {"query": "third", "should_trigger": False}])
    picks = {"first": load("invoices"), "second": load("shipping"), "third": []}
    server.decide = lambda text: next(calls for word, calls in picks.items() if f"'{word}'" in text)

    code, report = library.evaluate("--model", model, "--runs", "2")
    outcomes = [(result["verdict"], result["picked"]) for result in report["results"]]
    assert (code, outcomes) == (1, [("pass", "invoices"), ("miss", "shipping"), ("pass", None)])
    assert (report["proxy"], len(server.requests), marker.exists()) == (False, 6, False)
    assert "- invoices: Create invoices." in str(server.requests[0])


def test_the_model_may_search_and_correct_itself_and_gets_suggestions(library, server):
    for number in range(300):
        library.write(
            f"a-{number:03}", f"Filler number {number}, with enough words to take up its room in the catalog."
        )
    library.give("shipping", [{"query": "Track my late parcel"}])
    replies = iter([[("search_skills", {"query": "courier"})], load("shiping"), load("shipping")])
    server.decide = lambda text: next(replies)
    assert library.evaluate(*MODEL, "--runs", "1")[0] == 0
    assert "Best first" in str(server.requests[1].messages)
    assert "- shipping: Track parcels" in str(server.requests[0].messages[-1])


def test_repeated_runs_give_a_rate_with_an_interval_within_the_concurrency(library, server):
    library.give("invoices", [{"query": "Bill them"}])
    turns = itertools.count()
    server.decide = lambda text: time.sleep(0.1) or (load("invoices") if next(turns) < 7 else [])
    code, report = library.evaluate(*MODEL, "--runs", "10", "--concurrency", "3")
    [result] = report["results"]
    assert (code, result["rate"], result["interval"]) == (0, 0.7, [0.3968, 0.8922])
    assert 1 < server.most_at_once <= 3


def refuse(text):
    raise Refused("no such model")


def test_a_model_that_cannot_work_costs_one_request(library, server):
    library.give("invoices", [{"query": "Bill them"}] * 5)
    server.decide = refuse
    result = cli("eval", "skills", *MODEL)
    assert (result.exit_code, len(server.requests)) == (1, 1)
    assert "no such model" in result.stderr
    assert "Cannot use the model" in cli("eval", "skills", "--model", "nobody:x").stderr


def test_a_request_without_an_answer_is_no_pass_and_no_baseline(library, server):
    library.give("invoices", [{"query": "Bill them"}, {"query": "Not this", "should_trigger": False}])
    server.decide = lambda text: refuse(text) if "Not this" in text else load("invoices")
    code, report = library.evaluate(*MODEL, "--save-baseline", "base.json")
    assert (code, [result["verdict"] for result in report["results"]]) == (1, ["pass", "error"])
    assert not Path("base.json").exists()
