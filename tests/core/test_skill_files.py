"""Listing and reading a skill's files."""

import os

import pytest

from skillhost import Resolver, ResourceError, Skill, SkillError
from skillhost._util import limits
from support.skills import skill_text, write_files, write_skill

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256))
FILES = {"forms.md": "forms", "assets/a.png": PNG, ".env": "KEY=1", "long.txt": "line\n" * 10_000}


@pytest.fixture(params=["disk", "memory"])
def skill(request, tmp_path):
    if request.param == "memory":
        return Skill.from_text(skill_text("a"), FILES)
    write_files(tmp_path, {"private.txt": "private"})
    return Skill.from_path(write_skill(tmp_path, "a", files={**FILES, "node_modules/x/y.js": ""}))


def read(skill, resource):
    return Resolver(skill, scopes=()).session().call("load_skill", {"name": "a", "resource": resource})


def test_the_listing_leaves_out_hidden_files_and_dependencies(skill):
    assert skill.files() == ["assets/a.png", "forms.md", "long.txt"]


@pytest.mark.parametrize("path", ["../private.txt", "..\\private.txt", "assets/../../private.txt", "C:x", ".env", "\0"])
def test_reading_stays_inside(skill, path):
    with pytest.raises(ResourceError):
        skill.read_bytes(path)


def test_an_absolute_path_is_refused(skill, tmp_path):
    with pytest.raises(ResourceError, match="outside the skill"):
        skill.read_bytes(tmp_path / "private.txt")


def test_only_a_unique_match_in_another_case_is_accepted(skill):
    assert skill.read_bytes("./FORMS.md") == b"forms"
    with pytest.raises(ResourceError, match="Choose one of"):
        Skill.from_text(skill_text("a"), {"x.md": "", "X.md": ""}).read_bytes("x.MD")


def test_binary_files_come_as_bytes_with_a_media_type(skill):
    [part] = read(skill, "assets/a.png").parts
    assert (part.data, part.media_type) == (PNG, "image/png")


def test_long_text_pages(skill):
    first, second = read(skill, "long.txt").text, read(skill, "long.txt#page=2").text
    assert "long.txt#page=2" in first
    assert first.count("line\n") + second.count("line\n") == 10_000


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such files")
def test_links_out_and_pipes_are_neither_listed_nor_read(tmp_path):
    folder = write_skill(tmp_path, "a", files={"r/real.md": "real"})
    write_files(tmp_path, {"a-private/key": "key"})
    for name, target in {"in.md": "r/real.md", "out": "../a-private", "key": "../a-private/key", "r/up": ".."}.items():
        (folder / name).symlink_to(target)
    os.mkfifo(folder / "pipe")
    skill = Skill.from_path(folder)
    assert (skill.files(), skill.read_bytes("in.md")) == (["in.md", "r/real.md"], b"real")
    for path in ("out/key", "key", "pipe"):
        with pytest.raises(ResourceError):
            skill.read_bytes(path)


def test_past_a_limit_comes_a_refusal(tmp_path):
    with open(write_skill(tmp_path, "a") / "huge.bin", "wb") as file:
        file.truncate(limits.RESOURCE_BYTES + 1)
    with pytest.raises(SkillError, match="too-large"):
        Skill.from_path(tmp_path / "a").read_bytes("huge.bin")
    with pytest.raises(SkillError, match="5,000 files"):
        Skill.from_text(skill_text("a"), dict.fromkeys(map(str, range(5000)), "")).files()
