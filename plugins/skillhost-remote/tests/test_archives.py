import os
import random
import stat
import tarfile
import zipfile

import pytest
from skillhost_remote import limits

from skillhost import MissingSourceError, Resolver, SourceError
from support.skills import codes, names, write_files

from .servers import flat, library, skill, tarred, zipped

ALPHA = skill("alpha", files={"references/notes.md": "Notes."})


@pytest.fixture
def load(tmp_path):
    def load(data, name="download.zip", fragment=""):
        return Resolver(f"{write_files(tmp_path, {name: data}) / name}{fragment}", scopes=())

    return load


def tar_member(name, kind, target=""):
    member = tarfile.TarInfo(name)
    member.type, member.linkname = kind, target
    return member


def zip_member(name, mode):
    member = zipfile.ZipInfo(name)
    member.external_attr = mode << 16
    return member


@pytest.mark.parametrize(("name", "pack"), [("a.skill", zipped), ("A #1.ZIP", zipped), ("a.tar.gz", tarred)])
@pytest.mark.parametrize("prefix", ["", "./", "alpha/", "alpha-1.2/", "repo-main/skills/alpha/", "alpha\\"])
def test_with_or_without_an_enclosing_folder(load, name, pack, prefix):
    resolver = load(pack({prefix + path: data for path, data in ALPHA.items()}), name)
    assert (resolver.get("alpha").contents(), codes(resolver)) == (ALPHA, [])


def test_as_the_finder_packs_it(load):
    litter = {"__MACOSX/alpha/._SKILL.md": b"\0", "alpha/": b"", "alpha/.DS_Store": b"\0"}
    assert load(zipped(litter | flat({"alpha": ALPHA}))).get("alpha").contents() == ALPHA


@pytest.mark.parametrize("prefix", ["", "repo-main/"])
def test_a_subdirectory(load, prefix):
    files = flat(library("alpha"), f"{prefix}one/") | flat(library("beta"), f"{prefix}two/")
    assert names(load(zipped(files), fragment="#subdirectory=two").skills()) == ["beta"]


def test_a_script_stays_executable_and_a_git_folder_stays_out(load):
    files = {**ALPHA, zip_member("run", 0o100755): b"#!/bin/sh\n", ".GIT/config": b"[core]"}
    alpha = load(zipped(files)).get("alpha")
    assert os.access(alpha.path / "run", os.X_OK)
    assert sorted(os.listdir(alpha.path)) == ["SKILL.md", "references", "run"]


@pytest.mark.parametrize("pack", [zipped, tarred])
@pytest.mark.parametrize("path", ["../out", "a/../../out", "..\\out", "C:/out", "{tmp}/out"])
def test_escaping_paths_are_refused(load, pack, path, tmp_path, home):
    with pytest.raises(SourceError, match="leads outside"):
        load(pack({**ALPHA, path.format(tmp=tmp_path): b"text"}))
    assert [*tmp_path.rglob("out"), *home.rglob("out"), *home.rglob("SKILL.md")] == []


@pytest.mark.parametrize(
    ("pack", "member", "data", "message"),
    [
        (tarred, tar_member("link", tarfile.SYMTYPE, "../elsewhere"), b"", "points outside"),
        (tarred, tar_member("link", tarfile.LNKTYPE, "/elsewhere"), b"", "points outside"),
        (zipped, zip_member("a/link", stat.S_IFLNK), b"../../elsewhere", "points outside"),
        (tarred, tar_member("pipe", tarfile.FIFOTYPE), b"", "a device or a pipe"),
        (tarred, "./SKILL.md", b"Another.", "Two of the source's files"),
        (zipped, "SKILL.md/inner", b"", "Two of the source's files"),
        (zipped, "deep/" * 50 + "file", b"", "folders deep"),
    ],
)
def test_unsafe_members_are_refused(load, pack, member, data, message):
    with pytest.raises(SourceError, match=message):
        load(pack({**ALPHA, member: data}))


def test_a_link_within_travels(load):
    resolver = load(tarred({**ALPHA, tar_member("README.md", tarfile.SYMTYPE, "SKILL.md"): b""}))
    assert (resolver.get("alpha").contents(), codes(resolver)) == (ALPHA | {"README.md": ALPHA["SKILL.md"]}, [])


@pytest.mark.parametrize("pack", [zipped, tarred])
def test_size_and_count_are_capped(load, pack, monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 100_000)
    monkeypatch.setattr(limits, "UNPACKED_FILES", 20)
    with pytest.raises(SourceError, match="limit of 100,000 bytes"):
        load(pack({**ALPHA, "zeros": bytes(100_001)}))
    with pytest.raises(SourceError, match="limit of 20 files"):
        load(pack({**ALPHA, **{f"file{number}": b"" for number in range(20)}}))


@pytest.mark.parametrize("pack", [zipped, tarred])
def test_damage_never_alters_a_skills_text(load, pack):
    chance, whole = random.Random(1), pack(skill("alpha"))
    for _ in range(80):
        data = bytearray(whole[: chance.choice([len(whole), chance.randrange(1, len(whole))])])
        data[chance.randrange(len(data))] ^= 1 << chance.randrange(8)
        try:
            found = load(bytes(data)).skills()
        except SourceError as error:
            assert "Error:" not in str(error)
        else:
            assert [list(one.contents().values()) for one in found] in ([], [list(skill("alpha").values())])


def test_what_is_not_an_archive(load, tmp_path):
    with pytest.raises(SourceError, match="not a zip"):
        load(b"<html>Sign in</html>")
    with pytest.raises(MissingSourceError):
        Resolver(tmp_path / "absent.skill")
    assert names(Resolver(write_files(tmp_path / "folder.skill", ALPHA), scopes=()).skills()) == ["alpha"]


def test_a_projects_own_archive_needs_no_lock(project):
    config = '[skills]\nsources = ["vendor/a.skill"]'
    write_files(project, {"vendor/a.skill": zipped(ALPHA), "skillhost.toml": config})
    assert names(Resolver(scopes="project").skills()) == ["alpha"]
