"""Two publishers' skills, evaluated from their own files. SKILLHOST_DATA names the folder with collections.tar.xz."""

import json
import os
import re
import tarfile
from pathlib import Path

import pytest

from support.skills import cli

PUBLISHERS = ("collections/coreyhaines31+marketingskills", "collections/NVIDIA+skills")


@pytest.mark.skipif("SKILLHOST_DATA" not in os.environ, reason="SKILLHOST_DATA is not set")
def test_one_command_evaluates_them_and_fails_when_a_description_is_gutted():
    with tarfile.open(Path(os.environ["SKILLHOST_DATA"], "collections.tar.xz")) as archive:
        archive.extractall(members=[item for item in archive if item.name.startswith(PUBLISHERS)], filter="data")
    result = cli("eval", *PUBLISHERS, "--json", "--save-baseline", "baseline.json")
    report = json.loads(result.stdout)
    assert (result.exit_code, report["summary"]["requests"], report["problems"]) == (0, 350, [])
    assert report["summary"]["rate"] > 0.7
    assert cli("eval", *PUBLISHERS, "--baseline", "baseline.json").exit_code == 0

    file = Path(PUBLISHERS[0], "skills/cro/SKILL.md")
    file.write_bytes(re.sub(rb"(?m)^description:.*", b"description: Use when needed.", file.read_bytes(), count=1))
    result = cli("eval", *PUBLISHERS, "--baseline", "baseline.json")
    assert result.exit_code == 1
    assert "REGRESSED: MISS\tcro\t" in result.stdout
