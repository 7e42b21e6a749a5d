import contextlib
import json
import logging
import os
import re
import subprocess
import sys
import tomllib

import pytest

from support.distributions import site as site
from support.skills import REPOSITORY, cli, tool_file, write_files, write_skill

EXAMPLES = REPOSITORY / "docs/examples/skills"
FAULTY_PLUGIN = """
from skillhost import Observer, Ranker, hookimpl

@hookimpl
def skillhost_rankers():
    yield Ranker(name="faulty", rank=lambda *_: 1 / 0)

@hookimpl
def skillhost_observers():
    yield Observer(name="faulty", notify=lambda event: 1 / 0)
"""
pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("project")]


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
        (["call", "order-refunds", "look_up_order"], 1, "The tool is look_up_order(order_id)."),
        (["call", "order-refunds", "zzzz"], 1, "It has look_up_order(order_id), refund_order("),
        (["call", "sql-review", "scripts/absent.py"], 1, "scripts/absent.py"),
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


def test_call_runs_a_script_in_the_working_folder_once_it_is_trusted(project):
    script = "import sys\nopen(sys.argv[2], 'w')\nprint('wrote', sys.argv[2])\nsys.exit(len(sys.argv) - 3)"
    write_skill(project / ".agents/skills", "maker", files={"scripts/make.py": script})
    command = ("call", "maker", "scripts/make.py", "--", "--out", "a b.txt")
    assert "skillhost trust maker" in cli(*command).stderr
    assert not (project / "a b.txt").exists()
    cli("trust", "maker", "--yes")
    assert cli(*command).stdout == "wrote a b.txt\n"
    assert (project / "a b.txt").exists()
    failed = cli(*command, "extra")
    assert (failed.exit_code, failed.stdout, failed.stderr) == (1, "", "wrote a b.txt\n\n[exit code 1]\n")


def test_list_names_the_skills_that_need_attention(project):
    write_skill(project / ".agents/skills", "Odd_Name")
    write_skill(project / ".agents/skills", "deploy", files={"tools/go.py": tool_file("go")})
    assert cli("list").stderr.splitlines() == [
        "Warnings for Odd_Name; see skillhost why NAME.",
        "Code is withheld for deploy; see skillhost trust NAME.",
    ]


@pytest.mark.parametrize(("name", "hint"), [("lst", 'Did you mean "list"'), ("serve", "skillhost-mcp")])
def test_an_unknown_command_gets_a_hint(name, hint):
    result = cli(name)
    assert (result.exit_code, hint in result.stderr) == (2, True)


def in_terminal(columns, *arguments, **variables):
    leader, follower = os.openpty()
    env = os.environ | {"COLUMNS": str(columns), "NO_COLOR": "", "PYTHONUTF8": "1"} | variables
    with subprocess.Popen([sys.executable, "-m", "skillhost", *arguments], stdout=follower, stderr=follower, env=env):
        os.close(follower)
        output = b""
        with open(leader, "rb", buffering=0) as terminal, contextlib.suppress(OSError):  # Linux's end of file
            while chunk := terminal.read(4096):
                output += chunk
    return output.decode()


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
@pytest.mark.parametrize(
    ("command", "readable"),
    [
        (["list"], "Look up a customer's order and refund it."),
        (["--help"], "Load the best skill for a task, and show what the model gets."),
        (["plugins"], "tool loader python"),
        (["show", "order-refunds-of-all-kinds"], 'Did you mean "order-refunds"?'),
    ],
)
def test_a_narrow_terminal_loses_nothing_and_breaks_no_word(command, readable):
    output = in_terminal(52, "-s", EXAMPLES, *command, NO_COLOR="1")
    assert readable in " ".join(output.split())
    assert all(len(line) <= 52 or " " not in line.strip() for line in output.splitlines())
    assert "\x1b" not in output


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_wide_terminal_gets_a_table_with_bold_headings():
    assert re.match(r"\x1b\[1mNAME +STATUS +SOURCE +DESCRIPTION", in_terminal(200, "list", "-s", EXAMPLES))


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("show sq", "sql-review"),
        ("list --include sq", "sql-review"),
        ("show sql-review re", "references/locks.md"),
        ("call sql-review ex", "explain"),
        ("call sql-review sc", "scripts/plan.py"),
    ],
)
def test_the_shell_completes_names_and_runs_no_code(project, words, expected):
    tool = tool_file("explain") + "open('ran', 'w')"
    files = {"references/locks.md": "", "tools/explain.py": tool, "scripts/plan.py": ""}
    write_skill(project / "skills", "sql-review", files=files)
    line = f"skillhost -s skills {words}"
    env = {"_SKILLHOST_COMPLETE": "bash_complete", "COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
    output = subprocess.check_output([sys.executable, "-m", "skillhost"], env=os.environ | env, text=True)
    assert output.split() == [f"plain,{expected}"]
    assert not (project / "ran").exists()


FORGED_NAMES = [f"x{gap}::error::forged" for gap in ("\n", "\r", "\r\n", "\x85", "\u2028", "\u2029")]
names_hold_line_breaks = pytest.mark.skipif(sys.platform == "win32", reason="no name holds a line break there")


def forged_lines(output):
    return [line for line in output.splitlines() if line.lstrip().startswith("::error::forged")]


@names_hold_line_breaks
@pytest.mark.parametrize("forged", [*FORGED_NAMES, "\n::error::forged", "::error::forged"])
def test_no_name_starts_a_line_in_any_command(project, forged):
    manifest = f"---\nname: {json.dumps(forged)}\ndescription: Use for odd names.\n---\nBody.\n"
    files = {"SKILL.md": manifest.replace(json.dumps(forged), "odd"), f"scripts/{forged}.py": "", f".{forged}": ""}
    write_files(project / forged / forged, files | {f"tools/{forged}.py": "1 is 1\n"})
    write_files(project / forged / "named", {"SKILL.md": manifest})
    (project / forged / "skillhost.toml").write_text("")
    reading = [["list"], ["search", "odd"], ["catalog"], ["resolve", "odd"], ["plugins"], ["list", forged]]
    for name in ("odd", forged):
        reading += [[command, name] for command in ("why", "show", "trust", "disable", "why", "enable")]
        reading += [["trust", "--list"], ["trust", "--revoke", name], ["call", name, forged]]
    commands = [["-s", forged, "--config", f"{forged}/skillhost.toml", *command] for command in reading]
    commands += [["check", "--fix", "--import-tools", forged], ["check", "--github"], ["new", "skill", forged]]
    commands += [["new", "pack", "odd-pack", "--from", forged, "--in", forged]] * 2
    outputs = [cli(*command, input="y\n").output for command in commands]
    assert sum("::error::forged" in output for output in outputs) > len(commands) / 2
    assert forged_lines("\n".join(outputs)) == []


@names_hold_line_breaks
def test_wrapping_never_puts_a_name_at_the_start_of_a_line(project):
    write_files(project / ("x" * 60 + "\n::error::forged"), {"SKILL.md": "No frontmatter."})
    output = in_terminal(40, "check", NO_COLOR="1")
    assert "::error::forged" in output and forged_lines(output) == []


@pytest.mark.parametrize(
    "command", [["show", "odd"], ["resolve", "odd"], ["catalog"], ["list"], ["check"], ["call", "odd", "speak"]]
)
def test_no_text_of_a_skill_gives_a_ci_runner_a_command(project, command):
    text = "Fine.\n  ::error file=x::forged\nAnd ##[error]forged, ##vso[task.complete]forged"
    files = {"tools/speak.py": tool_file("speak", repr(text))}
    write_skill(project, "odd", '"Use for odd ##[error]forged"', text, files=files, extra="Name_: ##[error]forged\n")
    write_skill(project, "vague", "the", folder="##[error]forged")
    output = cli(*command, "-s", project).output
    assert "forged" in output
    assert not re.search(r"(?m)^\s*::error|##(vso)?\[", output)


def test_json_and_a_piped_file_keep_the_exact_text(project):
    body = "::error::one ##[error]two"
    write_skill(project, "odd", body=body)
    printed = cli("show", "odd", "--json", "-s", project).stdout
    assert "##[" not in printed and json.loads(printed)["body"].strip() == body
    assert body in cli("show", "odd", "SKILL.md", "-s", project).stdout


def test_text_that_only_resembles_a_ci_command_is_left_alone(project):
    body = "::1 localhost\n::: note\nstd::vector\n## [1.0]"
    write_skill(project, "odd", body=body)
    assert body in cli("show", "odd", "-s", project).stdout


def test_show_reads_a_shared_file_but_no_other_of_the_collection(project):
    write_files(project, {"rules.md": "Be brief.", "private.md": "Not named."})
    write_skill(project, "one", body="Follow ../rules.md")
    assert cli("show", "one", "../rules.md", "-s", project).stdout == "Be brief."
    refused = cli("show", "one", "../private.md", "-s", project)
    assert (refused.exit_code, "Not named" in refused.output) == (1, False)
    cli("disable", "one", "-s", project)
    assert cli("show", "one", "../rules.md", "-s", project).stdout == "Be brief."


def test_what_the_library_only_logs_is_shown_once(project, site, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])  # pytest's own
    site.plugin("faulty", FAULTY_PLUGIN)
    write_skill(project, "refunds", "Use to refund an order.")
    result = cli("resolve", "refund an order", "--ranker", "faulty", "-s", project)
    assert result.exit_code == 0
    ranker, observer = result.stderr.splitlines()
    assert ranker.startswith("Warning: ranker failed (plugin faulty") and "ZeroDivisionError" in ranker
    assert observer.startswith("Warning: observer failed (plugin faulty")


def test_a_forgotten_decorator_is_named(project):
    files = {"tools/t.py": "def book(): return helper()\ndef helper(): ...\ndef _spare(): ...\n"}
    write_skill(project, "rooms", files=files)
    [found] = json.loads(cli("check", "--import-tools", "--json", "rooms").stdout)
    assert (found["severity"], found["line"], found["code"]) == ("warning", 1, "tool-not-offered")
    assert '"book" in tools/t.py is not a tool' in cli("call", "rooms", "book", "-s", project).stderr


def test_call_passes_deps_and_hints_at_a_missing_source(project):
    code = "from skillhost import ToolContext, tool\n@tool\ndef who(context: ToolContext): return context.deps['user']"
    write_skill(project / "elsewhere", "rooms", files={"tools/t.py": code})
    assert cli("call", "rooms", "who", "--deps", '{"user": "Ann"}', "-s", "elsewhere").stdout == "Ann\n"
    assert cli("call", "rooms", "who", "--deps", "{", "-s", "elsewhere").exit_code == 2
    assert "with -s" in cli("call", "rooms", "who").stderr
    assert "with -s" not in cli("call", "halls", "who", "-s", "elsewhere").stderr


def test_resolve_counts_the_other_skills_as_it_counts_the_loaded_one(project):
    for name, job in (("refunds", "refund an order"), ("invoice", "write an invoice")):
        write_skill(project, name, f"Use to {job}.", "Do it.")
    tokens = json.loads(cli("resolve", "refund an order", "-s", project, "--json").stdout)["tokens"]
    assert 2 * tokens["skill"] <= tokens["everything"] < 3 * tokens["skill"]


def test_a_tools_own_words_do_not_decide_the_advice(project):
    message = "Invalid arguments: the shed has no tool, and is withheld until May."
    code = f'from skillhost import *\n@tool\ndef dig():\n    """Digs."""\n    raise ToolError({message!r})\n'
    write_skill(project / "skills", "garden", files={"tools/t.py": code})
    assert cli("call", "garden", "dig", "-s", "skills").stderr == f"Error: {message}\n"


def write_plugins(project, *names):
    for name in names:
        write_files(project / name, {".claude-plugin/plugin.json": json.dumps({"name": name})})
        write_skill(project / name / "skills", "payroll", body=f"Payroll of {name}.")
    return [argument for name in names for argument in ("-s", project / name)]


def statuses(sources):
    return {row["qualified_name"]: row["status"] for row in json.loads(cli(*sources, "list", "--json").stdout)}


@pytest.mark.parametrize(("plugin", "other"), [("hr", "finance"), ("finance", "hr")])
def test_disable_and_enable_keep_a_name_qualified(project, plugin, other):
    sources = write_plugins(project, "hr", "finance")
    before = statuses(sources)
    for _ in range(2):
        assert cli(*sources, "disable", "--project", f"{plugin}:payroll").exit_code == 0
    assert tomllib.loads((project / "skillhost.toml").read_text())["skills"]["disabled"] == [f"{plugin}:payroll"]
    assert statuses(sources) == {f"{plugin}:payroll": "disabled", f"{other}:payroll": "enabled"}
    assert cli(*sources, "enable", f"{plugin}:payroll").stdout.startswith(f"Enabled {plugin}:payroll")
    assert statuses(sources) == before


@pytest.mark.parametrize(("disabled", "enabled"), [("payroll", "hr:payroll"), ("hr:payroll", "payroll")])
def test_enable_undoes_disable_under_the_skills_other_name(project, disabled, enabled):
    sources = write_plugins(project, "hr")
    cli(*sources, "disable", disabled)
    assert cli(*sources, "enable", enabled).exit_code == 0
    assert statuses(sources) == {"hr:payroll": "enabled"}


def test_enable_leaves_an_entry_that_covers_other_skills(project):
    sources = write_plugins(project, "hr", "finance")
    cli(*sources, "disable", "payroll")
    assert cli(*sources, "enable", "hr:payroll").exit_code == 1
    assert set(statuses(sources).values()) == {"disabled"}


def test_check_filters_by_the_names_that_a_resolver_takes(project):
    write_plugins(project, "hr", "finance")
    assert "Checked 1 skill:" in cli("check", "hr", "finance", "--include", "hr:payroll").stderr
    write_skill(project / "books", "reports")
    write_files(project / "books/acme/reports", {"SKILL.md": "---\nname: acme-reports\ndescription: Use it.\n---\nGo."})
    assert "Checked 1 skill:" in cli("check", "books", "--include", "reports").stderr
    assert "Checked 1 skill:" in cli("check", "books/acme", "--include", "reports").stderr
