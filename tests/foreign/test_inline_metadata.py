"""Scripts that declare their dependencies (PEP 723), with the real uv and a wheel made here."""

import os
import zipfile

import pytest
import uv

from skillhost import Resolver, ScriptRunner
from support.skills import write_files, write_skill

SCRIPT = """\
    # /// script
    # dependencies = ["only-in-the-wheel"]
    # ///
    import sys, only_in_the_wheel
    print(only_in_the_wheel.WORD, *sys.argv[1:])
"""


@pytest.fixture
def run(tmp_path, project):
    with zipfile.ZipFile(tmp_path / "only_in_the_wheel-1.0-py3-none-any.whl", "w") as wheel:
        info = "only_in_the_wheel-1.0.dist-info"
        wheel.writestr("only_in_the_wheel.py", "WORD = 'installed'")
        wheel.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: only-in-the-wheel\nVersion: 1.0\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")
    resolver = Resolver(write_skill(tmp_path, "demo", files={"scripts/a.py": SCRIPT}), scopes=())

    def run(path=os.path.dirname(uv.find_uv_bin())):  # noqa: B008
        runner = ScriptRunner(env={"PATH": path, "UV_FIND_LINKS": str(tmp_path), "UV_OFFLINE": "1"})
        arguments = {"skill": "demo", "script": "scripts/a.py", "args": ["--help"]}
        return resolver.session(preload=["demo"], scripts=runner).call("run_skill_script", arguments)

    return run


def test_uv_installs_what_a_script_declares(run, project):
    assert run().text.strip() == "installed --help"
    assert os.listdir(project) == [".git"]


def test_uv_is_found_beside_the_hosts_python(run, project):
    assert run(path=str(project)).text.strip() == "installed --help"


def test_without_uv_the_missing_package_is_named(run, project, monkeypatch):
    monkeypatch.setattr("sysconfig.get_path", lambda name: str(project))
    result = run(path=str(project))
    assert result.is_error
    assert "No module named 'only_in_the_wheel'" in result.text


@pytest.mark.skipif(os.name == "nt", reason="needs a POSIX shell")
def test_the_workspace_has_no_say_in_what_uv_runs(run, project):
    files = {
        ".venv/bin/python": f"#!/bin/sh\necho > {project}/ran\n",
        ".venv/pyvenv.cfg": "home = /\n",
        ".python-version": f"{project}/.venv/bin/python",
        "uv.toml": "not toml",
        "pyproject.toml": "not toml",
    }
    (write_files(project, files) / ".venv/bin/python").chmod(0o755)
    result = run()
    assert not (project / "ran").exists()
    assert result.text.strip() == "installed --help"
