import email.utils
import logging
import os
import resource
import shutil
import subprocess
import sys
import time
import traceback

import pytest

from skillhost import Resolver, SourceError
from support.skills import cli, codes, names, tool_file, tool_names, write_files, write_skill

from .servers import INDEX, SKILLHOST, cut, library, skill, snapshot, stall, status, wait_until


def body(resolver=None):
    return (resolver or Resolver(scopes="project")).get("alpha").body.strip()


def test_a_projects_config_and_lock_cause_no_download(site, project, cache):
    sources = [site.publish(library("alpha")), f"git+{site.url}/a.git", f"{site.url}/a.zip"]
    assert cli("add", site.url).exit_code == 0
    write_files(project, {"skillhost.toml": f"[skills]\nsources = {sources}"})
    shutil.rmtree(cache)
    site.asked()
    resolver = Resolver(scopes="project")
    resolver.refresh()
    for command in (["list"], ["why", "alpha"], ["show", "alpha"]):
        cli(*command)
    assert (resolver.skills(), codes(resolver), site.asked()) == ([], ["not-synced"] * 3, [])


def test_the_hosts_and_the_users_config_do_fetch(site, home):
    url = site.publish(library("alpha", "beta"))
    write_files(home, {".config/skillhost/skillhost.toml": f'[skills]\nsources = ["{url}#skill=alpha"]'})
    resolver = Resolver(scopes="user", config={"skills": {"sources": [f"{url}#skill=beta"]}})
    assert names(resolver.skills()) == ["alpha", "beta"]


def test_a_locked_start_loads_no_network_code(repository):
    repository.publish(library("alpha"))
    cli("add", repository.url)
    shutil.rmtree(repository.folder)
    script = "import sys, skillhost; skillhost.Resolver(scopes='project').get('alpha').body; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout.split()
    assert not {"http.client", "ssl", "fsspec", "filelock", "skillhost_remote.fetch"} & set(modules)
    assert cli("sync", "--locked").exit_code == 0


def test_a_named_source_starts_from_the_cache(site, repository, monkeypatch):
    repository.publish(library("beta"))
    sources = site.publish(library("alpha")), repository.url
    Resolver(*sources)
    site.otherwise, site.pages = stall(), {}
    shutil.rmtree(repository.folder)
    monkeypatch.setenv("SKILLHOST_TIMEOUT", "0.2")
    site.asked()
    resolver = Resolver(*sources, scopes=(), strict=True)
    assert (names(resolver.skills()), codes(resolver)) == (["alpha", "beta"], ["source-stale"] * 2)
    assert site.asked() == [INDEX]

    monkeypatch.setenv("SKILLHOST_OFFLINE", "1")
    resolver = Resolver(*sources, scopes=())
    assert (bool(resolver.refresh()), len(resolver.skills()), codes(resolver), site.asked()) == (False, 2, [], [])
    with pytest.raises(SourceError, match="SKILLHOST_OFFLINE"):
        Resolver(f"{site.url}/other")


def test_a_pinned_commit_is_never_asked_for_again(repository):
    source = f"{repository.url}@{repository.publish(library('alpha'))}"
    Resolver(source)
    shutil.rmtree(repository.folder)
    resolver = Resolver(source, scopes=())
    assert (names(resolver.skills()), codes(resolver)) == (["alpha"], [])


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_honoured(site, as_date):
    started = time.time()
    pause = email.utils.formatdate(started + 2, usegmt=True) if as_date else 1
    site.once[INDEX] = [status(429, Retry_After=pause)]
    assert body(Resolver(site.publish(library(alpha="text")))) == "text"
    assert time.time() - started >= 1


def drip(request):
    request.wfile.write(b"HTTP/1.1 200 OK\r\nServer: ")
    while not request.server.stopping.wait(0.005):
        request.wfile.write(b"x")


@pytest.mark.parametrize(
    ("answer", "timeout", "requests", "message"),
    [
        (status(503), 9, 3, "status 503"),
        (status(429, Retry_After=3600), 9, 1, "pause of 3600 seconds"),
        (status(403), 9, 2, "status 403"),
        (stall(), 0.1, 3, "timed out"),
        (drip, 0.03, 3, "timed out"),
    ],
)
def test_requests_and_retries_are_bounded(site, monkeypatch, answer, timeout, requests, message):
    monkeypatch.setenv("SKILLHOST_TIMEOUT", str(timeout))
    site.otherwise = answer
    with pytest.raises(SourceError, match=message):
        Resolver(site.url)
    wait_until(lambda: len(site.requests) >= requests)
    assert len(site.requests) == requests


class TestTheLastGoodVersionStays:
    NEW = skill("alpha", "new", {"large.bin": bytes(200_000)})

    @pytest.fixture(autouse=True)
    def check(self, site, project, cache):
        """Each test lets an update fail. Afterwards nothing has changed, and the next update works."""
        cli("add", site.publish(library(alpha="old")))
        self.live = Resolver(site.url, scopes=())
        before = snapshot(project)
        site.publish({"alpha": self.NEW})
        yield
        assert (snapshot(project), body(), body(self.live)) == (before, "old", "old")
        site.publish({"alpha": self.NEW})
        assert (cli("update").exit_code, body()) == (0, "new")
        assert (self.live.refresh().changed, body(self.live), codes(self.live)) == (["alpha"], "new", [])
        assert list(cache.rglob("scratch")) == []

    def test_a_digest_mismatch(self, site):
        site.pages["/alpha.zip"] = skill("alpha", "forged")["SKILL.md"]
        result = cli("update")
        assert (result.exit_code, "does not match its digest" in result.stderr) == (1, True)
        assert (bool(self.live.refresh()), codes(self.live), body(Resolver(site.url))) == (
            False,
            ["fetch-failed"],
            "old",
        )

    def test_a_cut_connection(self, site):
        site.pages["/alpha.zip"] = cut(site.pages["/alpha.zip"])
        assert "connection was cut" in cli("update").stderr
        assert (bool(self.live.refresh()), codes(self.live)) == (False, ["source-failed"])

    @pytest.mark.parametrize("room", [100_000, 0])
    def test_a_full_disk(self, room):
        def fill():
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

        done = subprocess.run([*SKILLHOST, "update"], preexec_fn=fill, capture_output=True, text=True)
        assert (done.returncode, "File too large" in done.stderr, "Traceback" in done.stderr) == (1, True, False)

    def test_a_kill_in_mid_download(self, site, cache):
        site.once["/alpha.zip"] = [stall(site.pages["/alpha.zip"])]
        with subprocess.Popen([*SKILLHOST, "update"]) as process:
            wait_until(lambda: not site.once["/alpha.zip"])
            process.kill()
        assert list(cache.rglob("scratch"))


def test_a_config_that_cannot_be_written_takes_the_lock_back(site, project):
    cli("add", site.publish(library("alpha")))
    with (project / "skillhost.toml").open("a") as config:
        config.write(f"# {'long ' * 2000}\n")
    before = snapshot(project)

    def fill():
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))

    assert subprocess.run([*SKILLHOST, "remove", "alpha"], preexec_fn=fill, capture_output=True).returncode == 1
    assert snapshot(project) == before


def test_processes_at_once(repository, site):
    repository.publish(library("alpha", "beta"))
    commands = [
        ["add", repository.url, "--skill", "alpha"],
        ["add", repository.url, "--skill", "beta"],
        ["add", site.publish(library("gamma"))],
        ["list", "-s", repository.url],
    ]
    processes = [subprocess.Popen([*SKILLHOST, *command]) for command in commands]
    assert [process.wait() for process in processes] == [0] * 4
    resolver = Resolver(scopes="project")
    assert (names(resolver.skills()), codes(resolver)) == (["alpha", "beta", "gamma"], [])
    assert cli("sync", "--locked").exit_code == 0


@pytest.mark.parametrize("path", ["SKILL.md", "notes.md"])
def test_an_edit_in_the_cache_is_never_served(site, path):
    files = skill("alpha", files={"notes.md": "Notes."})
    cli("add", site.publish({"alpha": files}))
    resolver = Resolver(scopes="project")
    (resolver.get("alpha").path / path).write_bytes(skill("alpha", "Edited.")["SKILL.md"])
    result = resolver.session().call("load_skill", {"name": "alpha", "resource": path})
    assert (result.is_error, "Edited." in result.text) == (True, False)
    assert codes(Resolver(scopes="project")) == ["not-synced"]
    assert cli("sync").exit_code == 0
    assert Resolver(scopes="project").get("alpha").contents() == files


def test_a_copied_cache_works_and_a_deleted_one_refills(site, cache):
    cli("add", site.publish(library(alpha="text")))
    live = Resolver(site.url)
    for path in cache.rglob("SKILL.md"):
        os.utime(path)
    assert body() == "text"
    shutil.rmtree(cache)
    live.refresh()
    assert body(live) == "text"


def test_remote_code_waits_for_trust_and_an_update_voids_it(repository):
    def tools(*sources):
        return tool_names(Resolver(*sources, scopes=() if sources else "project").session(preload=["alpha"]))

    repository.publish({"alpha": skill("alpha", files={"tools/a.py": tool_file("greet")})})
    cli("add", repository.url)
    assert tools() == tools(repository.url) == ["load_skill"]
    assert codes(Resolver(scopes="project")) == ["code-withheld"]
    assert cli("trust", "alpha", "--yes").exit_code == 0
    assert tools() == tools(repository.url) == ["load_skill", "greet"]
    running = Resolver(scopes="project")
    session = running.session(preload=["alpha"])
    repository.publish({"alpha": skill("alpha", files={"tools/a.py": tool_file("greet", '"other"')})})
    assert cli("update").exit_code == 0
    running.refresh()
    assert tools() == tools(repository.url) == ["load_skill"]
    assert session.call("greet", {}).is_error


def test_a_remote_skill_never_shadows_a_local_one(site, tmp_path):
    local = write_skill(tmp_path, "alpha", body="local")
    assert body(Resolver(local, site.publish(library(alpha="remote")))) == "local"


@pytest.mark.parametrize("form", ["http://me:s3cret@{}", "http://s3cret@{}", "http://{}?token=s3cret"])
def test_tokens_reach_no_log_diagnostic_file_or_model(site, form, caplog, home, project):
    caplog.set_level(logging.DEBUG)
    source = form.format(site.url.removeprefix("http://"))
    site.publish(library("alpha"), alpha={"url": "/alpha.md?signature=s3cret"})
    resolver = Resolver(source, scopes=())
    session = resolver.session()
    seen = [session.instructions(), session.call("load_skill", {"name": "alpha"}), session.state()]
    seen += [cli(*command).output for command in (["add", source], ["list", "--json", "-s", source])]
    seen += [snapshot(home), snapshot(project), cli("remove", source).output, cli("remove", source).output]
    site.pages[INDEX] = status(302, Location="/elsewhere?signature=s3cret")
    site.otherwise = status(403)
    resolver.refresh()
    assert codes(resolver) == ["source-failed"]
    for wrong in (form.format(f"{site.url[7:]}/a.zip"), "git+" + form.format(f"{site.url[7:]}/a.git")):
        with pytest.raises(SourceError) as raised:
            Resolver(wrong)
        seen += [traceback.format_exception(raised.value), cli("add", wrong).output]
    seen += [resolver.diagnostics, resolver.why("alpha"), resolver.get("alpha").location, caplog.text]
    assert "s3cret" not in str(seen)


@pytest.mark.parametrize("password", ["s3/cret", "s3#cret", "s3?cret"])
def test_a_password_that_breaks_its_url_is_not_shown(site, password):
    with pytest.raises(SourceError, match="malformed") as raised:
        Resolver(site.url.replace("://", f"://me:{password}@"))
    assert "cret" not in str(raised.value)
