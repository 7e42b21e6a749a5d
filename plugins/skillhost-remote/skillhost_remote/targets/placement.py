"""Deciding which files go where in a target, so that each skill's paths keep working there."""

import collections
import posixpath
import re
from collections.abc import Callable, Mapping, Sequence

from skillhost_remote.files import short_hash
from skillhost_remote.paths import is_manifest, is_plain_name
from skillhost_remote.targets.skill_copy import File, Item, SkillCopy


def place(copies: Sequence[SkillCopy], is_free: Callable[[str], bool]) -> dict[str, Item]:
    """Return a target's items, by name. `is_free` says whether a shared file or folder may take a name.

    A skill's shared files go where its text says, if they all can. Otherwise they move into the skill's folder.
    """
    named = _by_folder_name(copies)
    items = {name: copy.own for name, copy in named.items()}
    claims = _Claims(items, is_free)
    standalone = {}
    for name, copy in named.items():
        files = {posixpath.normpath(f"{name}/{path}"): file for path, file in copy.outside.items()}
        if files and not (copy.paths_work_as(name) and claims.take(files)):
            standalone[name] = copy.standalone
    return items | standalone | claims.shared_items


def _by_folder_name(copies: Sequence[SkillCopy]) -> dict[str, SkillCopy]:
    """Give each copy a folder name of its own.

    A skill's name may not do: it may be like "Word / DOCX", or equal another plugin's skill's, or differ from another
    only in letter case.
    """
    counts = collections.Counter(copy.skill.name for copy in copies)

    def has_namesake(copy: SkillCopy) -> bool:
        return counts[copy.skill.name] > 1

    def unique_name(copy: SkillCopy) -> str:
        return copy.skill.qualified_name if has_namesake(copy) else copy.skill.name

    placed = {}
    taken = set()
    for copy in sorted(copies, key=lambda copy: (has_namesake(copy), unique_name(copy))):
        unique = unique_name(copy)
        name = unique.replace(":", "-") if has_namesake(copy) else unique
        if not is_plain_name(name) or name.casefold() in taken:
            name = "-".join([*re.findall(r"\w+", name[:50]), short_hash(unique)[:8]])
        placed[name] = copy
        taken.add(name.casefold())
    return placed


class _Claims:
    """The paths in a target that skills and their shared files have taken."""

    def __init__(self, skills: Mapping[str, Item], is_free: Callable[[str], bool]) -> None:
        self._skills = skills
        self._skill_names = {name.casefold() for name in skills}
        self._is_free = is_free
        self._paths_by_casefold: dict[str, str] = {}
        """Each shared file and folder, by its path in lower case. A folder's own path ends with a slash."""
        self.shared_items: dict[str, Item] = {}

    def take(self, files: Mapping[str, File]) -> bool:
        """Take all these paths, or none if one clashes."""
        if not all(self._fits(path, file) for path, file in files.items()):
            return False
        for path, file in files.items():
            name, _, inside = path.partition("/")
            if name not in self._skills:
                self.shared_items.setdefault(name, {})[inside] = file
                self._paths_by_casefold |= _by_casefold(path)
        return True

    def _fits(self, path: str, file: File) -> bool:
        name, _, inside = path.partition("/")
        if name in self._skills:
            return self._skills[name].get(inside) == file
        # An agent would take a sample SKILL.md among the shared files for a skill.
        if not is_plain_name(name) or is_manifest(path) or name.casefold() in self._skill_names:
            return False
        has_same_case = all(self._paths_by_casefold.get(key, text) == text for key, text in _by_casefold(path).items())
        return has_same_case and self._is_free(name) and self.shared_items.get(name, {}).get(inside, file) == file


def _by_casefold(path: str) -> dict[str, str]:
    folders = [path[: slash.end()] for slash in re.finditer("/", path)]
    return {text.casefold().rstrip("/"): text for text in [*folders, path]}
