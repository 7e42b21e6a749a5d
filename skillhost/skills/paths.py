"""Which relative paths count as a skill's own files."""

import os
import posixpath
from collections.abc import Container

from skillhost.skills.entries import MANIFESTS, SkillEntry


def plain_path(path: str) -> str | None:
    """The path with single forward slashes, or None if it could leave the skill's folder on any system."""
    path = path.replace("\\", "/")
    parts = [part for part in path.split("/") if part not in ("", ".")]
    has_drive = any(part[1:2] == ":" for part in parts)
    if path.startswith("/") or ".." in parts or "\0" in path or has_drive:
        return None
    return "/".join(parts)


def is_hidden(path: str) -> bool:
    return path.startswith(".") or "/." in path


def without_inner_skills(entry: SkillEntry, paths: list[str], skill_locations: Container[str]) -> list[str]:
    """`paths` without those that belong to a skill within this one's folder.

    That skill has filters and trust of its own, which a read through its parent would get round. A nested SKILL.md
    that discovery passes over, such as a template, is an ordinary file.
    """
    nested = {
        posixpath.dirname(path) for path in paths if "/" in path and posixpath.basename(path).lower() in MANIFESTS
    }
    if not nested:
        return paths
    # A fetched plugin may come without its other skills, which are then in no source.
    is_plugin = any(path.startswith(".claude-plugin/") for path in paths)
    inner = [
        _location_of(entry, folder)
        for folder in nested
        if (is_plugin and folder.startswith("skills/")) or _is_found(entry, folder, skill_locations)
    ]
    prefixes = tuple(folder + (os.sep if entry.folder else "/") for folder in inner)
    return [path for path in paths if not _location_of(entry, path).startswith(prefixes)] if inner else paths


def _is_found(entry: SkillEntry, folder: str, skill_locations: Container[str]) -> bool:
    return _location_of(entry, folder) in skill_locations or f"{entry.location}/{folder}" in skill_locations


def _location_of(entry: SkillEntry, path: str) -> str:
    """On disk it is the real path, so that a link gives a file no second identity."""
    return os.path.realpath(os.path.join(entry.folder, path)) if entry.folder else f"{entry.location}/{path}"
