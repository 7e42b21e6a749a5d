"""The manual's adapter for smolagents."""

import asyncio

import pytest
from adapters.script import Request, answer, call, load, played
from smolagents import ChatMessage, MessageRole, Model
from smolagents.models import ChatMessageToolCall, ChatMessageToolCallFunction

from support.docs import run_page
from support.skills import REPOSITORY


class Scripted(Model):
    def generate(self, messages, tools_to_call_from=None, **settings):
        sent = self._prepare_completion_kwargs(messages, tools_to_call_from=tools_to_call_from)
        request = Request("", {tool["function"]["name"]: tool["function"]["parameters"] for tool in sent["tools"]})
        for message in sent["messages"]:
            text = "".join(part["text"] for part in message["content"])
            if message["role"] == MessageRole.SYSTEM:
                request.system = text
            elif message["role"] == MessageRole.USER:
                request.add_user(text)
        calls = [
            ChatMessageToolCall(
                ChatMessageToolCallFunction(arguments=each.arguments, name=each.name), each.id, "function"
            )
            for each in answer(request) or call("final_answer", answer="Done.")
        ]
        return ChatMessage(MessageRole.ASSISTANT, tool_calls=calls)


@pytest.fixture
def example(monkeypatch):
    monkeypatch.chdir(REPOSITORY)
    names = {}

    def run():
        names.update(run_page("docs/writing-an-adapter.md", model=Scripted(model_id="gpt")))

    requests = played(asyncio.to_thread(run), load("order-refunds"), call("look_up_order", order_id="A-1001"))
    return names["agent"], requests


def test_a_skills_tool_comes_with_its_load(example):
    _, (first, loaded, last) = example
    assert "order-refunds" in first.system and "look_up_order" not in first.tools
    assert loaded.tools["look_up_order"]["required"] == ["order_id"]
    assert "Ceramic teapot" in last.texts[-1] and last.count("<skill_content") == 1


def test_the_text_outlasts_a_cut_of_the_memory_but_not_a_reset(example):
    agent, _ = example
    agent.memory.steps.clear()
    (pinned,) = played(asyncio.to_thread(agent.run, "More", reset=False))
    assert pinned.count("<skill_content") == 1 and "look_up_order" in pinned.tools
    (fresh,) = played(asyncio.to_thread(agent.run, "/release-notes 2.0"))
    assert fresh.count('<skill_content name="release-notes"') == 1 and "look_up_order" not in fresh.tools
