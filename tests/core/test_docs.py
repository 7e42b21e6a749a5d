import json
import re
import subprocess
import sys
import tomllib
from types import SimpleNamespace as Object

import pytest

import skillhost
from support.docs import blocks, run_page
from support.skills import REPOSITORY, codes, write_skill

PATTERNS = ["README.md", "docs/*.md", "docs/reference/*.md", "plugins/*/README.md"]
PAGES = [page for pattern in PATTERNS for page in sorted(REPOSITORY.glob(pattern))]


@pytest.fixture(autouse=True)
def _in_repository(monkeypatch):
    monkeypatch.chdir(REPOSITORY)


def scripted_client(*calls):
    """Makes each call, which must be on offer, then answers with the whole history."""
    script = list(enumerate(calls))

    def create(model, messages, tools):
        message = Object(role="assistant", content=str(messages), tool_calls=None)
        if script:
            number, (name, arguments) = script.pop(0)
            assert name in [tool["function"]["name"] for tool in tools]
            call = Object(id=str(number), function=Object(name=name, arguments=json.dumps(arguments)))
            message = Object(role="assistant", content=None, tool_calls=[call])
        return Object(choices=[Object(message=message)])

    return Object(chat=Object(completions=Object(create=create)))


@pytest.mark.parametrize(("page", "last"), [("README.md", "Ceramic teapot"), ("docs/embedding.md", "2027-03-01")])
def test_the_documented_loop_loads_a_skill_and_keeps_it_through_compaction(page, last):
    calls = [("load_skill", {"name": "order-refunds"}), *[("look_up_order", {"order_id": "A-1001"})] * 25]
    calls += [] if page == "README.md" else [("today", {})]
    history = run_page(page)["answer"](scripted_client(*calls), "scripted", "Refund A-1001")
    assert history.count("Never rely on an amount") == 1
    assert history.count("Ceramic teapot") < 25
    assert last in history


def test_the_compaction_examples():
    assert run_page("docs/compaction.md")["session"].active == ["sql-review"]


def test_the_resumed_conversation_has_the_instructions_once():
    assert str(run_page("docs/resuming.md")["messages"]).count("Never rely on an amount") == 1


def test_the_media_examples():
    assert run_page("docs/media.md")["chart"].parts


def test_the_reference_lists_every_key_of_the_state():
    _, _, table = (REPOSITORY / "docs/reference/history.md").read_text(encoding="utf-8").partition("## The state")
    listed = re.findall(r"`(\w+)`", "".join(re.findall(r"(?m)^\| (.*?) \|", table)))
    assert sorted(listed) == sorted(skillhost.Resolver(scopes=()).session().state())


def test_the_migration_example():
    assert [source for _, _, source in run_page("docs/migrating.md")["listing"]].count("builtin") == 4


def test_the_config_example_uses_only_known_keys(tmp_path):
    config = tomllib.loads(blocks("docs/configuration.md", "toml")[0])
    config["skills"]["sources"] = [str(write_skill(tmp_path, "sql-review"))]
    config["plugins"]["required"] = ["spec"]
    del config["plugins"]["budget"]
    resolver = skillhost.Resolver(config=config, scopes=())
    assert (resolver.skills(), codes(resolver)) == ([], [])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(REPOSITORY)))
def test_links_between_pages_lead_somewhere(page):
    prose = re.sub(r"(?ms)^(`{3,}).*?^\1$|`[^`\n]*`", "", page.read_text(encoding="utf-8"))
    for path, section in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        assert not section or section in anchors(target)


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text(encoding="utf-8"))
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_every_public_name_has_an_entry_in_the_reference():
    reference = "".join(page.read_text(encoding="utf-8") for page in REPOSITORY.glob("docs/reference/*.md"))
    missing = [name for name in skillhost.__all__ if f"\n### {name}\n" not in reference]
    assert missing == []


def test_type_checkers_see_the_same_public_names_as_python():
    source = (REPOSITORY / "skillhost/__init__.py").read_text()
    assert sorted(re.findall(r" as (\w+)$", source, re.MULTILINE)) == skillhost.__all__
    subprocess.run([sys.executable, "-c", "from skillhost import *"], check=True)
