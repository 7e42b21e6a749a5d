"""A publisher exports a site, and people who have never heard of skillhost install from it with npm's `skills`."""

import shutil

import pytest

from support.environments import run
from support.skills import write_files, write_skill

PACKAGE = "skills@1.7.4"
NO_TELEMETRY = {"DISABLE_TELEMETRY": "1", "DO_NOT_TRACK": "1"}


@pytest.fixture
def skills_program(tmp_path):
    assert shutil.which("npm"), "This test needs Node 22 and npm on PATH."
    quiet = ("--no-audit", "--no-fund", "--no-update-notifier", "--ignore-scripts")
    run(shutil.which("npm"), "install", "--prefix", tmp_path / "npm", *quiet, PACKAGE)
    return [shutil.which("node"), tmp_path / "npm/node_modules/skills/bin/cli.mjs"]


def test_npms_skills_installs_from_the_exported_site(environment, wheel, skills_program, serve, tmp_path):
    publisher = environment(wheel("skillhost-remote"))
    library = write_files(tmp_path / "library", {"LICENSE": "MIT License", "shared/tone.md": "Be brief."})
    logo = bytes(range(256))
    write_skill(library / "skills", "replies", body="Follow ../../shared/tone.md.", files={"assets/café.png": logo})
    # As it stands, that program would pass this one over: its name, and YAML that only a lenient reader takes.
    write_skill(library / "skills", "Release_Notes", "Use when: a release is due.")
    publisher.run("skillhost", "export", library, "--site", tmp_path / "public")

    project = write_files(tmp_path / "project", {"README.md": ""})
    command = (*skills_program, "add", serve(tmp_path / "public"), "--skill", "*", "--agent", "claude-code", "--yes")
    run(*command, cwd=project, variables=publisher.variables() | NO_TELEMETRY)

    installed = project / ".claude/skills"
    assert sorted(path.name for path in installed.iterdir()) == ["release-notes", "replies"]
    assert "Follow _shared/shared/tone.md." in (installed / "replies/SKILL.md").read_text()
    assert (installed / "replies/_shared/shared/tone.md").read_text() == "Be brief."
    assert (installed / "replies/assets/café.png").read_bytes() == logo
    assert (installed / "release-notes/LICENSE").read_text() == "MIT License"
