"""Which files go where in an agent's folder, so that each skill's paths keep working there."""

import collections
import os
import posixpath
import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple
from urllib.parse import unquote

from skillhost import Skill
from skillhost_remote import lfs
from skillhost_remote.files import fingerprint, is_executable
from skillhost_remote.pins import is_manifest, is_plain_name

_FOLDER_VARIABLE = re.compile(r'^(\$\{?\w*SKILL_DIR\}?"?|\{baseDir\})/')


class File(NamedTuple):
    """One file of a copy."""

    data: bytes
    executable: bool


Item = dict[str, File]
"""A child of the agent's folder: a skill, a shared folder, or under the empty path a shared file."""


def folder_names(skills: Sequence[Skill]) -> dict[str, Skill]:
    """Some skills have names such as "Word / DOCX", two plugins may share one, and some systems ignore letter case."""
    counts = collections.Counter(skill.name for skill in skills)
    placed = {}
    taken = set()
    for skill in sorted(skills, key=lambda skill: (counts[skill.name] > 1, skill.name, skill.qualified_name)):
        unique = skill.qualified_name if counts[skill.name] > 1 else skill.name
        name = unique.replace(":", "-") if counts[skill.name] > 1 else unique
        if not is_plain_name(name) or name.casefold() in taken:
            name = "-".join([*re.findall(r"\w+", name[:50]), fingerprint(unique)[:8]])
        placed[name] = skill
        taken.add(name.casefold())
    return placed


def place(
    skills: Mapping[str, Skill], shared_files: Mapping[Skill, Sequence[str]], is_free: Callable[[str], bool]
) -> dict[str, Item]:
    """The items of a folder, by name. `is_free` says whether a name other than a skill's may be used.

    A skill's shared files go where its text says, if they all can. Otherwise it takes them into its own folder.
    """
    items = {name: _own_files(skill, shared_files[skill]) for name, skill in skills.items()}
    claims = _Claims(items, is_free)
    standalone = {}
    for name, skill in skills.items():
        outside = [path for path in shared_files[skill] if path.startswith("../")]
        files = {posixpath.normpath(f"{name}/{path}"): _file(skill, path) for path in outside}
        if files and not (_paths_hold(skill, name, outside) and claims.take(files)):
            standalone[name] = _standalone(skill, shared_files[skill])
    return items | standalone | claims.shared_items


class _Claims:
    """The paths in an agent's folder that skills and their shared files have taken."""

    def __init__(self, skills: Mapping[str, Item], is_free: Callable[[str], bool]) -> None:
        self._skills = skills
        self._skill_names = {name.casefold() for name in skills}
        self._is_free = is_free
        self._spellings: dict[str, str] = {}
        """Each shared path by its folded form. A folder's ends with a slash."""
        self.shared_items: dict[str, Item] = {}

    def take(self, files: Mapping[str, File]) -> bool:
        """Take all these paths, or none if one clashes."""
        if not all(self._fits(path, file) for path, file in files.items()):
            return False
        for path, file in files.items():
            name, _, inside = path.partition("/")
            if name not in self._skills:
                self.shared_items.setdefault(name, {})[inside] = file
                self._spellings |= _spellings(path)
        return True

    def _fits(self, path: str, file: File) -> bool:
        name, _, inside = path.partition("/")
        if name in self._skills:
            return self._skills[name].get(inside) == file
        # An agent would take a sample SKILL.md among the shared files for a skill.
        if not is_plain_name(name) or is_manifest(path) or name.casefold() in self._skill_names:
            return False
        is_spelt_alike = all(self._spellings.get(key, text) == text for key, text in _spellings(path).items())
        return is_spelt_alike and self._is_free(name) and self.shared_items.get(name, {}).get(inside, file) == file


def _spellings(path: str) -> dict[str, str]:
    folders = [path[: slash.end()] for slash in re.finditer("/", path)]
    return {text.casefold().rstrip("/"): text for text in [*folders, path]}


def _paths_hold(skill: Skill, name: str, outside: Sequence[str]) -> bool:
    """Whether each naming of a shared file works from the copy. One from a plugin's root has no root there."""
    for source, written, target in skill.mentions():
        is_copied = any(path.startswith(target) for path in outside) if target.endswith("/") else target in outside
        if written and (is_copied or (source in outside and not target.startswith("../"))):
            path = _FOLDER_VARIABLE.sub("", unquote(written).replace("\\", "/"))
            starts = (name, posixpath.join(name, posixpath.dirname(source)))
            meant = posixpath.normpath(f"{name}/{target}")
            if not any(posixpath.normpath(f"{start}/{path}") == meant for start in starts):
                return False
    return True


def _own_files(skill: Skill, shared: Sequence[str]) -> Item:
    """With the shared files that are links in its folder."""
    linked = {path: skill.read_listed(path) for path in shared if not path.startswith("../")}
    return _with_modes(skill, skill.contents(shared=False) | linked, {})


def _standalone(skill: Skill, shared: Sequence[str]) -> Item:
    moved = {skill.read_listed(path): _file(skill, path).executable for path in shared}
    return _with_modes(skill, skill.standalone_contents(shared), moved)


def _with_modes(skill: Skill, contents: Mapping[str, bytes], moved: Mapping[bytes, bool]) -> Item:
    """`moved` says, by their bytes, which of the files that have a new path are executable."""
    files = {path: File(data, _is_executable(skill, path) or moved.get(data, False)) for path, data in contents.items()}
    return {path: file for path, file in files.items() if not lfs.is_pointer_data(file.data)}


def _file(skill: Skill, path: str) -> File:
    return File(skill.read_listed(path), _is_executable(skill, path))


def _is_executable(skill: Skill, path: str) -> bool:
    file = os.path.normpath(skill.path / path) if skill.path else ""
    return os.path.isfile(file) and is_executable(file)
