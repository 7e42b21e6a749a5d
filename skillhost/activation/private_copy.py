"""A private copy of the bytes that were checked, for code that must not run from where it can still be edited."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Mapping
from pathlib import Path

from skillhost.diagnostics.diagnostic import describe, report
from skillhost.errors import SkillError
from skillhost.skills.digest import canonical
from skillhost.skills.entries import Collection, FolderEntry
from skillhost.skills.skill import Skill


def private_copy(skill: Skill, contents: Mapping[str, bytes], *, exact: bool = False) -> Skill:
    """The skill in a temporary folder, which is removed when the returned object is dropped.

    Line ends are made those that a digest stands for, unless the bytes were checked `exact`ly as they are.
    """
    root = tempfile.mkdtemp(prefix="skillhost-")
    collection = skill.entry.collection
    copied_collection = Path(os.path.realpath(root), "skill")
    folder = copied_collection
    if collection and skill.path:  # its shared files keep their places around it
        folder = copied_collection / skill.path.relative_to(collection.folder)
    try:
        for path, data in contents.items():
            file = Path(os.path.normpath(folder / path))
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(data if exact else canonical(data))
            file.chmod(0o700)
        around = Collection(str(copied_collection), is_plugin=skill.plugin_root is not None)
        entry = FolderEntry(folder.name, str(folder), skill.entry.manifest, collection=around)
        copy = Skill(skill.name, skill.frontmatter, entry, skill.origin, copied_from=skill).reread()
    except (OSError, SkillError) as error:
        shutil.rmtree(root, ignore_errors=True)
        message = f"Cannot copy the skill in order to run its code: {describe(error)}."
        raise SkillError(report("unreadable", message, path=skill.location, skill=skill.name)) from error
    weakref.finalize(copy, _remove, root, os.getpid())
    return copy


def _remove(root: str, owner: int) -> None:
    if os.getpid() == owner:  # a forked worker must not remove it from under its siblings
        shutil.rmtree(root, ignore_errors=True)
