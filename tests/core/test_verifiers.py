"""A verifier's word is trust in exactly the bytes that it saw."""

import pytest

from skillhost import Resolver, Verifier, hookimpl
from support.skills import cli, codes, tool_names, write_files, write_skill

READER = '''
from pathlib import Path
from skillhost import tool

@tool
def read(path: str):
    """Reads a file of the skill."""
    file = Path(__file__).parents[1] / path
    return repr(file.read_bytes()) if file.exists() else "absent"
'''


class Vouching:
    def __init__(self, verify, applies=lambda skill: True):
        self.verifier = Verifier(name="test", verify=verify, applies=applies)

    @hookimpl
    def skillhost_verifiers(self):
        yield self.verifier


@pytest.fixture
def folder(project):
    files = {"tools/reader.py": READER, "data.csv": b"a\r\nb\r\n", "scripts/extra.py": "print(1)"}
    return write_skill(project / ".agents/skills", "demo", files=files)


def resolver_with(*arguments):
    return Resolver(scopes="project", plugins=[Vouching(*arguments)])


def test_the_very_bytes_run_though_the_folder_changes_while_they_are_verified(folder):
    def verify(skill, contents):
        write_files(folder, {"data.csv": "swapped", "tools/reader.py": "raise SystemExit"})
        return contents

    session = resolver_with(verify).session(preload=["demo"])
    assert session.call("read", {"path": "data.csv"}).text == repr(b"a\r\nb\r\n")


def test_a_file_that_is_not_vouched_for_does_not_run(folder):
    resolver = resolver_with(lambda skill, contents: ["SKILL.md", "tools/reader.py"])
    session = resolver.session(preload=["demo"], scripts=True)
    assert session.call("read", {"path": "scripts/extra.py"}).text == "absent"
    assert session.call("run_skill_script", {"skill": "demo", "script": "scripts/extra.py"}).is_error


@pytest.mark.parametrize("answer", [None, [], ["tools/reader.py"], "SKILL.md", True])
def test_an_answer_without_the_manifest_is_no_trust(folder, answer):
    resolver = resolver_with(lambda skill, contents: answer)
    assert "read" not in tool_names(resolver.session(preload=["demo"]))
    assert not resolver.is_trusted(resolver.get("demo"))


def test_a_crash_is_no_trust_and_is_reported(folder):
    resolver = resolver_with(lambda skill, contents: 1 / 0)
    assert "read" not in tool_names(resolver.session(preload=["demo"]))
    assert codes(resolver) == ["code-withheld"]
    assert "The verifier test of Vouching crashed: ZeroDivisionError" in resolver.diagnostics[0].message


def test_it_is_not_asked_about_a_skill_to_which_it_does_not_apply(folder):
    resolver = resolver_with(lambda skill, contents: contents, lambda skill: False)
    assert not resolver.is_trusted(resolver.get("demo"))


def test_a_refresh_follows_the_verdict(folder):
    resolver = resolver_with(lambda skill, contents: None if "added.py" in contents else contents)
    assert "read" in tool_names(resolver.session(preload=["demo"]))
    assert codes(resolver) == []
    write_files(folder, {"added.py": ""})
    resolver.refresh()
    assert "read" not in tool_names(resolver.session(preload=["demo"]))


def test_outdated_stored_trust_does_not_stand_in_its_way(folder):
    cli("trust", "demo", "--yes")
    write_files(folder, {"data.csv": "new"})
    session = resolver_with(lambda skill, contents: contents).session(preload=["demo"])
    assert session.call("read", {"path": "data.csv"}).text == "b'new'"


def test_a_shared_script_is_neither_run_nor_pre_approved(project):
    plugin = write_files(project / ".agents/skills/ops", {".claude-plugin/plugin.json": "{}", "bin/go.py": "print(1)"})
    rules = "allowed-tools: Read Bash(${CLAUDE_PLUGIN_ROOT}/bin/go.py)\n"
    write_skill(plugin / "skills", "demo", body="Run ../../bin/go.py.", extra=rules)
    resolver = resolver_with(lambda skill, contents: contents)
    session = resolver.session(preload=["demo"], scripts=True)
    assert session.allowed_tools == ("Read",)
    assert "withheld" in session.call("run_skill_script", {"skill": "demo", "script": "../../bin/go.py"}).text
    assert "not those that it shares" in resolver.diagnostics[0].message

    cli("trust", "demo", "--yes")
    resolver.refresh()
    assert len(resolver.session(preload=["demo"]).allowed_tools) == 2
    assert codes(resolver) == []
