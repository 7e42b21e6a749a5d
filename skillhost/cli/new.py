"""`skillhost new`: a working skill, pack or plugin to start from."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from skillhost.cli.group import COMMANDS
from skillhost.cli.output import Failure, echo_line, note
from skillhost.cli.progress_line import progress

if TYPE_CHECKING:
    from skillhost.authoring.scaffolds import Plan

PLUGIN_KINDS = {
    "source": "Skills from somewhere new, such as a database.",
    "validator": "A rule that flags or refuses skills.",
    "verifier": "Another way to trust a skill's exact content.",
    "tool-loader": "Tools made from a skill's files.",
    "renderer": "A change to a skill's text as it is loaded.",
    "ranker": "Another order for the results of a search.",
    "script-runner": "Another way to run a skill's scripts.",
    "pin-policy": "A choice of the skills that survive a compaction.",
    "observer": "A listener for audit logs and metrics.",
    "command": "A further skillhost command.",
}
# click does not rewrap a paragraph that starts with \b.
_KINDS_HELP = "\b\nKinds:\n" + "\n".join(f"  {kind:15}{summary}" for kind, summary in PLUGIN_KINDS.items())


def _checked(ctx: click.Context, _: click.Parameter, name: str) -> str:
    from skillhost.authoring.scaffolds.names import objection_to

    if cause := objection_to(name, ctx.command.name or ""):
        raise Failure(cause, exit_code=2)
    return name


_name = click.argument("name", callback=_checked)
_parent = click.option(
    "--in",
    "parent",
    type=click.Path(file_okay=False, path_type=Path),
    default=".",
    help="Create it in this folder instead of the working one.",
)


@click.group()
def new() -> None:
    """Create a skill, a pack or a plugin in a new folder."""


@new.command()
@_name
@_parent
@click.option("--no-tools", is_flag=True, help="Leave out the example tool and its test.")
def skill(name: str, parent: Path, no_tools: bool) -> None:
    """Create a skill with a reference file, a tool and a test."""
    from skillhost.authoring import scaffolds

    _write(scaffolds.skill(name, tools=not no_tools), parent / name, "Edit its SKILL.md, then run skillhost check.")


@new.command()
@_name
@_parent
@click.option(
    "--from",
    "source",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Copy the skills in this folder instead of writing an example.",
)
def pack(name: str, parent: Path, source: Path | None) -> None:
    """Create a Python package of skills. Installing it registers them."""
    from skillhost.authoring import scaffolds

    with progress("Reading skills"):
        existing = scaffolds.existing_skills(source) if source else None
    plan = scaffolds.pack(name, existing.plan if existing else None)
    _write(plan, parent / name, "Its README.md says how to install, test and check it.")
    for sentence in existing.left_out if existing else ():
        note(sentence)


@new.command(epilog=_KINDS_HELP)
@_name
@_parent
@click.option(
    "--hook", required=True, type=click.Choice(list(PLUGIN_KINDS)), metavar="KIND", help="What the plugin provides."
)
def plugin(name: str, parent: Path, hook: str) -> None:
    """Create a plugin with one working hook or command, and its tests."""
    from skillhost.authoring import scaffolds

    if hook == "command" and name in COMMANDS:
        raise Failure(f"skillhost has a command {name} already. Choose another name.", exit_code=2)
    _write(scaffolds.plugin(name, hook), parent / name, "Its README.md says how to install and test it.")


def _write(plan: "Plan", folder: Path, advice: str) -> None:
    from skillhost.authoring import scaffolds

    try:
        with progress("Writing files"):
            scaffolds.write(plan, folder)
    except FileExistsError as error:
        raise click.ClickException(f"{error.filename} already exists. Nothing was written.") from None
    echo_line(str(folder))
    note(advice)
