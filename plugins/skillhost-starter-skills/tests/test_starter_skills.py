"""The pack as installed."""

import pytest

from skillhost import Resolver
from skillhost.cli.new import PLUGIN_KINDS
from skillhost.hooks import specs
from skillhost.testing import load_skill
from support.docs import run_page
from support.skills import cli, names, skill_text


@pytest.fixture(scope="module")
def resolver():
    with Resolver("pkg:skillhost-starter-skills", scopes=(), strict=True) as resolver:
        yield resolver


@pytest.fixture(scope="module")
def writing(resolver):
    return load_skill(resolver.get("writing-skills"))


def test_installing_registers_the_skills(resolver):
    assert names(resolver.skills()) == ["packaging-skills", "writing-skillhost-plugins", "writing-skills"]
    assert Resolver().get("writing-skills").source.startswith("skillhost-starter-skills ")


def test_the_skills_pass_a_strict_check():
    result = cli("check", "--strict", "--fail-on-warning", "--import-tools", "pkg:skillhost-starter-skills")
    assert result.exit_code == 0, result.output


def test_the_plugin_skill_describes_every_hook_and_scaffold(resolver):
    skill = resolver.get("writing-skillhost-plugins")
    hooks = [name for name in dir(specs) if name.startswith("skillhost_")]
    assert [name for name in (*hooks, *PLUGIN_KINDS) if f"`{name}`" not in skill.body] == []
    records = skill.read_bytes("references/records.md").decode()
    assert [kind for kinds in specs.YIELDS.values() for kind in kinds if f"`{kind.__name__}(" not in records] == []


def test_a_sound_draft_gets_its_costs(writing):
    report = writing.call("check_draft", text=skill_text("sound", body="word " * 400))
    assert report["problems"] == []
    assert report["tokens_in_every_conversation"] < 30 < 400 < report["tokens_when_loaded"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [("No frontmatter", "---"), (skill_text("Bad_Name"), "Line 2: "), (skill_text("a", extra="tags: x\n"), '"tags"')],
)
def test_a_faulty_draft_gets_its_problems(writing, text, cause):
    assert cause in " ".join(writing.call("check_draft", text=text)["problems"])


def test_descriptions_are_ranked(writing):
    descriptions = {"refunds": 'Use when: an "order" needs a refund.', "invoices": "Use to write an invoice."}
    ranked = writing.call("rank_descriptions", descriptions=descriptions, requests=["refund my order", "zebra"])
    assert ranked == {"refund my order": ["refunds"], "zebra": []}


def test_the_example_tool_works(resolver):
    page = run_page(resolver.get("writing-skills").path / "references/tools.md")
    assert page["net_price"](120) == 100


def test_the_tools_use_only_the_public_api(resolver):
    # import-linter cannot see these files, since a skill's folder is no Python package.
    sources = [skill.read_bytes(path) for skill in resolver.skills() for path in skill.files() if path.endswith(".py")]
    assert sources
    assert not any(b"skillhost." in source for source in sources)


@pytest.mark.parametrize(
    ("task", "name"),
    [
        ("turn this procedure into a skill", "writing-skills"),
        ("publish our skills with pip", "packaging-skills"),
        ("load skills from a database", "writing-skillhost-plugins"),
    ],
)
def test_a_request_finds_its_skill(resolver, task, name):
    assert resolver.search(task)[0].name == name
