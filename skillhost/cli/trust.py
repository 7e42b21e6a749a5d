"""Reviewing skills, and trusting their code."""

import contextlib
import importlib.util
import re
from typing import TYPE_CHECKING

import click

from skillhost._util.text import one_line
from skillhost.cli.options import json_option, pass_resolver, skill_argument
from skillhost.cli.output import count, echo, echo_json, echo_line, first_few, note, prose, say, table
from skillhost.cli.progress_line import progress

if TYPE_CHECKING:
    from skillhost.activation.trust import TrustStore
    from skillhost.resolver import Resolver
    from skillhost.skills.skill import Skill

# Files with any other suffix are shown, since a file of any name can be run by an interpreter.
_PROSE = (".md", ".txt", ".rst")
_DIGEST_SHOWN = len("sha256:") + 12


@click.command()
@skill_argument("names", nargs=-1, metavar="[NAME]...")
@click.option("-y", "--yes", is_flag=True, help="Trust them without showing them or asking.")
@click.option("--revoke", is_flag=True, help="Stop trusting the named skills.")
@click.option(
    "--list", "listing", is_flag=True, help="List the trusted skills. This is the default if no NAME is given."
)
@json_option
@pass_resolver
def trust(resolver: "Resolver", names: tuple[str, ...], yes: bool, revoke: bool, listing: bool, as_json: bool) -> None:
    """Review skills and allow their code to run.

    It shows each skill's files and asks you. Trust covers that exact content, so an edited skill needs it again.
    """
    from skillhost.activation.trust import TrustStore

    store = TrustStore()
    if revoke and not names:
        raise click.UsageError("Name the skill whose trust to revoke.")
    if listing or not names:
        _list(resolver, store.entries(), as_json)
    elif revoke:
        _revoke(store, names)
    else:
        # Every name is looked up first, so that a mistyped one does not come to light after a long review.
        skills = {skill.key: skill for skill in map(resolver.get, names)}
        declined = [skill.name for skill in skills.values() if not _review(store, skill, ask=not yes)]
        if declined:
            raise click.ClickException(f"{first_few(declined)} {'was' if len(declined) == 1 else 'were'} not trusted.")


def _revoke(store: "TrustStore", names: tuple[str, ...]) -> None:
    unknown = []
    for name in dict.fromkeys(names):
        if store.revoke(name):
            say(f"Revoked the trust in {name}")
        else:
            unknown.append(name)
    if unknown:
        verb = "is" if len(unknown) == 1 else "are"
        raise click.ClickException(f"{first_few(unknown)} {verb} not among the trusted skills.")


def _review(store: "TrustStore", skill: "Skill", *, ask: bool) -> bool:
    """Show a skill, ask the user, and store their trust. Returns whether they gave it."""
    from skillhost.skills.digest import digest

    contents = skill.contents()  # what is shown is what is hashed
    if ask:
        _show(skill, contents)
        question = prose(f"Let this code run with your permissions whenever {skill.name} is used?", err=True)
        if not click.confirm(f"\n{question}", err=True):
            return False
    trusted = digest(contents)
    store.add(skill, trusted)
    say(f"Trusted {skill.name} at {trusted}")
    return True


def _show(skill: "Skill", contents: dict[str, bytes]) -> None:
    say(f"{skill.name} from {skill.source}: {count(len(contents), 'file')} in {skill.entry.location}", bold=True)
    if skill.allowed_tools:
        say(one_line(f"It asks the host to pre-approve: {', '.join(skill.allowed_tools)}"))
    manifest = skill.entry.manifest
    shared = set(skill.outside_files())
    unseen = 0
    for path in sorted(contents, key=lambda path: (path != manifest, path in shared, path)):
        # A reviewer who opens the skill's folder would not come upon a shared file.
        is_plain_prose = path.lower().endswith(_PROSE) and path != manifest and path not in shared
        text = None if is_plain_prose else _text(path, contents[path])
        remarks = [count(len(contents[path]), "byte"), *(["shared"] if path in shared else [])]
        if text is None:
            remarks.append("not shown")
            unseen += not is_plain_prose
        echo()
        echo_line(f"{path} ({', '.join(remarks)})", bold=True)
        if text:
            echo("\n".join(f"  | {line}" for line in re.split(r"\r\n?|\n", text.rstrip())))
    if unseen:
        echo(f"\nThe trust also covers {count(unseen, 'binary file')}, not shown, which the code can run.", bold=True)


def _text(path: str, data: bytes) -> str | None:
    """A file as its interpreter would read it, or None for a binary one."""
    from skillhost.scripts.detection import is_script_path

    if path.endswith(".py"):
        with contextlib.suppress(SyntaxError, ValueError, LookupError):
            return importlib.util.decode_source(data)  # a coding line can turn a comment into code
    if b"\0" in data and not (is_script_path(path) or path.lower().endswith(_PROSE)):
        return None
    return data.decode(errors="backslashreplace")


def _list(resolver: "Resolver", entries: list[dict[str, str]], as_json: bool) -> None:
    skills = {skill.location: skill for skill in resolver.skills(all=True)}
    with progress("Checking trusted skills", total=len(entries)) as checking:
        for entry in entries:
            skill = skills.get(entry["location"])
            entry["status"] = _status(skill, entry["digest"]) if skill else "not seen"
            checking.advance()
    if as_json:
        echo_json(entries)
        return
    rows = [(entry["name"], entry["status"], entry["digest"][:_DIGEST_SHOWN], entry["location"]) for entry in entries]
    table(("NAME", "STATUS", "DIGEST", "LOCATION"), rows)
    if not entries:
        note("No skill is trusted yet.")


def _status(skill: "Skill", trusted_digest: str) -> str:
    if skill.digest() == trusted_digest:
        return "trusted"
    return "own files only" if skill.digest(shared=False) == trusted_digest else "changed"
