"""Keeping every agent's folder of a project current."""

from collections.abc import Sequence
from pathlib import Path

from skillhost.cli import note
from skillhost_remote import gatekeeper, layout, record, targets
from skillhost_remote.address import public
from skillhost_remote.originals import Original
from skillhost_remote.project import CONFIG, Project
from skillhost_remote.store import Store
from skillhost_remote.terminal import fetching, warn


def save_targets(project: Project, agents: Sequence[str], folders: Sequence[Path]) -> None:
    for agent in agents:
        project.add_target(agent)
    for folder in folders:
        if project.may_target(folder):
            project.add_target(targets.as_target(project.spelling_of(folder)))
        else:
            note(f"{folder} is filled this once. {CONFIG} can only name a folder for skills inside the project.")


def fill_targets(project: Project, also: Sequence[Path] = (), *, is_synced: bool = False) -> bool:
    """Copy what a resolver would offer into each target. False if any of them lacks a skill that it should have.

    `is_synced` says that every locked skill has just been verified in the cache.
    """
    folders = list(dict.fromkeys([*project.target_folders(), *_filled_before(project), *map(Path.resolve, also)]))
    if not folders:
        return True
    addresses = project.managed().values()
    for address in () if is_synced else addresses:
        with fetching(address) as fetcher:
            fetcher.restore(project.pins(address))
    fetched = [gatekeeper.cached_source(Store(address), project.pins(address)) for address in addresses]
    for spelling in project.other_sources():
        warn(f"The skills of {public(spelling)} are not copied, as it is neither a folder nor locked.")
    copies = {str(folder / name) for folder in folders for name in record.Record(folder, project.folder).copies}
    with gatekeeper.offer(project, fetched, copies) as offer:
        for skill in offer.disabled:
            note(f"{skill.lookup_name} is disabled, so it is not copied.")
        for error in offer.errors:
            warn(f"{error.skill} is refused, so it is not copied: {error}")
        offered = {skill.entry.location for skill in offer.skills}
        originals = [Original(skill, shared, offered, folders) for skill, shared in offer.skills.items()]
        for original in originals:
            for path in original.secrets:
                note(f"{path} of {original.skill.name} is not copied, as it may hold secrets.")
        outcomes = {folder: layout.lay_out(folder, project.folder, originals) for folder in folders}
    for folder, outcome in outcomes.items():
        note(f"{folder}: wrote {len(outcome.written):,}, removed {len(outcome.removed):,}")
        for name in outcome.abandoned:
            warn(f"{folder / name} is no longer wanted, but it was edited, so it stays.")
        for name in outcome.blocked:
            warn(f"{folder / name} was edited or is not ours, so it stays. Move it away to get the right version.")
    return not offer.errors and not any(outcome.blocked for outcome in outcomes.values())


def _filled_before(project: Project) -> list[Path]:
    is_global = project.options.is_global
    folders = [targets.folder_of(agent, project.folder, is_global=is_global) for agent in targets.READ_BY_RESOLVER]
    if is_global:  # projects may have filled these too
        return [folder.resolve() for folder in folders if record.Record(folder, project.folder).copies]
    return [folder.resolve() for folder in folders if (folder / record.NAME).is_file() and project.may_target(folder)]
