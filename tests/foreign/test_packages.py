"""Packages for scripts, with the real uv and with distributions made here."""

import asyncio
import io
import tarfile
import zipfile

import pytest

from skillhost import Resolver, Runner, ScriptRunner
from skillhost.scripts.modules import missing_modules
from support.skills import write_skill

USES = "import alpha, yaml; print(alpha.VERSION)"


@pytest.fixture
def index(tmp_path, monkeypatch):
    index = tmp_path / "index"
    index.mkdir()
    for name, version in [("alpha", "1.0"), ("alpha", "2.0"), ("beta", "1.0")]:
        with zipfile.ZipFile(index / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
            info = f"{name}-{version}.dist-info"
            wheel.writestr(f"{name}.py", f"VERSION = {version!r}")
            wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            wheel.writestr(f"{info}/RECORD", "")
    monkeypatch.setenv("UV_FIND_LINKS", str(index))
    monkeypatch.setenv("UV_OFFLINE", "1")
    return index


@pytest.fixture
def start(tmp_path, index):
    def start(files, *, trusted=True, **options):
        folder = write_skill(tmp_path, "demo", files={"scripts/a.py": USES} | files)
        runner = ScriptRunner(**options)
        if trusted:
            return Resolver(folder, scopes=()).session(preload=["demo"], scripts=runner)
        as_if_confined = Runner(name="test", run=runner.run, confines=True)
        return Resolver(scopes=()).view(add=[folder]).session(preload=["demo"], scripts=as_if_confined)

    return start


def request(script="scripts/a.py"):
    return "run_skill_script", {"skill": "demo", "script": script}


@pytest.mark.parametrize(
    "files",
    [
        {"requirements.txt": "# pinned\nalpha==1.0"},
        {"requirements.txt": "alpha==1.0\r\n".encode("utf-16")},
        {"scripts/requirements.txt": "-r ../base.txt", "base.txt": "alpha<2"},
        {"pyproject.toml": '[project]\nname = "demo"\ndependencies = ["alpha==1.0"]'},
    ],
)
def test_a_skills_own_list_is_installed_over_the_hosts_packages(start, files):
    assert start(files).call(*request()).text.strip() == "1.0"


def test_the_hosts_packages_join_those_of_inline_metadata(start):
    script = '# /// script\n# dependencies = ["beta"]\n# ///\nimport alpha, beta; print(alpha.VERSION)'
    assert start({"scripts/a.py": script}, packages=["alpha"]).call(*request()).text.strip() == "2.0"


def test_a_shell_script_gets_that_python(start):
    session = start({"scripts/a.sh": 'python3 "$SKILL_DIR/scripts/a.py"'}, packages="alpha")
    assert session.call(*request("scripts/a.sh")).text.strip() == "2.0"


def test_one_environment_serves_runs_at_once_and_later_ones_until_the_list_changes(start, index, home):
    session = start({"requirements.txt": "alpha==1.0"})

    async def together():
        return await asyncio.gather(*(session.acall(*request()) for _ in range(5)))

    assert {result.text.strip() for result in asyncio.run(together())} == {"1.0"}
    assert len(list(home.rglob("environments/*/pyvenv.cfg"))) == 1
    (index / "alpha-1.0-py3-none-any.whl").unlink()
    assert session.call(*request()).text.strip() == "1.0"
    assert start({"requirements.txt": "alpha==2.0"}).call(*request()).text.strip() == "2.0"


def test_nothing_is_installed_that_the_host_has_or_that_only_an_import_names(start, home):
    result = start({"requirements.txt": "pyyaml>=6\ncolorama; os_name == 'none'"}).call(*request())
    assert "module alpha is missing" in result.text
    assert not list(home.rglob("environments"))


def test_a_failed_install_is_told_only_to_a_script_that_then_fails(start):
    session = start({"requirements.txt": "not-in-the-index", "scripts/plain.py": "print('ran')"})
    assert session.call(*request("scripts/plain.py")).text.strip() == "ran"
    result = session.call(*request())
    assert result.is_error and "could not be installed" in result.text and "not-in-the-index" in result.text


def test_a_slow_failure_is_not_repeated_at_once(start, index, monkeypatch):
    monkeypatch.setattr("skillhost.scripts.environments._SLOW_FAILURE_SECONDS", 0)
    wheel = index / "alpha-1.0-py3-none-any.whl"
    away = wheel.rename(index / "away")
    session = start({"requirements.txt": "alpha==1.0"})
    assert "could not be installed" in session.call(*request()).text
    away.rename(wheel)
    assert "could not be installed" in session.call(*request()).text
    monkeypatch.setattr("skillhost.scripts.environments._PAUSE_SECONDS", 0)
    assert session.call(*request()).text.strip() == "1.0"


def test_an_untrusted_skill_gets_only_the_hosts_packages(start):
    inline = f'# /// script\n# dependencies = ["alpha"]\n# ///\n{USES}'
    files = {"requirements.txt": "alpha==1.0", "scripts/inline.py": inline}
    for script in ("scripts/a.py", "scripts/inline.py"):
        assert "untrusted skill declares is not installed" in start(files, trusted=False).call(*request(script)).text
        assert start(files, trusted=False, packages=["alpha"]).call(*request(script)).text.strip() == "2.0"


def test_no_build_step_runs_for_an_untrusted_skill(start, index, tmp_path):
    files = {
        "pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]',
        "backend.py": f"open({str(tmp_path / 'built')!r}, 'w')",
    }
    with tarfile.open(index / "gamma-1.0.tar.gz", "w:gz") as source:
        for name, text in files.items():
            member = tarfile.TarInfo(f"gamma-1.0/{name}")
            member.size = len(text)
            source.addfile(member, io.BytesIO(text.encode()))
    assert "could not be installed" in start({}, trusted=False, packages=["gamma"]).call(*request()).text
    assert not (tmp_path / "built").exists()
    start({}, packages=["gamma"]).call(*request())
    assert (tmp_path / "built").exists()


def test_a_module_that_the_declared_packages_lack_is_found_once_they_are_installed(start, tmp_path):
    session = start({"requirements.txt": "beta"})
    skill = Resolver(tmp_path / "demo", scopes=()).get("demo")
    assert missing_modules(skill) == []
    assert [module.name for module in missing_modules(skill, trusted=False)] == ["alpha"]
    session.call(*request())
    assert [module.name for module in missing_modules(skill)] == ["alpha"]
