"""`skillhost sign`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

from skillhost import Resolver, Skill, write_atomically
from skillhost.cli import echo_line, note, progress
from skillhost_signing.signature_file import SIGNATURE

if TYPE_CHECKING:
    from skillhost_signing.library import Signer

_PASSWORD_VARIABLE = "SKILLHOST_KEY_PASSWORD"
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path), metavar="PATH...")
@click.option("--key", required=True, type=_FILE, help="Your elliptic-curve private key, in PEM format.")
@click.option("--certificate", type=_FILE, help="The key's certificate, if users know you by a root certificate.")
@click.option("--chain", multiple=True, type=_FILE, help="An intermediate certificate. May be repeated.")
def sign(paths: tuple[Path, ...], key: Path, certificate: Path | None, chain: tuple[Path, ...]) -> None:
    """Sign skills, so that whoever names you as a publisher trusts them.

    Each PATH is a skill, or a folder of skills. Each skill gets a file skill.oms.sig.
    """
    if chain and not certificate:
        raise click.UsageError("--chain goes with --certificate.")
    skills = _skills_in(paths)
    real_key = key.resolve()
    for skill in skills:
        if real_key.is_relative_to(_folder(skill)):
            raise click.ClickException(f"{key} lies inside {skill.name}, and would be published with it. Move it out.")
        if (_folder(skill) / skill.entry.manifest).is_symlink():
            raise click.ClickException(f"{skill.location} is a link. Sign the folder that holds the file itself.")
    signer = _signer(key, certificate, chain)
    # A skill's signature is one of the files of any skill around it, so the inner one goes first.
    innermost_first = sorted(skills, key=lambda skill: (-len(_folder(skill).parts), skill.name))
    with progress("Signing skills", len(skills)) as signing:
        for skill in innermost_first:
            _sign_skill(signer, skill)
            signing.advance()


def _sign_skill(signer: "Signer", skill: Skill) -> None:
    signature = signer.sign(_folder(skill).name, skill.contents(shared=False))
    file = _folder(skill) / SIGNATURE
    if file.is_symlink():
        file.unlink()  # writing through it would replace some other file
    write_atomically(file, signature, durable=False)
    echo_line(f"Signed {skill.name}")
    _note_gaps(skill)


def _skills_in(paths: tuple[Path, ...]) -> list[Skill]:
    """Find the skills. If one has an error, none is signed, so that none is published unsigned by accident."""
    with progress("Reading skills"), Resolver(*paths, scopes=()) as resolver:
        skills = resolver.skills(all=True)
        errors = [problem for problem in resolver.diagnostics if problem.severity == "error"]
    for error in errors:
        echo_line(str(error), err=True)
    if errors:
        raise click.ClickException("Nothing was signed.")
    if not skills:
        raise click.ClickException(f"There is no skill in {', '.join(map(str, paths))}.")
    return skills


def _folder(skill: Skill) -> Path:
    if skill.path is None or skill.remote:
        raise click.ClickException(f"{skill.name} is not in a folder. Unpack it, and sign that.")
    return skill.path


def _signer(key: Path, certificate: Path | None, chain: tuple[Path, ...]) -> "Signer":
    from skillhost_signing.library import Signer

    password = None
    if b"ENCRYPTED" in key.read_bytes():
        if certificate:
            raise click.ClickException("The signing library takes an encrypted key only without --certificate.")
        password = os.environ.get(_PASSWORD_VARIABLE) or click.prompt(f"Password of {key}", hide_input=True, err=True)
    try:
        return Signer(key, password, certificate, chain)
    except ValueError as error:
        cause = str(error) if str(error).endswith((".", "?")) else f"{error}."
        raise click.ClickException(f"Cannot sign with {key}: {cause}") from None


def _note_gaps(skill: Skill) -> None:
    """Say what the signature does not cover, and what it covers that may not be published."""
    if shared := skill.outside_files():
        note(
            f"  Files outside its folder, such as {shared[0]}, are not signed, and will not run on the signature."
            " To cover them, sign what skillhost export --folders writes."
        )
    if dependencies := sorted({*skill.entry.all_files()} - {*skill.entry.files()}):
        note(f"  It covers dependency or cache folders, as with {dependencies[0]}. A copy without them will fail.")
