"""Skills inside installed distributions. tests/install repeats the main cases with real builds and installers."""

import json

import pytest

from skillhost import MissingSourceError, Resolver
from support.distributions import site as site
from support.skills import cli, codes, names, skill_text, tool_file, write_files, write_skill

NEVER = "raise SystemExit('imported')"


def pack(site, name, *skills, package=None, version="1.0", files=None):
    package = package or name
    held = {f"{package.replace('.', '/')}/{path}/SKILL.md": skill_text(path.rpartition("/")[2]) for path in skills}
    return site.install(name, held | (files or {}), f"[skillhost.skills]\nskills = {package}\n", version)


def library(site, name, package):
    files = {f"{package}/.agents/skills/using/SKILL.md": skill_text("using"), f"{package}/__init__.py": NEVER}
    site.install(name, files | {f"{package}/templates/sample/SKILL.md": skill_text("sample")})


def sources(resolver):
    return {skill.name: skill.source for skill in resolver.skills()}


def test_skills_anywhere_in_the_package_are_found_with_no_import(site):
    code = {"acme/__init__.py": NEVER, "acme/kit/__init__.py": NEVER, "acme/kit/c/tools/t.py": tool_file("ping")}
    pack(site, "acme-kit", "skills/a", ".agents/skills/b", "c", package="acme.kit", files=code)
    resolver = Resolver(strict=True)
    assert sources(resolver) == dict.fromkeys("abc", "acme-kit 1.0")
    assert resolver.session(preload=["c"]).call("ping", {}).value == "done"
    assert "acme-kit 1.0" in cli("list").stdout
    assert Resolver(scopes=()).skills() == []


def test_a_refresh_follows_install_upgrade_and_uninstall(site):
    resolver = Resolver()
    pack(site, "kit", "a", "b")
    assert resolver.refresh().added == ["a", "b"]
    assert not resolver.refresh()
    pack(site, "kit", "c", version="2.0", files={"kit/a/SKILL.md": skill_text("a", body="New.")})
    changes = resolver.refresh()
    assert (changes.added, changes.changed, changes.removed) == (["c"], ["a"], ["b"])
    assert sources(resolver) == {"a": "kit 2.0", "c": "kit 2.0"}
    assert resolver.plugins[-1].version == "2.0"
    site.uninstall("kit")
    assert resolver.refresh().removed == ["a", "c"]
    assert resolver.diagnostics == []


def test_packs_that_share_a_namespace_keep_their_own_skills(site):
    pack(site, "one", "a", package="acme.skills")
    pack(site, "two", "b", package="acme.skills")
    assert sources(Resolver(strict=True)) == {"a": "one 1.0", "b": "two 1.0"}
    assert names(Resolver(config={"plugins": {"blocked": ["two"]}}).skills()) == ["a"]


def test_a_name_in_two_packs_is_reported_and_both_stay_reachable(site):
    for name in ("two", "one"):
        pack(site, name, files={f"{name}/same/SKILL.md": skill_text("same", body=name)})
    resolver = Resolver()
    assert codes(resolver) == ["shadowed"]
    assert [resolver.get(name).body.strip() for name in ("same", "two:same")] == ["one", "two"]


def test_a_folder_earlier_on_the_path_cannot_pose_as_the_pack(site, tmp_path, monkeypatch):
    pack(site, "kit", "real")
    write_skill(tmp_path / "work/kit", "impostor")
    monkeypatch.syspath_prepend(tmp_path / "work")
    assert names(Resolver().skills()) == ["real"]


def test_an_editable_pack_is_not_hidden_by_what_an_old_install_left(site, tmp_path):
    write_skill(tmp_path / "checkout/kit", "live")
    write_files(site.folder, {"kit/old/tools/__pycache__/t.pyc": b""})
    info = pack(site, "kit", files={"kit.pth": str(tmp_path / "checkout")})
    origin = {"url": (tmp_path / "checkout").as_uri(), "dir_info": {"editable": True}}
    write_files(info, {"direct_url.json": json.dumps(origin)})
    assert names(Resolver().skills()) == ["live"]


def test_a_pack_with_no_skills_or_no_package_is_named(site):
    pack(site, "good", "a")
    pack(site, "hollow", files={"hollow/__init__.py": ""})
    pack(site, "lost")
    resolver = Resolver()
    assert names(resolver.skills()) == ["a"]
    lost, hollow = map(str, resolver.diagnostics)
    assert '"lost", which is not an installed package' in lost
    assert "hollow 1.0 has no skills" in hollow


def test_blocking_packs_blocks_them_all(site):
    pack(site, "kit", "a")
    resolver = Resolver(config={"plugins": {"blocked": ["packs"]}})
    assert (resolver.skills(), resolver.plugins[-1].status) == ([], "blocked")


@pytest.mark.parametrize("spelling", ["pkg:web-slim", "pkg:Web_Slim", "pkg:web", "pkg:*"])
def test_a_library_is_brought_in_only_when_named(site, spelling):
    library(site, "web-slim", "web")
    assert Resolver(scopes="all").skills() == []
    assert sources(Resolver(spelling))["using"] == "web-slim 1.0"
    assert "sample" not in sources(Resolver(spelling))
    assert "using" in sources(Resolver(config={"skills": {"sources": [spelling]}}))


def test_pkg_names_one_pack_or_an_unconventional_package(site):
    pack(site, "acme-kit", "skills/a", package="kit")
    site.install("odd", {"odd/deep/skills/b/SKILL.md": skill_text("b"), "odd/__init__.py": NEVER})
    assert sources(Resolver("pkg:acme-kit", scopes=())) == {"a": "acme-kit 1.0"}
    assert names(Resolver("pkg:odd.deep", scopes=()).skills()) == ["b"]


def test_a_refresh_follows_libraries(site):
    resolver = Resolver("pkg:*")
    library(site, "web", "web")
    assert "using" in resolver.refresh().added
    site.uninstall("web")
    assert resolver.refresh().removed == ["using"]


@pytest.mark.parametrize("spelling", ["pkg:", "pkg:absent", "pkg:click", "pkg:../x", "pkg:a b", "pkg:os.path"])
def test_a_name_without_skills_raises(spelling):
    with pytest.raises(MissingSourceError, match="no installed distribution or package"):
        Resolver(spelling)
