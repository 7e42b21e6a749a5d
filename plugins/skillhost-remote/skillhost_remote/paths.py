"""Questions about relative paths with forward slashes. The empty path is the root. Nothing here reads the disk."""

import posixpath
import re
from collections.abc import Set

SIGNATURE = "skill.oms.sig"
"""The file in a skill's folder that holds its signature."""

_NOT_IN_NAMES = re.compile(r'^\.|[/\\:*?"<>|]|[. ]$')


def is_plain_name(name: str) -> bool:
    """Whether the name can be a folder's on every system, and is not hidden."""
    return 0 < len(name) <= 200 and name.isprintable() and not _NOT_IN_NAMES.search(name)


def is_manifest(path: str) -> bool:
    """Whether the path is that of a file which defines a skill."""
    return posixpath.basename(path).lower() in ("skill.md", "skill.json")


def is_within(path: str, folder: str) -> bool:
    """Whether the path is the folder or lies in it."""
    return not folder or f"{path}/".startswith(f"{folder}/")


def is_within_any(path: str, folders: Set[str]) -> bool:
    return path in folders or not folders.isdisjoint(ancestors(path))


def ancestors(path: str) -> list[str]:
    """Return the folders around a path, from the root inwards."""
    parts = path.split("/")
    return ["/".join(parts[:depth]) for depth in range(len(parts))]
