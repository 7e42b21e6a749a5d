"""A fetched skill behaves like the same skill in a local folder, whichever backend it came through."""

import json
import os
import random
import shutil
import tarfile

import pytest
from skillhost_remote import limits
from skillhost_remote.fetch import tree

from skillhost import Resolver, SourceError
from support.skills import cli, codes, names, skill_text, write_files

from .servers import flat, library, skill, snapshot, zipped

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 50004\n"
BODY = "See ../../CONNECTORS.md, ../_shared/rules.md, ../beta/references/b.md and ../beta/SKILL.md."
PLUGIN = {
    ".claude-plugin/plugin.json": json.dumps({"name": "mail", "mcpServers": "./servers.json"}),
    "servers.json": json.dumps({"mcpServers": {"post": {"command": "post-server"}}}),
    "CONNECTORS.md": "Connectors.",
    "UNNAMED.md": "No skill names this.",
    "skills/_shared/rules.md": "Also read deep/more.md.",
    "skills/_shared/deep/more.md": "More.",
    **flat({"alpha": skill("alpha", BODY), "beta": skill("beta", "Beta.", {"references/b.md": "Of beta."})}, "skills/"),
}
SOURCE = {f"plugins/mail/{path}": data for path, data in PLUGIN.items()}


def run(*arguments):
    result = cli(*arguments)
    assert result.exit_code == 0, result.output
    return result


def read(resolver, name, path):
    result = resolver.session(preload=[name]).call("load_skill", {"name": name, "resource": path})
    return None if result.is_error else result.text


def packed(folder, archive):
    with tarfile.open(archive, "w:gz") as file:
        file.add(folder, "repo-1.0", filter=lambda member: None if "/.git/" in f"{member.name}/" else member)
    return str(archive)


@pytest.fixture(params=["git", "archive", "bucket"])
def publish(request, repository, tmp_path):
    """Publishes the repository's working folder, and gives the source string."""

    def publish():
        repository.commit()
        if request.param == "archive":
            return packed(repository.folder, tmp_path / "a.tar.gz")
        return repository.url if request.param == "git" else repository.folder.as_uri()

    return publish


def test_shared_files_travel_through_the_lock_and_an_empty_cache(publish, repository, cache):
    local = Resolver(write_files(repository.folder, SOURCE), scopes=())
    run("add", publish())
    shutil.rmtree(cache)
    run("sync", "--locked")
    for resolver in (Resolver(scopes="project"), Resolver(publish(), scopes=())):
        alpha = resolver.get("mail:alpha")
        assert alpha.contents() == local.get("alpha").contents()
        assert alpha.mcp_config_files() == local.get("alpha").mcp_config_files() != []
        assert (alpha.plugin_root / "CONNECTORS.md").read_text() == "Connectors."
        assert "More." in read(resolver, "alpha", "../_shared/deep/more.md")
        assert "Of beta." in read(resolver, "alpha", "../beta/references/b.md")
        assert "Beta." in read(resolver, "alpha", "../beta/SKILL.md")
        assert read(resolver, "alpha", "../../UNNAMED.md") is None
        assert read(resolver.view(exclude=["beta"]), "alpha", "../beta/references/b.md") is None


def test_a_changed_shared_file_is_a_changed_skill(publish, repository):
    write_files(repository.folder, SOURCE)
    run("add", publish())
    live = Resolver(publish(), scopes=())
    write_files(repository.folder, {"plugins/mail/skills/_shared/deep/more.md": "Changed."})
    publish()
    assert live.refresh().changed == ["alpha"]
    [change] = json.loads(run("update", "--json").stdout)
    assert [file["path"] for file in change["files"]] == ["../_shared/deep/more.md"]


def test_a_sites_archive_may_be_a_plugin_with_one_skill(site, cache):
    files = {path: data for path, data in PLUGIN.items() if "beta" not in path}
    run("add", site.publish({"alpha": files}))
    shutil.rmtree(cache)
    run("sync", "--locked")
    assert "More." in read(Resolver(scopes="project"), "alpha", "../_shared/deep/more.md")


@pytest.mark.parametrize(("fragment", "readable"), [("skill=alpha", True), ("exclude=beta", False)])
def test_a_file_of_a_skill_that_was_not_taken(repository, fragment, readable):
    repository.commit(SOURCE)
    resolver = Resolver(f"{repository.url}#{fragment}", scopes=())
    assert (read(resolver, "alpha", "../beta/references/b.md") is not None) == readable


def test_a_subdirectory_keeps_its_plugin(repository, cache):
    repository.commit(SOURCE)
    run("add", f"{repository.url}#subdirectory=plugins/mail/skills/alpha")
    shutil.rmtree(cache)
    run("sync", "--locked")
    assert "Connectors." in read(Resolver(scopes="project"), "alpha", "../../CONNECTORS.md")


def test_what_no_skill_uses_counts_towards_no_limit(repository, monkeypatch):
    repository.commit(SOURCE | {"data/large.bin": bytes(20_000), "odd/a:b": ""})
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 10_000)
    resolver = Resolver(repository.url, scopes=())
    assert names(resolver.skills()) == ["alpha", "beta"]
    assert resolver.get("alpha").contents() == Resolver(repository.folder, scopes=()).get("alpha").contents()


def test_an_edited_shared_file_in_the_cache_is_not_served(repository):
    repository.commit(SOURCE)
    run("add", repository.url)
    resolver = Resolver(scopes="project")
    session = resolver.session(preload=["alpha"])
    (resolver.get("alpha").plugin_root / "CONNECTORS.md").write_text("Edited.")
    assert "Edited." not in session.call("load_skill", {"name": "alpha", "resource": "../../CONNECTORS.md"}).text
    run("sync")
    assert "Connectors." in read(Resolver(scopes="project"), "alpha", "../../CONNECTORS.md")


@pytest.fixture
def linked(repository, tmp_path):
    files = {"common/rules.md": "Read more.md.", "common/more.md": "More.", "common/set/a.md": "A.", ".env": "KEY=1"}
    write_files(repository.folder, flat(library("alpha"), "skills/") | files | {"docs/beta.md": skill_text("beta")})
    write_files(tmp_path, {"private.md": "Private."})
    (repository.folder / "skills/beta").mkdir()
    links = {"alpha/rules.md": "../../common/rules.md", "alpha/set": "../../common/set", "alpha/key": "../../.env"}
    for link, target in (links | {"beta/SKILL.md": "../../docs/beta.md"}).items():
        (repository.folder / "skills" / link).symlink_to(target)
    return repository


@pytest.mark.parametrize("publish", ["git", "archive"], indirect=True)
def test_links_within_the_collection_travel(publish, linked, cache, project):
    local = Resolver(linked.folder, scopes=())
    assert "alpha/key: It is a link to something hidden" in run("add", publish()).stderr
    shutil.rmtree(cache)
    run("sync", "--into", "out")
    resolver = Resolver(scopes="project")
    assert {found.name: found.digest() for found in resolver.skills()} == {s.name: s.digest() for s in local.skills()}
    assert "More." in read(resolver, "alpha", "../../common/more.md")
    assert snapshot(project / "out/alpha").keys() == {"SKILL.md", "rules.md", "set/a.md", "_shared/common/more.md"}
    assert b"KEY=1" not in snapshot(cache).values()


def test_no_link_leaves_the_source(linked, tmp_path, cache):
    targets = [tmp_path / "private.md", "../../../../private.md", "up/../../private.md", "loop"]
    (linked.folder / "skills/alpha/up").symlink_to("../..")
    for name, target in zip(["a", "b", "c", "loop"], targets, strict=True):
        (linked.folder / "skills/alpha" / name).symlink_to(target)
    linked.commit()
    resolver = Resolver(linked.url, scopes=())
    assert {problem.path.rpartition("/")[2] for problem in resolver.diagnostics} == {"a", "b", "c", "loop", "up", "key"}
    assert all(path.resolve().is_relative_to(cache) for path in cache.rglob("*"))
    assert b"Private." not in snapshot(cache).values()


def test_where_the_system_makes_no_links_they_are_copies(linked, monkeypatch):
    def refuse(*arguments, **options):
        raise PermissionError

    linked.commit()
    monkeypatch.setattr(os, "symlink", refuse)
    alpha = Resolver(linked.url, scopes=()).get("alpha")
    assert (alpha.read_bytes("set/a.md"), alpha.read_bytes("rules.md")) == (b"A.", b"Read more.md.")


def test_two_plugins_skills_of_one_name_are_both_locked(repository, project, cache):
    for plugin in ("mail", "sms"):
        files = {".claude-plugin/plugin.json": json.dumps({"name": plugin})} | flat(library(setup=plugin), "skills/")
        repository.commit(flat({plugin: files}))
    run("add", repository.url)
    assert list(json.loads((project / "skillhost.lock").read_text())["sources"][repository.url]) == [
        "mail:setup",
        "sms:setup",
    ]
    shutil.rmtree(cache)
    run("sync", "--into", "out")
    resolver = Resolver(scopes="project")
    assert [resolver.get(f"{plugin}:setup").body.strip() for plugin in ("mail", "sms")] == ["mail", "sms"]
    assert (project / "out/sms-setup/SKILL.md").read_text().strip().endswith("sms")
    repository.commit({"sms/skills/setup/SKILL.md": skill_text("setup", body="New.")})
    assert [change["name"] for change in json.loads(run("update", "--json").stdout)] == ["sms:setup"]
    run("remove", "mail:setup")
    run("update")
    assert [found.qualified_name for found in Resolver(scopes="project").skills()] == ["sms:setup"]


def test_remove_takes_out_every_skill_of_that_name(repository):
    for plugin in ("mail", "sms"):
        files = {".claude-plugin/plugin.json": json.dumps({"name": plugin})} | flat(library("setup", plugin), "skills/")
        repository.commit(flat({plugin: files}))
    run("add", repository.url)
    run("remove", "setup")
    assert project_skills() == ["mail", "sms"]


def requiring(name, *others, body="Text."):
    metadata = json.dumps({"openclaw": {"requires": {"skills": others}}})
    return {"SKILL.md": f"---\nname: {name}\ndescription: Use it.\nmetadata: {metadata}\n---\n{body}".encode()}


def project_skills():
    resolver = Resolver(scopes="project")
    assert "not-synced" not in codes(resolver)
    return names(resolver.skills())


def test_a_named_skill_brings_those_that_it_requires(repository):
    skills = {"a": requiring("a", "b", "absent"), "b": requiring("b", "c"), "c": requiring("c", "a")}
    repository.publish(skills | library("unrelated"))
    assert "a requires absent" in run("add", repository.url, "--skill", "a").stderr
    run("update")
    assert names(Resolver(scopes="project").skills()) == ["a", "b", "c"]


@pytest.mark.parametrize("named", [[], ["a"]])
@pytest.mark.parametrize("selection", [[], ["--skill", "a"]])
def test_update_brings_what_a_skill_newly_requires(repository, project, cache, selection, named):
    repository.publish({"a": requiring("a")})
    run("add", repository.url, *selection)
    repository.publish({"a": requiring("a", "b"), "b": requiring("b", "c")} | library("c", "unrelated"))
    before = snapshot(project)
    reviewed = json.loads(run("update", *named, "--dry-run", "--json").stdout)
    assert snapshot(project) == before
    run("update", *named, "--expect", reviewed[0]["version"])
    shutil.rmtree(cache)
    run("sync", "--locked")
    expected = ["a", "b", "c"] if selection or named else ["a", "b", "c", "unrelated"]
    assert project_skills() == [change["name"] for change in reviewed] == expected


def test_update_does_not_bring_back_a_required_skill_that_was_removed(repository):
    repository.publish({"a": requiring("a", "b")} | library("b"))
    run("add", repository.url, "--skill", "a")
    run("remove", "b")
    repository.publish({"a": requiring("a", "b", body="New.")} | library("b"))
    assert "a: changed" in run("update").stdout
    assert project_skills() == ["a"]


def test_update_warns_of_a_new_requirement_that_it_cannot_bring(repository):
    repository.publish({"a": requiring("a")})
    run("add", repository.url, "--skill", "a")
    repository.publish({"a": requiring("a", "absent")})
    assert "a requires absent" in run("update").stderr
    assert project_skills() == ["a"]


def test_a_changed_selection_keeps_the_query_in_the_config(site, project):
    url = site.publish({"a": requiring("a")})
    write_files(project, {"skillhost.toml": f'[skills]\nsources = ["{url}?key=s3cret#skill=a"]'})
    run("sync")
    site.publish({"a": requiring("a", "b")} | library("b"))
    run("update")
    assert f'"{url}?key=s3cret#skill=a&skill=b"' in (project / "skillhost.toml").read_text()
    run("remove", "a")
    assert f'"{url}?key=s3cret#skill=b"' in (project / "skillhost.toml").read_text()
    assert "s3cret" not in (project / "skillhost.lock").read_text()


def test_an_lfs_pointer_is_never_served(publish, repository):
    files = {"skills/alpha/logo.png": POINTER, "font.ttf": POINTER, "unused.bin": POINTER}
    write_files(repository.folder, flat(library(alpha="Use logo.png and ../../font.ttf."), "skills/") | files)
    resolver = Resolver(publish(), scopes=())
    assert list(resolver.get("alpha").contents()) == ["SKILL.md"]
    left_out = [problem.path.rpartition("/")[2] for problem in resolver.diagnostics if "Git LFS" in problem.message]
    assert sorted(left_out) == ["font.ttf", "logo.png"]


def test_a_submodule_is_named_with_the_way_to_add_it(repository, tmp_path):
    modules = '[submodule "x"]\n\tpath = team\n\turl = https://me:s3cret@git.invalid/team.git\n'
    commit = repository.commit(flat(library("alpha"), "skills/") | {".gitmodules": modules})
    repository.git("update-index", "--add", "--cacheinfo", f"160000,{commit},team")
    repository.git("commit", "--message=Submodule")
    for source in (repository.url, packed(repository.folder, tmp_path / "a.tar.gz")):
        [problem] = Resolver(source, scopes=()).diagnostics
        assert (problem.code, problem.path.rpartition("/")[2]) == ("left-out", "team")
        assert problem.message.endswith("skillhost add git+https://git.invalid/team.git")
    with pytest.raises(SourceError, match="submodule"):
        Resolver(f"{repository.url}#subdirectory=team/skills")


def test_a_name_in_gbk_is_left_out_with_its_cause(tmp_path):
    data = zipped(skill("alpha", files={"XXXX.md": "Text."})).replace(b"XXXX", "说明".encode("gbk"))
    resolver = Resolver(write_files(tmp_path, {"a.zip": data}) / "a.zip", scopes=())
    assert (resolver.get("alpha").files(), codes(resolver)) == ([], ["left-out"])
    assert "GBK" in resolver.diagnostics[0].message


@pytest.mark.parametrize("clash", [{"a.md": "", "A.md": ""}, {"docs/a.md": "", "Docs/b.md": ""}])
def test_where_case_is_ignored_a_clash_costs_only_its_skill(publish, repository, monkeypatch, clash):
    write_files(repository.folder, flat({"alpha": skill("alpha", files=clash)} | library("beta")) | clash)
    monkeypatch.setattr(tree, "ignores_case", lambda folder: True)
    resolver = Resolver(publish(), scopes=())
    assert (names(resolver.skills()), codes(resolver)) == (["beta"], ["left-out"])
    assert "differ only in letter case" in resolver.diagnostics[0].message


@pytest.mark.parametrize("seed", range(24))
def test_any_web_of_links_and_mentions_is_fetched_as_the_folder_has_it(repository, cache, seed, monkeypatch):
    if seed % 3 == 1:  # as for a large repository, whose files are fetched as they are needed
        monkeypatch.setattr("skillhost_remote.fetch.backends.git._SMALL_COMMIT_BYTES", 0)
    chance = random.Random(seed)
    folders = ["common", "common/deep", ".hidden", "skills/alpha", "skills/alpha/docs", "skills/beta", "skills/_shared"]
    files = [f"{folder}/{name}.md" for folder in folders for name in "ab"]
    links = [f"{chance.choice(folders)}/link-{number}" for number in range(8)]

    def from_folder_of(path, targets):
        return os.path.relpath(chance.choice(targets), os.path.dirname(path))

    def text(path):
        named = [*files, *links, *(f"{link}/a.md" for link in links)]
        return " ".join(from_folder_of(path, named) for _ in range(2))

    skills = {f"skills/{name}/SKILL.md": skill_text(name, body=text(f"skills/{name}/")) for name in ("alpha", "beta")}
    write_files(repository.folder, skills | {path: f"{path}: {text(path)}" for path in files})
    for link in links:
        (repository.folder / link).symlink_to(from_folder_of(link, [*files, *folders, *links]))
    repository.commit()

    def view(source):
        resolver = Resolver(source, scopes=())
        return {
            found.name: (found.contents(), found.files(), resolver.shared_files(found)) for found in resolver.skills()
        }

    assert view(repository.url) == view(repository.folder)
    assert all(path.resolve().is_relative_to(cache) for path in cache.rglob("*"))
