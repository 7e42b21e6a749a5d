"""Public SKILL.md files, from skills-corpus.tar.xz in the folder that SKILLHOST_DATA names."""

import json
import os
import re
import tarfile
from pathlib import Path

import pytest
import skills_ref
import yaml

from skillhost import Resolver, Skill, SkillError
from skillhost.authoring.fixing import repaired
from support.reading import assert_invariants, read
from support.skills import cli

# A reading of the format that shares nothing with the product's.
BLOCK = re.compile(r"\s*---[^\S\n]*\n(.*?)^---[^\S\n]*$\n?(.*)", re.DOTALL | re.MULTILINE)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    with tarfile.open(Path(os.environ["SKILLHOST_DATA"], "skills-corpus.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture(scope="module")
def files(root):
    found = sorted(path for path in root.rglob("*") if path.name.lower() == "skill.md")
    assert len(found) > 2000
    return found


def parts(file):
    """The frontmatter's text, its values if it is valid YAML, and the body."""
    block = BLOCK.match(file.read_text(encoding="utf-8-sig", errors="replace"))
    if not block:
        return "", None, ""
    try:
        values = yaml.load(block[1], yaml.CBaseLoader)
    except yaml.YAMLError:
        values = None
    return block[1], values if isinstance(values, dict) else None, block[2]


STANDARD_KEYS = {"user_invocable": "user-invocable"}


def test_every_file_with_a_description_loads_and_valid_yaml_reads_as_yaml(files):
    for file in files:
        header, values, body = parts(file)
        described = values.get("description") if values else re.search(r"(?m)^description\W", header)
        if not described:
            with pytest.raises(SkillError):
                Skill.from_path(file)
            continue
        skill = Skill.from_path(file)
        assert skill.body == body, file
        for key, expected in (values or {}).items():
            found = skill.frontmatter[STANDARD_KEYS.get(key, key)]
            if isinstance(found, bool):
                assert str(found).lower() == expected.lower(), file
            elif key == "description" and found != expected:  # text that YAML takes for a list or a comment
                assert f"description: {found}\n" in header, file
                assert isinstance(expected, list) or found.startswith(f"{expected} #"), file
            else:
                assert found == expected, file


def test_every_file_is_loaded_or_explained(root, files):
    resolver = Resolver(root, scopes=())
    loaded = {Path(skill.location): skill for skill in resolver.skills(all=True)}
    explained = {Path(found.path) for found in resolver.diagnostics if found.severity != "warning"}
    for file in set(files) - loaded.keys() - explained:
        if not any(folder in file.parents for folder in (path.parent for path in {*loaded, *explained})):
            copy = Skill.from_path(file)
            assert copy.digest() in [skill.digest() for skill in loaded.values() if skill.name == copy.name], file
    assert f"Checked {len(files):,} skills" in cli("check", root).stderr


def test_fix_keeps_the_meaning_and_leaves_nothing_to_recover(files):
    for file in files:
        assert_invariants(data := file.read_bytes())
        name, fields, *_ = read(data)
        if fields:
            assert not {"yaml-recovered", "hash-in-description"} & {code for code, *_ in read(repaired(data, name))[2]}


def test_strict_agrees_with_skills_ref_but_for_the_documented_differences(root, files):
    findings = json.loads(cli("check", "--strict", "--json", root).stdout)
    failed = {}
    for found in findings:
        if found["severity"] == "error":
            failed.setdefault(Path(found["path"]), set()).add(found["code"])
    unexplained = []
    for file in files:
        try:
            complaints = skills_ref.validate(file.parent)
        except Exception as error:
            complaints = [repr(error)]
        if bool(complaints) != (file in failed) and not is_documented(file, failed.get(file)):
            unexplained.append((file, complaints))
    assert unexplained == []


def is_documented(file, our_codes):
    """The rows of "Differences from skills-ref" in docs/skill-format.md."""
    header, values, _ = parts(file)
    if not our_codes:
        return not file.read_bytes().startswith(b"---") or file.name not in ("SKILL.md", "skill.md") or "---" in header
    if our_codes == {"field-format"}:
        return not isinstance(values["metadata"], dict)
    _, before, after = file.read_text(encoding="utf-8").split("---", 2)
    return not (before.endswith("\n") and after.startswith("\n"))
