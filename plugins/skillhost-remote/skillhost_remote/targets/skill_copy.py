"""Choosing and reading the files that go into a skill's copy."""

import os
import posixpath
import re
from collections.abc import Container, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from skillhost import Skill
from skillhost_remote.cache import inner_skills
from skillhost_remote.files import is_executable, is_lfs_pointer
from skillhost_remote.paths import ancestors, is_manifest

_FOLDER_VARIABLE = re.compile(r'^(\$\{?\w*SKILL_DIR\}?"?|\{baseDir\})/')
_LOCAL_SECRETS = re.compile(r"(^|/)\.env(\.(?!example$|sample$|template$)[^/]+)?$")


class File(NamedTuple):
    """One file of a copy."""

    data: bytes
    executable: bool


Item = dict[str, File]
"""The files of one child of a target, by path: a skill, a shared folder, or a shared file with the empty path."""


class SkillCopy:
    """The files of a skill that is to be copied. They are read once, for all targets."""

    def __init__(self, skill: Skill, shared: Sequence[str], offered: Container[str], targets: Sequence[Path]) -> None:
        """Read a skill's files.

        Args:
            skill: The skill to copy.
            shared: The shared files that it may take along.
            offered: The location of every skill that is being copied.
            targets: The folders that get the copies.
        """
        self.skill = skill
        self._shared = shared
        outside = {path: self._file(path) for path in shared if path.startswith("../")}
        self.outside = {path: file for path, file in outside.items() if not is_lfs_pointer(file.data)}
        """The shared files outside the skill's folder, by their paths from it."""
        linked = {path: skill.read_listed(path) for path in shared if path not in outside}
        contents = skill.contents(shared=False) | linked
        self.secrets = [] if skill.remote else list(filter(_LOCAL_SECRETS.search, contents))
        """Files that are left out, since git probably ignores them where they are but would commit them in the copy."""
        self._left_out = {
            *self.secrets,
            *_inner_skill_paths(skill, contents, offered),
            *_targets_within(skill, targets),
        }
        self.own = self._item(contents)
        """The files in the skill's folder, including shared files that it links to."""
        self.was_made_standalone = False
        """Whether some target has needed the shared files moved into the skill's folder."""

    def lies_in(self, folder: Path) -> bool:
        return self.skill.path is not None and self.skill.path.is_relative_to(folder)

    @cached_property
    def standalone(self) -> Item:
        """The skill as one folder, with its shared files moved inside."""
        self.was_made_standalone = True
        return self._item(self.skill.standalone_contents(self._shared))

    def paths_work_as(self, name: str) -> bool:
        """Whether every path to a shared file would work, as written, in a copy that has this folder name.

        A path from the plugin's root does not, since a target has no plugin.
        """
        for source, written, target in self.skill.mentions():
            leads_back_in = source in self.outside and not target.startswith("../")
            if written and (leads_back_in or self._has_outside(target)):
                path = _FOLDER_VARIABLE.sub("", unquote(written).replace("\\", "/"))
                starts = (name, posixpath.join(name, posixpath.dirname(source)))
                meant = posixpath.normpath(f"{name}/{target}")
                if not any(posixpath.normpath(f"{start}/{path}") == meant for start in starts):
                    return False
        return True

    def _has_outside(self, target: str) -> bool:
        is_folder = target.endswith("/")
        return any(path.startswith(target) for path in self.outside) if is_folder else target in self.outside

    def _item(self, contents: Mapping[str, bytes]) -> Item:
        # A shared file that has moved has no path on disk to ask, so it is recognised by its content.
        moved_programs = {file.data for file in self.outside.values() if file.executable}
        return {
            path: File(data, self._is_executable(path) or data in moved_programs)
            for path, data in contents.items()
            if self._left_out.isdisjoint([*ancestors(path), path]) and not is_lfs_pointer(data)
        }

    def _file(self, path: str) -> File:
        return File(self.skill.read_listed(path), self._is_executable(path))

    def _is_executable(self, path: str) -> bool:
        file = os.path.normpath(self.skill.path / path) if self.skill.path else ""
        return os.path.isfile(file) and is_executable(file)


def _inner_skill_paths(skill: Skill, contents: Mapping[str, bytes], offered: Container[str]) -> list[str]:
    """Return what to leave out of the skills within this one.

    One that gets a copy of its own only loses its manifest here. Any other is left out whole.
    """
    if skill.path is None or sum(map(is_manifest, contents)) < 2:
        return []
    own = set(skill.files())
    left_out = []
    for folder, manifest in inner_skills(skill.path).items():
        if f"{folder}/{manifest}" not in own:
            is_offered = f"{skill.entry.location}/{folder}" in offered or str(skill.path / folder) in offered
            left_out.append(f"{folder}/{manifest}" if is_offered else folder)
    return left_out


def _targets_within(skill: Skill, targets: Sequence[Path]) -> list[str]:
    """Return the targets inside the skill's folder, which a project that is itself a skill has."""
    folder = skill.path
    return [target.relative_to(folder).as_posix() for target in targets if folder and target.is_relative_to(folder)]
