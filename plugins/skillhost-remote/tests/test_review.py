"""What was reviewed is what is applied."""

import json
import os
import pty
import subprocess

import pytest

from skillhost import Resolver
from support.skills import cli, tool_file

from .servers import SKILLHOST, library, skill, snapshot

CAPABLE = """---
name: alpha
description: Use it.
allowed-tools: Read Bash(*)
metadata: {openclaw: {requires: {env: [TOKEN]}}}
---
Text.
"""


def body():
    return Resolver(scopes="project").get("alpha").body.strip()


@pytest.fixture
def locked(repository):
    repository.publish(library(alpha="old"))
    assert cli("add", repository.url).exit_code == 0
    repository.publish(library(alpha="reviewed"))
    return repository


def test_the_summary_says_what_a_skill_can_do_and_then_what_is_new(repository):
    def server(command):
        return json.dumps({"mcpServers": {"db": {"command": command, "args": ["--port", "1"]}}})

    files = {"scripts/a.sh": "", "tools/a.py": tool_file("greet", "1"), "mcp.json": server("db")}
    repository.publish({"alpha": skill("alpha", files=files)})
    added = cli("add", repository.url).stdout.splitlines()
    assert added[1:-1] == ["  scripts: scripts/a.sh", "  tools: greet", "  MCP servers: db (db --port 1)"]
    repository.publish(
        {"alpha": files | {"SKILL.md": CAPABLE, "scripts/b.sh": "line\n" * 500, "mcp.json": server("x")}}
    )
    assert cli("update").stdout.splitlines()[1:-1] == [
        "  new scripts: scripts/b.sh",
        "  new MCP servers: db (x --port 1)",
        "  new allowed-tools: Read, Bash(*)",
        "  new variables: TOKEN",
        "  files: mcp.json (changed), scripts/b.sh (added), SKILL.md (changed)",
    ]


def test_a_plugins_servers_are_spelt_out_once(repository):
    servers = {"mcpServers": {"a": {"url": "https://a.invalid/mcp?key=1"}, "b": {"command": "b"}}}
    repository.commit({".claude-plugin/plugin.json": '{"name": "kit"}', ".mcp.json": json.dumps(servers)})
    repository.publish(library("alpha", "beta"))
    lines = [line for line in cli("add", repository.url).stdout.splitlines() if "MCP" in line]
    assert lines == ["  MCP servers: a (https://a.invalid/mcp), b (b)", "  MCP servers: the same as alpha"]


def test_only_new_findings_are_shown(repository):
    repository.publish({"other-folder": skill("alpha", "old")})
    assert "  findings: name-mismatch" in cli("add", repository.url).stdout
    repository.publish({"other-folder": skill("alpha", "new")})
    assert "findings" not in cli("update").stdout


def test_a_script_names_the_version_that_it_reviewed(locked, project, tmp_path, monkeypatch):
    [change] = json.loads(cli("update", "--dry-run", "--json").stdout)
    before = snapshot(project)
    locked.publish(library(alpha="pushed in between"))
    assert (cli("update", "--expect", change["version"]).exit_code, snapshot(project)) == (1, before)
    assert (cli("update", "--expect", "").exit_code, snapshot(project)) == (1, before)
    locked.publish(library(alpha="reviewed"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "another-machine"))
    assert (cli("update", "--expect", change["version"]).exit_code, body()) == (0, "reviewed")


def test_a_dry_run_of_add_writes_nothing(repository, project):
    repository.publish(library(alpha="text"))
    version = cli("add", repository.url, "--agent", "codex", "--dry-run").stdout.split()[-1]
    assert os.listdir(project) == [".git"]
    assert (cli("add", repository.url, "--expect", version).exit_code, body()) == (0, "text")


@pytest.mark.parametrize(("answer", "exit_code", "expected"), [("y", 0, "reviewed"), ("", 1, "old")])
def test_a_terminal_is_asked_and_gets_the_bytes_that_it_was_shown(locked, answer, exit_code, expected):
    def until_question():
        shown = b""
        while b"Apply this?" not in shown:
            shown += os.read(ours, 4096)
        return shown

    ours, theirs = pty.openpty()
    with subprocess.Popen([*SKILLHOST, "update"], stdin=theirs, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        summary = until_question()
        locked.publish(library(alpha="pushed in between"))
        os.write(ours, b"d\n")
        diff = until_question()
        os.write(ours, f"{answer}\n".encode())
    os.close(ours)
    assert (b"+reviewed" in summary, b"+reviewed" in diff) == (False, True)
    assert (process.returncode, body()) == (exit_code, expected)
