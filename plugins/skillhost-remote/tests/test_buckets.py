import contextlib
import json
import os
import subprocess
import sys
import time

import pytest

from skillhost import Resolver, SourceError
from support.skills import cli, codes, names

from .servers import cut, library, skill, stall, status, zipped

REPLICA = """
import json, sys
from skillhost import Resolver

resolver = Resolver(sys.argv[1], scopes=())
print(json.dumps([skill.name for skill in resolver.skills()]), flush=True)
for _ in sys.stdin:
    changes = resolver.refresh()
    print(json.dumps([changes.added, changes.changed, changes.removed]), flush=True)
"""


@pytest.mark.parametrize("caches", [3, 1])
def test_three_processes_follow_one_bucket(bucket, tmp_path, caches):
    def alpha(notes):
        return {"alpha": skill("alpha", files={"notes.md": notes, "large.bin": bytes(100_000)})}

    def refresh():
        for replica in replicas:
            print(file=replica.stdin, flush=True)
        return answers()

    def answers():
        return [json.loads(replica.stdout.readline()) for replica in replicas]

    command = [sys.executable, "-c", REPLICA, bucket.publish(library("beta") | alpha("old"))]
    with contextlib.ExitStack() as stack:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        homes = [{"XDG_CACHE_HOME": str(tmp_path / str(number % caches))} for number in range(3)]
        replicas = [stack.enter_context(subprocess.Popen(command, env=os.environ | home, **pipes)) for home in homes]
        assert answers() == [["alpha", "beta"]] * 3
        bucket.downloads()
        assert (refresh(), bucket.downloads()) == ([[[], [], []]] * 3, [])
        bucket.publish(library("beta", "gamma") | alpha("old"))
        assert (refresh(), bucket.downloads()) == ([[["gamma"], [], []]] * 3, ["gamma/SKILL.md"] * caches)
        bucket.publish(library("gamma") | alpha("new"))
        assert (refresh(), bucket.downloads()) == ([[[], ["alpha"], ["beta"]]] * 3, ["alpha/notes.md"] * caches)


def test_the_last_skill_can_be_withdrawn(bucket):
    resolver = Resolver(bucket.publish(library("alpha")), scopes=())
    bucket.publish({})
    assert (resolver.refresh().removed, codes(resolver)) == (["alpha"], [])


def test_mistakes_are_named(bucket, monkeypatch):
    url = bucket.publish(library("alpha"))
    for wrong in (f"{url}-typo", "s3://no-such-bucket/library"):
        with pytest.raises(SourceError, match=r"no such bucket|does not exist"):
            Resolver(wrong)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(SourceError, match="PermissionError"):
        Resolver(url)


def test_one_skill_and_one_archive(bucket):
    bucket.publish(library("alpha", "alpha-two"))
    bucket.system.pipe_file(f"{bucket.name}/library/beta.skill", zipped(skill("beta")))
    resolver = Resolver(f"{bucket.url}/alpha/", f"{bucket.url}/beta.skill", scopes=())
    assert (names(resolver.skills()), codes(resolver)) == (["alpha", "beta"], [])
    assert bucket.downloads() == ["alpha/SKILL.md", "beta.skill"]
    assert (bool(resolver.refresh()), bucket.downloads()) == (False, [])


def test_a_cut_connection_and_a_request_to_slow_down(bucket):
    url = bucket.publish(library(alpha="text"))
    times = []

    def busy(request):
        times.append(time.monotonic())
        status(503, Retry_After=1)(request)

    def broken(request):
        times.append(time.monotonic())
        cut(skill("alpha", "text")["SKILL.md"])(request)

    bucket.gateway.once[f"/{bucket.name}/library/alpha/SKILL.md"] = [busy, broken]
    assert Resolver(url).get("alpha").body.strip() == "text"
    assert times[1] - times[0] >= 1


def test_a_silent_store_leaves_the_cache_in_service(bucket, monkeypatch):
    Resolver(bucket.publish(library("alpha")))
    bucket.gateway.otherwise = stall()
    monkeypatch.setenv("SKILLHOST_TIMEOUT", "0.3")
    resolver = Resolver(bucket.url, scopes=())
    assert (names(resolver.skills()), codes(resolver)) == (["alpha"], ["source-stale"])


def test_a_locked_bucket_that_has_moved_on(bucket, tmp_path, monkeypatch):
    assert cli("add", bucket.publish(library("alpha", "beta"))).exit_code == 0
    bucket.publish(library("alpha", beta="Changed."))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert "for beta does not match the digest" in cli("sync").stderr
    assert "can no longer be fetched" in cli("update").stderr
    assert Resolver(scopes="project").get("beta").body.strip() == "Changed."


def test_a_missing_driver_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "gcsfs", None)
    with pytest.raises(SourceError, match=r"skillhost-remote\[gcs\]"):
        Resolver("gs://bucket/library")
