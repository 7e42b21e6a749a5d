import re
import sys
from pathlib import Path

import pytest
from skillhost_sandbox import Sandbox

from skillhost import Resolver, Skill, ToolError

FILES = {
    "scripts/a.py": "open('ran', 'w'); import absent_one",
    "tools/a.py": "import skillhost\n@skillhost.tool\ndef ping():\n    return 'pong'",
}
SKILL = Skill.from_text("---\nname: demo\ndescription: A demo.\n---\nRun it.", FILES)
REQUEST = ("run_skill_script", {"skill": "demo", "script": "scripts/a.py"})


def start(scripts="sandbox", **options):
    return Resolver(scopes=(), **options).view(add=[SKILL]).session(preload=["demo"], scripts=scripts)


def test_installing_it_offers_it_for_scripts_and_commands_but_not_for_tools():
    session = start()
    assert {spec.name for spec in session.tool_specs()} == {"load_skill", "run_skill_script", "run_skill_command"}
    assert session.call(*REQUEST).files == (session.workspace / "ran",)
    assert session.call("ping").is_error


def test_the_manuals_example():
    page = (Path(__file__).parents[3] / "docs/sandbox.md").read_text(encoding="utf-8")
    [example] = re.findall(r"(?ms)^```python\n(.*?)^```$", page)
    namespace = {}
    exec(example, namespace)
    assert namespace["result"].files[0].read_text() == "<svg/>\n"


def test_config_names_the_packages(monkeypatch):
    monkeypatch.setenv("UV_OFFLINE", "1")
    session = start(config={"plugins": {"sandbox": {"packages": ["not-in-any-cache"]}}})
    assert "not-in-any-cache" in session.call(*REQUEST).text


def test_a_command_can_wait_for_a_yes():
    session = start(Sandbox(approval=True))
    request = ("run_skill_command", {"skill": "demo", "command": "echo ran"})
    assert session.call(*request).needs_approval
    assert session.call(*request, approved=True).text == "ran\n"


@pytest.fixture
def broken_bubblewrap(tmp_path, monkeypatch):
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: No permissions to create a new namespace' >&2; exit 1")
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:/usr/bin:/bin")
    monkeypatch.setattr("skillhost_sandbox.confinements._working", {})


def test_landlock_stands_in_where_bubblewrap_does_not_work(broken_bubblewrap):
    assert Sandbox().check() == "landlock"


def test_without_confinement_it_refuses_and_says_why(broken_bubblewrap):
    session = start(Sandbox(confinement="bubblewrap"))
    result = session.call(*REQUEST)
    assert result.is_error and "refuses to run" in result.text and "No permissions" in result.text
    assert not list(session.workspace.iterdir())


def test_on_another_system_it_refuses(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    with pytest.raises(ToolError, match="only on Linux"):
        Sandbox().check()
