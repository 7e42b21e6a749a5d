"""The cache of a large folder makes a start faster and never changes an answer."""

import json
import os
import subprocess
import sys
import time

import pytest

from skillhost import Diagnostic, Resolver, Validator, hookimpl
from support.skills import names, write_skill

pytestmark = pytest.mark.slow

PROGRAM = """
import json, sys
opened = []
sys.addaudithook(lambda event, args: event == "open" and str(args[0]).endswith("SKILL.md") and opened.append(args[0]))
from skillhost import Resolver
resolver = Resolver(sys.argv[1])
found = [skill.name for skill in resolver.search("word7 shared")]
print(json.dumps({"skills": len(resolver.skills()), "found": found, "opened": sorted(set(opened))}))
"""


def start(library):
    return subprocess.Popen([sys.executable, "-c", PROGRAM, library], stdout=subprocess.PIPE)


def finish(process):
    return json.loads(process.communicate()[0])


@pytest.fixture
def library(tmp_path):
    for number in range(220):
        write_skill(tmp_path, f"skill-{number:03}", "old text", f"word{number} shared")
    (tmp_path / "skill-219/SKILL.md").write_text("no frontmatter")
    time.sleep(0.1)  # a file that is newer than a tick of the clock is never cached
    return tmp_path


def answers(library, **options):
    resolver = Resolver(library, **options)
    skills = [(skill.name, skill.frontmatter) for skill in resolver.skills()]
    return skills, resolver.diagnostics, names(resolver.search("word7 shared"))


def cache_files(home):
    return [path for path in (home / ".cache").rglob("*") if path.is_file()]


def test_a_new_process_reads_only_what_changed(library):
    first = finish(start(library))
    assert (first["found"][0], len(first["opened"])) == ("skill-007", 220)
    assert finish(start(library)) == first | {"opened": []}
    edited = write_skill(library, "skill-100", body="word7 word7 shared") / "SKILL.md"
    assert finish(start(library))["opened"] == [str(edited)]


def test_an_updated_cache_answers_like_a_new_one(library, home):
    answers(library)
    write_skill(library, "skill-100", body="word7 word7 shared")
    (library / "skill-007/SKILL.md").unlink()
    updated = answers(library)
    for path in cache_files(home):
        path.unlink()
    assert updated == answers(library)
    assert updated[2][0] == "skill-100"


def test_an_edit_of_the_same_size_and_time_is_noticed(library):
    file = library / "skill-003/SKILL.md"
    status, running = file.stat(), Resolver(library)
    for text in ("new text", "odd text", "end text"):
        write_skill(library, "skill-003", text, "word3 shared")
        os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
        assert running.refresh().changed == ["skill-003"]
        assert Resolver(library).get("skill-003").description == text


def test_a_new_validator_sees_cached_skills(library):
    class RefuseAll:
        @hookimpl
        def skillhost_validators(self):
            yield Validator(name="no", check=lambda skill: [Diagnostic(code="no", message="No.")])

    assert Resolver(library).skills()
    assert Resolver(library, plugins=[RefuseAll()]).skills() == []


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: b"junk" * 999,
        lambda data: data[:4096] + data[:4095:-1],
    ],
)
def test_a_damaged_cache_is_rebuilt(library, home, damage):
    expected = answers(library)
    assert len(cache_files(home)) == 2
    for path in cache_files(home):
        path.write_bytes(damage(path.read_bytes()))
    assert answers(library) == expected
    assert finish(start(library))["opened"] == []


def test_a_cache_that_cannot_be_written_is_skipped(library, monkeypatch, home):
    expected = answers(library)
    (home / "file").write_text("")
    monkeypatch.setenv("XDG_CACHE_HOME", str(home / "file"))
    assert answers(library) == expected


@pytest.mark.skipif(sys.platform == "win32", reason="file size limits are POSIX")
def test_a_full_disk_changes_nothing(library, home):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))"
    full = finish(subprocess.Popen([sys.executable, "-B", "-c", limit + PROGRAM, library], stdout=subprocess.PIPE))
    assert full == finish(start(library))


def test_several_processes_share_one_cache(library):
    results = [finish(process) for process in [start(library) for _ in range(4)]]
    assert {(result["skills"], *result["found"]) for result in results} == {(219, *results[0]["found"])}


def test_a_cached_skill_stays_hidden_from_the_model(library):
    (library / "skill-001/SKILL.md").write_text("---\nname: a\ndescription: b\nDisableModelInvocation: yes\n---\n")
    write_skill(library, "skill-002", "Explains disable-model-invocation.")
    time.sleep(0.1)
    for _ in ("without the cache", "with it"):
        assert [skill.name for skill in Resolver(library).skills() if not skill.model_invocable] == ["a"]


def test_a_nameless_skill_follows_the_name_of_its_link(library, tmp_path_factory):
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    (elsewhere / "SKILL.md").write_text("---\ndescription: It has no name.\n---\n")
    (library / "before").symlink_to(elsewhere)
    time.sleep(0.1)
    running = Resolver(library)
    (library / "before").rename(library / "after")
    assert Resolver(library).get("after")
    assert running.refresh().added == ["after"]
