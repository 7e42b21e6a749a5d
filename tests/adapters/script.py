"""A model's part in a test, in no framework's terms."""

import asyncio
import contextvars
import itertools
import re
from dataclasses import dataclass, field

HOST_PROMPT = "You are the host's own assistant."
SUMMARY = "Summary: there was some talk."

_NOTE = re.compile(r"\n\n(?=<skill_)")
_current = contextvars.ContextVar("script")
_ids = itertools.count()


@dataclass
class Request:
    """What reached the model."""

    system: str
    tools: dict
    """Each tool's parameters, by name."""
    texts: list = field(default_factory=list)
    """What the user and the tools said, and apart from that each note of ours, in order."""
    results: list = field(default_factory=list)
    """What the tools said."""
    media: list = field(default_factory=list)
    """The media type and bytes of each attachment."""

    lone_notes: list = field(default_factory=list)
    """Our notes that are a user's message or block of their own, which servers that want alternating turns refuse."""

    def add_user(self, text):
        self.lone_notes += [text] if text.startswith("<skill_") else []
        self.texts += filter(None, _NOTE.split(text))

    def add_result(self, text):
        own, *notes = _NOTE.split(text)
        self.results += [own] if own or not notes else []
        self.texts += filter(None, [own, *notes])

    def count(self, words):
        return sum(text.count(words) for text in self.texts)


@dataclass
class Call:
    name: str
    arguments: dict
    id: str = field(default_factory=lambda: f"call_{next(_ids)}")


def call(tool, /, **arguments):
    """One reply with one call. Add replies together for parallel calls."""
    return [Call(tool, arguments)]


def load(name):
    return call("load_skill", name=name)


def answer(request):
    """For a framework's scripted model: the calls to make. With none, it says that it is done."""
    requests, replies = _current.get()
    requests.append(request)
    reply = next(replies, [])
    return reply(request) if callable(reply) else reply


async def answer_later(request):
    await asyncio.sleep(0)
    return answer(request)


async def play(run, *replies, lone_notes=False):
    """Await a framework's run with the model giving these replies, and return the requests that it got."""
    requests = []
    _current.set((requests, iter(replies)))
    await run
    assert lone_notes or not any(request.lone_notes for request in requests)
    return requests


def played(run, *replies, lone_notes=False):
    return asyncio.run(play(run, *replies, lone_notes=lone_notes))
