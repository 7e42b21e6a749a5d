"""`skillhost new`. tests/install also builds and installs what it writes."""

import os
import subprocess
import sys
import tomllib

import pytest

from skillhost import Resolver, Skill
from skillhost.cli.new import PLUGIN_KINDS
from skillhost.hooks import specs
from support.skills import cli, names, write_files, write_skill

HOOKS = list(PLUGIN_KINDS)
KINDS = [["skill"], ["pack"], ["plugin", "--hook", "source"]]


@pytest.mark.parametrize("kind", [*KINDS[:2], ["skill", "--no-tools"], *(["plugin", "--hook", h] for h in HOOKS)])
def test_each_scaffold_passes_a_strict_check(project, kind):
    assert cli("new", *kind, "my-thing").stdout == "my-thing\n"
    checked = cli("check", "--strict", "--fail-on-warning", "--import-tools", "my-thing")
    assert checked.exit_code == 0, checked.output


def test_every_hook_has_a_scaffold_that_passes_its_own_tests(project):
    for hook in HOOKS:
        cli("new", "plugin", f"my-{hook}", "--hook", hook)
    folders = [project / f"my-{hook}" for hook in HOOKS]
    code = "".join(file.read_text() for file in project.glob("*/*/__init__.py"))
    assert [name for name in dir(specs) if name.startswith("skillhost_") and f"def {name}(" not in code] == []
    env = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, folders)), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run([sys.executable, "-m", "pytest", "-q"], env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout


def test_a_command_is_registered_under_a_name_that_is_free(project):
    cli("new", "plugin", "count-files", "--hook", "command")
    entry_points = tomllib.loads((project / "count-files/pyproject.toml").read_text())["project"]["entry-points"]
    assert entry_points == {"skillhost.commands": {"count-files": "count_files:command"}}
    assert "already" in cli("new", "plugin", "doctor", "--hook", "command").stderr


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
