"""Plugins, marketplaces and repositories as they are published, and the names of their skills."""

import json

import pytest

from skillhost import Resolver
from support.conversation import load
from support.skills import codes, names, skill_text, write_files, write_skill

PORTABLE = "https://agent-plugins.org/schemas/1.0.0/plugin.schema.json"


def qualified(root, **options):
    return [skill.qualified_name for skill in Resolver(root, scopes=(), **options).skills()]


@pytest.mark.parametrize("vendor", [".claude-plugin", ".codex-plugin", ".cursor-plugin"])
def test_a_vendors_plugin(tmp_path, vendor):
    write_files(tmp_path, {f"{vendor}/plugin.json": json.dumps({"name": "sales", "skills": ["./.extra"]})})
    write_skill(tmp_path / "skills", "call")
    write_skill(tmp_path / ".extra", "mail")
    assert qualified(tmp_path) == ["sales:call", "sales:mail"]


def test_an_agent_plugin_has_only_the_children_of_its_skills_folder(tmp_path):
    write_files(tmp_path, {"plugin.json": json.dumps({"$schema": PORTABLE, "name": "sales"})})
    write_skill(tmp_path / "skills", "call")
    write_skill(tmp_path / "skills/group", "deep")
    write_skill(tmp_path / "drafts", "draft")
    assert qualified(tmp_path) == ["sales:call"]


@pytest.mark.parametrize(
    ("file", "source"),
    [
        (".claude-plugin/marketplace.json", "./plugins/a"),
        (".cursor-plugin/marketplace.json", "plugins/a"),
        (".agents/plugins/marketplace.json", {"source": "local", "path": "./plugins/a"}),
    ],
)
def test_a_marketplace_names_its_plugins_and_tells_of_those_elsewhere(tmp_path, file, source):
    plugins = [{"name": "sales", "source": source}, {"name": "far", "source": {"source": "github", "repo": "a/b"}}]
    write_files(tmp_path, {file: json.dumps({"name": "shop", "plugins": plugins})})
    write_skill(tmp_path / "plugins/a/skills", "call")
    assert qualified(tmp_path) == ["sales:call"]
    assert any("far" in problem.message for problem in Resolver(tmp_path, scopes=()).diagnostics)


def test_a_root_skill_hides_no_real_skill_and_its_samples_stay_files(tmp_path):
    root = write_skill(tmp_path, "kit")
    write_skill(root / "skills", "review", body="The real one.")
    write_skill(root, "ship")
    for folder in ("test/fixtures", "examples", "ship/templates"):
        write_skill(root / folder, "review", body="A sample.")
        write_skill(root / folder, "sample")
    resolver = Resolver(root, scopes=())
    assert names(resolver.skills()) == ["kit", "review", "ship"]
    assert resolver.get("review").body == "The real one.\n"
    assert resolver.get("ship").files() == ["templates/review/SKILL.md", "templates/sample/SKILL.md"]
    assert "skills/review/SKILL.md" not in resolver.get("kit").files()


def test_a_sample_never_wins_over_the_real_skill(tmp_path):
    write_skill(tmp_path / "examples", "review", body="A sample.")
    write_skill(tmp_path / "skills/code/all", "review", body="The real one.")
    assert Resolver(tmp_path, scopes=()).get("review").body == "The real one.\n"


@pytest.fixture
def market(tmp_path):
    for plugin in ("mail", "sms"):
        root = write_files(tmp_path / plugin, {".claude-plugin/plugin.json": json.dumps({"name": plugin})})
        write_skill(root / "skills", "setup", f"Sets up {plugin}.", f"Rules for {plugin}.")
        write_skill(root / "skills", f"send-{plugin}")
        write_files(root / "skills", {"same/SKILL.md": skill_text("same")})
    return tmp_path


def test_different_skills_of_one_name_are_all_offered(market):
    resolver = Resolver(market, scopes=())
    session = resolver.session()
    listed = [skill.lookup_name for skill in session.catalog().listed]
    assert listed == ["mail:setup", "same", "send-mail", "send-sms", "sms:setup"]
    assert "- sms:setup: Sets up sms." in session.call("search_skills", {"query": "set up sms"}).text
    assert "Rules for sms." in session.call(*load("sms:setup")).text
    assert "Rules for mail." in session.call(*load("mail:setup")).text
    assert session.active == ["sms:setup", "mail:setup"]
    assert "shadowed" not in codes(resolver)


def test_a_plugin_is_selected_by_its_namespace(market):
    assert qualified(market, include=["sms:*"]) == ["sms:same", "sms:send-sms", "sms:setup"]
    assert qualified(market, exclude=["sms:*"]) == ["mail:same", "mail:send-mail", "mail:setup"]
    disabled = {"skills": {"disabled": ["mail:*"]}}
    assert qualified(market, config=disabled) == ["sms:same", "sms:send-sms", "sms:setup"]
