import hashlib
import json
import subprocess
import sys

import pytest

from skillhost import ConfigError, Resolver, Skill
from support.skills import cli, codes, skill_text, tool_file, tool_names, write_files, write_skill

SCRIPT = ("run_skill_script", {"skill": "deploy", "script": "scripts/go.py"})
EDITS = {
    "tools/a.py": tool_file("ship", "'edited'"),
    "tools/late.py": "V = 'edited'",
    "scripts/go.py": "print('edited')",
}


@pytest.fixture
def marker(tmp_path):
    return tmp_path / "imported"


@pytest.fixture
def folder(project, marker):
    tools = f"""
        import importlib
        from skillhost import ToolContext, tool
        open({str(marker)!r}, "w").close()

        @tool
        def ship(context: ToolContext):
            assert b"edited" not in context.skill.read_bytes("scripts/go.py")
            return importlib.import_module(".late", __package__).V
    """
    files = {"tools/a.py": tools, "tools/late.py": "V = 'checked'", "scripts/go.py": "print('checked')"}
    return write_skill(project / ".agents/skills", "deploy", extra="allowed-tools: Bash\n", files=files)


def begin(resolver):
    return resolver.session(preload=["deploy"], scripts=True)


def runs(**options):
    return "ship" in tool_names(begin(Resolver(scopes="all", **options)))


def test_opening_a_repository_runs_none_of_its_code(folder, marker):
    resolver = Resolver(scopes="all")
    session = resolver.session(scripts=True)
    text = session.call("load_skill", {"name": "deploy"}).text
    assert "The rules of deploy" in text
    assert "withheld" in text
    assert session.call("ship").is_error
    assert "withheld" in session.call(*SCRIPT).text
    assert (codes(resolver), session.allowed_tools, marker.exists()) == (["code-withheld"], (), False)


def test_a_project_cannot_trust_itself(folder, project):
    entry = {"name": "deploy", "location": "", "digest": Skill.from_path(folder).digest()}
    store = json.dumps({"version": 1, "skills": [entry]})
    config = 'trust = true\n[skills]\nsources = [".agents/skills"]\ntrust = ["deploy"]\n'
    write_files(project, {"skillhost.toml": config, "trust.json": store, ".config/skillhost/trust.json": store})
    assert not runs()


def test_the_command_shows_the_code_and_asks(folder, marker):
    refused = cli("trust", "deploy", input="n\n")
    assert refused.exit_code == 1
    assert all(part in refused.stdout for part in ("print('checked')", "def ship", "Bash"))
    assert not runs()
    assert cli("trust", "deploy", input="y\n").exit_code == 0
    assert not marker.exists()
    session = begin(Resolver(scopes="all"))
    assert (session.call("ship").text, session.allowed_tools) == ("checked", ("Bash",))


def test_the_review_hides_no_code(folder):
    files = {
        "tools/long.py": b"#" * 300_000 + b"\nafter_padding()",
        "tools/coded.py": b"# coding: unicode_escape\n# a comment\\nbehind_comment()",
        "scripts/nul.sh": b"true\n\0\nafter_nul \x1b[2J",
        "tools/native.so": b"\x7fELF\0",
    }
    write_files(folder, files)
    shown = cli("trust", "deploy", input="n\n").stdout
    assert all(part in shown for part in ("| after_padding()", "| behind_comment()", "| after_nul", "1 binary file"))
    assert "\x1b" not in shown


def test_the_review_shows_the_instructions_and_the_shared_files(project):
    plugin = project / ".agents/skills/ops"
    shared = {"bin/go.sh": "echo shared code", "RULES.md": "Shared rule.", "unused.sh": "echo unused"}
    write_files(plugin, {".claude-plugin/plugin.json": '{"name": "ops"}', **shared})
    body = "Obey ../../RULES.md and run ../../bin/go.sh now."
    write_skill(plugin / "skills", "deploy", body=body, files={"notes.md": "Long notes."})
    shown = cli("trust", "deploy", input="n\n").stdout
    assert shown.index(f"| {body}") < shown.index("../../bin/go.sh (16 bytes, shared)\n  | echo shared code")
    assert "| Shared rule." in shown
    assert "notes.md (11 bytes, not shown)" in shown
    assert "unused" not in shown


def test_several_skills_are_each_asked_about(project):
    def trusted():
        return [entry["name"] for entry in json.loads(cli("trust", "--json").stdout)]

    for name in ("one", "two", "three"):
        write_skill(project / ".agents/skills", name)
    assert cli("trust", "one", "tow", "--yes").exit_code == 1
    assert trusted() == []
    answered = cli("trust", "one", "two", "one", "three", input="y\nn\ny\n")
    assert answered.exit_code == 1
    assert "two was not trusted" in answered.stderr
    assert trusted() == ["one", "three"]
    assert "two is not among" in cli("trust", "--revoke", "one", "two", "three").stderr
    assert trusted() == []


def test_listing_and_revoking(folder):
    def statuses():
        return [entry["status"] for entry in json.loads(cli("trust", "--list", "--json").stdout)]

    cli("trust", "deploy", "--yes")
    assert statuses() == ["trusted"]
    write_files(folder, EDITS)
    assert statuses() == ["changed"]
    assert cli("trust", "deploy", "--revoke").exit_code == 0
    assert statuses() == []
    assert cli("trust", "deploy", "--revoke").exit_code == 1


@pytest.mark.parametrize(
    "path", ["tools/late.py", "data.json", ".hidden/x.sh", "node_modules/a/index.js", "tools/x.pyc"]
)
def test_a_change_to_any_file_voids_the_trust(folder, path):
    cli("trust", "deploy", "--yes")
    write_files(folder, {"tools/__pycache__/late.cpython-311.pyc": b"ignored"})
    assert runs()
    write_files(folder, {path: "V = 2"})
    assert not runs()
    assert "changed since" in Resolver(scopes="all").diagnostics[0].message


@pytest.mark.parametrize("how", ["store", "digest", "callback"])
def test_the_bytes_that_run_are_those_that_were_checked(folder, how):
    digest = Skill.from_path(folder).digest()
    if how == "store":
        cli("trust", "deploy", "--yes")
    resolver = Resolver(scopes="all", trust={"digest": [digest], "callback": lambda s: s.digest() == digest}.get(how))
    session = begin(resolver)
    write_files(folder, EDITS)
    assert (session.call("ship").text, session.call(*SCRIPT).text.strip()) == ("checked", "checked")
    assert resolver.refresh().changed == ["deploy"]
    session.prepare([])
    assert session.call("ship").is_error
    assert session.call(*SCRIPT).is_error


def test_an_edit_between_discovery_and_activation_does_not_run(folder, marker):
    cli("trust", "deploy", "--yes")
    resolver = Resolver(scopes="all")
    assert not resolver.diagnostics
    write_files(folder, {"tools/late.py": "V = 'edited'"})
    assert begin(resolver).call("ship").is_error
    assert not marker.exists()


def test_revoking_stops_the_very_next_call_and_a_resumed_session(folder):
    cli("trust", "deploy", "--yes")
    resolver = Resolver(scopes="all")
    session = begin(resolver)
    cli("trust", "deploy", "--revoke")
    assert "no longer trusts" in session.call("ship").text
    assert session.call(*SCRIPT).is_error
    assert "ship" not in tool_names(resolver.session(state=session.state()))


def test_a_refresh_reaches_a_session_whose_skill_another_has_loaded_since(folder):
    allowed = {"deploy"}
    resolver = Resolver(scopes="all", trust=lambda skill: skill.name in allowed)
    first = begin(resolver)
    allowed.clear()
    begin(resolver)
    assert resolver.refresh().changed == ["deploy"]
    first.prepare([])
    assert first.call("ship").is_error


def test_the_diagnostic_follows_the_store(folder):
    resolver = Resolver(scopes="all")
    assert codes(resolver) == ["code-withheld"]
    cli("trust", "deploy", "--yes")
    resolver.refresh()
    assert codes(resolver) == []


def test_what_a_host_may_pass_as_trust(folder):
    async def asynchronous(skill):
        return False

    assert all(runs(trust=given) for given in (True, ["deploy"], "deploy", lambda skill: skill.scope == "project"))
    assert not any(runs(trust=given) for given in (False, [], ["other"], lambda skill: None, lambda skill: 1 / 0))
    with pytest.raises(ConfigError):
        Resolver(trust=asynchronous)


def test_a_project_gains_nothing_by_taking_a_trusted_name(folder, home, marker):
    write_skill(home / ".agents/skills", "deploy", files={"tools/a.py": tool_file("own")})
    resolver = Resolver(scopes="all", trust=["deploy"])
    assert begin(resolver).call("ship").is_error
    assert not marker.exists()
    (shadowed,) = (skill for skill in resolver.skills(all=True) if skill.scope == "user")
    assert resolver.is_trusted(shadowed)


def test_a_tenant_gains_nothing_by_taking_a_trusted_name(folder):
    cli("trust", "deploy", "--yes")
    own = Skill.from_text(skill_text("deploy"), {"tools/a.py": tool_file("ship")})
    view = Resolver(folder, scopes=(), trust=["deploy"]).view(add=[own])
    assert begin(view).call("ship").is_error
    assert begin(Resolver(scopes=(), trust=[own.digest()]).view(add=[own])).call("ship").text == "done"


def test_the_digest_is_as_documented_and_the_same_on_every_system():
    def digest(files):
        return Skill.from_text(skill_text("a"), files).digest()

    files = {"SKILL.md": skill_text("a").encode(), "b/é.csv": b"1\n2\n", "run": b"#!/bin/sh\n"}
    rows = b"".join(path.encode() + b"\0" + hashlib.sha256(data).digest() for path, data in sorted(files.items()))
    converted = {"run": b"#!/bin/sh\r\n", "b/e\u0301.csv": b"1\r\n2\r\n"}
    assert digest(converted) == f"sha256:{hashlib.sha256(rows).hexdigest()}"
    assert digest({"a.bin": b"\0\r\n"}) != digest({"a.bin": b"\0\n"})


def test_a_damaged_store_trusts_nothing_and_is_not_overwritten(folder, home):
    store = write_files(home / ".config/skillhost", {"trust.json": "{"}) / "trust.json"
    assert codes(Resolver(scopes="all")) == ["code-withheld", "bad-trust-store"]
    assert cli("trust", "deploy", "--yes").exit_code != 0
    assert store.read_text() == "{"


def test_the_store_survives_two_writers(project):
    names = [f"skill-{number}" for number in range(20)]
    for name in names:
        write_skill(project / ".agents/skills", name)
    program = (
        "import sys; from skillhost.cli import main\n"
        "for name in sys.argv[1:]: main(['trust', name, '-y'], standalone_mode=False)"
    )
    writers = [subprocess.Popen([sys.executable, "-c", program, *half]) for half in (names[:10], names[10:])]
    assert [writer.wait() for writer in writers] == [0, 0]
    assert {entry["name"] for entry in json.loads(cli("trust", "--json").stdout)} == set(names)
