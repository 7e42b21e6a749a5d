"""The folder from which one run gets a skill's files: the skill's own where that is safe, and otherwise a copy."""

import os
import posixpath
from pathlib import Path
from typing import NamedTuple

from skillhost.activation.activated import ActivatedSkill
from skillhost.activation.private_copy import CopiedFiles, copied_files, private_copy
from skillhost.library.reading import Reader
from skillhost.skills.entries import MANIFESTS
from skillhost.skills.skill import Skill

_HARMLESS_HIDDEN = (".gitignore", ".gitattributes", ".gitkeep", ".DS_Store")


class ScriptFolder(NamedTuple):
    """A skill on disk, for the length of one run."""

    skill: Skill
    readable: tuple[Path, ...]
    lent_by: Skill | None = None

    def rescue_writes(self, data_folder: Path) -> list[Path]:
        """Move what the run wrote into a copy, which will not last, to the skill's data folder."""
        files = copied_files(self.skill)
        rescued = files.move_writes_to(data_folder) if files else []
        if self.lent_by and not rescued and (lender := copied_files(self.lent_by)):
            lender.give_back(self.skill)
        return rescued


def whole_folder(activated: ActivatedSkill) -> ScriptFolder:
    """All the skill's files. It must be trusted or on disk."""
    skill = activated.runnable or activated.skill
    if files := copied_files(skill):
        borrowed = files.borrow()
        return ScriptFolder(borrowed, _collection_of(borrowed), lent_by=skill)
    assert skill.path
    return ScriptFolder(skill, (skill.path,))


def confined_folder(activated: ActivatedSkill, reader: Reader, named: list[str], *, with_hidden: bool) -> ScriptFolder:
    """No more than the model may read, since a command can print any file that a run can open.

    A sandbox grants whole folders. So a skill runs from a copy if its folder holds more than that, or less.
    `named` are its shared files.
    """
    listed = activated.skill
    closed = _closed_paths(listed, reader, with_hidden=with_hidden)
    shared = [path for path in named if reader.may_read(listed, path)]
    trusted_files = copied_files(activated.runnable) if activated.runnable else None
    if trusted_files:
        is_self_contained = not named and not any(path.startswith("../") for path in trusted_files.contents)
    else:
        is_self_contained = bool(listed.path and not named and not (listed.path / listed.entry.manifest).is_symlink())
    if is_self_contained and not closed:
        folder = whole_folder(activated)
    else:
        allowed = _allowed_contents(
            listed, trusted_files, shared, closed + [path for path in named if path not in shared]
        )
        copy = private_copy(listed, allowed, exact=True)
        folder = ScriptFolder(copy, _collection_of(copy))
    if listed.path is None or folder.skill.path == listed.path:
        return folder
    # The model knows the skill by its own folder, and writes that into its commands.
    own = _open_parts(listed.path, closed)
    around = [Path(os.path.normpath(listed.path / path)) for path in shared if path.startswith("../")]
    unlinked = [path for path in around if not path.is_symlink()]
    return folder._replace(readable=(*folder.readable, *own, *unlinked))


def _allowed_contents(
    skill: Skill, trusted_files: CopiedFiles | None, shared: list[str], closed: list[str]
) -> dict[str, bytes]:
    if trusted_files:
        contents = trusted_files.contents
    else:
        contents = skill.contents(shared=False) | {path: skill.read_listed(path) for path in shared}
    return {
        path: data
        for path, data in contents.items()
        if (path in shared or not path.startswith("../")) and not _is_under(path, closed)
    }


def _closed_paths(skill: Skill, reader: Reader, *, with_hidden: bool) -> list[str]:
    """The files and folders that hold another skill which is hidden here, or that may hold credentials."""
    files = list(skill.entry.all_files())
    manifests = [path for path in files if "/" in path and posixpath.basename(path).lower() in MANIFESTS]
    closed = [posixpath.dirname(path) for path in manifests if not reader.may_read(skill, path)]
    if not with_hidden:
        top = os.listdir(skill.path) if skill.path else {path.split("/")[0] for path in files}
        closed += [name for name in top if name.startswith(".") and name not in _HARMLESS_HIDDEN]
        closed += [path for path in files if posixpath.basename(path).startswith(".env")]
    return closed


def _is_under(path: str, closed: list[str]) -> bool:
    return any(path == other or path.startswith(f"{other}/") for other in closed)


def _open_parts(folder: Path, closed: list[str]) -> list[Path]:
    if not closed:
        return [folder]
    spoilt = {path.split("/")[0] for path in closed}
    return [child for child in folder.iterdir() if child.name not in spoilt and not child.is_symlink()]


def _collection_of(copy: Skill) -> tuple[Path, ...]:
    assert copy.entry.collection
    return (Path(copy.entry.collection.folder),)
