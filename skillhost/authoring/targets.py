"""Finding the skills that a path on the command line means."""

import os
import re
from pathlib import Path

from skillhost.diagnostics.diagnostic import Diagnostic
from skillhost.skills.discovery import FolderScanner
from skillhost.skills.entries import FolderEntry, SkillEntry, find_manifest

_BUILD_FOLDER = re.compile(r"[/\\]build[/\\]lib(\.[^/\\]+)?[/\\]")


def skills_under(folder: str | Path) -> list[SkillEntry | Diagnostic]:
    """What a resolver would find in the folder, and a note for each SKILL.md that it would skip."""
    root = Path(os.path.realpath(folder))
    return [item for item in FolderScanner(folder, nested=True)() if not _is_build_copy(item, root)]


def _is_build_copy(item: SkillEntry | Diagnostic, root: Path) -> bool:
    """Setuptools leaves a copy of the package in build/lib, which is stale after the next edit."""
    location = (item.path if isinstance(item, Diagnostic) else item.location) or ""
    if not (found := _BUILD_FOLDER.search(location)):
        return False
    project = Path(os.path.realpath(location[: found.start()]))
    return project.is_relative_to(root) and any((project / name).is_file() for name in ("pyproject.toml", "setup.py"))


def skipped_skill(note: Diagnostic) -> FolderEntry | None:
    """The skill that a note is about, if the note says that discovery skipped it."""
    if note.code in ("nested-skill", "marketplace") and note.path and find_manifest([os.path.basename(note.path)]):
        return FolderEntry.at(note.path)
    return None


def skill_containing(file: str) -> FolderEntry | None:
    """The nearest skill that holds the file, within the file's repository."""
    for folder in Path(os.path.abspath(file)).parents:
        try:
            names = os.listdir(folder)
        except OSError:
            break
        if manifest := find_manifest(names):
            return FolderEntry.at(str(folder / manifest))
        if ".git" in names:
            break
    return None


def is_asset(file: str, entry: FolderEntry) -> bool:
    """Whether an archive is one of a skill's assets. A .skill file, or one in dist/ or beside SKILL.md, is a build."""
    path = Path(os.path.abspath(file))
    return path.suffix.lower() != ".skill" and path.parent.name not in ("dist", entry.folder_name)
