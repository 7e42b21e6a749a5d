"""The manual's pages on plugins and packs run, and cover every hook."""

import inspect
import os
import subprocess
import sys

import pytest

from skillhost.hooks import specs as hookspecs
from skillhost.testing import SourceContract
from support.distributions import site as site
from support.docs import blocks, run_page
from support.skills import REPOSITORY, skill_text, write_skill

PAGE = "docs/plugins.md"
HOOKS = [name for name in vars(hookspecs) if name.startswith("skillhost_")]


@pytest.fixture
def tutorial(site, project):
    """The page's first example, installed as the page says."""
    [command] = [block for block in blocks(PAGE) if "@click.command" in block]
    files = {"acme_db/__init__.py": blocks(PAGE)[0], "acme_db/commands.py": command}
    site.install(
        "acme-db", files, "[skillhost]\nacme-db = acme_db\n[skillhost.commands]\nowners = acme_db.commands:owners"
    )


@pytest.mark.parametrize("hook", HOOKS)
def test_each_hook_has_a_section_and_an_example(hook):
    text = (REPOSITORY / PAGE).read_text(encoding="utf-8")
    parameters = ", ".join(inspect.signature(getattr(hookspecs, hook)).parameters)
    assert f"### `{hook}({parameters})`" in text
    assert any(f"def {hook}(" in block for block in blocks(PAGE))
    assert all(f"`{record.__name__}`" in text for record in hookspecs.YIELDS[hook])


@pytest.mark.parametrize("hook", [hook for hook in HOOKS if hook != "skillhost_sources"])
def test_each_hooks_example_runs_alone(hook):
    [example] = [block for block in blocks(PAGE) if f"def {hook}(self)" in block]
    assert "\nassert " in example
    exec(compile(example, str(REPOSITORY / PAGE), "exec"), {"__name__": "example"})


def test_the_examples_run_and_the_database_keeps_the_contract(tutorial, tmp_path):
    suite = run_page(PAGE)["TestDatabase"]()
    for name in filter(lambda name: name.startswith("test_"), vars(SourceContract)):
        getattr(suite, name)(type(suite).publish.__wrapped__(suite, tmp_path))


def test_the_example_command(tutorial, site, project):
    write_skill(project, "one", extra="metadata:\n  owner: sales\n")
    command = [sys.executable, "-m", "skillhost", "owners", "--scope", "none", "-s", "one"]
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": str(site.folder)}, capture_output=True, text=True)
    assert done.stdout == "one\tsales\n", done.stderr


def test_the_packs_page(site, capsys):
    site.install("web", {"web/.agents/skills/using/SKILL.md": skill_text("using")})
    run_page("docs/packs.md")
    assert "using web 1.0" in capsys.readouterr().out
