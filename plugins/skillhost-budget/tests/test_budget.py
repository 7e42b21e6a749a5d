import json
from types import SimpleNamespace

import pytest
from skillhost_budget import budget

from skillhost import ConfigError, Resolver, Skill
from support.conversation import Conversation, load
from support.docs import run_page
from support.skills import REPOSITORY, skill_text, tool_file
from support.wire import PROVIDERS


def skill(name, words=1000, pin=None):
    extra = f"metadata:\n  pin: {pin}\n" if pin else ""
    text = skill_text(name, body=f"The rules of {name}." + " abc" * words, extra=extra)
    return Skill.from_text(text, files={"tools/t.py": tool_file(f"use_{name}")})


def compacted(skills, pin, *then, format="openai-chat", **options):
    talk = Conversation(Resolver(*skills, scopes=(), **options), format, pin=pin)
    talk.turn("Go.", *(load(skill.name) for skill in skills))
    talk.turn("More.", *then)
    talk.compact()
    return talk


@pytest.mark.parametrize("format", PROVIDERS)
def test_five_large_skills_are_cut_to_the_budget_and_the_rest_become_stubs(format):
    config = {"plugins": {"budget": {"tokens": 2500}}}
    talk = compacted([skill(name) for name in "abcde"], "budget", format=format, config=config)
    for _ in range(2):
        talk.turn("More.")
        assert talk.session.active == ["d", "e"]
        assert [talk.count(f"The rules of {name}." + " abc" * 1000) for name in "abcde"] == [0, 0, 0, 1, 1]
        assert [talk.count(f'To use it again, call load_skill(name="{name}")') for name in "abcde"] == [1, 1, 1, 0, 0]
        assert "use_a" not in json.dumps([talk.messages, talk.session.tools()])
        talk.compact()


def test_installing_it_changes_nothing_until_it_is_picked():
    skills = [skill(name, 10_000) for name in "abc"]
    assert compacted(skills, "all").session.active == ["a", "b", "c"]
    assert compacted(skills, "budget").session.active == ["b", "c"]


def test_calling_a_tool_counts_as_use():
    assert compacted([skill(name) for name in "abc"], budget(2500), ("use_a", {})).session.active == ["a", "c"]


def test_an_older_skill_goes_before_a_newer_one_whatever_their_sizes():
    assert compacted([skill("a", 10), skill("b"), skill("c")], budget(1500)).session.active == ["c"]


def test_a_skill_over_the_whole_budget_pushes_nothing_out():
    assert compacted([skill("a"), skill("b", 5000)], budget(2500)).session.active == ["a"]


@pytest.mark.parametrize("never", ["never", "Never", "false", '"false"', "no"])
def test_a_skill_may_opt_out(never):
    assert compacted([skill("a"), skill("b", pin=never)], budget()).session.active == ["a"]


@pytest.mark.parametrize(("tokens", "active"), [(0, ["a"]), (2500, ["a", "c"])])
def test_a_skill_may_insist_on_staying(tokens, active):
    assert compacted([skill("a", pin="always"), skill("b"), skill("c")], budget(tokens)).session.active == active


def test_the_hosts_counter_is_used_once_for_each_text():
    counted = []
    talk = compacted([skill(name) for name in "abc"], budget(2, count_tokens=lambda text: counted.append(text) or 1))
    talk.compact()
    assert talk.session.active == ["b", "c"] and len(counted) == 3


def test_a_counter_that_fails_loses_nothing():
    assert compacted([skill("a")], budget(0, count_tokens=lambda text: 1 / 0)).session.active == ["a"]


async def count_later(text):
    return 1


@pytest.mark.parametrize(
    "wrong", [{"tokens": -1}, {"tokens": "8k"}, {"count_tokens": 4}, {"count_tokens": count_later}]
)
def test_a_wrong_argument_is_a_clear_error(wrong):
    with pytest.raises(ConfigError, match="tokens must be"):
        budget(**wrong)


@pytest.mark.parametrize("tokens", [-1, "8k"])
def test_a_wrong_setting_is_reported(tokens):
    resolver = Resolver(skill("a"), scopes=(), config={"plugins": {"budget": {"tokens": tokens}}})
    assert any("tokens must be" in problem.message for problem in resolver.diagnostics)
    with pytest.raises(ConfigError, match="budget"):
        resolver.session(pin="budget")


def test_the_readme(monkeypatch):
    monkeypatch.chdir(REPOSITORY / "docs/examples")
    tokenizer = SimpleNamespace(encode=lambda text: range(5000))
    session = run_page("plugins/skillhost-budget/README.md", tokenizer=tokenizer)["session"]
    for name in ("sql-review", "order-refunds"):
        session.call(*load(name))
    session.compact([], list)
    assert session.active == ["order-refunds"]
