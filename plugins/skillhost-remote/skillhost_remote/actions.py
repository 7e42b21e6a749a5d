"""What add, remove, update and sync do. Each saves only once everything that it needs is in the cache."""

import contextlib
import os
import re
from collections.abc import Sequence
from pathlib import Path

import attrs
import click

from skillhost import MissingSourceError, SourceError
from skillhost.cli import echo_json, echo_line, note
from skillhost_remote import layout, lockfile, spellings, terminal
from skillhost_remote.address import Address, public
from skillhost_remote.changes import SkillChange, compare
from skillhost_remote.locking import lock
from skillhost_remote.pins import Pin
from skillhost_remote.project import CONFIG, Project, open_project
from skillhost_remote.store import Store
from skillhost_remote.terminal import fetching, warn

_SHORTHAND = re.compile(r"[A-Za-z0-9][\w-]*/[\w.-]+([/@#].*)?")
# The resolver reads these too, where an outdated copy would shadow the locked skill.
_AGENT_FOLDERS = (".claude/skills", ".agents/skills")


def add(source: str, skills: Sequence[str]) -> None:
    with open_project() as project:
        if os.path.isdir(os.path.expanduser(source)):
            return _add_folder(project, source, skills)
        if (address := _typed(project, source)) is None:
            raise MissingSourceError(
                "That is not a source to add. Give owner/repo, a git or HTTPS URL, a bucket, an archive or a folder."
            )
        address = attrs.evolve(address, only=(*address.only, *skills))
        named = next((text for text, old in project.remotes().items() if old.place == address.place), None)
        if named:
            address = _widened(project.remotes()[named], address)
        pins = _lock_anew(project, address)
        if not pins:
            raise SourceError(f"{address.label} has no skills to add.")
        project.name(address.spelling, in_place_of=named)
        project.save()
        for pin in pins:
            echo_line(f"Locked {pin.name} at {terminal.short(pin.commit or pin.digest)}")
        note(f"{terminal.skills(len(pins))} from {address.spelling}. Any code in them waits for skillhost trust.")
        if address.label != address.url:
            warn("The URL's credentials and query were not saved. Later fetches need a credential helper or netrc.")
        return _lay_out(project)


def _add_folder(project: Project, folder: str, skills: Sequence[str]) -> None:
    if skills:
        raise click.UsageError("--skill is for remote sources. Add the skill's own folder instead.")
    project.name(spelling := _relative(project, folder))
    project.save()
    echo_line(f"Added {spelling} to {CONFIG}. A local folder is not locked.")


def _typed(project: Project, source: str) -> Address | None:
    """A source as it is typed on the command line, which also takes owner/repo."""
    address = spellings.parse(f"https://{source}" if source.startswith(("github.com/", "gitlab.com/")) else source)
    if address and address.kind == "file":
        return attrs.evolve(address, written=_relative(project, address.url))
    return address or (spellings.parse(f"github:{source}") if _SHORTHAND.fullmatch(source) else None)


def _relative(project: Project, path: str) -> str:
    full = Path(os.path.abspath(os.path.expanduser(path)))
    return Path(os.path.relpath(full, project.folder)).as_posix() if project.holds(full) else full.as_posix()


def _widened(old: Address, new: Address) -> Address:
    """Adding more from a source never takes away what the project already has from it."""
    if not new.only:
        return new
    excluded = tuple(name for name in (*old.excluded, *new.excluded) if name not in new.only)
    return attrs.evolve(new, only=(*old.only, *new.only) if old.only else (), excluded=excluded)


def _lock_anew(project: Project, address: Address) -> list[Pin]:
    """Lock what the address chooses, without moving any skill that is locked already."""
    with fetching(address) as fetcher:
        pins = lock(fetcher, project.locked(address), warn, moves=lambda name: False)
        fetcher.restore(pins)
    project.lock(address, pins)
    return pins


def remove(names: Sequence[str]) -> None:
    with open_project() as project:
        for name in names:
            if local := {name, _relative(project, name)} & (set(project.spellings) - project.remotes().keys()):
                project.spellings.remove(local.pop())
                continue
            for spelling, skill in _matches(project, name):
                _remove(project, spelling, skill)
        project.save()
        echo_line(f"Removed {', '.join(map(public, names))}")
        _lay_out(project)


def _remove(project: Project, spelling: str, skill: Pin | None) -> None:
    address = project.remotes()[spelling]
    rest = [pin for pin in project.pins(address) if skill and pin != skill]
    if not (skill and rest):
        return project.spellings.remove(spelling)
    was_locked = project.is_locked(address)
    if only := tuple(name for name in address.only if name not in (skill.name, skill.folder_name)):
        address = attrs.evolve(address, only=only)
    else:
        address = attrs.evolve(address, excluded=(*address.excluded, skill.name))
    project.name(address.spelling, in_place_of=spelling)
    return project.lock(address, rest) if was_locked else None


def _matches(project: Project, name: str) -> list[tuple[str, Pin | None]]:
    """The sources, as the config spells them, that have a skill of that name or else are that source."""
    remotes = project.remotes().items()
    found: list[tuple[str, Pin | None]] = [
        (spelling, pin) for spelling, address in remotes for pin in project.pins(address) if pin.name == name
    ]
    if not found and (typed := _typed(project, name)):
        exact = [spelling for spelling, address in remotes if address.spelling == typed.spelling]
        alike = [(spelling, address) for spelling, address in remotes if address.place == typed.place]
        if typed.only and not exact:
            found = [(text, pin) for text, address in alike for pin in project.pins(address) if pin.name in typed.only]
        else:
            found = [(spelling, None) for spelling in exact or [spelling for spelling, _ in alike]]
    if not found:
        raise SourceError(f"{project.folder / CONFIG} has no locked skill or source {public(name)}.")
    return found


def update(names: Sequence[str], *, dry_run: bool, as_json: bool) -> None:
    with open_project() as project:
        matches = [match for name in names for match in _matches(project, name)]
        changes: list[SkillChange] = []
        for spelling, address in project.remotes().items():
            chosen = [skill for named, skill in matches if named == spelling]
            if chosen or not names:
                whole = not names or None in chosen
                changes += _update(project, address, None if whole else {skill.name for skill in chosen if skill})
        if not dry_run:
            project.save()
        if as_json:
            echo_json([attrs.asdict(change) for change in changes])
        else:
            for change in changes:
                terminal.show(change)
        if not changes:
            note("Every skill is up to date.")
        elif not dry_run:
            note(f"Updated {terminal.skills(len(changes))}. Trust in a changed skill is void until you give it again.")
        if not dry_run:
            _lay_out(project)


def _update(project: Project, address: Address, only: set[str] | None) -> list[SkillChange]:
    before = project.pins(address)
    with fetching(address) as fetcher:
        after = lock(fetcher, project.locked(address), warn, moves=lambda name: only is None or name in only)
        if only and project.is_locked(address):
            locked_names = {pin.name for pin in before}
            after = [pin for pin in after if pin.name in locked_names]
        fetcher.restore(after)
        with contextlib.suppress(SourceError):  # the old versions are needed only for the comparison
            fetcher.restore([pin for pin in before if pin not in after])
    project.lock(address, after)
    return list(compare(fetcher.store, before, after))


def sync(*, locked: bool, into: Sequence[Path]) -> None:
    with open_project() as project:
        if locked and (stale := project.staleness()):
            raise SourceError(f"{lockfile.NAME} is stale: {'; '.join(stale)}. Run skillhost sync, and commit the lock.")
        total = 0
        for address in project.remotes().values():
            if project.is_locked(address):
                with fetching(address) as fetcher:
                    fetcher.restore(project.pins(address))
            else:
                _lock_anew(project, address)
            total += len(project.pins(address))
        if not locked:
            project.save()
        echo_line(
            f"Synced {terminal.skills(total)}" if total else f"There are no remote skills in {project.folder / CONFIG}"
        )
        _lay_out(project, into)


def _lay_out(project: Project, into: Sequence[Path] = ()) -> None:
    """Fill the folders in `into`, and keep up those of the project's own that an earlier sync filled."""
    followed = [project.folder / name for name in _AGENT_FOLDERS]
    followed = [folder for folder in followed if (folder / layout.RECORD).is_file() and project.holds(folder)]
    folders = dict.fromkeys(folder.resolve() for folder in (*into, *followed))
    if not folders:
        return
    skills: dict[str, tuple[Store, Pin]] = {}
    for address in project.remotes().values():
        with fetching(address) as fetcher:
            fetcher.restore(project.pins(address))
        skills |= {pin.name: (fetcher.store, pin) for pin in project.pins(address)}
    blocked = False
    for folder in folders:
        outcome = layout.lay_out(folder, project.folder, skills)
        note(f"{folder}: wrote {terminal.skills(len(outcome.written))}, removed {len(outcome.removed)}")
        for name in outcome.abandoned:
            warn(f"{folder / name} is no longer locked, but it was edited, so it stays.")
        for name in outcome.blocked:
            warn(f"{folder / name} was edited or is not ours, so it stays. Move it away to get the locked version.")
        blocked = blocked or bool(outcome.blocked)
    if blocked and into:
        raise SourceError("Some skills could not be laid out.")
