"""Which skills a folder holds, who wins a name, and why one is missing."""

import json
import os
import shutil
import unicodedata

import pytest

from skillhost import MemoryEntry, Resolver, Source
from skillhost.skills import discovery
from support.skills import codes, names, skill_text, tool_file, write_files, write_skill


@pytest.fixture(autouse=True, params=[True, False], ids=["probing", "listing"])
def either_way_of_finding_a_manifest(request, monkeypatch):
    monkeypatch.setattr(discovery, "_CASE_SENSITIVE", request.param and discovery._CASE_SENSITIVE)


def resolve(*sources, **options):
    return Resolver(*sources, scopes=(), **options)


def why(resolver, name):
    return " ".join(resolver.why(name))


def test_categories_go_down_to_the_stated_depth(tmp_path):
    write_skill(tmp_path / ("c/" * 15), "deep")
    write_skill(tmp_path / ("d/" * 16), "too-deep")
    resolver = resolve(tmp_path)
    assert (names(resolver.skills()), codes(resolver)) == (["deep"], ["depth-limit"])
    assert "16 levels" in why(resolver, "too-deep")


def test_a_skills_subfolders_are_its_files(tmp_path):
    write_skill(write_skill(tmp_path, "outer"), "inner", folder="samples/one")
    resolver = resolve(tmp_path)
    assert names(resolver.skills()) == ["outer"]
    assert resolver.get("outer").files() == ["samples/one/SKILL.md"]
    assert 'inside the skill "outer"' in why(resolver, "inner")
    assert codes(resolve(tmp_path / "outer")) == ["nested-skill"]


def test_an_index_or_a_foreign_manifest_hides_nothing(tmp_path):
    write_files(tmp_path, {"SKILL.md": "# Index", "voice/skill.json": '{"manifest": {}}', "group/SKILL.md": "# Index"})
    write_skill(tmp_path / "voice", "a")
    write_skill(tmp_path / "odd" / "skill.md", "b")
    write_skill(tmp_path / "group", "c")
    resolver = resolve(tmp_path)
    assert names(resolver.skills()) == ["a", "b"]
    assert 'inside the skill "group"' in why(resolver, "c")


def test_links_are_followed_once_and_bad_ones_reported(tmp_path):
    root = tmp_path / "root"
    write_skill(root, "real")
    links = {"linked": write_skill(tmp_path, "linked"), "again": root / "real", "loop": root, "up": tmp_path}
    for name, target in {**links, "gone": tmp_path / "gone", "self": root / "self"}.items():
        (root / name).symlink_to(target)
    resolver = resolve(root)
    assert names(resolver.skills(all=True)) == ["linked", "real"]
    found = {d.skill: d.code for d in resolver.diagnostics}
    assert found == {"gone": "dangling-link", "self": "dangling-link", "up": "link-not-followed"}


def test_dependency_folders_are_pruned_below_the_root_only(tmp_path):
    root = tmp_path / "node_modules"
    for folder in ("node_modules", ".git", ".venv", "__pycache__", "my-env"):
        write_skill(root / folder, "hidden")
    write_files(root, {"my-env/pyvenv.cfg": ""})
    write_skill(root / ".claude" / "skills", "venv")
    assert names(resolve(root).skills(all=True)) == ["venv"]


@pytest.mark.parametrize("file", ["skill.md", "Skill.md", "SKILL.MD"])
def test_any_letter_case_loads_with_a_warning(tmp_path, file):
    resolver = resolve(write_files(tmp_path, {f"a/{file}": skill_text("a")}))
    assert (resolver.get("a").body, codes(resolver)) == ("The rules of a.\n", ["file-name-case"])


def test_paths_are_native_and_resource_names_have_forward_slashes(tmp_path):
    folder = write_skill(tmp_path / "my [skills]", "a", files={"r/x.md": "x"})
    skill = resolve(str(folder.parent) + os.sep).get("a")
    assert (skill.path, skill.files(), skill.read_bytes("r\\x.md")) == (folder, ["r/x.md"], b"x")


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such files")
def test_a_pipe_or_a_link_out_is_never_read_as_a_manifest(tmp_path):
    for name in ("pipe", "out"):
        (tmp_path / name).mkdir()
    os.mkfifo(tmp_path / "pipe" / "SKILL.md")
    (tmp_path / "out" / "SKILL.md").symlink_to(write_skill(tmp_path, "good") / "SKILL.md")
    resolver = resolve(tmp_path)
    assert (names(resolver.skills()), codes(resolver)) == (["good"], ["unreadable"] * 2)


def test_a_faulty_entry_costs_only_itself():
    class Faulty(MemoryEntry):
        frontmatter = 1

    entries = [Faulty("bad", {}, revision=1), MemoryEntry("a", {"SKILL.md": skill_text("a")})]
    resolver = resolve(Source(name="db", scan=lambda: entries))
    assert (names(resolver.skills()), codes(resolver)) == (["a"], ["unreadable"])


def test_a_plugin_names_its_skills_even_when_it_is_one_itself(tmp_path):
    plugin = write_skill(tmp_path, "kit", files={".claude-plugin/plugin.json": '{"name": "acme"}'})
    write_skill(plugin / "skills", "a")
    assert [skill.qualified_name for skill in resolve(tmp_path).skills()] == ["acme:a", "acme:kit"]


def test_a_marketplace_of_plugin_folders(tmp_path):
    plugins = [{"name": "one", "source": "./plugins/1"}, {"name": "two", "source": "2"}, {"name": "far", "source": {}}]
    market = {"metadata": {"pluginRoot": "./plugins"}, "plugins": plugins}
    write_files(tmp_path, {".claude-plugin/marketplace.json": json.dumps(market)})
    for folder in "12":
        write_skill(tmp_path / "plugins" / folder / "skills", "review", f"From {folder}.")
    resolver = resolve(tmp_path)
    assert [resolver.get(f"{name}:review").description for name in ("one", "two")] == ["From 1.", "From 2."]
    assert "not in this folder" in why(resolver, "far")


def test_a_marketplace_that_lists_its_skills(tmp_path):
    market = {"plugins": [{"name": "docs", "source": "./", "skills": ["./skills/pdf", "../outside"]}]}
    root = write_files(tmp_path / "repo", {".claude-plugin/marketplace.json": json.dumps(market)})
    for folder, name in ((root / "skills", "pdf"), (root, "template"), (tmp_path, "outside")):
        write_skill(folder, name)
    resolver = resolve(root)
    assert [skill.qualified_name for skill in resolver.skills()] == ["docs:pdf"]
    assert "No plugin of the marketplace lists" in why(resolver, "template")


def test_the_order_of_a_listing_changes_nothing(tmp_path, monkeypatch):
    for folder in ("x", "y", "z/a", "z/z/a"):
        write_skill(tmp_path, "a", f"In {folder}.", folder=folder)

    def outcome():
        resolver = resolve(tmp_path)
        return [(s.description, s.qualified_name) for s in resolver.skills(all=True)], resolver.diagnostics

    class Reversed(list):
        def __enter__(self):
            return self

        def __exit__(self, *_):
            pass

    before, scandir = outcome(), os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: Reversed(reversed(list(scandir(path)))))
    assert outcome() == before
    assert [description for description, _ in before[0]] == ["In z/a.", "In z/z/a.", "In x.", "In y."]
    assert len({name for _, name in before[0]}) == 4


def test_a_clash_names_both_and_the_loser_stays_reachable(tmp_path):
    low, high = (write_skill(tmp_path / root, "a", body=root) for root in ("low", "high"))
    resolver = resolve(low.parent, high.parent)
    assert (resolver.get("a").body, resolver.get("low:a").body) == ("high\n", "low\n")
    assert codes(resolver) == ["shadowed"]
    assert str(low) in why(resolver, "a") and str(high) in resolver.diagnostics[0].message


def test_identical_copies_fold_but_a_differing_file_counts(tmp_path):
    shutil.copytree(write_skill(tmp_path / "x", "a", files={"r.md": "1"}), tmp_path / "y" / "a")
    assert codes(resolve(tmp_path, tmp_path / "x")) == []
    write_files(tmp_path, {"y/a/r.md": "2"})
    assert codes(resolve(tmp_path)) == ["shadowed"]


def test_normal_forms_are_one_name(tmp_path):
    forms = [unicodedata.normalize(form, "café") for form in ("NFC", "NFD")]
    for index, name in enumerate(forms):
        write_skill(tmp_path / str(index), name, folder=forms[0])
    resolver = resolve(tmp_path)
    assert resolver.get(forms[0]) is resolver.get(forms[1])
    assert codes(resolver) == ["shadowed"]


def test_why_explains_each_status(tmp_path):
    for name in ("on", "off", "left-out"):
        write_skill(tmp_path, name)
    write_files(tmp_path, {"folder/SKILL.md": "---\nname: bad\ndescription:\n---\n"})
    resolver = resolve(tmp_path, exclude=["left-out"], config={"skills": {"disabled": ["off"]}})
    assert "is enabled" in why(resolver, "on")
    assert "is disabled in" in why(resolver, "off")
    assert "filtered out" in why(resolver, "left-out")
    assert "SKILL.md:3: no-description" in why(resolver, "bad")
    assert resolver.why("folder") == resolver.why("bad")
    assert 'Did you mean "left-out"' in why(resolver, "leftout")
    private = write_skill(tmp_path / "more", "coded", files={"tools/t.py": tool_file("t")})
    assert "code-withheld" in why(resolver.view(add=[private]), "coded")


@pytest.mark.parametrize("manifest", ["SKILL.md", "skill.md", "skill.json"])
@pytest.mark.parametrize("source", ["", "odd"], ids=["among others", "as the source"])
def test_a_manifest_that_is_a_folder_is_reported(tmp_path, manifest, source):
    write_skill(tmp_path, "fine")
    (tmp_path / "odd" / manifest).mkdir(parents=True)
    [found] = Resolver(tmp_path / source, scopes=()).diagnostics
    assert (found.code, found.skill, found.message) == ("unreadable", "odd", f"{manifest} is a folder, not a file.")


def test_a_skill_in_a_folder_named_like_a_manifest_still_loads(tmp_path):
    write_skill(tmp_path, "odd", folder="SKILL.md")
    resolver = Resolver(tmp_path, scopes=())
    assert names(resolver.skills()) == ["odd"]
    assert codes(resolver) == ["name-mismatch"]
