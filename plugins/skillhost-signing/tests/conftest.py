import pytest

from support.keys import Keys
from support.skills import cli, tool_file, write_skill


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """An empty repository as the working folder, for a user whose home is empty."""
    for name in ("HOME", "USERPROFILE", "XDG_CONFIG_HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    (tmp_path / "project/.git").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path / "project"


@pytest.fixture
def acme(tmp_path):
    return Keys(tmp_path / "keys", "acme")


@pytest.fixture
def deploy(project, acme):
    """A project's skill with code, signed by acme."""
    files = {"tools/ship.py": tool_file("ship"), "scripts/check.py": "print('checked')\n", "notes.md": "a\nb\n"}
    folder = write_skill(project / ".agents/skills", "deploy", files=files)
    assert cli("sign", folder, "--key", acme.private).stdout == "Signed deploy\n"
    return folder
