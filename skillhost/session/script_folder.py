"""Choosing the folder that a script runs from: the skill's own folder where that is safe, and otherwise a copy."""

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
    """The files and folders that the run must be able to read."""
    lent_by: Skill | None = None
    """The private copy that this one was borrowed from, and goes back to after the run."""

    def rescue_writes(self, data_folder: Path) -> list[Path]:
        """Move the files that the run wrote into a temporary copy to the data folder, and return their new paths."""
        files = copied_files(self.skill)
        rescued = files.move_writes_to(data_folder) if files else []
        if self.lent_by and not rescued and (lender := copied_files(self.lent_by)):
            lender.give_back(self.skill)
        return rescued


def whole_folder(activated: ActivatedSkill) -> ScriptFolder:
    """A folder with all the skill's files. The skill must be trusted or on disk."""
    skill = activated.runnable or activated.skill
    if files := copied_files(skill):
        borrowed = files.borrow()
        return ScriptFolder(borrowed, _collection_of(borrowed), lent_by=skill)
    assert skill.path
    return ScriptFolder(skill, (skill.path,))


def confined_folder(
    activated: ActivatedSkill, reader: Reader, shared_files: list[str], *, with_hidden: bool
) -> ScriptFolder:
    """A folder with only the files that the model may read, since a command can print any file that a run can open.

    A sandbox grants whole folders. So the skill runs from a copy if its own folder has files that must stay hidden, or
    lacks some that it needs. `shared_files` are the files outside its folder that it names. `with_hidden` lets the run
    see files whose names start with a dot.
    """
    listed = activated.skill
    forbidden = _forbidden_paths(listed, reader, with_hidden=with_hidden)
    shared = [path for path in shared_files if reader.may_read(listed, path)]
    trusted_files = copied_files(activated.runnable) if activated.runnable else None
    if trusted_files:
        is_self_contained = not shared_files and not any(path.startswith("../") for path in trusted_files.contents)
    else:
        is_self_contained = bool(
            listed.path and not shared_files and not (listed.path / listed.entry.manifest).is_symlink()
        )
    if is_self_contained and not forbidden:
        folder = whole_folder(activated)
    else:
        allowed = _allowed_contents(
            listed, trusted_files, shared, forbidden + [path for path in shared_files if path not in shared]
        )
        copy = private_copy(listed, allowed, exact=True)
        folder = ScriptFolder(copy, _collection_of(copy))
    if listed.path is None or folder.skill.path == listed.path:
        return folder
    # The model knows the skill by its own folder, and writes that into its commands.
    own = _allowed_parts(listed.path, forbidden)
    around = [Path(os.path.normpath(listed.path / path)) for path in shared if path.startswith("../")]
    unlinked = [path for path in around if not path.is_symlink()]
    return folder._replace(readable=(*folder.readable, *own, *unlinked))


def _allowed_contents(
    skill: Skill, trusted_files: CopiedFiles | None, shared: list[str], forbidden: list[str]
) -> dict[str, bytes]:
    if trusted_files:
        contents = trusted_files.contents
    else:
        contents = skill.contents(shared=False) | {path: skill.read_listed(path) for path in shared}
    return {
        path: data
        for path, data in contents.items()
        if (path in shared or not path.startswith("../")) and not _is_under(path, forbidden)
    }


def _forbidden_paths(skill: Skill, reader: Reader, *, with_hidden: bool) -> list[str]:
    """The files and folders that a run must not see: those of a nested skill that is hidden, and likely credentials."""
    files = list(skill.entry.all_files())
    manifests = [path for path in files if "/" in path and posixpath.basename(path).lower() in MANIFESTS]
    forbidden = [posixpath.dirname(path) for path in manifests if not reader.may_read(skill, path)]
    if not with_hidden:
        top = os.listdir(skill.path) if skill.path else {path.split("/")[0] for path in files}
        forbidden += [name for name in top if name.startswith(".") and name not in _HARMLESS_HIDDEN]
        forbidden += [path for path in files if posixpath.basename(path).startswith(".env")]
    return forbidden


def _is_under(path: str, forbidden: list[str]) -> bool:
    return any(path == other or path.startswith(f"{other}/") for other in forbidden)


def _allowed_parts(folder: Path, forbidden: list[str]) -> list[Path]:
    """The folder, or else those of its entries that hold nothing forbidden."""
    if not forbidden:
        return [folder]
    partly_forbidden = {path.split("/")[0] for path in forbidden}
    return [child for child in folder.iterdir() if child.name not in partly_forbidden and not child.is_symlink()]


def _collection_of(copy: Skill) -> tuple[Path, ...]:
    assert copy.entry.collection
    return (Path(copy.entry.collection.folder),)
