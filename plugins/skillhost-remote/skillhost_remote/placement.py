"""Which files go where in an agent's folder, so that each skill's paths keep working there."""

import collections
import posixpath
import re
from collections.abc import Callable, Mapping, Sequence

from skillhost_remote.files import fingerprint
from skillhost_remote.originals import File, Item, Original
from skillhost_remote.pins import is_manifest, is_plain_name


def place(originals: Sequence[Original], is_free: Callable[[str], bool]) -> dict[str, Item]:
    """The items of a folder, by name. `is_free` says whether a name other than a skill's may be used.

    A skill's shared files go where its text says, if they all can. Otherwise it takes them into its own folder.
    """
    named = _by_folder_name(originals)
    items = {name: original.own for name, original in named.items()}
    claims = _Claims(items, is_free)
    standalone = {}
    for name, original in named.items():
        files = {posixpath.normpath(f"{name}/{path}"): file for path, file in original.outside.items()}
        if files and not (original.paths_hold_as(name) and claims.take(files)):
            standalone[name] = original.standalone
    return items | standalone | claims.shared_items


def _by_folder_name(originals: Sequence[Original]) -> dict[str, Original]:
    """Some skills have names such as "Word / DOCX", two plugins may share one, and some systems ignore letter case."""
    counts = collections.Counter(original.skill.name for original in originals)

    def has_namesake(original: Original) -> bool:
        return counts[original.skill.name] > 1

    def unique_name(original: Original) -> str:
        return original.skill.qualified_name if has_namesake(original) else original.skill.name

    placed = {}
    taken = set()
    for original in sorted(originals, key=lambda original: (has_namesake(original), unique_name(original))):
        unique = unique_name(original)
        name = unique.replace(":", "-") if has_namesake(original) else unique
        if not is_plain_name(name) or name.casefold() in taken:
            name = "-".join([*re.findall(r"\w+", name[:50]), fingerprint(unique)[:8]])
        placed[name] = original
        taken.add(name.casefold())
    return placed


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
