"""Empty environments outside the checkout, filled by real builds and installers."""

import pytest

from support.environments import Environment, snapshot, uv
from support.skills import REPOSITORY

OURS = ("", "plugins/skillhost-starter-skills", "plugins/skillhost-lint")


@pytest.fixture(scope="session")
def from_wheels(tmp_path_factory):
    root = tmp_path_factory.mktemp("wheels")
    for project in OURS:
        uv("build", "--wheel", "--out-dir", root / "dist", REPOSITORY / project)
    return Environment(root, (root / "dist").glob("*.whl"))


@pytest.fixture(scope="session")
def from_git(tmp_path_factory):
    root, repository = tmp_path_factory.mktemp("git"), tmp_path_factory.mktemp("repository")
    url = f"git+{snapshot(repository, *OURS[1:])}"
    return Environment(root, [f"{url}#subdirectory={project}" if project else url for project in OURS])


@pytest.fixture(params=["from_wheels", "from_git"])
def either(request):
    return request.getfixturevalue(request.param)
