"""What add, remove, update and sync do. Each saves only once everything that it needs is in the cache."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import attrs
import click

from skillhost import MissingSourceError, SourceError
from skillhost.cli import echo_line, note
from skillhost_remote import lockfile, source_strings
from skillhost_remote.address import Address, without_secrets
from skillhost_remote.plugin import CONFIG
from skillhost_remote.project.changes import SkillChange
from skillhost_remote.project.checks import open_checker
from skillhost_remote.project.config import ConfigOptions, Project, open_project
from skillhost_remote.project.fill_targets import add_targets, fill_targets
from skillhost_remote.project.locking import Locker, requirements_of
from skillhost_remote.project.review import Review
from skillhost_remote.project.terminal import count_skills, fetching, warn
from skillhost_remote.versions import SkillVersion, did_you_mean, shortest_names, successors

_OWNER_AND_REPOSITORY = re.compile(r"[A-Za-z0-9][\w-]*/[\w.-]+([/@#].*)?")
_NOT_FILLED = "Some skills could not be copied to an agent's folder. The warnings above say why."


def add(
    options: ConfigOptions,
    source: str,
    skills: Sequence[str],
    review: Review,
    agents: Sequence[str],
    into: Sequence[Path],
) -> None:
    with open_project(options) as project:
        add_targets(project, agents, into)
        if os.path.isdir(os.path.expanduser(source)):
            was_added = _add_folder(project, source, skills, review)
        else:
            was_added = _add_remote(project, source, skills, review)
        if was_added and not fill_targets(project, into) and (agents or into):
            raise SourceError(_NOT_FILLED)


def _add_folder(project: Project, folder: str, skills: Sequence[str], review: Review) -> bool:
    if skills or review.expect or review.as_json:
        raise click.UsageError("--skill, --expect and --json are for remote sources. A local folder is added whole.")
    text = project.path_for_config(folder)
    if review.dry_run:
        echo_line(f"Would add {text} to {CONFIG}.")
        return False
    project.add_source(text)
    project.save()
    echo_line(f"Added {text} to {CONFIG}. A local folder is not locked.")
    path = Path(folder).expanduser().resolve()
    if (path / ".git").exists() and not project.folder.resolve().is_relative_to(path):
        note(f"It is a git repository. To lock its skills, remove it and add git+{path.as_uri()} instead.")
    return True


def _add_remote(project: Project, source: str, skills: Sequence[str], review: Review) -> bool:
    address = _parse_argument(project, source)
    if address is None:
        # A string with a colon is not repeated, since it may be a URL with a password.
        problem = "That is not a source to add." if ":" in source else f"There is no folder {source}."
        raise MissingSourceError(f"{problem} Give owner/repo, a git or HTTPS URL, a bucket, an archive or a folder.")
    address = address.including(skills)
    asked_for = address.included
    remotes = project.remote_sources()
    replaced = next((text for text, other in remotes.items() if other.is_same_folder(address)), None)
    before = project.locked_versions(remotes[replaced]) if replaced else []
    if replaced:
        address = _merge_selections(remotes[replaced], address)
    with open_checker(project) as checker:
        locker = Locker(project, checker)
        if address.included:
            loadable = [version for version in locker.latest(address).versions if not version.problem]
            named = {version for version in loadable if not asked_for.isdisjoint(version.names)}
            address, _ = locker.follow_requirements(address, requirements_of(address, sorted(named)), named)
        after = locker.lock(address)
        if not after:
            raise SourceError(f"{address.label} has no skills to add.")
        changes = locker.changes(address, before, after)
    project.add_source(address.source_string, in_place_of=replaced)
    if not review.approve(project, changes):
        return False
    project.save()
    locked = f"Locked {count_skills(len(after))} from {address.source_string}."
    note(f"{locked} Any code in them runs only after skillhost trust.")
    if address.has_secrets:
        warn("The URL's credentials and query were not saved. Later fetches need a credential helper or netrc.")
    return True


def _parse_argument(project: Project, source: str) -> Address | None:
    """Parse a source on the command line, where `owner/repo` and `github.com/owner/repo` are allowed too."""
    has_no_scheme = source.startswith(("github.com/", "gitlab.com/"))
    address = source_strings.parse(f"https://{source}" if has_no_scheme else source)
    if address is None and _OWNER_AND_REPOSITORY.fullmatch(source):
        return source_strings.parse(f"github:{source}")
    if address and address.kind == "file":
        return attrs.evolve(address, base=project.path_for_config(address.base))
    return address


def _merge_selections(old: Address, new: Address) -> Address:
    """Return `new`, also selecting what `old` does, so that adding a skill never takes another away."""
    if not new.included:
        return new
    included = old.included | new.included if old.included else frozenset()
    return attrs.evolve(new, included=included, excluded=(old.excluded | new.excluded) - new.included)


class _Match(NamedTuple):
    """A source in the config, or one of its locked skills, that an argument of remove or update names."""

    source: str
    skill: SkillVersion | None = None


def _find_matches(project: Project, name: str) -> list[_Match]:
    """Find the locked skills that have this name, or else the sources that it stands for."""
    remotes = project.remote_sources()
    skills = [_Match(text, skill) for text, address in remotes.items() for skill in project.locked_versions(address)]
    matches = [match for match in skills if match.skill and name in (match.skill.name, match.skill.qualified_name)]
    if not matches and (given := _parse_argument(project, name)):
        exact = [text for text, address in remotes.items() if address.source_string == given.source_string]
        similar = [text for text, address in remotes.items() if address.is_same_folder(given)]
        if given.included and not exact:  # such as owner/repo@skill
            matches = [m for m in skills if m.source in similar and m.skill and given.selects(m.skill.names)]
        else:
            matches = [_Match(text) for text in exact or similar]
    if not matches:
        hint = did_you_mean(name, (match.skill.name for match in skills if match.skill))
        raise SourceError(f"{project.folder / CONFIG} has no locked skill or source {without_secrets(name)}.{hint}")
    return matches


def remove(options: ConfigOptions, names: Sequence[str]) -> None:
    with open_project(options) as project:
        for name in names:
            local_sources = set(project.sources) - project.remote_sources().keys()
            if local := local_sources & {name, project.path_for_config(name), Path(os.path.abspath(name)).as_posix()}:
                project.sources.remove(local.pop())
                continue
            matches = _find_matches(project, name)
            for source in dict.fromkeys(match.source for match in matches):
                _remove_from(project, source, [match.skill for match in matches if match.source == source])
        project.save()
        echo_line(f"Removed {', '.join(map(without_secrets, names))}")
        fill_targets(project)


def _remove_from(project: Project, source: str, skills: Sequence[SkillVersion | None]) -> None:
    """Stop selecting these skills of a source. The source goes if none is left, or if `skills` has None."""
    address = project.remote_sources()[source]
    locked = project.locked_versions(address)
    kept = [version for version in locked if version not in skills]
    if None in skills or not kept:
        project.sources.remove(source)
        return
    was_locked = project.is_locked(address)
    kept_names = {name for version in kept for name in version.names}
    for skill in filter(None, skills):
        # With no name left, the address would select every skill.
        if included := address.included - (set(skill.names) - kept_names):
            address = attrs.evolve(address, included=included)
        if address.selects(skill.names):
            address = attrs.evolve(address, excluded=address.excluded | {shortest_names(locked)[skill]})
    project.change_selection(source, address)
    if was_locked:
        project.set_locked(address, kept)


def update(options: ConfigOptions, names: Sequence[str], review: Review) -> None:
    with open_project(options) as project:
        matches = [match for name in names for match in _find_matches(project, name)]
        changes: list[SkillChange] = []
        with open_checker(project) as checker:
            locker = Locker(project, checker)
            for source in project.lockable_sources():
                if not names or _Match(source) in matches:
                    changes += _update_source(project, locker, source, named=None)
                elif named := {match.skill for match in matches if match.source == source and match.skill}:
                    changes += _update_source(project, locker, source, named)
        is_approved = review.approve(project, changes, locker.refused)
        if not (changes or locker.refused):
            note("Every skill is up to date.")
        if is_approved:
            project.save()
            if changes:
                note(f"Updated {count_skills(len(changes))}. A changed skill's code needs skillhost trust again.")
            fill_targets(project)
        if locker.refused:
            refused = ", ".join(change.name for change in locker.refused)
            raise SourceError(f"Could not update {refused}. The warnings above say why, and the locked versions stay.")


def _update_source(project: Project, locker: Locker, source: str, named: set[SkillVersion] | None) -> list[SkillChange]:
    """Update the `named` skills of a source, or with None all of it, and add the skills that they newly require."""
    address = project.remote_sources()[source]
    before = project.locked_versions(address)
    takes_new_skills = named is None or not project.is_locked(address)
    latest = locker.lock(address, updating=set(before) if named is None else named)
    after = latest if takes_new_skills else sorted(successors(before, latest).values())

    if address.included or not takes_new_skills:  # otherwise the project has all of the source already
        # Only new requirements are followed, so that a skill which the user has removed does not come back.
        requirements = locker.new_requirements(address, before, after)
        present = successors(after, locker.latest(address).versions).values()
        wider, required = locker.follow_requirements(address, requirements, set(present))
        if wider != address:
            project.change_selection(source, wider)
            project.set_locked(wider, latest)  # a required skill with an error is then a warning, and not a failure
            address = wider
            latest = locker.lock(address)
        after = sorted({*after, *set(required).intersection(latest)})

    project.set_locked(address, after)
    return locker.changes(address, before, after)


def sync(options: ConfigOptions, *, locked: bool, agents: Sequence[str], into: Sequence[Path]) -> None:
    with open_project(options) as project:
        if not locked:
            add_targets(project, agents, into)
        elif differences := project.lock_differences():
            raise SourceError(
                f"{lockfile.NAME} is stale: {'; '.join(differences)}. Run skillhost sync, and commit the lock."
            )
        else:  # the config must not change, so the agents' folders are filled just this once
            into = [*into, *map(project.folder_of_target, agents)]
        total = 0
        for address in project.lockable_sources().values():
            if project.is_locked(address):
                with fetching(address) as fetcher:
                    fetcher.restore(project.locked_versions(address))
            else:
                with open_checker(project) as checker:
                    Locker(project, checker).lock(address)
            total += len(project.locked_versions(address))
        if not locked:
            project.save()
        if total:
            echo_line(f"Synced {count_skills(total)}")
        else:
            echo_line(f"There are no remote skills in {project.folder / CONFIG}")
        if not fill_targets(project, into, is_cache_verified=True):
            raise SourceError(_NOT_FILLED)
