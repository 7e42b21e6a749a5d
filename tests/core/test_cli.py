import json
import os
import subprocess
import sys

import pytest

from support.skills import REPOSITORY, cli, write_files, write_skill

EXAMPLES = REPOSITORY / "docs/examples/skills"
pytestmark = pytest.mark.usefixtures("project")


def test_resolve_shows_instructions_files_tools_and_tokens():
    result = cli("resolve", "-s", EXAMPLES, "my teapot came damaged and I want my money back")
    for expected in ("Never rely on an amount", "references/exceptions.md", "refund_order(", "loading everything"):
        assert expected in result.stdout
    report = json.loads(cli("-s", EXAMPLES, "resolve", "write", "a", "postmortem", "--json").stdout)
    assert report["skill"]["name"] == "incident-review"
    assert 0 < report["tokens"]["spent"] < report["tokens"]["everything"]


def test_list_reads_every_scope_unless_narrowed(home, project):
    write_skill(home / ".claude/skills", "mine")
    write_skill(project / ".agents/skills", "ours")
    listed = [(row["name"], row["status"], row["source"]) for row in json.loads(cli("list", "--json").stdout)]
    assert listed == [("mine", "enabled", "user"), ("ours", "enabled", "project")]
    assert cli("list", "--scope", "user").stdout.startswith("mine\t")
    assert cli("list", "--scope", "none").stdout == ""


def test_list_says_on_stderr_what_was_left_out(tmp_path):
    write_files(tmp_path, {"broken/SKILL.md": "No frontmatter."})
    result = cli("list", "--json", "-s", tmp_path)
    assert (json.loads(result.stdout), result.exit_code) == ([], 0)
    assert "no-frontmatter" in result.stderr


def test_show_prints_a_skill_or_one_of_its_files():
    assert "owner=support" in cli("show", "order-refunds", "-s", EXAMPLES).stdout
    file = cli("show", "order-refunds", "references/exceptions.md", "-s", EXAMPLES).stdout
    assert file == (EXAMPLES / "order-refunds/references/exceptions.md").read_text()


def test_catalog_says_what_was_cut_and_what_it_costs():
    result = cli("catalog", "-s", EXAMPLES, "--chars", 520)
    assert len(result.stdout.rstrip("\n")) <= 520
    assert "2 descriptions shortened, 2 skills not listed" in result.stderr
    assert "tokens" in result.stderr


@pytest.mark.parametrize("arguments", ['{"order_id": "A-1001"}', "order_id=A-1001"])
def test_call_runs_a_tool(arguments):
    assert json.loads(cli("call", "order-refunds", "look_up_order", arguments, "-s", EXAMPLES).stdout)["paid"] == 42


def test_disable_and_enable_keep_the_rest_of_the_config(home):
    original = b'# Mine.\r\n[skills]\r\ndisabled = [\r\n    "old", # too noisy\r\n]\r\n'
    config = write_files(home / ".config/skillhost", {"skillhost.toml": original}) / "skillhost.toml"
    config.chmod(0o600)
    assert cli("disable", "sql-review", "-s", EXAMPLES).exit_code == 0
    assert "sql-review\tdisabled" in cli("list", "-s", EXAMPLES).stdout
    assert b"# too noisy" in config.read_bytes()
    assert cli("enable", "sql-review", "-s", EXAMPLES).exit_code == 0
    assert config.read_bytes() == original
    assert sys.platform == "win32" or config.stat().st_mode & 0o777 == 0o600


def test_disable_can_write_to_the_project(project):
    cli("disable", "sql-review", "--project", "-s", EXAMPLES)
    assert str(project / "skillhost.toml") in cli("why", "sql-review", "-s", EXAMPLES).stdout
    assert sorted(path.name for path in project.iterdir()) == [".git", "skillhost.toml"]


def test_a_broken_config_is_left_as_it_is(project):
    write_files(project, {"skillhost.toml": "[skills\n"})
    result = cli("disable", "sql-review", "--project", "-s", EXAMPLES, "--scope", "none")
    assert (result.exit_code, (project / "skillhost.toml").read_text()) == (1, "[skills\n")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["show", "sql-reveiw"], 1, 'Did you mean "sql-review"'),
        (["show", "sql-review", "../x"], 1, "outside the skill"),
        (["disable", "sql-reveiw"], 1, "no skill"),
        (["enable", "sql-reveiw"], 1, "no skill"),
        (["resolve", "zzzz"], 1, "No skill matches"),
        (["call", "order-refunds", "look_up_order"], 1, "order_id"),
        (["call", "order-refunds", "look_up_order", "{oops"], 1, "not valid JSON"),
        (["list", "--config", "absent.toml"], 1, "no such config file"),
        (["list", "-s", "absent"], 2, "no folder absent"),
        (["list", "--include", "absent"], 2, "not a skill"),
    ],
)
def test_a_mistake_gets_one_clear_line(arguments, status, message):
    result = cli(*arguments, "-s", EXAMPLES)
    assert (result.exit_code, result.stdout, len(result.stderr.splitlines())) == (status, "", 1)
    assert message in result.stderr


@pytest.mark.parametrize("command", [["list"], ["show", "evil"], ["catalog"], ["resolve", "evil"], ["search", "evil"]])
def test_a_skill_cannot_drive_the_terminal(tmp_path, command):
    write_skill(tmp_path, "evil", r'"evil \e]0;owned\a \u009b2J"', "body \x1b]52;c;AAAA\x07")
    output = cli(*command, "-s", tmp_path).stdout
    assert "evil" in output
    assert not {"\x1b", "\x07", "\x9b"} & set(output)


def test_the_shell_completes_skill_names(project):
    write_skill(project / ".agents/skills", "sql-review")
    env = {"_SKILLHOST_COMPLETE": "bash_complete", "COMP_WORDS": "skillhost show sq", "COMP_CWORD": "2"}
    output = subprocess.check_output([sys.executable, "-m", "skillhost"], env=os.environ | env, text=True)
    assert output.split() == ["plain,sql-review"]
