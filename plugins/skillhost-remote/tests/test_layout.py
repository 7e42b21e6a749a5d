import json
import os
import shutil

import pytest
from skillhost_remote.targets import writer

from skillhost import Resolver
from support.skills import cli, codes, write_files, write_skill

from .servers import library, snapshot


@pytest.fixture
def folder(site, project):
    cli("add", site.publish(library("alpha", "beta")))
    return project / ".claude" / "skills"


def present(folder):
    return sorted(path.name for path in folder.iterdir() if path.name != ".skillhost.json")


def test_copies_follow_the_lock(folder, site):
    assert cli("sync", "--into", folder).exit_code == 0
    assert snapshot(folder / "alpha") == library("alpha")["alpha"]
    assert codes(Resolver(scopes="project")) == []
    write_files(folder, {"alpha/__pycache__/left.pyc": b"\0"})
    site.publish(library("gamma", alpha="New."))
    assert cli("update").exit_code == 0
    assert present(folder) == ["alpha", "gamma"]
    assert Resolver(scopes="project").get("alpha").body.strip() == "New."
    shutil.rmtree(folder / "gamma")
    assert cli("remove", "alpha").exit_code == 0
    assert present(folder) == ["gamma"]


def test_scripts_stay_executable(repository, project):
    write_skill(repository.folder, "alpha", files={"run.sh": "#!/bin/sh\n"}).joinpath("run.sh").chmod(0o755)
    repository.commit()
    cli("add", repository.url)
    cli("sync", "--into", "out")
    assert [os.access(project / "out/alpha" / name, os.X_OK) for name in ("run.sh", "SKILL.md")] == [True, False]


def test_any_name_stays_inside_the_folder(repository, project):
    awkward = ["../../out", "Word / DOCX", "Alpha", "alpha", ".git"]
    for number, name in enumerate(awkward):
        write_skill(repository.folder, f'"{name}"', "Any.", "Any.", folder=f"skill-{number}")
    repository.commit()
    assert cli("add", repository.url).exit_code == cli("sync", "--into", "a/b").exit_code == 0
    assert len(Resolver(scopes="project").skills()) == len(awkward)
    assert [path.parents[1] for path in project.rglob("SKILL.md")] == [project / "a" / "b"] * len(awkward)
    assert len({name.lower() for name in present(project / "a" / "b")} - {".git"}) == len(awkward)


def test_what_was_there_is_never_touched(folder, tmp_path):
    write_skill(folder, "alpha", body="Mine.")
    write_skill(folder, "own")
    (folder / "beta").symlink_to(write_skill(tmp_path, "beta"))
    before = snapshot(folder / "alpha"), snapshot(tmp_path)
    result = cli("sync", "--into", folder)
    assert (result.exit_code, result.stderr.count("so it stays")) == (1, 2)
    cli("remove", "alpha", "beta")
    assert (present(folder), (snapshot(folder / "alpha"), snapshot(tmp_path))) == (["alpha", "beta", "own"], before)


def test_an_identical_folder_is_not_adopted(folder):
    write_skill(folder, "alpha")
    assert cli("sync", "--into", folder).exit_code == 0
    cli("remove", "alpha")
    assert present(folder) == ["alpha", "beta"]


@pytest.mark.parametrize("path", ["SKILL.md", "added.md", ".git/HEAD", "node_modules/a.js"])
def test_edited_copies_are_neither_replaced_nor_removed(folder, site, path):
    cli("sync", "--into", folder)
    write_files(folder, {f"alpha/{path}": "Edited.", f"beta/{path}": "Edited."})
    before = [snapshot(folder / name) for name in ("alpha", "beta")]
    site.publish(library("gamma", alpha="New."))
    assert cli("update").stderr.count("so it stays") == 2
    assert cli("sync", "--into", folder).exit_code == 1
    assert [snapshot(folder / name) for name in ("alpha", "beta")] == before
    assert present(folder) == ["alpha", "beta", "gamma"]


def test_two_projects_share_a_folder(folder, site, home, tmp_path, monkeypatch):
    cli("sync", "--into", home / "shared")
    monkeypatch.chdir(tmp_path)
    cli("add", site.publish(library("gamma")))
    assert cli("sync", "--into", home / "shared").exit_code == 0
    assert present(home / "shared") == ["alpha", "beta", "gamma"]


def test_an_interrupted_layout_is_finished_by_the_next(folder, site, monkeypatch):
    def once(draft, target):
        put_in_place(draft, target)
        raise KeyboardInterrupt

    cli("sync", "--into", folder)
    site.publish(library(alpha="New.", beta="New."))
    put_in_place = writer.put_in_place
    with monkeypatch.context() as patch:
        patch.setattr(writer, "put_in_place", once)
        assert cli("update").exit_code == 1
    assert cli("sync", "--into", folder).exit_code == 0
    assert [found.body.strip() for found in Resolver(folder, scopes=()).skills()] == ["New.", "New."]


def test_a_record_cannot_point_outside_its_folder(folder, project):
    cli("sync", "--into", folder)
    record = json.loads((folder / ".skillhost.json").read_text())
    copies = record["projects"]["../.."]
    copies["../../own"] = copies["alpha"]
    shutil.copytree(folder / "alpha", project / "own")
    (folder / ".skillhost.json").write_text(json.dumps(record))
    assert "damaged" in cli("sync").stderr
    assert (project / "own" / "SKILL.md").exists()
