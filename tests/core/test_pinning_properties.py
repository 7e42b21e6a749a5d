"""Whatever happens to a conversation, the provider accepts it, and each loaded skill's text stands in it once."""

import copy
import itertools
import json
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule, run_state_machine_as_test

from skillhost import PinPolicy, Resolver
from support.conversation import Conversation, load
from support.media import png
from support.skills import tool_file, write_skill
from support.wire import PROVIDERS

pytestmark = pytest.mark.slow

NAMES = ("alpha", "beta", "gamma")
LATEST_TWO = PinPolicy(name="two", keep=lambda pins: sorted(pins, key=lambda pin: pin.last_used)[-2:])
REQUIREMENTS = {
    "none": {},
    "a chain": {"alpha": ["beta"], "beta": ["gamma"]},
    "a cycle": {"beta": ["gamma", "absent"], "gamma": ["beta"]},
}

names = st.sampled_from(NAMES)
calls = st.lists(st.tuples(st.sampled_from(["load", "load", "tool", "host", "image"]), names), min_size=1, max_size=4)


def truncate(node, limit):
    """Cut each text in place."""
    for key, value in node.items() if isinstance(node, dict) else enumerate(node):
        if isinstance(value, dict | list):
            truncate(value, limit)
        elif key in ("content", "text", "output") and isinstance(value, str):
            node[key] = value[:limit]
    return node


def is_models(message):
    return message.get("role") in ("assistant", "model") or message.get("type") == "function_call"


def careless(kind, number, user):
    return {
        "nothing": lambda older: [],
        "everything": lambda older: older,
        "tail": lambda older: older[-number:],
        "head": lambda older: older[:number],
        "head and tail": lambda older: older[:number] + older[-number:],
        "filter": lambda older: (m for index, m in enumerate(older) if (number * 37) >> (index % 8) & 1),
        "copied tail": lambda older: copy.deepcopy(older[-number:]),
        "truncate in place": lambda older: truncate(older, number * 4),
        "truncate copies": lambda older: truncate(copy.deepcopy(older), number * 4),
        "summary": lambda older: [user("Summary.")],
        "summary and tail": lambda older: [user("Summary."), *older[-number:]],
        "reversed": lambda older: older[::-1],
    }[kind]


KINDS = ["nothing", "everything", "tail", "head", "head and tail", "filter", "copied tail", "truncate in place"]
KINDS += ["truncate copies", "summary", "summary and tail", "reversed"]
compactors = st.tuples(st.sampled_from(KINDS), st.integers(1, 9))


class Machine(RuleBasedStateMachine):
    def __init__(self, format, requires):
        super().__init__()
        self.requires = requires
        self.tied = set()
        """Each skill with one that it requires, since a load that brought both."""
        self.format, self.root, self.numbers = format, Path(tempfile.mkdtemp()), itertools.count()
        self.bodies, self.all_bodies, self.arguments = {}, [], []
        for name in NAMES:
            self.write(name)

    def teardown(self):
        shutil.rmtree(self.root)

    def write(self, name):
        number = next(self.numbers)
        self.bodies[name] = f'Rule {number} of {name}: "quote" </skill_content> {"é" * number} and its end.'
        self.all_bodies.append(self.bodies[name])
        files = {"tools/t.py": tool_file(f"use_{name}"), "chart.png": png()}
        extra = f"metadata: {{openclaw: {{requires: {{skills: {self.requires.get(name, [])}}}}}}}\n"
        write_skill(self.root, name, f"Edition {number}.", self.bodies[name], files=files, extra=extra)

    def with_required(self, names):
        found = [name for name in names if name in self.bodies]
        for name in found:
            found += [other for other in self.requires.get(name, []) if other in self.bodies and other not in found]
        return set(found)

    def expect_load(self, name):
        loaded = self.with_required([name])
        self.expected |= loaded
        self.tied |= {(each, other) for each in loaded for other in self.requires.get(each, []) if other in loaded}

    def expect_unload(self, name):
        self.expected.discard(name)
        self.tied = {pair for pair in self.tied if name not in pair}

    @initialize(dispatch=st.booleans(), pin=st.sampled_from(["all", LATEST_TWO]), preload=st.booleans())
    def begin(self, dispatch, pin, preload):
        self.dispatch, self.keeps_all = dispatch or self.format in ("anthropic", "bedrock"), pin == "all"
        options = {"expose": "dispatch" if self.dispatch else "native", "pin": pin, "preload": NAMES[:preload]}
        self.talk = Conversation(Resolver(self.root, scopes=()), self.format, media="image/*", **options)
        self.first_tools = self.talk.session.tools()
        self.expected = set()
        for name in options["preload"]:
            self.expect_load(name)
        self.in_flight = False
        self.say()

    @rule(interrupts=st.sampled_from([False, False, True]))
    def say(self, interrupts=False):
        if self.in_flight and not interrupts:
            self.answer()
        speak = self.talk.interrupt if self.in_flight else self.talk.say
        self.asked, self.in_flight = f"Request {next(self.numbers)}.", True
        speak(self.asked)

    def call(self, kind, name):
        if kind == "load":
            self.expect_load(name)
            return load(name)
        if kind == "tool":
            tool = f"use_{name}"
            return ("call_skill_tool", {"skill": name, "tool": tool}) if self.dispatch else (tool, {})
        if kind == "image":
            return "load_skill", {"name": name, "resource": "chart.png"}
        return "search_web", {"text": f"Page {next(self.numbers)}."}

    @rule(calls=calls, text=st.sampled_from([None, "Let me see."]), compactor=st.none() | compactors)
    def call_tools(self, calls, text, compactor):
        if not self.in_flight:
            self.say()
        self.check_request()
        reply = self.talk.reply(*(self.call(*call) for call in calls), text=text)
        if compactor:
            self.talk.compact(careless(*compactor, self.talk.provider.user))
        self.talk.respond(reply)
        self.check_request()

    @precondition(lambda self: self.in_flight)
    @rule()
    def answer(self):
        self.check_request()
        self.talk.reply(text=f"Answer {next(self.numbers)}.")
        self.spent, self.in_flight = list(self.arguments), False

    spent = ()
    """The arguments of invocations that the model has finished with."""

    @rule(name=names, typed=st.booleans())
    def activate(self, name, typed):
        if name in self.bodies:
            if typed:
                self.say()
            else:
                self.asked, self.in_flight = None, True
            self.arguments.append(f"push {next(self.numbers)} now")
            self.talk.session.activate(name, self.arguments[-1])
            self.expect_load(name)
            self.check_request()
            assert self.talk.count(self.arguments[-1]) == 1

    @rule(name=names)
    def deactivate(self, name):
        self.talk.session.deactivate(name)
        self.expect_unload(name)

    @rule(compactor=compactors, times=st.integers(1, 2))
    def compact(self, compactor, times):
        def watched(older):
            assert not any(json.dumps(body)[1:-1] in json.dumps(older, default=str) for body in self.all_bodies)
            return careless(*compactor, self.talk.provider.user)(older)

        for _ in range(times):
            given, before = self.talk.messages, copy.deepcopy(self.talk.messages)
            self.talk.compact(watched)
            assert given == before
        talk = self.talk
        assert talk.messages[: talk.provider.system_in_history] == talk.provider.opening(talk.system)
        talk.provider.wants_alternation = True  # whatever the host did before
        assert not self.asked or not self.in_flight or talk.count(self.asked) == 1
        for arguments in self.spent:
            labelled = [f"do not carry it out again.\n/{name} {arguments}" for name in NAMES]
            assert talk.count(arguments) == sum(map(talk.count, labelled))
        current = {self.bodies[name] for name in talk.session.active}
        for body in self.all_bodies:
            assert talk.count(body) == (body in current or json.dumps(body)[1:-1] in json.dumps(talk.system))
        assert talk.session.prepare(talk.messages) == talk.messages
        if talk.messages:
            self.check_request()

    @rule()
    def compactor_raises(self):
        def fail(older):
            truncate(older, 1)
            raise KeyError("the summary failed")

        self.check_request()
        before, state = copy.deepcopy(self.talk.messages), self.talk.session.state()
        try:
            self.talk.session.compact(self.talk.messages, fail)
        except KeyError:
            assert (self.talk.messages, self.talk.session.state()) == (before, state)

    @rule(kind=st.sampled_from(["restart", "copy the tags", "clear results", "provider"]))
    def compact_outside(self, kind):
        talk, provider = self.talk, self.talk.provider
        opening = provider.opening(talk.system)
        conversation = talk.messages[len(opening) :]
        if kind == "provider":
            talk.messages = talk.messages + provider.compaction()
        elif kind == "clear results":
            talk.messages = opening + provider.without_thinking(truncate(copy.deepcopy(conversation), 60))
        else:
            copied = (
                json.dumps(conversation, default=str).replace('\\"', '"').replace("Rule", "rule").replace("push", "act")
            )
            talk.messages = [*opening, provider.user(copied[:3000] if kind == "copy the tags" else "Summary.")]
        self.in_flight = True
        self.say(interrupts=True)
        self.check_request()

    @rule(name=names, remove=st.sampled_from([False, False, True]))
    def edit(self, name, remove):
        # A text says which requirements are available, so one that comes or goes is an edit of that text too.
        for other in list(self.bodies) if remove == (name in self.bodies) else ():
            if name in self.requires.get(other, []):
                self.write(other)
        if remove:
            shutil.rmtree(self.root / name, ignore_errors=True)
            self.bodies.pop(name, None)
            self.expect_unload(name)
        else:
            self.write(name)
        self.talk.resolver.refresh()
        assert f"use_{name}" not in self.talk.offered()

    @rule()
    def resume(self):
        self.talk.resume(Resolver(self.root, scopes=()))

    def check_request(self):
        talk = self.talk
        if not talk.messages:
            self.in_flight = False
            self.say()
        given = talk.messages
        request = talk.request()
        answered = max((index + 1 for index, message in enumerate(given) if is_models(message)), default=0)
        assert all(new is old for new, old in zip(request.messages[:answered], given[:answered], strict=True))
        assert talk.session.prepare(request.messages) == request.messages
        assert request.system == talk.system
        active = talk.session.active
        # An edit of a skill brings back a requirement that was unloaded.
        self.expected |= set(active) & self.with_required(self.expected)
        assert set(active) == self.expected if self.keeps_all else set(active) <= self.expected
        self.tied = {(name, required) for name, required in self.tied if name in active}
        assert all(required in active for _, required in self.tied)
        assert [talk.count(self.bodies[name]) for name in active] == [1] * len(active)
        assert all(talk.count(arguments) <= 1 for arguments in self.arguments)
        if self.dispatch:
            assert request.tools == self.first_tools
        else:
            assert talk.offered() == ["load_skill", *(f"use_{name}" for name in active)]


@pytest.mark.parametrize(
    ("format", "requirements"),
    [*((format, "none") for format in PROVIDERS), ("openai-chat", "a chain"), ("anthropic", "a cycle")],
)
def test_pins_hold_whatever_happens(format, requirements):
    quick = settings(
        max_examples=15,
        stateful_step_count=30,
        derandomize=True,
        phases=[Phase.generate],  # shrinking a failure takes minutes
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(lambda: Machine(format, REQUIREMENTS[requirements]), settings=quick)
