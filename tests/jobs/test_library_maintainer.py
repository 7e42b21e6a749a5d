"""A library's maintainer adds skills to a setuptools project, and checks them in pre-commit and CI."""

import shlex

import pytest

from support.docs import blocks
from support.environments import INSTALLER_VARIABLES, commit, run, snapshot
from support.skills import write_files

PAGE = "docs/packs.md"
PYPROJECT = """\
[build-system]
requires = ["setuptools"]
build-backend = "setuptools.build_meta"

[project]
name = "acme"
version = "1.0"
"""


def from_page(language, holding):
    [block] = [block for block in blocks(PAGE, language) if holding in block]
    return block.lstrip()


@pytest.fixture
def maintainer(environment, wheel):
    return environment("pre-commit", wheel("skillhost-lint"))


@pytest.fixture
def library(maintainer, tmp_path):
    pyproject = PYPROJECT + from_page("toml", "skillhost.skills")
    files = {"pyproject.toml": pyproject, "acme/__init__.py": "", ".gitignore": "build\ndist\n*.egg-info\n"}
    library = write_files(tmp_path / "library", files)
    maintainer.run("skillhost", "new", "skill", "refunds", "--in", "acme/skills", cwd=library)
    return library


def test_skills_are_checked_on_commit_and_in_ci_and_reach_the_librarys_users(maintainer, library, tmp_path):
    install_hook(maintainer, library, tmp_path)
    variables = maintainer.variables() | {"PRE_COMMIT_HOME": str(tmp_path / "hooks")}
    assert "Passed" in commit(library, variables=variables).stderr

    *_, check_sources, _, check_wheel = map(shlex.split, from_page("console", "--github").splitlines())
    maintainer.run(*check_sources, cwd=library)
    check_wheel[-1] = maintainer.build(library)
    assert "[tool.setuptools.package-data]" in maintainer.run(*check_wheel, expect=1).stdout
    with open(library / "pyproject.toml", "a") as pyproject:
        pyproject.write(from_page("toml", "package-data"))
    maintainer.build(library)
    maintainer.run(*check_wheel)

    maintainer.install(check_wheel[-1])
    assert maintainer.listing("list")["refunds"]["source"] == "acme 1.0"

    (library / "acme/skills/refunds/references/style.md").unlink()
    refusal = commit(library, variables=variables, expect=1).stderr
    assert "broken-link" in refusal and "Checked 1 skill" in refusal
    assert "::error file=acme/skills/refunds/SKILL.md" in maintainer.run(*check_sources, cwd=library, expect=1).stdout


def install_hook(maintainer, library, tmp_path):
    url = snapshot(tmp_path / "skillhost", "plugins/skillhost-lint")
    revision = run("git", "rev-parse", "HEAD", cwd=tmp_path / "skillhost").stdout.strip()
    config = from_page("yaml", "skillhost-check").replace("SKILLHOST_GIT_URL", url).replace("COMMIT", revision)
    write_files(library, {".pre-commit-config.yaml": config})
    run("git", "init", cwd=library)
    variables = INSTALLER_VARIABLES | {"PRE_COMMIT_HOME": str(tmp_path / "hooks")}
    run(maintainer.python, "-m", "pre_commit", "install", "--install-hooks", cwd=library, variables=variables)
