"""The commands. `skillhost --help` imports this module, so their work is in `actions`."""

from pathlib import Path

import click

from skillhost.cli import json_option, skill_argument


@click.command()
@click.argument("source")
@click.option("--skill", "skills", multiple=True, metavar="NAME", help="Take only this skill. May be repeated.")
def add(source: str, skills: tuple[str, ...]) -> None:
    """Fetch a source's skills and lock them for this project.

    SOURCE is owner/repo, a git or HTTPS URL, a bucket such as s3://name/prefix, an archive or a folder.
    """
    from skillhost_remote import actions

    actions.add(source, skills)


@click.command()
@skill_argument("names", nargs=-1, required=True, metavar="SKILL_OR_SOURCE...")
def remove(names: tuple[str, ...]) -> None:
    """Take skills or whole sources out of this project."""
    from skillhost_remote import actions

    actions.remove(names)


@click.command()
@skill_argument("names", nargs=-1, metavar="[SKILL_OR_SOURCE]...")
@click.option("--dry-run", is_flag=True, help="Show the changes, but leave the lock as it is.")
@json_option
def update(names: tuple[str, ...], dry_run: bool, as_json: bool) -> None:
    """Lock the latest versions, and show what changed."""
    from skillhost_remote import actions

    actions.update(names, dry_run=dry_run, as_json=as_json)


@click.command()
@click.option("--locked", is_flag=True, help="Fail if skillhost.lock does not match skillhost.toml.")
@click.option(
    "--into",
    multiple=True,
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Also copy the skills into this folder, such as .claude/skills. May be repeated.",
)
def sync(locked: bool, into: tuple[Path, ...]) -> None:
    """Fetch exactly the skills that are locked."""
    from skillhost_remote import actions

    actions.sync(locked=locked, into=into)
