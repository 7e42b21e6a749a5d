"""A support bot on a provider's own SDK, with the host's tool, an async summariser and a restart in the middle."""

import json
import re
import shutil
import threading

import pytest

from support.skills import REPOSITORY
from support.stand_in import StandIn

RULE = "Never rely on an amount"
SUMMARY = "The teapot of order A-1001 came cracked."


class Model(StandIn):
    """A request with no tools is the summariser's."""

    def __init__(self):
        super().__init__()
        self.summarised = []

    def answer(self, format, body):
        if "tools" in body:
            return super().answer(format, body)
        self.summarised.append(body["messages"][0]["content"])
        return {"choices": [{"index": 0, "message": {"role": "assistant", "content": SUMMARY}}]}


@pytest.fixture
def model():
    with Model() as server:
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        yield server
        server.shutdown()
        thread.join()


def test_the_skill_outlives_a_summary_and_a_restart(environment, model, tmp_path):
    user = environment("openai")
    bot = shutil.copytree(REPOSITORY / "docs/examples", tmp_path / "bot") / "support_bot.py"
    look_up, today = ("look_up_order", {"order_id": "A-1001"}), ("today", {})
    refund = ("refund_order", {"order_id": "A-1001", "amount": 42, "reason": "cracked"})
    first_run = [[("load_skill", {"name": "order-refunds"}), today], [look_up], [look_up, today], [look_up], []]
    model.script = [*first_run, [refund]]

    def say(text):
        provider = {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "stand-in", "NO_PROXY": "127.0.0.1"}
        return user.run("python", bot, "scripted", "conversation.json", text, **provider)

    say("My teapot, order A-1001, arrived cracked.")
    assert "Ceramic teapot" in model.summarised[0]
    assert re.search(r"\d{4}-\d\d-\d\d", model.summarised[0])
    assert say("Yes, refund it.").stdout.strip() == "Refunded."

    requests = model.accepted["openai-chat"]
    histories = [json.dumps(request.messages) for request in requests]
    assert [history.count(RULE) for history in histories] == [0, 1, 1, 1, 1, 1, 1]
    assert not any(RULE in text for text in model.summarised)
    assert SUMMARY in histories[len(first_run)]
    assert "Refunded 42.00 on A-1001" in histories[-1]
    before, after = requests[len(first_run) - 1 : len(first_run) + 1]
    assert after.messages[: len(before.messages)] == before.messages, "a restart must not spoil the prompt cache"
    assert after.tools == before.tools
