"""Listing the files of one skill on disk, following only the links that stay within its bounds."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from skillhost._util import limits
from skillhost.skills.entries import NEVER_CONTENT, PRUNED, FolderEntry, is_link

_MOST_FILES_AND_FOLDERS = 20 * limits.FILES_PER_SKILL
"""The limit on files alone would not end a walk through empty folders or a maze of links."""


class FoundFile(NamedTuple):
    """A file of a skill."""

    path: str
    """Its path from the skill's folder."""
    real: str
    """Its absolute path, with links resolved."""
    in_shared_folder: bool
    """Whether the way to it leads through a folder that is not the skill's own, even if it ends in the skill."""


class _Subfolder(NamedTuple):
    """A folder that is yet to be listed."""

    prefix: str
    """What the paths of its files begin with."""
    real: str
    ancestors: tuple[str, ...]
    """The real folders on the way to it. A link back to one of them is not followed."""
    is_shared: bool = False


def walk(entry: FolderEntry, *, dependencies: bool, shared: bool) -> Iterator[FoundFile]:
    """The skill's files, in no particular order. Raises `OSError`.

    Args:
        entry: The skill.
        dependencies: Also look into folders such as `node_modules` and virtual environments.
        shared: Also follow links that lead out of the skill and into its collection.
    """

    def is_listed(found: FoundFile, linked: bool) -> bool:
        if not entry.contains(found.real):
            is_allowed = entry.is_own_file(found.path, found.real) or (shared and entry.may_read(found.real))
            return is_allowed and os.path.exists(found.real)
        # A link must not give a hidden file a name that the model may read.
        return not linked or (os.path.exists(found.real) and (dependencies or entry.may_read(found.real)))

    skipped = NEVER_CONTENT if dependencies else PRUNED
    pending = [_Subfolder(prefix="", real=entry.folder, ancestors=())]
    seen = 0
    while pending:
        folder = pending.pop()
        ancestors = (*folder.ancestors, folder.real)
        with os.scandir(folder.real) as children:
            for child in children:
                seen += 1
                if seen > _MOST_FILES_AND_FOLDERS:
                    raise OSError("the skill holds too many folders")
                linked = is_link(child)
                real = os.path.realpath(child) if linked else child.path
                found = FoundFile(folder.prefix + child.name, real, folder.is_shared)
                if child.name in skipped or not is_listed(found, linked):
                    continue
                if child.is_file():
                    yield found
                elif child.is_dir() and real not in ancestors and (dependencies or not _is_virtualenv(real)):
                    is_shared = folder.is_shared or not entry.is_own_file(found.path, real)
                    pending.append(_Subfolder(found.path + "/", real, ancestors, is_shared))


def _is_virtualenv(folder: str) -> bool:
    return os.path.exists(os.path.join(folder, "pyvenv.cfg"))
