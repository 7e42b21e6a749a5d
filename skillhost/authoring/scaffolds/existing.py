"""Which files a pack takes from a folder of existing skills, and where they go."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from skillhost.errors import SourceError
from skillhost.skills import manifest, plugin_layouts
from skillhost.skills.discovery import FolderScanner
from skillhost.skills.entries import FolderEntry
from skillhost.skills.paths import is_hidden
from skillhost.skills.skill import Skill
from skillhost.skills.written_paths import goes_up


class ExistingSkills(NamedTuple):
    """The skills under a folder, ready to be copied into a pack."""

    plan: dict[str, str | Path]
    left_out: list[str]
    """A sentence for each thing that is not copied."""


def existing_skills(folder: Path) -> ExistingSkills:
    """Plan the copying of the skills under a folder. Raises `SourceError` if there are none, or two share a name.

    Skills that share no files go side by side. Otherwise the layout is kept, so that their relative paths still work.
    """
    found = FolderScanner(folder)()
    existing = ExistingSkills({}, [str(item) for item in found if not isinstance(item, FolderEntry)])
    skills = [Skill(manifest.read(item).name, {}, item) for item in found if isinstance(item, FolderEntry)]
    if not skills:
        raise SourceError(f"There are no skills in {folder}.")
    root = Path(os.path.realpath(folder))
    shared = {skill: list(filter(goes_up, skill.shared_files())) for skill in skills}
    keeps_layout = any(shared.values()) or any(skill.plugin_root for skill in skills)
    taken: dict[str, Path] = {}
    for skill in skills:
        assert skill.path
        is_inside = skill.path != root and skill.path.is_relative_to(root)
        destination = skill.path.relative_to(root).as_posix() if keeps_layout and is_inside else skill.entry.folder_name
        other = taken.setdefault(destination.casefold(), skill.path)
        if other != skill.path:
            raise SourceError(f"{other} and {skill.path} have the same name. Rename one of them.")
        _add_own_files(existing, skill, destination)
        for path in skill.mcp_config_files():
            existing.left_out.append(f"Left out {os.path.normpath(skill.path / path)}, as an MCP config may hold keys.")
        for file in (*(Path(os.path.normpath(skill.path / path)) for path in shared[skill]), *_plugin_files(skill)):
            if is_inside and file.is_relative_to(root):
                existing.plan[file.relative_to(root).as_posix()] = file
            elif not file.is_relative_to(skill.path):
                existing.left_out.append(f"Left out {file}, which {skill.name} uses: it lies outside {folder}.")
    return existing._replace(left_out=list(dict.fromkeys(existing.left_out)))


def _add_own_files(existing: ExistingSkills, skill: Skill, destination: str) -> None:
    assert skill.path
    for path in sorted(skill.entry.files()):
        if is_hidden(path):  # such as .env, which a wheel would publish
            existing.left_out.append(f"Left out the hidden file {skill.path / path}.")
        else:
            existing.plan[f"{destination}/{path}"] = skill.path / path


def _plugin_files(skill: Skill) -> Iterator[Path]:
    """The manifests that make a folder a plugin, and so give its skills their root and their qualified names."""
    if root := skill.plugin_root:
        folders = [root, *(root / vendor for vendor in plugin_layouts.VENDOR_FOLDERS)]
        files = (folder / "plugin.json" for folder in folders)
        yield from (file for file in files if file.is_file() and file.resolve().is_relative_to(root))
