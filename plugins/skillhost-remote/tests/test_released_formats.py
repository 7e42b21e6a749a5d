"""A project that release 0.1.0 locked and laid out still works. tests/released/README.md says what each file holds."""

import json
import shutil

import pytest

from skillhost import MemoryEntry, Resolver, Skill
from support.skills import REPOSITORY, cli, codes, write_files

from .servers import flat, skill, snapshot, zipped

RELEASED = REPOSITORY / "tests/released/remote"
BODIES = {
    "code-review": "Read the tests first.",
    "faq": "Answer in one line.",
    "handbook": "See rules.md.",
    "payroll": "Pay on the last Friday.",
    "weather": "Call forecast.",
}
NEWER_REVIEW = {"skills/code-review/SKILL.md": "---\nname: code-review\ndescription: Reviews.\n---\nNewer."}


@pytest.fixture(autouse=True)
def locked_project(project, repository, forges, site, monkeypatch):
    """The released project on a new machine: its sources are there again, and the cache is empty."""
    # With these, the commit gets the id that the lock names.
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "Test")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "test@example.invalid")
        monkeypatch.setenv(f"GIT_{role}_DATE", "2027-01-01T00:00:00Z")
    write_files(repository.folder, snapshot(RELEASED / "repository"))
    repository.git("add", "--all")
    repository.git("commit", "--message=Publish")
    site.publish({"faq": snapshot(RELEASED / "site")})
    shutil.copytree(RELEASED / "project", project, dirs_exist_ok=True)
    for file in (project / "skillhost.toml", project / "skillhost.lock"):
        file.write_bytes(file.read_bytes().replace(b"SITE_URL", site.url.encode()))


@pytest.fixture
def copies(project):
    return shutil.copytree(RELEASED / "copies", project / ".claude/skills")


@pytest.fixture
def shared_copies(project, tmp_path):
    """Outside the project, the record names it by its whole path."""
    folder = shutil.copytree(RELEASED / "copies", tmp_path / "shared")
    record = (RELEASED / "shared-record.json").read_text(encoding="utf-8")
    owner = json.dumps(project.resolve().as_posix())
    (folder / ".skillhost.json").write_text(record.replace('"PROJECT_FOLDER"', owner), encoding="utf-8")
    return folder


def bodies():
    return {skill.name: skill.body.strip() for skill in Resolver(scopes=["project"]).skills()}


def locked_digests():
    sources = json.loads((RELEASED / "project/skillhost.lock").read_bytes())["sources"]
    return {name: entry["digest"] for skills in sources.values() for name, entry in skills.items()}


def succeeds(*arguments):
    result = cli(*arguments)
    assert result.exit_code == 0, result.stderr


def test_the_lock_is_accepted_unchanged_and_gives_the_locked_versions(project, repository):
    repository.commit(NEWER_REVIEW)
    before = snapshot(project)
    succeeds("sync", "--locked")
    assert snapshot(project) == before
    assert bodies() == BODIES
    resolver = Resolver(scopes=["project"], trust=True)
    assert codes(resolver) == []
    assert {skill.name: skill.digest() for skill in resolver.skills()} == locked_digests()
    assert resolver.get("hr:payroll").name == "payroll"
    assert resolver.get("handbook").read_bytes("rules.md") == b"Be kind.\n"


def test_a_locked_digest_still_lets_the_code_run():
    succeeds("sync", "--locked")
    assert Resolver(scopes=["project"]).session(preload=["weather"]).call("forecast").is_error
    trusting = Resolver(scopes=["project"], trust=[locked_digests()["weather"]])
    assert trusting.session(preload=["weather"]).call("forecast").text == "Sunny"


def test_an_update_and_a_removal_keep_the_other_entries(repository):
    repository.commit(NEWER_REVIEW)
    succeeds("update", "code-review")
    succeeds("remove", "faq")
    succeeds("sync", "--locked")
    expected = {name: body for name, body in BODIES.items() if name != "faq"}
    assert bodies() == expected | {"code-review": "Newer."}


@pytest.mark.parametrize("place", ["copies", "shared_copies"])
def test_the_copies_still_count_as_ours(request, place, repository):
    folder = request.getfixturevalue(place)
    succeeds("sync", "--locked", "--into", folder)
    for name in BODIES:
        assert snapshot(folder / name) == snapshot(RELEASED / "copies" / name)
    repository.commit(NEWER_REVIEW)
    succeeds("update", "code-review")
    succeeds("remove", "handbook")
    succeeds("sync", "--into", folder)
    assert (folder / "code-review/SKILL.md").read_text().endswith("Newer.")
    assert not (folder / "handbook").exists()


def test_an_update_finds_the_projects_filled_folder(copies, repository):
    repository.commit(NEWER_REVIEW)
    succeeds("update")
    assert (copies / "code-review/SKILL.md").read_text().endswith("Newer.")


def test_a_copy_that_was_edited_since_is_left_alone(copies):
    (copies / "handbook/rules.md").write_text("My own rules.")
    result = cli("sync", "--into", copies)
    assert result.exit_code == 1
    assert "handbook" in result.stderr
    assert (copies / "handbook/rules.md").read_text() == "My own rules."


def test_skills_that_would_now_be_fetched_otherwise_keep_their_locked_bytes(repository, project):
    """Version 1 took no shared file or linked folder, and kept pointers, the Finder's files and zipfile's names."""
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 5\n".encode()
    alpha = skill("alpha", "Read ../rules.md", {"logo.png": pointer})
    write_files(repository.folder, flat({"alpha": alpha}, "more/") | {"more/rules.md": "Rules.", ".licence": "MIT"})
    (repository.folder / "more/alpha/LICENSE").symlink_to("../../.licence")
    (repository.folder / "more/alpha/all").symlink_to("../../skills")
    commit = repository.commit()
    beta = skill("beta", files={"._SKILL.md": b"\0"})
    write_files(project, {"b.zip": zipped(beta | {"XX.md": b""}).replace(b"XX.md", "é.md".encode())})
    contents = {"alpha": alpha | {"LICENSE": b"MIT"}, "beta": beta | {"├⌐.md": b""}}
    digests = {name: Skill(name, {}, MemoryEntry(name, files)).digest() for name, files in contents.items()}
    sources = {
        f"{repository.url}#subdirectory=more": {"alpha": {"path": "more/alpha", "commit": commit}},
        "b.zip": {"beta": {"path": ""}},
    }
    for skills in sources.values():
        for name in skills:
            skills[name]["digest"] = digests[name]
    (project / "skillhost.lock").write_text(json.dumps({"version": 1, "sources": sources}))
    (project / "skillhost.toml").write_text(f"[skills]\nsources = {json.dumps(list(sources))}")
    succeeds("sync", "--locked")
    resolver = Resolver(scopes="project")
    assert {found.name: found.contents() for found in resolver.skills()} == contents
    assert resolver.get("alpha").files() == ["LICENSE"]
    succeeds("update", "alpha")
    assert "../rules.md" in Resolver(scopes="project").get("alpha").shared_files()
    assert Resolver(scopes="project").get("beta").digest() == digests["beta"]
