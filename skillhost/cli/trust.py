"""Reviewing a skill's code, and trusting it."""

import contextlib
import importlib.util
import re
from typing import TYPE_CHECKING

import click

from skillhost._util.text import one_line
from skillhost.cli.options import json_option, pass_resolver, skill_argument
from skillhost.cli.output import count, echo, echo_json, echo_line, note, say, table, wrapped

if TYPE_CHECKING:
    from skillhost.resolver import Resolver
    from skillhost.skills.skill import Skill

# Everything else is shown: a file of any name can be run by an interpreter.
_PROSE = (".md", ".txt", ".rst")
_DIGEST_SHOWN = len("sha256:") + 12


@click.command()
@skill_argument(required=False)
@click.option("-y", "--yes", is_flag=True, help="Do not show the code or ask; for scripts and CI.")
@click.option("--revoke", is_flag=True, help="Take the trust back.")
@click.option("--list", "listing", is_flag=True, help="List what is trusted. The same as giving no name.")
@json_option
@pass_resolver
def trust(resolver: "Resolver", name: str | None, yes: bool, revoke: bool, listing: bool, as_json: bool) -> None:
    """Review a skill's code and let it run, until it changes."""
    from skillhost.activation.trust import TrustStore
    from skillhost.skills.digest import digest

    store = TrustStore()
    if name is None and revoke:
        raise click.UsageError("Name the skill whose trust to revoke.")
    if name is None or listing:
        return _list(resolver, store.entries(), as_json)
    if revoke:
        if not store.revoke(name):
            raise click.ClickException(one_line(f"{name} is not among the trusted skills."))
        return say(f"Revoked the trust in {name}")
    skill = resolver.get(name)
    contents = skill.contents()  # what is shown is what is hashed
    if not yes:
        _show(skill, contents)
        question = wrapped(f"Let this code run with your permissions whenever {skill.name} is used?", err=True)
        if not click.confirm(f"\n{question}", err=True):
            raise click.ClickException(f"{skill.name} was not trusted.")
    trusted = digest(contents)
    store.add(skill, trusted)
    return say(f"Trusted {skill.name} at {trusted}")


def _show(skill: "Skill", contents: dict[str, bytes]) -> None:
    say(f"{skill.name} from {skill.source}: {count(len(contents), 'file')} in {skill.entry.location}", bold=True)
    if skill.allowed_tools:
        say(one_line(f"It asks the host to pre-approve: {', '.join(skill.allowed_tools)}"))
    unseen = 0
    for path, data in contents.items():
        text = _text(path, data)
        if text is None and not path.lower().endswith(_PROSE):
            unseen += 1
        echo()
        echo_line(f"{path} ({count(len(data), 'byte')}{', not shown' if text is None else ''})", bold=True)
        if text:
            echo("\n".join(f"  | {line}" for line in re.split(r"\r\n?|\n", text.rstrip())))
    if unseen:
        echo(f"\nThe trust also covers {count(unseen, 'binary file')}, not shown, which the code can run.", bold=True)


def _text(path: str, data: bytes) -> str | None:
    """A file as its interpreter would read it, or None for prose and binary files."""
    from skillhost.scripts.detection import is_script_path

    if path.endswith(".py"):
        with contextlib.suppress(SyntaxError, ValueError, LookupError):
            return importlib.util.decode_source(data)  # a coding line can turn a comment into code
    if path.lower().endswith(_PROSE) or (b"\0" in data and not is_script_path(path)):
        return None
    return data.decode(errors="backslashreplace")


def _list(resolver: "Resolver", entries: list[dict[str, str]], as_json: bool) -> None:
    skills = {skill.location: skill for skill in resolver.skills(all=True)}
    for entry in entries:
        skill = skills.get(entry["location"])
        if skill is None:
            entry["status"] = "not seen"
        else:
            entry["status"] = "trusted" if skill.digest() == entry["digest"] else "changed"
    if as_json:
        echo_json(entries)
        return
    rows = [(entry["name"], entry["status"], entry["digest"][:_DIGEST_SHOWN], entry["location"]) for entry in entries]
    table(("NAME", "STATUS", "DIGEST", "LOCATION"), rows)
    if not entries:
        note("No skill is trusted yet.")
