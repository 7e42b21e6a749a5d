"""`skillhost check`."""

import json
import os
import zipfile

import pytest

from skillhost import Diagnostic, Source, SourceOpener, Validator, hookimpl
from skillhost._util import limits
from skillhost.builtin import PLUGINS
from support.docs import run_page
from support.skills import cli, skill_text, tool_file, write_files, write_skill

pytestmark = pytest.mark.usefixtures("project")


def check(*arguments):
    result = cli("check", "--json", *arguments)
    return result.exit_code, [found["code"] for found in json.loads(result.stdout)]


def test_a_finding_has_place_code_line_and_remedy(project):
    write_skill(project / "skills", "a", "Use when: \x1b[2J asked")
    result = cli("check")
    assert result.stdout.splitlines()[:3] == [
        f"{os.path.join('skills', 'a', 'SKILL.md')}:3: warning yaml-recovered "
        "The value of 'description' is not valid YAML; read as typed.",
        "     3 | description: Use when: \\x1b[2J asked",
        "       = help: Quote the value, or run skillhost check --fix.",
    ]
    assert (result.exit_code, result.stderr) == (0, "Checked 1 skill: 0 errors, 1 warning.\n")


def test_github_annotations_are_escaped(project):
    write_skill(project, "100%", folder="a,b")
    first = cli("check", "--github", "--strict").stdout.splitlines()[0]
    assert first.startswith('::error file=a%2Cb/SKILL.md,line=2,title=name-format::The name "100%25" ')


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"extra": "version: 1\n"}, "unknown-key"),
        ({"extra": "metadata: {a: b}\n"}, "yaml-style"),
        ({"extra": "compatibility:\n  - git\n"}, "field-format"),
        ({"extra": "name: a\n"}, "duplicate-key"),
        ({"folder": "b"}, "name-mismatch"),
        ({"description": "x" * 1025}, "description-length"),
    ],
)
def test_strict_fails_on_departures(project, options, code):
    write_skill(project, "a", **options)
    assert check()[0] == 0
    assert check("--strict") == (1, [code])


def test_a_plugins_warning_fails_only_when_asked_and_a_secret_is_not_echoed(project, monkeypatch):
    class Lint:
        @hookimpl
        def skillhost_validators(self):
            found = Diagnostic(code="secret", message="A key.", severity="warning", line=5)
            yield Validator(name="picky", check=lambda skill: [found], check_only=True)

    monkeypatch.setitem(PLUGINS, "picky", Lint())
    write_skill(project, "a", body="hunter2")
    assert check("--strict") == (0, ["secret"])
    assert check("--fail-on-warning") == (1, ["secret"])
    assert "hunter2" not in cli("check").stdout


def test_a_sensitive_line_is_quoted_for_no_finding_whatever_the_codes(project, monkeypatch):
    class Lint:
        @hookimpl
        def skillhost_validators(self):
            found = [
                Diagnostic(code="password", message="A password.", line=5, sensitive=True),
                Diagnostic(code="tone", message="Too curt.", line=5),
                Diagnostic(code="secretary", message="Say assistant.", line=6),
            ]
            yield Validator(name="picky", check=lambda skill: found, check_only=True)

    monkeypatch.setitem(PLUGINS, "picky", Lint())
    write_skill(project, "a", body="hunter2\nAsk the front desk.")
    output = cli("check").stdout
    assert "hunter2" not in output and "Ask the front desk." in output


def test_a_source_that_fails_to_scan_or_close_is_an_error_of_one_line(monkeypatch):
    class Broken:
        @hookimpl
        def skillhost_sources(self):
            source = Source(name="db:x", scan=lambda: 1 / 0, close=lambda: 1 / 0)
            yield SourceOpener(name="db", open=lambda text: source if text == "db:x" else None)

    monkeypatch.setitem(PLUGINS, "broken", Broken())
    result = cli("check", "db:x")
    assert result.exit_code == 1
    assert result.stderr == "Error: The source db:x failed: ZeroDivisionError: division by zero\n"


@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_fix_renames_only_the_top_level_keys_of_a_skill_json(project, mark):
    text = mark + '{"Name": "a",\r\n "description": "Use {it}.", "main": "m.py", "metadata": {"Name": "x"}}'
    write_files(project / "a", {"m.py": "", "skill.json": ""})
    (project / "a/skill.json").write_bytes(text.encode())
    cli("check", "--fix")
    assert (project / "a/skill.json").read_bytes() == text.replace("Name", "name", 1).encode()


def test_files_stand_for_their_skill_once(project):
    write_skill(project, "a", "b: c", files={"r/x.md": ""})
    write_files(project, {"README.md": "", "other/SKILL.md": ""})
    assert check("a/r/x.md", "a/SKILL.md", "a", "README.md") == (0, ["yaml-recovered"])
    assert check("README.md") == (1, ["no-skills"])


def test_no_skill_is_a_failure_and_no_such_path_is_misuse():
    assert check() == (1, ["no-skills"])
    assert cli("check", "missing").exit_code == 2


def test_whole_files_and_file_counts_are_checked(project, monkeypatch):
    monkeypatch.setattr(limits, "FILES_PER_SKILL", 2)
    write_files(project, {"a/SKILL.md": skill_text("a", body="x" * 9000 + "é").encode("latin-1")})
    write_skill(project, "b", files={"1": "", "2": ""})
    assert check() == (1, ["not-utf8", "too-large"])


def test_disabled_shadowed_and_nested_skills_are_all_checked(project):
    write_files(project, {"skillhost.toml": '[skills]\ndisabled = ["a"]\n'})
    write_skill(project, "a", files={"sample/SKILL.md": "# No frontmatter"})
    write_skill(project / "z", "a", "b: c")
    assert check() == (0, ["nested-skill", "no-frontmatter", "shadowed", "yaml-recovered"])
    assert "Checked 3 skills" in cli("check").stderr
    assert check("--strict", "a")[0] == 1


def test_fix_keeps_comments_order_line_ends_and_mode(project):
    before = (
        "\ufeff---\n# top\ndescription: Use when: baking  # why\n\nmetadata:\n  # inner\n  ok: 1 # one\n  bad: a: b\n"
        "license: MIT # last\n---\nBody: x\n"
    )
    after = before.replace("Use when: baking  # why", '"Use when: baking"\n# why').replace("a: b", '"a: b"')
    file = write_files(project, {"a/SKILL.md": before.replace("\n", "\r\n").encode() + b"LF\n"}) / "a" / "SKILL.md"
    file.chmod(0o640)
    mode = file.stat().st_mode
    assert check("--fix", "--strict") == (0, [])
    assert file.read_bytes() == after.replace("# top", "name: a\n# top").replace("\n", "\r\n").encode() + b"LF\n"
    assert (file.stat().st_mode, os.listdir(file.parent)) == (mode, ["SKILL.md"])
    assert "Fixed" not in cli("check", "--fix").stderr


def test_import_tools_runs_code_only_when_asked(project):
    write_skill(project, "good", files={"tools/t.py": "print('noise')\n" + tool_file("t")})
    write_skill(project, "bad", files={"tools/t.py": "import no_such_module\n" + tool_file("t")})
    assert check() == (0, [])
    assert check("--import-tools", "good") == (0, [])
    assert check("--import-tools") == (1, ["tool-failed"])


def wheel(files):
    with zipfile.ZipFile("x.whl", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in {"x-1.dist-info/entry_points.txt": "[skillhost.skills]\nx = x_pack\n", **files}.items():
            archive.writestr(name, text)
    return "x.whl"


def test_a_wheel_must_hold_skills_and_what_they_link_to(project):
    files = {"x_pack/a/SKILL.md": skill_text("a", body="[f](FORMS.md) [d](r/) [s](../shared.md)")}
    assert check(wheel({"x_pack/__init__.py": ""})) == (1, ["no-skills"])
    assert check(wheel({"elsewhere/a/SKILL.md": skill_text("a")})) == (1, ["no-skills"])
    assert check(wheel(files)) == (1, ["missing-file"] * 3)
    assert f"{os.path.join('x.whl', 'x_pack', 'a', 'SKILL.md')}:5: error missing-file" in cli("check", "x.whl").stdout
    assert check(wheel(files | {"x_pack/a/forms.md": "", "x_pack/a/r/1": "", "x_pack/shared.md": ""})) == (0, [])


def test_a_wheels_tools_may_import_its_package():
    files = {"x_pack/a/SKILL.md": skill_text("a"), "x_pack/a/tools/t.py": "import x_pack\n" + tool_file("t")}
    assert check("--import-tools", wheel(files | {"x_pack/__init__.py": ""})) == (0, [])


def test_a_bad_wheel_is_refused_and_writes_nowhere_else(project, monkeypatch):
    check(wheel({str(project / "escaped"): "", f"../../../../../../..{project.as_posix()}/escaped": ""}))
    assert sorted(os.listdir(project)) == [".git", "x.whl"]
    monkeypatch.setattr(limits, "WHEEL_BYTES", 1000)
    assert check(wheel({"zeros": "0" * 1001})) == (1, ["too-large"])
    write_files(project, {"x.whl": "not a zip"})
    assert check("x.whl") == (1, ["bad-wheel"])


def test_the_manuals_example():
    skill = run_page("docs/skill-format.md")["skill"]
    assert skill.description == "Use when: a customer wants money back for order #12"


def test_the_copy_that_setuptools_leaves_in_build_is_passed_over(tmp_path):
    write_skill(tmp_path / "acme/skills", "refunds")
    write_files(tmp_path, {"build/lib/acme/skills/refunds/SKILL.md": "Stale and broken."})
    assert cli("check", tmp_path).exit_code == 1
    write_files(tmp_path, {"pyproject.toml": ""})
    assert "Checked 1 skill: 0 errors" in cli("check", tmp_path).stderr
    assert cli("check", tmp_path / "build").exit_code == 1
