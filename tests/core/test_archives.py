"""A skill from an upload, and the archive reader beneath it."""

import io
import random
import stat
import struct
import tarfile
import unicodedata
import zipfile
import zlib

import pytest

from skillhost import Resolver, Skill, SkillError
from support.skills import skill_text, write_files

FILES = {"SKILL.md": skill_text("alpha").encode(), "references/notes.md": b"Notes."}


class RawName(zipfile.ZipInfo):
    """A name that is stored as these very bytes, without the UTF-8 flag."""

    def __init__(self, stored, system=3, extra=b""):
        super().__init__(stored.decode("cp437"))
        self.create_system = system
        self.extra = extra

    def _encodeFilenameFlags(self):
        return self.filename.encode("cp437"), self.flag_bits & ~0x800  # newer Pythons set the flag beforehand


def zipped(files):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for path, content in files.items():
            archive.writestr(path, content, zipfile.ZIP_DEFLATED)
    return data.getvalue()


def tarred(files):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as archive:
        for path, content in files.items():
            member = tarfile.TarInfo(path) if isinstance(path, str) else path
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return data.getvalue()


def link(path, target):
    member = zipfile.ZipInfo(path)
    member.external_attr = stat.S_IFLNK << 16
    return {member: target}


def under(prefix, files=FILES):
    return {prefix + path: data for path, data in files.items()}


@pytest.mark.parametrize("pack", [zipped, tarred])
@pytest.mark.parametrize("prefix", ["", "./", "alpha/", "repo-main/skills/alpha/", "alpha\\"])
def test_an_upload_is_the_same_skill_as_its_folder(pack, prefix, tmp_path):
    files = FILES | {".env.example": b"KEY=", "node_modules/a/index.js": b"", "examples/b/SKILL.md": b"A sample."}
    folder = Skill.from_path(write_files(tmp_path / "alpha", files))
    upload = Skill.from_archive(pack(under(prefix, files)))
    assert (upload.name, upload.body, upload.path) == ("alpha", folder.body, None)
    assert (upload.files(), upload.digest()) == (folder.files(), folder.digest())


def test_a_tenant_is_served_its_upload():
    view = Resolver(scopes=()).view(add=[Skill.from_archive(zipped(FILES))])
    assert view.get("alpha").read_bytes("references/notes.md") == b"Notes."


def test_a_manifest_in_lower_case_and_a_name_from_the_folder():
    skill = Skill.from_archive(zipped({"beta/skill.md": "---\ndescription: Use it.\n---\nText."}))
    assert (skill.name, skill.body, skill.files()) == ("beta", "Text.", [])


def test_as_the_finder_packs_it():
    name = RawName(unicodedata.normalize("NFD", "alpha/résumé.md").encode())
    litter = {"__MACOSX/alpha/._SKILL.md": b"\0", "alpha/": b"", "alpha/.DS_Store": b"\0", "alpha/._SKILL.md": b"\0"}
    skill = Skill.from_archive(zipped(litter | under("alpha/") | {name: b"Text."}))
    assert skill.contents() == FILES | {"résumé.md": b"Text."}


@pytest.mark.parametrize(("name", "system"), [("说明.md", 0), ("说明.md", 3), ("目录.md", 0)])
def test_a_name_in_gbk_is_never_garbled(name, system):
    with pytest.raises(SkillError, match="not stored as UTF-8"):
        Skill.from_archive(zipped(FILES | {RawName(name.encode("gbk"), system): b""}))


def test_a_second_name_in_utf8_is_used():
    stored = "说明.md".encode("gbk")
    field = struct.pack("<BL", 1, zlib.crc32(stored)) + "说明.md".encode()
    name = RawName(stored, 0, struct.pack("<HH", 0x7075, len(field)) + field)
    assert "说明.md" in Skill.from_archive(zipped(FILES | {name: b""})).files()


def test_links_within_the_archive_become_copies():
    links = link("alpha/LICENSE", "../common/LICENSE") | link("alpha/docs", "../more") | link("more", "common")
    skill = Skill.from_archive(zipped(under("alpha/") | {"common/LICENSE": b"MIT"} | links))
    assert skill.contents() == FILES | {"LICENSE": b"MIT", "docs/LICENSE": b"MIT"}


def test_a_hard_link_names_its_target_from_the_root():
    member = tarfile.TarInfo("alpha/references/same.md")
    member.type = tarfile.LNKTYPE
    member.linkname = "alpha/references/notes.md"
    assert Skill.from_archive(tarred(under("alpha/") | {member: b""})).read_bytes("references/same.md") == b"Notes."


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"README.md": b""}, "no SKILL.md"),
        (under("a/") | under("b/"), "more than one skill"),
        ({"SKILL.md": b"No frontmatter."}, "---"),
        (FILES | {"../out": b""}, "leads outside"),
        (FILES | {"C:\\out": b""}, "leads outside"),
        (FILES | {"./SKILL.md": b""}, "Two of its files"),
        (FILES | {"SKILL.md/inner": b""}, "Two of its files"),
        (FILES | link("a", "../out"), "points outside"),
        (FILES | link("a", "/out"), "points outside"),
        (FILES | link("a", "references/up/../out") | link("references/up", ".."), "points outside"),
        (FILES | link("a", "a"), "in a circle"),
        (FILES | link("references/a", "."), "in a circle"),
        (FILES | link("a", "absent"), "leads to nothing"),
    ],
)
def test_what_is_refused(files, cause):
    with pytest.raises(SkillError, match=cause):
        Skill.from_archive(zipped(files))


@pytest.mark.parametrize("pack", [zipped, tarred])
def test_the_unpacked_size_is_bounded(pack):
    with pytest.raises(SkillError, match="limit of 100,000 bytes"):
        Skill.from_archive(pack(FILES | {"zeros": bytes(100_000)}), max_bytes=100_000)


def test_links_cannot_multiply_past_the_bounds():
    maze = {"level-0/file": b""}
    for level in range(1, 8):
        for branch in range(8):
            maze |= link(f"level-{level}/{branch}", f"../level-{level - 1}")
    with pytest.raises(SkillError, match="Its links make it more than"):
        Skill.from_archive(zipped(FILES | maze))


@pytest.mark.parametrize("pack", [zipped, tarred])
def test_damage_gives_a_skill_error_or_the_right_text(pack):
    chance = random.Random(1)
    whole = pack({"SKILL.md": FILES["SKILL.md"]})
    for _ in range(500):
        data = bytearray(whole)
        data[chance.randrange(len(data))] = chance.randrange(256)
        try:
            skill = Skill.from_archive(data)
        except SkillError:
            continue
        assert list(skill.contents().values()) == [FILES["SKILL.md"]]


@pytest.mark.parametrize("pack", [zipped, tarred])
@pytest.mark.parametrize("path", ["a" + "\u0301\u0316" * 200, "folder/" * 600 + "notes.md"], ids=["name", "path"])
def test_a_path_that_no_disk_could_hold_is_refused(pack, path):
    with pytest.raises(SkillError, match="is too long"):
        Skill.from_archive(pack({**FILES, path: b"Notes."}))
