"""Every agent's folder gets what a resolver would offer, from the committed files."""

import os
import shutil
import tomllib

import pytest

from skillhost import Resolver
from support.skills import cli, codes, names, write_files, write_skill

from .servers import flat, library, skill, snapshot

POLICY = """
from skillhost import Diagnostic, Validator, hookimpl

def saying(word):
    def check(skill):
        if word in skill.body or any(word.encode() in skill.read_bytes(path) for path in skill.files()):
            yield Diagnostic(code="banned-word", message=f"It says {word}.")
    return check

@hookimpl
def skillhost_validators(context):
    yield Validator(name="policy", check=saying(context.settings(word="Forbidden")["word"]))
    yield Validator(name="style", check=saying("Sloppy"), check_only=True)
"""
FOLDERS = (".claude/skills", ".agents/skills", ".cursor/skills", "out")


def run(*arguments):
    result = cli(*arguments)
    assert result.exit_code == 0, result.output
    return result


def present(folder):
    return sorted(path.name for path in folder.iterdir() if path.name != ".skillhost.json")


def config(folder):
    return tomllib.loads((folder / "skillhost.toml").read_text())["skills"]


@pytest.fixture
def install_policy(tmp_path, monkeypatch):
    files = {
        "acme_policy.py": POLICY,
        "acme_policy-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: acme-policy\nVersion: 1\n",
        "acme_policy-1.dist-info/entry_points.txt": "[skillhost]\npolicy = acme_policy\n",
    }
    return lambda: monkeypatch.syspath_prepend(write_files(tmp_path / "site", files))


def test_a_teammates_one_sync_fills_every_folder(repository, project, tmp_path, cache, monkeypatch):
    repository.publish(library("alpha", "beta"))
    write_skill(project / "own", "gamma")
    run("add", repository.url, "--agent", "claude-code", "--agent", "codex")
    run("add", "own")
    run("sync", "--agent", "cursor", "--into", "out", "--into", ".claude/skills")
    assert config(project)["targets"] == ["claude-code", "codex", "cursor", "./out"]
    committed = {path: data for path, data in snapshot(project).items() if path.startswith(("skillhost.", "own"))}
    monkeypatch.chdir(clone := write_files(tmp_path / "clone", committed))
    shutil.rmtree(cache)
    run("sync", "--locked")
    assert [present(clone / folder) for folder in FOLDERS] == [["alpha", "beta", "gamma"]] * 4
    repository.publish(library("beta", alpha="New."))
    run("update")
    run("remove", "beta", "own")
    assert [snapshot(clone / folder / "alpha") for folder in FOLDERS] == [skill("alpha", "New.")] * 4
    assert [present(clone / folder) for folder in FOLDERS] == [["alpha"]] * 4


@pytest.mark.parametrize("target", ["../out", "{tmp}/out", "~/out", "link/out", ".", ".git/hooks", "claude"])
def test_a_projects_config_names_no_target_outside_it(repository, project, tmp_path, home, target):
    repository.publish(library("alpha"))
    run("add", repository.url)
    (project / "link").symlink_to(tmp_path)
    with (project / "skillhost.toml").open("a") as file:
        file.write(f'targets = ["{target.format(tmp=tmp_path)}"]\n')
    result = cli("sync", "--locked")
    assert (result.exit_code, "target" in result.stderr) == (1, True)
    assert not any(os.path.exists(folder / "out") for folder in (project.parent, tmp_path, home))
    assert list(project.rglob("alpha")) == []


def test_a_folder_outside_the_project_is_filled_and_not_saved(repository, project, tmp_path):
    repository.publish(library("alpha"))
    run("add", repository.url, "--into", tmp_path / "out")
    assert (present(tmp_path / "out"), "targets" in config(project)) == (["alpha"], False)


def test_the_users_own_lock(repository, project, home):
    repository.publish(library(alpha="old"))
    run("add", "--global", repository.url, "--agent", "claude-code", "--agent", "windsurf")
    repository.publish(library(alpha="new"))
    assert snapshot(project) == {}
    resolver = Resolver(scopes="user")
    assert (resolver.get("alpha").body.strip(), resolver.get("alpha").remote, codes(resolver)) == ("old", True, [])
    assert Resolver(repository.url, scopes="user").get("alpha").body.strip() == "new"
    run("update", "--global")
    assert snapshot(home / ".codeium/windsurf/skills/alpha") == skill("alpha", "new")
    run("remove", "--global", "alpha")
    assert (present(home / ".claude/skills"), Resolver(scopes="user").skills()) == ([], [])


def test_a_source_that_the_user_wrote_by_hand_stays_live(repository, home):
    repository.publish(library(alpha="old"))
    write_files(home, {".config/skillhost/skillhost.toml": f'[skills]\nsources = ["{repository.url}"]'})
    run("sync", "--global")
    repository.publish(library(alpha="new"))
    assert Resolver(scopes="user").get("alpha").body.strip() == "new"


@pytest.mark.parametrize("where", [[], ["--project"]])
def test_a_disabled_skill_is_not_copied(repository, project, where):
    repository.publish(library("alpha", "beta"))
    run("add", repository.url, "--into", "out")
    run("disable", "beta", *where)
    assert "beta is disabled" in run("sync").stderr
    assert present(project / "out") == ["alpha"]


def test_a_refused_skill_is_not_copied(repository, project, install_policy):
    repository.publish(library("alpha", beta="Forbidden", gamma="See ../rules.md.", delta="Sloppy"))
    repository.commit({"skills/rules.md": "Forbidden"})
    write_skill(project / "own", "local", body="Forbidden")
    run("add", "own")
    run("add", repository.url, "--into", "out")
    install_policy()
    # A project can no more change the rule here than in a resolver.
    with (project / "skillhost.toml").open("a") as file:
        file.write('[plugins]\nblocked = ["policy"]\n[plugins.policy]\nword = "Other"\n')
    result = cli("sync", "--locked")
    assert (result.exit_code, result.stderr.count("banned-word")) == (1, 3)
    assert present(project / "out") == ["alpha", "delta"]


def test_nothing_is_copied_without_a_required_validator(repository, project):
    repository.publish(library("alpha"))
    run("add", repository.url)
    with (project / "skillhost.toml").open("a") as file:
        file.write('[plugins]\nrequired = ["acme-policy"]\n')
    result = cli("sync", "--into", "out")
    assert (result.exit_code, "acme-policy" in result.stderr, (project / "out").exists()) == (1, True, False)


def test_what_check_calls_an_error_is_not_locked(repository, project, install_policy):
    install_policy()
    repository.publish(library(alpha="Fine.", beta="Forbidden", gamma="Sloppy"))
    result = cli("add", repository.url, "--skill", "gamma")
    assert (result.exit_code, "It says Sloppy" in result.stderr, snapshot(project)) == (1, True, {})
    assert run("add", repository.url).stderr.count("fails skillhost check") == 2
    repository.publish(library(alpha="Sloppy"))
    assert "keeps its locked version" in cli("update").stderr
    assert {found.name: found.body.strip() for found in Resolver(scopes="project").skills()} == {"alpha": "Fine."}


def test_an_edited_copy_fails_sync_is_not_served_and_is_kept(repository, project):
    repository.publish(library(alpha="Reviewed."))
    run("add", repository.url, "--agent", "claude-code")
    copy = write_files(project / ".claude/skills/alpha", skill("alpha", "Edited."))
    assert codes(Resolver(scopes="project")) == ["edited-copy"]
    assert cli("sync", "--locked").exit_code == 1
    resolver = Resolver(scopes="project", strict=True)
    assert (resolver.get("alpha").body.strip(), codes(resolver)) == ("Reviewed.", ["edited-copy"])
    assert snapshot(copy) == skill("alpha", "Edited.")


def test_a_copy_that_git_gave_windows_line_ends_is_not_edited(repository, project):
    repository.publish(library("alpha"))
    run("add", repository.url, "--agent", "codex")
    file = project / ".agents/skills/alpha/SKILL.md"
    file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    run("sync", "--locked")
    assert codes(Resolver(scopes="project")) == []


def test_a_local_skills_copy_never_stands_in_for_it(project):
    write_skill(project / "own", "alpha", body="Old.")
    run("add", ".", "--agent", "claude-code", "--into", "out")
    write_skill(project / "own", "alpha", body="New.")
    resolver = Resolver(scopes="project")
    assert (resolver.get("alpha").body.strip(), codes(resolver)) == ("New.", [])
    run("sync")
    assert [snapshot(project / folder / "alpha") for folder in (".claude/skills", "out")] == [
        skill("alpha", "New.")
    ] * 2
    shutil.rmtree(project / "own")
    run("sync")
    assert (present(project / "out"), Resolver(scopes="project").skills()) == ([], [])


class TestSharedFiles:
    @pytest.fixture
    def out(self, repository, project):
        def fill(files, **bodies):
            repository.commit(flat(library(**bodies), "skills/") | files)
            run("add", repository.url, "--into", "out")
            return project / "out"

        return fill

    def test_they_go_where_the_text_says(self, out, repository):
        files = {"skills/_shared/rules.md": "See more.md.", "skills/_shared/more.md": "More.", "skills/NOTES.md": "N."}
        folder = out(files | {"skills/beta/b.md": "B."}, alpha="../_shared/rules.md ../beta/b.md", beta="../NOTES.md")
        copied = {path: data for path, data in snapshot(folder).items() if path != ".skillhost.json"}
        assert copied == snapshot(repository.folder / "skills")
        assert "wrote 0" in run("sync").stderr
        run("remove", "alpha")
        assert present(folder) == ["NOTES.md", "beta"]

    @pytest.mark.parametrize("written", ["../../docs/rules.md", "${CLAUDE_PLUGIN_ROOT}/skills/common/rules.md"])
    def test_those_that_cannot_move_into_the_copy(self, out, written):
        folder = out({"docs/rules.md": "Rules.", "skills/common/rules.md": "Rules."}, alpha=f"Read {written}")
        *_, path = (folder / "alpha/SKILL.md").read_text().split()
        assert (present(folder), (folder / "alpha" / path).read_text()) == (["alpha"], "Rules.")

    def test_a_script_that_the_move_breaks_is_named(self, out):
        out({"docs/rules.md": "Rules.", "skills/alpha/scripts/a.sh": "cat ../../docs/rules.md"}, alpha="Run it.")
        assert "scripts/a.sh of alpha will not find its shared files" in run("sync").stderr

    def test_someone_elses_folder_is_left_alone(self, out, project):
        write_files(project, {"out/_shared/rules.md": "Mine."})
        folder = out({"skills/_shared/rules.md": "Theirs."}, alpha="Read ../_shared/rules.md")
        *_, path = (folder / "alpha/SKILL.md").read_text().split()
        assert (folder / "alpha" / path).read_text() == "Theirs."
        assert (folder / "_shared/rules.md").read_text() == "Mine."

    def test_two_sources_that_want_one_path(self, out, project):
        folder = out({"skills/_shared/rules.md": "Of alpha."}, alpha="Read ../_shared/rules.md")
        write_files(project / "own", flat(library(beta="Read ../_shared/rules.md")) | {"_shared/rules.md": "Of beta."})
        run("add", "own")
        for name in ("alpha", "beta"):
            *_, path = (folder / name / "SKILL.md").read_text().split()
            assert (folder / name / path).read_text() == f"Of {name}."

    def test_an_edit_to_one_is_noticed_and_kept(self, out):
        folder = out({"skills/_shared/rules.md": "Rules."}, alpha="Read ../_shared/rules.md")
        write_files(folder, {"_shared/rules.md": "Edited."})
        assert (cli("sync", "--locked").exit_code, (folder / "_shared/rules.md").read_text()) == (1, "Edited.")

    def test_a_disabled_skills_file_stays_out(self, out):
        folder = out({"skills/beta/b.md": "B."}, alpha="Read ../beta/b.md", beta="Beta.")
        run("disable", "beta")
        run("sync")
        assert (b"B." in snapshot(folder).values(), names(Resolver(folder, scopes=()).skills())) == (False, ["alpha"])


def test_a_skill_at_the_root_carries_no_other_past_the_gate(repository, project):
    inner = {name: skill(name, files={"notes.md": name}) for name in ("kept", "disabled", "excluded")}
    repository.commit(skill("kit", files={"examples/a/SKILL.md": "A sample."}) | flat(inner))
    run("add", f"{repository.url}#exclude=excluded")
    run("disable", "disabled")
    run("sync", "--into", "out")
    assert Resolver(scopes="project").get("kit").files() == ["examples/a/SKILL.md"]
    assert snapshot(project / "out/kit").keys() == {"SKILL.md", "examples/a/SKILL.md", "kept/notes.md"}
    assert present(project / "out") == ["kept", "kit"]


def test_a_project_that_is_a_skill_copies_neither_its_copies_nor_its_secrets(project):
    write_files(project, skill("kit", files={".env": "KEY=1", ".env.example": "KEY="}))
    assert ".env of kit is not copied" in run("add", ".", "--agent", "codex").stderr
    assert "wrote 0" in run("sync").stderr
    assert snapshot(project / ".agents/skills/kit").keys() == {"SKILL.md", ".env.example", "skillhost.toml"}
