"""Which relative paths count as a skill's own files."""

import os
import posixpath
from collections.abc import Container

from skillhost.skills.entries import MANIFESTS, SkillEntry

_SUPPORT_FOLDERS = frozenset({"test", "tests", "__tests__", "testdata", "evals", "assets", "references", "scripts"})
_SAMPLE_WORDS = frozenset({"fixture", "fixtures", "example", "examples", "template", "templates", "sample", "samples"})


def plain_path(path: str) -> str | None:
    """The path with single forward slashes, or None if it could leave the skill's folder on any system."""
    path = path.replace("\\", "/")
    parts = [part for part in path.split("/") if part not in ("", ".")]
    has_drive = any(part[1:2] == ":" for part in parts)
    if path.startswith("/") or ".." in parts or "\0" in path or has_drive:
        return None
    return "/".join(parts)


def is_sample_folder(name: str) -> bool:
    """Whether a SKILL.md in a folder of this name is likely a fixture, an example or a template."""
    name = name.lower()
    return name in _SUPPORT_FOLDERS or not _SAMPLE_WORDS.isdisjoint(name.replace("_", "-").split("-"))


def is_hidden(path: str) -> bool:
    """Whether the name of the file, or of a folder on the way to it, begins with a dot."""
    return path.startswith(".") or "/." in path


def without_inner_skills(entry: SkillEntry, paths: list[str], skill_locations: Container[str]) -> list[str]:
    """`paths` without those that belong to a skill within this one's folder.

    The inner skill has filters and trust of its own, which reading its files through the outer skill would bypass.
    A nested SKILL.md that discovery ignores, such as a template, is an ordinary file.
    """
    nested = {
        posixpath.dirname(path) for path in paths if "/" in path and posixpath.basename(path).lower() in MANIFESTS
    }
    if not nested:
        return paths
    # The skills in a `skills/` folder always count: those of a downloaded skill may be in no source.
    locations = {folder: location_of(entry, folder) for folder in nested}
    inner = {
        location
        for folder, location in locations.items()
        if folder.startswith("skills/") or location in skill_locations
    }
    prefixes = tuple(location + separator for location in inner for separator in ("/", os.sep))
    return [path for path in paths if not location_of(entry, path).startswith(prefixes)] if inner else paths


def location_of(entry: SkillEntry, path: str) -> str:
    """Where a path from the skill's folder leads, in the form of `entry.location`. Links are followed."""
    if entry.folder:
        real = os.path.realpath(os.path.normpath(os.path.join(entry.folder, path)))
        if entry.location == entry.folder:
            return real
        path = os.path.relpath(real, entry.folder).replace(os.sep, "/")
    location = entry.location
    for name in posixpath.normpath(path).split("/"):
        if name != ".":
            location = parent_location(location) if name == ".." else f"{location}/{name}"
    return location


def parent_location(location: str) -> str:
    """The folder above a path or URL. `os.path.dirname` would spoil the two slashes of a URL."""
    return location[: max(location.rfind("/"), location.rfind(os.sep), 0)]
