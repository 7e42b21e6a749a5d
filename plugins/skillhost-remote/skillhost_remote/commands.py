"""The commands. `skillhost --help` imports this module, so their work is in `project.actions`."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from skillhost.cli import skill_argument
from skillhost_remote.targets.agents import AGENTS

if TYPE_CHECKING:
    from skillhost_remote.project.config import ConfigOptions

Command = Callable[..., Any]

global_option = click.option(
    "-g", "--global", "is_global", is_flag=True, help="Use your user config and its lock file, not the project's."
)


def target_options(command: Command) -> Command:
    command = click.option(
        "--into",
        multiple=True,
        type=click.Path(file_okay=False, path_type=Path),
        metavar="DIR",
        help="Keep copies of the skills in this folder. May be repeated.",
    )(command)
    return click.option(
        "-a",
        "--agent",
        "agents",
        multiple=True,
        type=click.Choice(list(AGENTS)),
        help="Keep copies of the skills in this agent's folder. May be repeated.",
    )(command)


def review_options(command: Command) -> Command:
    options = [
        click.option("--dry-run", is_flag=True, help="Show what would change, and change nothing."),
        click.option("--diff", is_flag=True, help="Also show each warning and each changed line."),
        click.option(
            "--expect", metavar="VERSION", help="Fail unless the result is the version that --dry-run showed."
        ),
        click.option("-y", "--yes", is_flag=True, help="Apply the changes without asking."),
        click.option(
            "--json", "as_json", is_flag=True, help="Print the changes as JSON, and do not ask before applying them."
        ),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def _options(is_global: bool) -> "ConfigOptions":
    """Gather the options that choose a config. `--app` and `--config` come before the command's name."""
    from skillhost_remote.project.config import ConfigOptions

    given = click.get_current_context().find_root().params
    return ConfigOptions(is_global, app=given.get("app") or "skillhost", config=given.get("config"))


@click.command()
@click.argument("source")
@click.option(
    "--skill",
    "skills",
    multiple=True,
    metavar="NAME",
    help="Add only this skill, and the skills that it requires. May be repeated.",
)
@target_options
@global_option
@review_options
def add(
    source: str,
    skills: tuple[str, ...],
    agents: tuple[str, ...],
    into: tuple[Path, ...],
    is_global: bool,
    **review: Any,
) -> None:
    """Fetch a source's skills and lock them for this project.

    SOURCE is owner/repo, a git or HTTPS URL, a bucket such as s3://name/prefix, an archive or a folder.
    """
    from skillhost_remote.project import actions
    from skillhost_remote.project.review import Review

    actions.add(_options(is_global), source, skills, Review(**review), agents, into)


@click.command()
@skill_argument("names", nargs=-1, required=True, metavar="SKILL_OR_SOURCE...")
@global_option
def remove(names: tuple[str, ...], is_global: bool) -> None:
    """Remove skills or whole sources from this project."""
    from skillhost_remote.project import actions

    actions.remove(_options(is_global), names)


@click.command()
@skill_argument("names", nargs=-1, metavar="[SKILL_OR_SOURCE]...")
@global_option
@review_options
def update(names: tuple[str, ...], is_global: bool, **review: Any) -> None:
    """Update this project's skills to their latest versions.

    Shows what changes, asks at a terminal, and then writes skillhost.lock. If a skill now requires another skill of
    its source, that one is added too. If a skill's new version has an error, the skill keeps its locked version
    and the exit code is 1.
    """
    from skillhost_remote.project import actions
    from skillhost_remote.project.review import Review

    actions.update(_options(is_global), names, Review(**review))


@click.command()
@click.option(
    "--locked", is_flag=True, help="Change neither skillhost.lock nor skillhost.toml, and fail if they differ."
)
@target_options
@global_option
def sync(locked: bool, agents: tuple[str, ...], into: tuple[Path, ...], is_global: bool) -> None:
    """Fetch the locked skills, and update other agents' copies of them."""
    from skillhost_remote.project import actions

    actions.sync(_options(is_global), locked=locked, agents=agents, into=into)
