"""`skillhost new`. tests/install builds and installs what it writes, and runs its tests."""

import os

import pytest

from skillhost import Resolver, Skill
from support.skills import cli, names, write_files, write_skill

HOOKS = ["source", "validator", "tool-loader", "pin-policy"]
KINDS = [["skill"], ["pack"], ["plugin", "--hook", "source"]]


@pytest.mark.parametrize("kind", [*KINDS[:2], ["skill", "--no-tools"], *(["plugin", "--hook", h] for h in HOOKS)])
def test_each_scaffold_passes_a_strict_check(project, kind):
    assert cli("new", *kind, "my-thing").stdout == "my-thing\n"
    checked = cli("check", "--strict", "--fail-on-warning", "--import-tools", "my-thing")
    assert checked.exit_code == 0, checked.output


@pytest.mark.parametrize("name", ["404", "null", "no", "1e3", "résumé", "json"])
def test_a_skill_may_have_any_name_that_the_specification_allows(project, name):
    assert cli("new", "skill", name, "--in", "a/b").exit_code == 0
    assert names(Resolver("a/b", scopes=(), strict=True).skills()) == [name]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ["", "My Thing", "../up", "a/b", "a--b", "a-", "x" * 65, "nul", 'q"\n', "\x1b[31m"])
def test_a_bad_name_gets_one_line_and_writes_nothing(project, kind, name):
    result = cli("new", *kind, name)
    assert (result.exit_code, len(result.stderr.splitlines())) == (2, 1)
    assert "\x1b" not in result.stderr
    assert os.listdir(project) == [".git"]


@pytest.mark.parametrize(
    ("name", "cause"),
    [("My Kit", 'Try "my-kit"'), ("3d", "a letter"), ("class", "Python"), ("json", "Python"), ("skillhost", "taken")],
)
def test_a_pack_needs_a_name_that_can_be_installed(project, name, cause):
    assert cause in cli("new", "pack", name).stderr


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("path", ["thing", "thing/SKILL.md"])
def test_nothing_is_overwritten(project, kind, path):
    write_files(project, {path: "mine"})
    result = cli("new", *kind, "thing")
    assert (result.exit_code, "already exists" in result.stderr) == (1, True)
    assert [file.read_text() for file in project.rglob("*") if file.is_file()] == ["mine"]


def test_a_pack_from_a_folder_copies_its_skills_but_no_hidden_file(project):
    files = {"assets/logo.bin": b"\xff\r\n", ".env": "KEY=1", "node_modules/x.js": "", "scripts/run.sh": ""}
    script = write_skill(project / "old/team", "one", files=files) / "scripts/run.sh"
    script.chmod(0o755)
    write_skill(project / "old", "two")
    result = cli("new", "pack", "my_kit", "--from", project)
    assert ".env" in result.stderr
    assert names(Resolver("my_kit", scopes=(), strict=True).skills()) == ["one", "two"]
    copy = project / "my_kit/my_kit/skills/one"
    assert list(Skill.from_path(copy).contents()) == ["SKILL.md", "assets/logo.bin", "scripts/run.sh"]
    assert (copy / "assets/logo.bin").read_bytes() == b"\xff\r\n"
    assert (copy / "scripts/run.sh").stat().st_mode == script.stat().st_mode


@pytest.mark.parametrize(("folders", "cause"), [([], "no skills"), (["a", "b"], "same name")])
def test_a_folder_that_cannot_be_a_pack_is_refused(project, folders, cause):
    for folder in folders:
        write_skill(project / folder, "one")
    result = cli("new", "pack", "kit", "--from", ".")
    assert (result.exit_code, cause in result.stderr) == (1, True)
    assert not (project / "kit").exists()
