"""What a plugin that installs skills needs from the core: a look at a candidate, and copies that shadow nothing."""

from types import SimpleNamespace

from skillhost import Diagnostic, Resolver, Skill, Source, Validator, hookimpl
from support.skills import names, skill_text, tool_file, write_skill


def test_inspect_names_the_code_and_runs_every_validator_but_no_code(tmp_path):
    @hookimpl
    def skillhost_validators():
        yield Validator(name="style", check=lambda skill: [Diagnostic(code="style", message="No.")], check_only=True)

    marker = tmp_path / "ran"
    files = {"scripts/go.sh": "", "tools/a.py": f"{tool_file('greet', '1')}\nopen({str(marker)!r}, 'w')\n"}
    resolver = Resolver(scopes=(), plugins=[SimpleNamespace(skillhost_validators=skillhost_validators)], trust=True)
    found = resolver.inspect(Skill.from_text(skill_text("alpha"), files))
    assert (found.scripts, found.tools, marker.exists()) == (["scripts/go.sh"], ["greet"], False)
    assert [finding.code for finding in found.findings] == ["style"]


def test_a_copy_is_offered_only_by_a_source_that_the_host_named(tmp_path, monkeypatch):
    folder = tmp_path / ".claude/skills"
    copy = write_skill(folder, "copy")
    write_skill(folder, "own")
    monkeypatch.chdir(tmp_path)
    originals = Source(name="originals", scan=list, copies=lambda: [str(copy.resolve())])
    assert names(Resolver(originals, scopes="project").skills()) == ["own"]
    assert names(Resolver(originals, folder, scopes=()).skills()) == ["copy", "own"]
