"""What add, remove, update and sync do. Each saves only once everything that it needs is in the cache."""

import contextlib
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

import attrs
import click

from skillhost import MissingSourceError, SourceError
from skillhost.cli import echo_line, note
from skillhost_remote import lockfile, spellings, targets, terminal
from skillhost_remote.address import Address, public
from skillhost_remote.changes import SkillChange, compare
from skillhost_remote.copying import fill_targets, save_targets
from skillhost_remote.gatekeeper import Gatekeeper, open_gatekeeper
from skillhost_remote.locking import lock
from skillhost_remote.pins import Pin, shortest_names, successors
from skillhost_remote.project import CONFIG, Options, Project, open_project
from skillhost_remote.requirements import with_requirements
from skillhost_remote.review import Review
from skillhost_remote.store import Store
from skillhost_remote.terminal import fetching, warn

_SHORTHAND = re.compile(r"[A-Za-z0-9][\w-]*/[\w.-]+([/@#].*)?")
_NOT_FILLED = "Not every agent's folder has exactly the project's skills."


def add(
    options: Options, source: str, skills: Sequence[str], review: Review, agents: Sequence[str], into: Sequence[Path]
) -> None:
    with open_project(options) as project:
        save_targets(project, agents, into)
        if os.path.isdir(os.path.expanduser(source)):
            is_added = _add_folder(project, source, skills, review)
        else:
            is_added = _add_remote(project, source, skills, review)
        if is_added and not fill_targets(project, into) and (agents or into):
            raise SourceError(_NOT_FILLED)


def _add_folder(project: Project, folder: str, skills: Sequence[str], review: Review) -> bool:
    if skills or review.expect or review.as_json:
        raise click.UsageError("--skill, --expect and --json are for remote sources. A local folder is added whole.")
    project.name(spelling := project.spelling_of(folder))
    if review.dry_run:
        echo_line(f"Would add {spelling} to {CONFIG}.")
        return False
    project.save()
    echo_line(f"Added {spelling} to {CONFIG}. A local folder is not locked.")
    return True


def _add_remote(project: Project, source: str, skills: Sequence[str], review: Review) -> bool:
    if (address := _typed(project, source)) is None:
        raise MissingSourceError(
            "That is not a source to add. Give owner/repo, a git or HTTPS URL, a bucket, an archive or a folder."
        )
    asked_for = (*address.only, *skills)
    address = attrs.evolve(address, only=asked_for)
    named = next((text for text, old in project.remotes().items() if old.place == address.place), None)
    before = project.pins(project.remotes()[named]) if named else []
    if named:
        address = _widened(project.remotes()[named], address)
    address = with_requirements(address, asked_for)
    with open_gatekeeper(project) as gatekeeper:
        pins = _lock(project, address, gatekeeper, moves=lambda pin: False)
        if not pins:
            raise SourceError(f"{address.label} has no skills to add.")
        changes = _changes(address, before, pins, gatekeeper)
    project.name(address.spelling, in_place_of=named)
    if not review.approve(project, changes):
        return False
    project.save()
    note(f"Locked {terminal.skills(len(pins))} from {address.spelling}. Any code in them waits for skillhost trust.")
    if address.label != address.url:
        warn("The URL's credentials and query were not saved. Later fetches need a credential helper or netrc.")
    return True


def _typed(project: Project, source: str) -> Address | None:
    """A source as it is typed on the command line, which also takes owner/repo."""
    address = spellings.parse(f"https://{source}" if source.startswith(("github.com/", "gitlab.com/")) else source)
    if address and address.kind == "file":
        return attrs.evolve(address, written=project.spelling_of(address.url))
    return address or (spellings.parse(f"github:{source}") if _SHORTHAND.fullmatch(source) else None)


def _widened(old: Address, new: Address) -> Address:
    """Adding more from a source never takes away what the project already has from it."""
    if not new.only:
        return new
    excluded = tuple(name for name in (*old.excluded, *new.excluded) if name not in new.only)
    return attrs.evolve(new, only=(*old.only, *new.only) if old.only else (), excluded=excluded)


def _lock(project: Project, address: Address, gatekeeper: Gatekeeper, moves: Callable[[Pin], bool]) -> list[Pin]:
    """Lock what the address chooses, in memory. Of the skills that are locked already, only those move that may."""
    with fetching(address) as fetcher:
        pins = lock(fetcher, project.locked(address), warn, moves, gatekeeper.refusal)
    project.lock(address, pins)
    return pins


def _changes(address: Address, before: list[Pin], after: list[Pin], gatekeeper: Gatekeeper) -> list[SkillChange]:
    replaced = [old for old, new in successors(before, after).items() if old.digest != new.digest]
    with contextlib.suppress(SourceError), fetching(address) as fetcher:  # they are needed only for the comparison
        fetcher.restore(replaced)
    return list(compare(Store(address), before, after, gatekeeper))


def remove(options: Options, names: Sequence[str]) -> None:
    with open_project(options) as project:
        for name in names:
            if local := {name, project.spelling_of(name)} & (set(project.spellings) - project.remotes().keys()):
                project.spellings.remove(local.pop())
                continue
            for spelling, skill in _matches(project, name):
                _remove(project, spelling, skill)
        project.save()
        echo_line(f"Removed {', '.join(map(public, names))}")
        fill_targets(project)


def _remove(project: Project, spelling: str, skill: Pin | None) -> None:
    address = project.remotes()[spelling]
    rest = [pin for pin in project.pins(address) if skill and pin != skill]
    if not (skill and rest):
        return project.spellings.remove(spelling)
    was_locked = project.is_locked(address)
    if only := tuple(name for name in address.only if name not in skill.names or _is_of_any(name, rest)):
        address = attrs.evolve(address, only=only)
    if address.wants(*skill.names):
        address = attrs.evolve(address, excluded=(*address.excluded, shortest_names([skill, *rest])[skill]))
    project.name(address.spelling, in_place_of=spelling)
    return project.lock(address, rest) if was_locked else None


def _is_of_any(name: str, pins: Sequence[Pin]) -> bool:
    return any(name in pin.names for pin in pins)


def _matches(project: Project, name: str) -> list[tuple[str, Pin | None]]:
    """The sources, as the config spells them, that have a skill of that name or else are that source."""
    remotes = project.remotes().items()
    found: list[tuple[str, Pin | None]] = [
        (spelling, pin)
        for spelling, address in remotes
        for pin in project.pins(address)
        if name in (pin.name, pin.qualified_name)
    ]
    if not found and (typed := _typed(project, name)):
        exact = [spelling for spelling, address in remotes if address.spelling == typed.spelling]
        alike = [(spelling, address) for spelling, address in remotes if address.place == typed.place]
        if typed.only and not exact:
            found = [(text, pin) for text, address in alike for pin in project.pins(address) if typed.wants(*pin.names)]
        else:
            found = [(spelling, None) for spelling in exact or [spelling for spelling, _ in alike]]
    if not found:
        raise SourceError(f"{project.folder / CONFIG} has no locked skill or source {public(name)}.")
    return found


def update(options: Options, names: Sequence[str], review: Review) -> None:
    with open_project(options) as project:
        matches = [match for name in names for match in _matches(project, name)]
        changes: list[SkillChange] = []
        with open_gatekeeper(project) as gatekeeper:
            for spelling, address in project.managed().items():
                chosen = [skill for named, skill in matches if named == spelling]
                if chosen or not names:
                    only = None if not names or None in chosen else {skill for skill in chosen if skill}
                    changes += _update(project, address, only, gatekeeper)
        is_approved = review.approve(project, changes)
        if not changes:
            note("Every skill is up to date.")
        if is_approved:
            project.save()
            if changes:
                updated = terminal.skills(len(changes))
                note(f"Updated {updated}. Trust in a changed skill is void until you give it again.")
            fill_targets(project)


def _update(project: Project, address: Address, only: set[Pin] | None, gatekeeper: Gatekeeper) -> list[SkillChange]:
    before = project.pins(address)
    takes_new_skills = not (only and project.is_locked(address))
    after = _lock(project, address, gatekeeper, moves=lambda pin: only is None or pin in only)
    if not takes_new_skills:
        after = sorted(successors(before, after).values())
        project.lock(address, after)
    return _changes(address, before, after, gatekeeper)


def sync(options: Options, *, locked: bool, agents: Sequence[str], into: Sequence[Path]) -> None:
    with open_project(options) as project:
        if locked and (stale := project.staleness()):
            raise SourceError(f"{lockfile.NAME} is stale: {'; '.join(stale)}. Run skillhost sync, and commit the lock.")
        if locked:  # it changes neither file, so what the command line names is filled this once
            into = [*into, *(targets.folder_of(agent, project.folder, is_global=options.is_global) for agent in agents)]
        else:
            save_targets(project, agents, into)
        total = 0
        for address in project.managed().values():
            if project.is_locked(address):
                with fetching(address) as fetcher:
                    fetcher.restore(project.pins(address))
            else:
                with open_gatekeeper(project) as gatekeeper:
                    _lock(project, address, gatekeeper, moves=lambda pin: False)
            total += len(project.pins(address))
        if not locked:
            project.save()
        echo_line(
            f"Synced {terminal.skills(total)}" if total else f"There are no remote skills in {project.folder / CONFIG}"
        )
        if not fill_targets(project, into, is_synced=True):
            raise SourceError(_NOT_FILLED)
