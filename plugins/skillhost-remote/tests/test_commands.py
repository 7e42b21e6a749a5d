import json
import os
import pty
import shutil
import subprocess
import threading
import tomllib

import pytest

from skillhost import Resolver, Skill
from support.skills import cli, codes, names, tool_file, write_files, write_skill

from .servers import INDEX, SKILLHOST, flat, library, skill, snapshot, zipped


def run(*arguments):
    result = cli(*arguments)
    assert result.exit_code == 0, result.output
    return result


def sources(project):
    return tomllib.loads((project / "skillhost.toml").read_text())["skills"]["sources"]


def bodies():
    resolver = Resolver(scopes="project")
    assert codes(resolver) == []
    return {found.name: found.body.strip() for found in resolver.skills()}


@pytest.mark.parametrize("arguments", [["acme/skills", "--skill", "beta"], ["acme/skills@beta"]])
def test_add_fetches_and_locks(repository, forges, project, arguments):
    commit = repository.publish(library("alpha", beta="text"))
    run("add", *arguments)
    digest = Skill.from_path(repository.folder / "skills" / "beta").digest()
    assert sources(project) == ["github:acme/skills#skill=beta"]
    assert json.loads((project / "skillhost.lock").read_text()) == {
        "version": 2,
        "sources": {sources(project)[0]: {"beta": {"path": "skills/beta", "commit": commit, "digest": digest}}},
    }
    assert [(found.name, found.scope) for found in Resolver(scopes="project").skills()] == [("beta", "project")]
    assert Resolver(scopes=()).skills() == []


def test_the_lock_is_sorted_and_stable(repository, site, project):
    repository.publish(library("zulu", "alpha"))
    run("add", site.publish(library("mike")))
    run("add", repository.url)
    before = snapshot(project)
    locked = json.loads(before["skillhost.lock"])["sources"]
    assert [list(skills) for skills in locked.values()] == [["alpha", "zulu"], ["mike"]]
    for command in (["add", repository.url], ["sync"], ["update"]):
        run(*command)
    assert snapshot(project) == before


def test_adding_another_skill_moves_no_locked_one(repository, project, cache):
    repository.publish(library(alpha="old", beta="old"))
    run("add", repository.url, "--skill", "alpha")
    repository.publish(library(alpha="new", beta="new", gamma="new"))
    run("add", repository.url, "--skill", "beta")
    shutil.rmtree(cache)
    run("sync", "--locked")
    assert (bodies(), len(sources(project))) == ({"alpha": "old", "beta": "new"}, 1)


def test_adding_another_ref_replaces_the_source(repository, project):
    for version in ("v1", "v2"):
        repository.publish(library(alpha=version))
        repository.git("tag", version)
        run("add", f"{repository.url}@{version}")
    assert (bodies(), sources(project)) == ({"alpha": "v2"}, [f"{repository.url}@v2"])


def test_the_config_keeps_its_comments_and_local_folders(repository, project, monkeypatch):
    repository.publish(library("alpha"))
    config = '# Ours\r\n[skills]\r\nsources = [\r\n  "own",  # local\r\n]\r\n'
    write_files(project, {"skillhost.toml": config.encode(), "deep/a.skill": zipped(skill("beta"))})
    write_skill(project / "own", "gamma")
    write_skill(project / "more", "delta")
    monkeypatch.chdir(project / "deep")
    for source in (repository.url, "a.skill", "../more"):
        run("add", source)
    assert sources(project) == ["own", repository.url, "deep/a.skill", "more"]
    assert list(bodies()) == ["alpha", "beta", "delta", "gamma"]
    run("remove", repository.url, "a.skill", "../more")
    assert (project / "skillhost.toml").read_bytes() == config.encode()


def test_a_failed_add_writes_nothing(repository, project):
    repository.commit({"README.md": "No skills."})
    assert "no skills to add" in cli("add", repository.url).stderr
    repository.publish(library("alpha") | {"broken": {"SKILL.md": b"No frontmatter."}})
    assert "no skill 'alfa'" in cli("add", repository.url, "--skill", "alfa").stderr
    assert "broken does not load" in cli("add", repository.url, "--skill", "broken").stderr
    assert [cli("add", wrong).exit_code for wrong in ("nonsense", "./absent", "pkg:name")] == [2, 2, 2]
    assert snapshot(project) == {}


def test_broken_and_duplicate_skills_are_reported_and_not_locked(repository):
    files = flat(library(alpha="copy"), "old/skills/") | flat(library(alpha="text"), "skills/")
    repository.commit(files | {"skills/broken/SKILL.md": b"No frontmatter."})
    warnings = run("add", repository.url).stderr
    assert ("broken does not load" in warnings, "also called alpha" in warnings) == (True, True)
    assert bodies() == {"alpha": "text"}
    repository.commit({"skills/alpha/SKILL.md": b"Now broken."})
    assert "keeps its locked version" in cli("update").stderr
    assert bodies() == {"alpha": "text"}


def test_remove(repository, project):
    repository.publish(library("alpha", "beta", "gamma"))
    run("add", repository.url)
    run("remove", "beta")
    run("sync", "--locked")
    run("update")
    assert (list(bodies()), sources(project)) == (["alpha", "gamma"], [f"{repository.url}#exclude=beta"])
    run("add", repository.url, "--skill", "beta")
    assert (list(bodies()), sources(project)) == (["alpha", "beta", "gamma"], [repository.url])
    assert cli("remove", "alpha", "unknown").exit_code == 1
    run("remove", "alpha", "beta", "gamma")
    assert (bodies(), sources(project)) == ({}, [])
    assert json.loads((project / "skillhost.lock").read_text())["sources"] == {}


def test_sync_gets_what_is_locked_and_not_what_is_new(repository, site, cache):
    repository.publish(library(alpha="old"))
    run("add", repository.url)
    run("add", site.publish(library(beta="old")))
    repository.publish(library("gamma", alpha="new"))
    site.publish({"beta": skill("beta", "new", {"now.md": "An archive, at another URL."})})
    shutil.rmtree(cache)
    run("sync")
    assert bodies() == {"alpha": "old", "beta": "old"}


@pytest.mark.parametrize("edited", ['["{0}#skill=alpha"]', '["{0}@main"]', "[]", '["{0}", "{0}@main#skill=beta"]'])
def test_a_stale_lock(repository, project, edited):
    repository.publish(library("alpha", "beta"))
    run("add", repository.url)
    write_files(project, {"skillhost.toml": f"[skills]\nsources = {edited.format(repository.url)}"})
    before = snapshot(project)
    result = cli("sync", "--locked")
    assert (result.exit_code, "stale" in result.stderr, snapshot(project)) == (1, True, before)
    run("sync")
    run("sync", "--locked")


def test_update_shows_text_and_code(repository, project):
    def alpha(body, result):
        return {"alpha": skill("alpha", body, {"tools/a.py": tool_file("greet", result)})}

    repository.publish(alpha("Old words.", "1") | library("gone", "same"))
    run("add", repository.url)
    commit = repository.publish(alpha("New \x1b[2Jwords.", "2") | library("fresh", "same"))
    before = snapshot(project)
    shown, records = (
        run("update", "--dry-run", "--diff").stdout,
        json.loads(run("update", "--dry-run", "--json").stdout),
    )
    assert snapshot(project) == before
    for part in ("alpha: changed text and code", "-Old words.", "code changed: tools/a.py", "+    return 2"):
        assert part in shown
    assert "\x1b" not in shown
    assert {r["name"]: r["status"] for r in records} == {"alpha": "changed", "fresh": "added", "gone": "removed"}
    assert run("update", "--diff").stdout == shown
    assert (project / "skillhost.lock").read_text().count(commit) == 3


def test_update_of_one_skill_and_past_cache_headers(site):
    site.headers = {"Cache-Control": "max-age=600"}
    run("add", site.publish(library(alpha="old", beta="old")))
    site.publish(library("gamma", alpha="new", beta="new"))
    run("update", "beta")
    assert bodies() == {"alpha": "old", "beta": "new"}


def test_a_chosen_skill_that_the_source_drops_blocks_no_later_update(repository):
    repository.publish(library("alpha", "beta"))
    run("add", repository.url, "--skill", "alpha", "--skill", "beta")
    for text in ("second", "third"):
        repository.publish(library(alpha=text))
        assert "no skill 'beta'" in run("update").stderr
        assert bodies() == {"alpha": text}


def test_sources_that_a_lock_cannot_tell_apart(site, project):
    write_files(project, {"skillhost.toml": f'[skills]\nsources = ["{site.url}?team=a", "{site.url}?team=b"]'})
    assert "differ only in" in cli("sync").stderr


def test_a_running_process_keeps_its_version_until_the_new_lock_is_synced(repository, tmp_path, monkeypatch):
    repository.publish(library(alpha="old"))
    run("add", repository.url)
    resolver = Resolver(scopes="project")
    repository.publish(library(alpha="new"))
    with monkeypatch.context() as elsewhere:
        elsewhere.setenv("XDG_CACHE_HOME", str(tmp_path / "another-machine"))
        run("update")
    assert (bool(resolver.refresh()), codes(resolver)) == (False, ["not-synced"])
    run("sync")
    assert (resolver.refresh().changed, codes(resolver)) == (["alpha"], [])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 2', '"version": 3', "reads versions 1 and 2"),
        ('"path"', '"collection": "other", "path"', "leads outside"),
        ('  "sources"', '<<<<<<< HEAD\n  "sources"', "merge conflict"),
        ('"skills/alpha"', '"../alpha"', "leads outside"),
        ('"skills/alpha"', "7", "shape of a lock file"),
        ('"path"', '"manifest": "../x", "path"', "leads outside"),
        ('"commit": "', '"commit": "--upload-pack=', "malformed"),
        ('"sha256:', '"sha256:../', "malformed"),
    ],
)
def test_a_bad_lock_is_refused_and_left_alone(repository, project, old, new, message):
    repository.publish(library("alpha"))
    run("add", repository.url)
    lock = project / "skillhost.lock"
    lock.write_text(lock.read_text().replace(old, new))
    before = snapshot(project)
    result = cli("sync", "--into", "out")
    assert (result.exit_code, message in result.stderr, snapshot(project)) == (1, True, before)
    resolver = Resolver(scopes="project")
    assert resolver.skills() == []
    assert codes(resolver) == ["source-failed"]


@pytest.mark.parametrize("field", ["digest", "name"])
def test_a_lock_that_the_source_does_not_match(repository, project, field):
    repository.publish(library("alpha"))
    run("add", repository.url)
    lock, digest = project / "skillhost.lock", Resolver(scopes="project").get("alpha").digest()[7:]
    right, wrong = (digest, digest[:-8] + "0" * 8) if field == "digest" else ('"alpha"', '"harmless"')
    lock.write_text(lock.read_text().replace(right, wrong))
    assert "does not match the digest" in cli("sync").stderr
    assert Resolver(scopes="project").skills() == []


def test_a_lock_saved_on_windows(repository, project):
    repository.publish(library(alpha="text"))
    run("add", repository.url)
    lock = project / "skillhost.lock"
    lock.write_bytes(saved := lock.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    run("sync", "--locked")
    run("sync")
    assert (bodies(), lock.read_bytes()) == ({"alpha": "text"}, saved)


def test_a_lock_that_links_out_of_the_project_is_not_written(site, project, tmp_path):
    (project / "skillhost.lock").symlink_to(tmp_path / "elsewhere")
    assert "outside the project" in cli("add", site.publish(library("alpha"))).stderr
    assert not (tmp_path / "elsewhere").exists()


def test_a_refused_update_is_reported_and_holds_up_no_other(repository):
    repository.publish(library(alpha="old", beta="old"))
    run("add", repository.url)
    repository.publish({"alpha": {"SKILL.md": "No frontmatter."}} | library(beta="new"))
    result = cli("update", "--json")
    beta, alpha = json.loads(result.stdout)
    assert (result.exit_code, beta["status"], alpha["name"], alpha["status"]) == (1, "changed", "alpha", "refused")
    assert "does not load" in alpha["refusal"]
    assert bodies() == {"alpha": "old", "beta": "new"}
    again = cli("update")
    assert (again.exit_code, "alpha: refused" in again.stdout, "up to date" in again.stderr) == (1, True, False)
    run("update", "beta")


def test_a_folder_beside_the_project_is_saved_by_its_relative_path(repository, project):
    repository.publish(library("alpha"))
    relative = os.path.relpath(repository.folder)
    assert f"add {repository.url} instead" in run("add", relative).stderr
    assert tomllib.loads((project / "skillhost.toml").read_text())["skills"]["sources"] == [relative]
    assert names(Resolver(scopes="project").skills()) == ["alpha"]
    assert "There is no folder ../absent." in cli("add", "../absent").stderr


def test_a_mistyped_name_gets_a_suggestion(repository, site):
    repository.publish(skills := library("expense-report", "other"))
    for source in (repository.url, site.publish(skills)):
        assert "Did you mean 'expense-report'?" in cli("add", source, "--skill", "expense").stderr
    run("add", repository.url)
    assert "Did you mean 'expense-report'?" in cli("update", "expense").stderr


def test_a_new_signature_is_not_called_code(repository):
    repository.publish(library("alpha"))
    run("add", repository.url)
    repository.commit({"skills/alpha/skill.oms.sig": "{}"})
    assert "alpha: changed signature" in run("update").stdout


def test_progress_is_for_terminals(site):
    def read_until(text):
        shown = b""
        while text not in shown:
            shown += os.read(ours, 4096)

    def answer_once_progress_shows(request):
        progress_shows.wait()
        request.reply(200, site.pages[INDEX])

    assert "Fetching" not in run("add", site.publish(library("alpha"))).output
    site.publish(library("beta"))
    progress_shows = threading.Event()
    site.once[INDEX] = [answer_once_progress_shows]
    ours, theirs = pty.openpty()
    with subprocess.Popen([*SKILLHOST, "update"], stderr=theirs) as process:
        os.close(theirs)
        read_until(b"Fetching")
        progress_shows.set()
        read_until(b"Updated")
    os.close(ours)
    assert process.returncode == 0


def test_without_the_plugin_the_error_names_it(repository, tmp_path):
    config = write_files(tmp_path, {"c.toml": '[plugins]\nblocked = ["remote"]'}) / "c.toml"
    assert "Install skillhost-remote" in cli("list", "--config", config, "-s", repository.url).stderr
    repository.publish(library("alpha"))
    assert names(Resolver(repository.url, scopes=()).skills()) == ["alpha"]
