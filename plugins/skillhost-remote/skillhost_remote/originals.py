"""A skill's files as they go into a copy for another agent."""

import os
import posixpath
import re
from collections.abc import Container, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from skillhost import Skill
from skillhost_remote import lfs
from skillhost_remote.files import is_executable
from skillhost_remote.pins import ancestors, is_manifest
from skillhost_remote.store import inner_skills

_FOLDER_VARIABLE = re.compile(r'^(\$\{?\w*SKILL_DIR\}?"?|\{baseDir\})/')
_LOCAL_SECRETS = re.compile(r"(^|/)\.env(\.(?!example$|sample$|template$)[^/]+)?$")


class File(NamedTuple):
    """One file of a copy."""

    data: bytes
    executable: bool


Item = dict[str, File]
"""A child of the agent's folder: a skill, a shared folder, or under the empty path a shared file."""


class Original:
    """A skill that is to be copied, with the shared files that it may take along. It is read once for all folders."""

    def __init__(self, skill: Skill, shared: Sequence[str], offered: Container[str], targets: Sequence[Path]) -> None:
        """`offered` has the location of each skill that is copied, and `targets` the folders for the copies."""
        self.skill = skill
        self._shared = shared
        outside = {path: self._file(path) for path in shared if path.startswith("../")}
        self.outside = {path: file for path, file in outside.items() if not lfs.is_pointer_data(file.data)}
        linked = {path: skill.read_listed(path) for path in shared if path not in outside}
        contents = skill.contents(shared=False) | linked
        self.secrets = [] if skill.remote else list(filter(_LOCAL_SECRETS.search, contents))
        """Files that git probably ignores where they are, and would not in the copy."""
        self._left_out = {*self.secrets, *_of_inner_skills(skill, contents, offered), *_targets_within(skill, targets)}
        self.own = self._item(contents)
        """With the shared files that are links in its folder."""
        self._mentions = list(skill.mentions()) if self.outside else []

    def lies_in(self, folder: Path) -> bool:
        return self.skill.path is not None and self.skill.path.is_relative_to(folder)

    @cached_property
    def standalone(self) -> Item:
        """With all shared files inside its folder."""
        return self._item(self.skill.standalone_contents(self._shared))

    def paths_hold_as(self, name: str) -> bool:
        """Whether each naming of a shared file works in a copy of that name. A plugin's root is not there."""
        for source, written, target in self._mentions:
            if written and (self._has_outside(target) or (source in self.outside and not target.startswith("../"))):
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
        # A shared file that has moved is known by its bytes.
        moved_programs = {file.data for file in self.outside.values() if file.executable}
        return {
            path: File(data, self._is_executable(path) or data in moved_programs)
            for path, data in contents.items()
            if self._left_out.isdisjoint([*ancestors(path), path]) and not lfs.is_pointer_data(data)
        }

    def _file(self, path: str) -> File:
        return File(self.skill.read_listed(path), self._is_executable(path))

    def _is_executable(self, path: str) -> bool:
        file = os.path.normpath(self.skill.path / path) if self.skill.path else ""
        return os.path.isfile(file) and is_executable(file)


def _of_inner_skills(skill: Skill, contents: Mapping[str, bytes], offered: Container[str]) -> list[str]:
    """A skill within this one has a copy of its own or must have none, so its manifest or its folder stays out."""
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
    """A project that is itself a skill holds the earlier copies."""
    folder = skill.path
    return [target.relative_to(folder).as_posix() for target in targets if folder and target.is_relative_to(folder)]
