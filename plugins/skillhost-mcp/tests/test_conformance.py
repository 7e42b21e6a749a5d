"""The protocol's own checks of the Skills extension, which need Node 22 or later."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from skillhost_mcp import create_app

from skillhost import Resolver
from support.skills import write_skill

PACKAGE = "@modelcontextprotocol/conformance@0.2.0-alpha.12"


@pytest.fixture(scope="module")
def checker(program, tmp_path_factory):
    folder = tmp_path_factory.mktemp("conformance")
    quiet = ["--no-audit", "--no-fund", "--no-update-notifier", "--ignore-scripts"]
    subprocess.run([program("npm"), "install", "--prefix", folder, *quiet, PACKAGE], check=True, timeout=300)
    return [program("node"), folder / "node_modules/@modelcontextprotocol/conformance/dist/index.js"]


@pytest.fixture
def passes(checker, tmp_path):
    def passes(*arguments):
        results = tmp_path / "results"
        run = subprocess.run([*checker, *arguments, "-o", results], capture_output=True, text=True, timeout=120)
        checks = [check for file in results.rglob("checks.json") for check in json.loads(file.read_bytes())]
        assert run.returncode == 0, run.stdout + run.stderr
        assert [check for check in checks if check["status"] not in ("SUCCESS", "INFO")] == []
        return any(check["status"] == "SUCCESS" for check in checks)

    return passes


@pytest.mark.parametrize("scenario", ["enumeration", "manifest", "directory"])
def test_server(passes, skills, host, scenario):
    write_skill(skills, "first", files={"references/deep/er.md": "Deep.", "references/near.md": "Near."})
    url = host(create_app(Resolver(skills, scopes=()))) + "/mcp"
    assert passes("server", "--url", url, "--scenario", f"sep-2640-skills-{scenario}")


@pytest.mark.parametrize("scenario", ["no-prefetch", "verify-digest", "verify-size", "verify-frontmatter"])
def test_client(passes, scenario):
    command = f"{sys.executable} {Path(__file__).with_name('conformance_client.py')}"
    assert passes("client", "--command", command, "--scenario", f"sep-2640-client-{scenario}")
