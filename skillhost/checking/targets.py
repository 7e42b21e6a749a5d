"""From the paths that an author gives to the skills that they mean."""

import os
from pathlib import Path

from skillhost.diagnostics import Diagnostic
from skillhost.discovery import FolderScanner
from skillhost.entries import FolderEntry, SkillEntry, find_manifest


def under(folder: str | Path) -> list[SkillEntry | Diagnostic]:
    """What a resolver would find in the folder, and a note for each SKILL.md that it would pass over."""
    return [*FolderScanner(folder, nested=True)()]


def passed_over(note: Diagnostic) -> FolderEntry | None:
    """The skill that a note from discovery says is not loaded."""
    if note.code in ("nested-skill", "marketplace") and note.path and find_manifest([os.path.basename(note.path)]):
        return FolderEntry.at(note.path)
    return None


def owner(file: str) -> FolderEntry | None:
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
