"""The library-wide checks, "no match" and SARIF on the repositories in collections.tar.xz."""

import collections
import json
import os
import tarfile
from pathlib import Path

import jsonschema
import pytest

import skillhost
from support.skills import cli

LIBRARY_CODES = ("vague-description", "similar-description", "missing-skill")


@pytest.fixture(scope="module")
def repositories(tmp_path_factory):
    folder = tmp_path_factory.mktemp("collections")
    with tarfile.open(Path(os.environ["SKILLHOST_DATA"], "collections.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return {path.name: path for path in (folder / "collections").iterdir() if path.is_dir()}


def test_alarms_are_rare(repositories):
    alarms = collections.Counter(
        (name, found.code)
        for name, folder in repositories.items()
        for found in skillhost.check(folder)
        if found.code in LIBRARY_CODES
    )
    # The archive has twelve of NVIDIA's skills, without the others that they link to.
    assert alarms == {("NVIDIA+skills", "missing-skill"): 15, ("googleworkspace+cli", "similar-description"): 4}


def test_no_marketing_skill_fits_a_stack_trace(repositories):
    marketing = repositories["coreyhaines31+marketingskills"]
    trace = 'Exception in thread "main" java.lang.NullPointerException at com.example.App.process(App.java:42)'
    assert cli("resolve", trace, "-s", marketing).exit_code == 1
    assert cli("resolve", "Why is my site not ranking in Google?", "-s", marketing).stdout.startswith("seo-audit")


def test_sarif_is_valid(repositories):
    schema = Path(os.environ["SKILLHOST_DATA"], "sarif-schema-2.1.0.json")
    if not schema.exists():
        pytest.skip("SKILLHOST_DATA lacks OASIS's sarif-schema-2.1.0.json")
    log = json.loads(cli("check", "--sarif", "--strict", *repositories.values()).stdout)
    assert {found["level"] for found in log["runs"][0]["results"]} == {"error", "warning", "note"}
    jsonschema.validate(log, json.loads(schema.read_bytes()))
