"""`skillhost doctor` on public skills, from the archives in the folder that SKILLHOST_DATA names."""

import json
import os
import tarfile
from pathlib import Path

from support.skills import cli


def unpacked(archive_name, folder, under=""):
    with tarfile.open(Path(os.environ["SKILLHOST_DATA"], archive_name)) as archive:
        archive.extractall(folder, (member for member in archive if under in member.name), filter="data")
    return folder


def findings_on_a_bare_machine(folder, monkeypatch):
    monkeypatch.setenv("PATH", "")
    result = cli("doctor", "--scope", "none", "-s", folder, "--json")
    assert result.exit_code == 1
    return json.loads(result.stdout)


def test_each_finding_names_what_its_skill_names(tmp_path, monkeypatch):
    findings = findings_on_a_bare_machine(unpacked("skills-corpus.tar.xz", tmp_path), monkeypatch)
    assert len({finding["path"] for finding in findings}) > 150
    for finding in findings:
        text = Path(finding["path"]).read_text(encoding="utf-8", errors="replace")
        assert finding["kind"] == "system" or all(name in text for name in finding["names"]), finding
    assert "hint: brew install" in cli("doctor", "--scope", "none", "-s", tmp_path).stdout


def test_the_google_workspace_skills_lack_only_their_program(tmp_path, monkeypatch):
    folder = unpacked("collections.tar.xz", tmp_path, "googleworkspace+cli/skills/")
    findings = findings_on_a_bare_machine(folder, monkeypatch)
    assert len(findings) > 80
    assert {name for finding in findings for name in finding["names"]} == {"gws"}
