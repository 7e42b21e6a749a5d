"""Copying the skills that a resolver would offer into each of a project's targets."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from skillhost import Diagnostic, FolderEntry, FolderScanner, Resolver, Source
from skillhost.cli import note, progress
from skillhost_remote.address import without_secrets
from skillhost_remote.cache import SourceCache
from skillhost_remote.moved_files import broken_scripts, files_naming
from skillhost_remote.plugin import CONFIG
from skillhost_remote.project.checks import cached_source, skill_errors
from skillhost_remote.project.config import Project
from skillhost_remote.project.terminal import fetching, warn
from skillhost_remote.targets.agents import READ_BY_RESOLVER, RECORD_NAME, as_target
from skillhost_remote.targets.record import CopyRecord
from skillhost_remote.targets.skill_copy import SkillCopy
from skillhost_remote.targets.writer import write_target


def add_targets(project: Project, agents: Sequence[str], folders: Sequence[Path]) -> None:
    """Add what `--agent` and `--into` name to the project's config."""
    for agent in agents:
        project.add_target(agent)
    for folder in folders:
        if project.may_be_target(folder):
            project.add_target(as_target(project.path_for_config(folder)))
        else:
            note(f"{folder} is filled this once. {CONFIG} can only name a folder for skills inside the project.")


def fill_targets(project: Project, extra_folders: Sequence[Path] = (), *, is_cache_verified: bool = False) -> bool:
    """Bring every target up to date. Returns False if one of them lacks a skill that it should have."""
    all_folders = [*project.target_folders(), *_filled_before(project), *map(Path.resolve, extra_folders)]
    folders = list(dict.fromkeys(all_folders))
    if not folders:
        return True
    if not is_cache_verified:
        for address in project.lockable_sources().values():
            with fetching(address) as fetcher:
                fetcher.restore(project.locked_versions(address))
    for text in project.other_sources():
        warn(f"The skills of {without_secrets(text)} are not copied, as it is neither a folder nor locked.")
    with (
        progress("Reading skills"),
        Resolver(
            *_sources(project, folders), scopes=(), app=project.options.app, config=project.settings()
        ) as resolver,
    ):
        copies, errors = _read_skills(resolver, folders)
        for error in errors:
            warn(f"{error.skill} is refused, so it is not copied: {error}")
        outcomes = {folder: write_target(folder, project.folder, copies) for folder in folders}
        _warn_of_broken_scripts(resolver, copies)
    for folder, outcome in outcomes.items():
        note(f"{folder}: wrote {len(outcome.written):,}, removed {len(outcome.removed):,}")
        for name in outcome.abandoned:
            warn(f"{folder / name} is no longer wanted, but it was edited, so it stays.")
        for name in outcome.blocked:
            warn(f"{folder / name} was edited or is not our copy, so it stays. Move it away to get the right version.")
    return not errors and not any(outcome.blocked for outcome in outcomes.values())


def _warn_of_broken_scripts(resolver: Resolver, copies: Sequence[SkillCopy]) -> None:
    """The skill is still copied, since its instructions work and the user often cannot change its scripts."""
    for copy in copies:
        if copy.was_made_standalone:
            for script in broken_scripts(resolver, copy.skill, files_naming(copy.skill, copy.outside)):
                warn(f"{script} of {copy.skill.name} will not find its shared files, which had to move in the copy.")


def _filled_before(project: Project) -> list[Path]:
    """Return the folders that a resolver reads and that have copies, which must not go stale there."""
    folders = map(project.folder_of_target, READ_BY_RESOLVER)
    if project.options.is_global:  # the record may only be about copies that projects made
        return [folder.resolve() for folder in folders if CopyRecord(folder, project.folder).copies]
    return [path.resolve() for path in folders if (path / RECORD_NAME).is_file() and project.may_be_target(path)]


def _sources(project: Project, targets: Sequence[Path]) -> Iterator[Source | str]:
    """Return the project's locked and local sources. A local one may hold earlier copies, which are passed over."""
    for address in project.lockable_sources().values():
        yield cached_source(SourceCache(address), project.locked_versions(address))
    copies = {str(folder / name) for folder in targets for name in CopyRecord(folder, project.folder).copies}
    for source in project.local_sources():
        yield _folder_without(source, copies) if os.path.isdir(source) else source


def _folder_without(folder: str, locations: set[str]) -> Source:
    def scan() -> list[FolderEntry | Diagnostic]:
        found = FolderScanner(folder)()
        return [item for item in found if not (isinstance(item, FolderEntry) and item.location in locations)]

    return Source(name=os.path.abspath(folder), scan=scan)


def _read_skills(resolver: Resolver, targets: Sequence[Path]) -> tuple[list[SkillCopy], list[Diagnostic]]:
    """Read every skill that could be loaded. Also returns the errors for which the others are refused."""
    for skill in resolver.skills(all=True):
        if skill.status == "disabled":
            note(f"{skill.lookup_name} is disabled, so it is not copied.")
    errors = skill_errors(resolver)
    enabled = resolver.skills()
    shared_files = {}
    with progress("Checking skills", len(enabled)) as checking:
        for skill in enabled:
            if refusals := resolver.inspect(skill).refusals:
                errors += refusals
            else:
                shared_files[skill] = resolver.shared_files(skill)
            checking.advance()
    offered = {skill.entry.location for skill in shared_files}
    copies = [SkillCopy(skill, shared, offered, targets) for skill, shared in shared_files.items()]
    for copy in copies:
        for path in copy.secrets:
            note(f"{path} of {copy.skill.name} is not copied, as it may hold secrets.")
    return copies, errors
