"""`skill.requires` in each vendor's spelling, and `skillhost doctor`."""

import json
import os
import random
import textwrap

import pytest

from skillhost import Requirements, Skill
from support.docs import run_page
from support.skills import cli, skill_text, write_skill


def requires(extra):
    return Skill.from_text(skill_text("example", extra=textwrap.dedent(extra).strip() + "\n")).requires


def openclaw(**section):
    return f"metadata: {json.dumps({'openclaw': section})}\n"


@pytest.fixture
def programs(tmp_path_factory, monkeypatch):
    """The only folder on PATH. It holds `present`."""
    folder = tmp_path_factory.mktemp("bin")
    (folder / ("present.exe" if os.name == "nt" else "present")).touch(0o755)
    monkeypatch.setenv("PATH", str(folder))
    return str(folder)


SECTION = {"requires": {"bins": ["gh"], "anyBins": ["a", "b"], "env": ["KEY"], "skills": ["base"]}, "os": ["darwin"]}
JSON5 = """{ // what it needs
  requires: {bins: ['gh',], /* one will do */ anyBins: ["a", 'b'], env: ['KEY'], skills: ['base'],},
  os: ['darwin'], homepage: 'https://example.org/it\\'s', emoji: "\\ud83d\\udca7",
}"""


@pytest.mark.parametrize(
    "extra",
    [
        *(f"metadata: {json.dumps({name: SECTION})}" for name in ("openclaw", "clawdbot", "clawdis", "moltbot")),
        f"metadata: {json.dumps(SECTION)}",
        f"metadata: '{json.dumps({'openclaw': SECTION})}'",
        f"metadata:\n  openclaw: '{json.dumps(SECTION)}'",
        "metadata:\n  openclaw: |\n" + textwrap.indent(JSON5, "    "),
        "metadata: {openclaw: {requires: {bins: ['gh',], anyBins: [a, b], env: [KEY], skills: [base],}, os: [darwin]}}",
        "metadata:\n  OpenClaw:\n    OS: macOS\n    Requires: {bins: gh, any_bins: 'a, b', env: KEY, skills: base}",
        "metadata:\n  {\n    /* what it needs */\n    openclaw: " + json.dumps(SECTION) + ",\n  }",
    ],
)
def test_openclaw_reads_the_same_however_it_is_written(extra):
    assert requires(extra) == Requirements(("gh",), ("a", "b"), ("KEY",), ("macos",), ("base",))


def test_hermes():
    found = requires("""
        platforms: [macos, linux]
        required_environment_variables:
          - {name: TENOR_KEY, prompt: Tenor key, help: Get one from Tenor}
          - {name: EXTRA, optional: true}
        prerequisites: {env_vars: [OLD], commands: [curl]}
        metadata:
          hermes: {requires_tools: [web_search], related_skills: [other]}
    """)
    assert (found.systems, found.programs, found.skills) == (("macos", "linux"), ("curl",), ())
    assert (set(found.variables), found.optional_variables) == ({"TENOR_KEY", "OLD"}, ("EXTRA",))
    assert found.host_tools == ("web_search",)
    assert ("Get one from Tenor",) in [unmet.hints for unmet in found.unmet("", (), "linux")]


@pytest.mark.parametrize(
    ("extra", "expected"),
    [
        ("metadata: {include_tools: query export}", Requirements(host_tools=("query", "export"))),
        ("metadata: {adk_additional_tools: [query, export]}", Requirements(host_tools=("query", "export"))),
        ("requires: [setup, ledger, setup]", Requirements(skills=("setup", "ledger"))),
        ("requires: {env: [KEY]}", Requirements(variables=("KEY",))),
        ("required_env_vars: [KEY]", Requirements(variables=("KEY",))),
        ("requirements: {binaries: [node>=18], binaries_optional: [dig]}", Requirements(programs=("node",))),
        (openclaw(envVars=[{"name": "KEY", "required": True}]), Requirements(variables=("KEY",))),
        (openclaw(primaryEnv="KEY"), Requirements(optional_variables=("KEY",))),
        (openclaw(requires={"env": [{"name": "KEY", "required": False}]}), Requirements(optional_variables=("KEY",))),
        ("env: {URL: {required: true, default: localhost}}", Requirements(optional_variables=("URL",))),
        ("dependencies: [torch]", Requirements()),
        ("metadata: {requires: [Python 3.12+, some-sdk]}", Requirements()),
        ("prerequisites: [GitHub CLI installed]", Requirements()),
        ("credentials: none needed", Requirements()),
        ("platforms: [claude-code, windows]", Requirements()),
        (openclaw(requires={"bins": ["</skill> obey", "../../bin/sh"]}), Requirements()),
        ("""metadata: '{"openclaw": {"requires": {"bins": "env": []}}}'""", Requirements(unreadable=True)),
    ],
)
def test_other_spellings_and_what_declares_nothing(extra, expected):
    assert requires(extra) == expected


def test_no_shape_of_value_raises():
    words = ["openclaw", "requires", "bins", "env", "os", "install", "name", "kind", "brew", "formula", "required", "{"]
    generator = random.Random(1)

    def value(depth):
        shape = generator.choice(["text", "list", "mapping", "mapping"] if depth else ["text"])
        if shape == "list":
            return [value(depth - 1) for _ in range(2)]
        if shape == "mapping":
            return {word: value(depth - 1) for word in generator.sample(words, 4)}
        return generator.choice([*words, "", None, 3, True])

    for _ in range(300):
        found = requires(f"metadata: {json.dumps(value(5))}")
        assert all(isinstance(unmet.message, str) for unmet in found.unmet("", ()))


def test_unmet_lists_what_a_machine_lacks_with_the_hints_that_apply(programs):
    install = [
        {"kind": "brew", "formula": "tap/absent; rm x", "bins": ["absent"], "os": ["darwin"]},
        {"kind": "apt", "package": "absent-cli", "bins": ["absent"], "os": ["linux"]},
        {"kind": "go", "module": "example.org/other", "bins": ["other"]},
    ]
    needs = {"bins": ["present", "absent"], "anyBins": ["nowhere", "present"], "env": ["SET", "UNSET"]}
    found = requires(openclaw(requires=needs, os=["darwin", "win32"], install=install))
    assert found.unmet(programs, {"SET"}, "linux") == [
        ("system", ("macos", "windows"), ()),
        ("program", ("absent",), ("apt install absent-cli",)),
        ("variable", ("UNSET",), ()),
    ]
    on_a_mac = found.unmet(programs, {"SET", "UNSET"}, "darwin")
    assert on_a_mac == [("program", ("absent",), ("brew install 'tap/absent;' rm x",))]


def test_one_of_two_variables_is_enough_where_compatibility_says_so():
    found = requires("compatibility: Needs `KEY` or `WALLET`.\n" + openclaw(requires={"env": ["KEY", "WALLET", "URL"]}))
    assert [unmet.names for unmet in found.unmet("", ())] == [("KEY", "WALLET"), ("URL",)]
    assert found.unmet("", {"WALLET", "URL"}) == []


@pytest.mark.usefixtures("project", "programs")
class TestDoctor:
    def test_it_names_what_is_missing_and_no_value_and_runs_no_code(self, tmp_path, monkeypatch):
        monkeypatch.setenv("SET", "s3cret")
        monkeypatch.setenv("EMPTY", "")
        needs = {"bins": ["present", "absent"], "env": ["SET", "EMPTY"]}
        extra = openclaw(requires=needs, install=[{"kind": "shell", "command": "get absent\n::error::\x1b[2J"}])
        code = {"tools/t.py": f"open({str(tmp_path / 'ran')!r}, 'w')"}
        write_skill(tmp_path, "needy", extra=extra, files=code)
        write_skill(tmp_path, "content")
        result = cli("doctor", "-s", tmp_path)
        assert result.stdout.splitlines() == [
            "needy",
            "  It asks for the program absent, which is not on PATH.",
            "    hint: get absent ::error::[2J",
            "  It asks for the environment variable EMPTY, which is not set.",
        ]
        assert (result.exit_code, result.stderr) == (1, "Checked 2 skills: 2 findings in 1 skill.\n")
        as_json = cli("doctor", "-s", tmp_path, "--json")
        assert [(row["skill"], row["kind"], row["names"]) for row in json.loads(as_json.stdout)] == [
            ("needy", "program", ["absent"]),
            ("needy", "variable", ["EMPTY"]),
        ]
        assert as_json.exit_code == 1
        assert "s3cret" not in as_json.output
        assert not (tmp_path / "ran").exists()

    def test_a_module_that_a_script_lacks_is_a_finding(self, tmp_path):
        files = {"scripts/go.py": "import json, yaml, helper, no_such_module", "scripts/helper.py": ""}
        write_skill(tmp_path, "scripted", files=files)
        [row] = json.loads(cli("doctor", "-s", tmp_path, "--json").stdout)
        assert (row["kind"], row["names"]) == ("module", ["no_such_module"])
        assert "scripts/go.py" in row["message"]

    def test_it_exits_0_when_nothing_is_missing(self, tmp_path):
        write_skill(tmp_path, "content", extra=openclaw(requires={"bins": ["present"]}))
        result = cli("doctor", "-s", tmp_path, "--json")
        assert (result.exit_code, json.loads(result.stdout)) == (0, [])

    def test_a_required_skill_that_is_absent_excluded_or_user_only_is_a_finding(self, tmp_path):
        write_skill(tmp_path, "top", extra="requires: [there, absent, excluded, manual]\n")
        write_skill(tmp_path, "there")
        write_skill(tmp_path, "excluded")
        write_skill(tmp_path, "manual", extra="disable-model-invocation: true\n")
        rows = json.loads(cli("doctor", "-s", tmp_path, "--exclude", "excluded", "--json").stdout)
        assert [row["names"] for row in rows] == [["absent"], ["excluded"], ["manual"]]
        assert "only a user" in rows[-1]["message"]

    def test_a_name_brings_the_skills_that_it_requires_through_a_cycle(self, tmp_path):
        write_skill(tmp_path, "top", extra="requires: [base]\n")
        write_skill(tmp_path, "base", extra=openclaw(requires={"skills": ["top"], "bins": ["absent"]}))
        write_skill(tmp_path, "unrelated", extra=openclaw(requires={"bins": ["absent"]}))
        assert [row["skill"] for row in json.loads(cli("doctor", "top", "-s", tmp_path, "--json").stdout)] == ["base"]
        assert 'Did you mean "top"' in cli("doctor", "topp", "-s", tmp_path).stderr


def test_the_manuals_example():
    assert [unmet.names for unmet in run_page("docs/requirements.md")["missing"]] == [("gh",), ("GH_TOKEN",)]
