"""Empty environments outside the checkout, filled by real builds and installers."""

import json
import os
import shutil
import subprocess
import sys

from support.skills import REPOSITORY

# Taken before any test moves the home folder, where installers keep their settings and caches.
INSTALLER_VARIABLES = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "VIRTUAL_ENV")}
TOOLS = ("editables", "hatchling", "pip", "pytest", "setuptools")


def run(*command, cwd=None, variables=INSTALLER_VARIABLES, expect=0):
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=variables, capture_output=True, encoding="utf-8")
    assert done.returncode == expect, f"{command}\n{done.stdout}\n{done.stderr}"
    return done


def uv(*arguments):
    return run(sys.executable, "-m", "uv", *arguments)


class Environment:
    def __init__(self, root, requirements):
        self.root = root
        self._programs = root / "venv" / ("Scripts" if os.name == "nt" else "bin")
        self.python = self._programs / "python"
        uv("venv", "--python", sys.executable, root / "venv")
        # Compiled once here, since each test starts several processes.
        uv("pip", "install", "--python", self.python, "--compile-bytecode", *requirements, *TOOLS)

    def install(self, *arguments):
        uv("pip", "install", "--python", self.python, "--no-build-isolation", *arguments)

    def uninstall(self, *names):
        uv("pip", "uninstall", "--python", self.python, *names)

    def pip(self, *arguments):
        run(self.python, "-m", "pip", "--disable-pip-version-check", *arguments, cwd=self.root)

    def build(self, project):
        uv("build", "--wheel", "--python", self.python, "--no-build-isolation", project)
        return max((project / "dist").glob("*.whl"))

    def variables(self):
        """As after activating the environment, for a user whose home is empty."""
        home = dict.fromkeys(("HOME", "USERPROFILE", "XDG_CONFIG_HOME", "XDG_CACHE_HOME"), str(self.root / "home"))
        return INSTALLER_VARIABLES | home | {"PATH": f"{self._programs}{os.pathsep}{os.environ['PATH']}"}

    def run(self, program, *arguments, cwd=None, expect=0, **variables):
        variables = self.variables() | variables
        return run(self._programs / program, *arguments, cwd=cwd or self.root, variables=variables, expect=expect)

    def listing(self, command, *options):
        """The rows of a listing, by name."""
        return {row["name"]: row for row in json.loads(self.run("skillhost", command, "--json", *options).stdout)}


def commit(repository, *, variables=INSTALLER_VARIABLES, expect=0):
    """Commit all that is in the folder, which becomes a repository if it is none."""
    author = ("-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    run("git", "init", cwd=repository)
    run("git", "add", ".", cwd=repository)
    return run("git", *author, "commit", "-m", "Snapshot", cwd=repository, variables=variables, expect=expect)


def snapshot(repository, *plugins):
    """A repository of the working tree, so that what is not yet committed is tested too. Returns its URL."""
    for folder in ("skillhost", *plugins):
        shutil.copytree(REPOSITORY / folder, repository / folder)
    for file in ("pyproject.toml", "README.md", ".gitignore", ".pre-commit-hooks.yaml"):
        shutil.copy(REPOSITORY / file, repository)
    commit(repository)
    return repository.as_uri()
