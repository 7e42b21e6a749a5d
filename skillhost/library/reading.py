"""From a path that a model asks for to what it may have: a file, a folder's listing, or another skill.

The boundary: a skill's own files, and the shared files that it names within its collection. Whatever the spelling or
link, a file that lies in another skill is given only if the asker may load that skill.
"""

import os
import posixpath
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import attrs

from skillhost._util import limits
from skillhost._util.text import quoted
from skillhost.diagnostics.diagnostic import Diagnostic, report
from skillhost.errors import ResourceError, SkillError
from skillhost.library.visible import VisibleSkills
from skillhost.skills import shared_files, written_paths
from skillhost.skills.entries import MANIFESTS, FolderEntry
from skillhost.skills.paths import location_of, parent_location, plain_path
from skillhost.skills.skill import Skill
from skillhost.skills.written_paths import Bases, goes_up


class Target(NamedTuple):
    """What a path stands for."""

    skill: Skill
    path: str = ""
    """From that skill's folder. Empty for the skill itself, and for a folder it ends with a slash."""
    listing: tuple[str, ...] = ()
    """A folder's files."""


class Reader:
    """Resolves paths for one asker, who may load those of the visible skills that `may_load` accepts."""

    def __init__(self, visible: VisibleSkills, may_load: Callable[[Skill], bool]) -> None:
        self._visible = visible
        self._may_load = may_load

    def resolve(self, skill: Skill, written: str, shown_folder: str | None = None) -> Target:
        """`shown_folder` is where the model was told that the skill lies. Raises `ResourceError`."""
        written = _from_folder(written[: limits.PATH_CHARS], [shown_folder, skill.entry.folder])
        meanings = written_paths.meanings(written, Bases.of(skill.entry))
        candidates = list(dict.fromkeys(_shortest(skill.entry.folder, path) for path in meanings))
        # No author writes "references/../x", so such a path is taken only if the skill does name it.
        is_roundabout = ".." in written.replace("\\", "/").split("/") and not written_paths.is_anchored(written)
        for path in () if is_roundabout else candidates:
            if target := self._direct(skill, path):
                return target
        if target := self._named(skill, written, candidates) or self._in_named_skill(skill, written, candidates):
            return target
        raise _not_found(skill, written, candidates)

    def shared_files(self, skill: Skill) -> list[str]:
        return [path for path in skill.shared_files() if self.may_read(skill, path)]

    def _direct(self, skill: Skill, path: str) -> Target | None:
        """One of the skill's own files or folders, or another skill."""
        if path.lower() == "skill.md":
            return Target(skill)
        if posixpath.basename(path).lower() in MANIFESTS and (other := self._skill_defined_by(skill, path)):
            return Target(other)
        if plain_path(path) is None:
            return _moved_inside(skill, path)
        try:
            found = skill.find(path)
        except ResourceError:
            prefix = "" if path == "." else path + "/"
            inside = tuple(file for file in skill.files() if file.startswith(prefix))
            return Target(skill, path + "/", inside) if inside else None
        return Target(skill, found) if self.may_read(skill, found) else None

    def _skill_defined_by(self, skill: Skill, manifest: str) -> Skill | None:
        folder = posixpath.dirname(manifest)
        location = location_of(skill.entry, folder)
        other = self._visible.skill_at(location)
        if other is None and goes_up(folder) and folder.count("/") == 1 and not self._is_a_skill(location):
            other = self._visible.skill_in_folder(posixpath.basename(folder))  # installed apart from its neighbour
        return other if other and other.entry is not skill.entry and self._may_load(other) else None

    def _named(self, skill: Skill, written: str, candidates: list[str]) -> Target | None:
        """What the skill names: by its path from the skill, or else as it stands in one of the skill's other files."""
        entry = skill.entry
        if not isinstance(entry, FolderEntry):
            return None
        wanted = set(candidates)
        spellings = set(written_paths.meanings(written, Bases("")))
        as_written: dict[str, None] = {}
        reached: dict[str, None] = {}
        for mention in skill.mentions():
            reached[mention.target] = None
            if mention.target in wanted and self.may_read(skill, mention.target):
                return Target(skill, mention.target)
            if mention.written and not spellings.isdisjoint(written_paths.meanings(mention.written, Bases(""))):
                as_written[mention.target] = None
        for folder in sorted(wanted) if any(map(goes_up, wanted)) else ():
            files = [path for path in reached if path.startswith(folder + "/") and not path.endswith("/")]
            if inside := tuple(sorted(path for path in files if self.may_read(skill, path))):
                return Target(skill, folder + "/", inside)
        meant = [path for path in as_written if not path.endswith("/") and self.may_read(skill, path)]
        if len(meant) > 1:
            choices = ", ".join(map(quoted, meant[:5]))
            raise skill.no_file(f"{quoted(written)} stands for several files. Choose one of {choices}.")
        return Target(skill, meant[0]) if meant else None

    def _in_named_skill(self, skill: Skill, written: str, candidates: list[str]) -> Target | None:
        """A neighbour's file that the text names, where the two have no collection on disk: linked in, or served."""
        for path in filter(goes_up, candidates):
            _, _, rest = path.partition("/")
            folder, _, inside = rest.partition("/")
            other = self._visible.skill_at(location_of(skill.entry, f"../{folder}"))
            if other and self._may_load(other) and written in shared_files.written_in(skill.body):
                return self._direct(other, inside)
        return None

    def may_read(self, skill: Skill, path: str) -> bool:
        """Whether the file is no other skill's, or one's that the asker may load."""
        entry = skill.entry
        for location in _ancestors(location_of(entry, path)):
            if location == entry.location:
                return True
            if self._is_a_skill(location):
                owner = self._visible.skill_at(location)
                return owner is not None and self._may_load(owner)
        # A skill that its source leaves out, or that is in no source at all, is nobody's to read.
        return not (isinstance(entry, FolderEntry) and entry.lies_in_other_skill(os.path.join(entry.folder, path)))

    def _is_a_skill(self, location: str) -> bool:
        return location in self._visible.levels[0].library.sources.locations


def _moved_inside(skill: Skill, path: str) -> Target | None:
    """A copy that `standalone_contents` made has its shared files within it. They still answer to their old paths."""
    ending = "/" + path.rpartition("../")[-1]
    moved = [
        file for file in skill.files() if file.startswith(shared_files.SHARED_FOLDER + "/") and file.endswith(ending)
    ]
    return Target(skill, min(moved, key=len)) if moved and goes_up(path) and not skill.shared_files() else None


def _ancestors(location: str) -> Iterator[str]:
    while (parent := parent_location(location)) not in (location, ""):
        yield parent
        location = parent


def _from_folder(written: str, folders: Iterable[str | None]) -> str:
    """An absolute path as one from the skill's folder, since we print both that folder and the plugin's root."""
    path = written.replace("\\", "/")
    known = [folder.replace("\\", "/").rstrip("/") for folder in folders if folder]
    for folder in known:
        if path == folder or path.startswith(folder + "/"):
            return "." + path.removeprefix(folder)
    is_absolute = path.startswith("/") or path[1:3] == ":/"
    if known and is_absolute and "\0" not in path:
        return posixpath.relpath("/" + path, "/" + known[0])
    return written


def _shortest(folder: str | None, path: str) -> str:
    return written_paths.relative_to(folder, os.path.join(folder, path)) if folder and goes_up(path) else path


def _not_found(skill: Skill, written: str, candidates: list[str]) -> ResourceError:
    """It says the same of a file that is absent as of one that is hidden."""
    if candidates and plain_path(written) is not None:
        try:
            skill.find(candidates[0])
        except ResourceError as error:
            return error
    message = f"{quoted(written)} is outside the skill, and is no shared file that it names and may read."
    if written in _named_above_collection(skill):
        message += " It lies above the folder that the host gave as the source, which could be the plugin's root."
    return skill.no_file(message)


def outside_collection(skill: Skill) -> Diagnostic | None:
    """A diagnostic if the skill could read more of what it names, were a folder further up its source."""
    above = _named_above_collection(skill)
    if not above:
        return None
    written = min(above)
    root = os.path.commonpath([skill.entry.folder or "", *above.values()])
    message = f"It names {quoted(written)}, which lies above its source's folder, so the model cannot read it."
    problem = report("outside-collection", message, path=skill.location, skill=skill.name)
    return attrs.evolve(problem, remedy=f"Name the plugin's or repository's root, {root}, as the source.")


def _named_above_collection(skill: Skill) -> dict[str, str]:
    """The existing files there that the body names, by how it writes them. A tenant is not told what exists."""
    folder = skill.entry.folder
    collection = skill.entry.collection
    if not (folder and collection) or collection.is_plugin or skill.scope == "private" or skill.remote:
        return {}
    try:
        anchored = filter(written_paths.is_anchored, shared_files.written_in(skill.body))
    except SkillError:
        return {}
    bases = Bases.of(skill.entry)
    root = os.path.normpath(os.path.join(folder, bases.plugin_root))
    found = {}
    for written in anchored:
        for path in written_paths.meanings(written, bases):
            full = Path(os.path.normpath(os.path.join(folder, path)))
            is_near = full.is_relative_to(root) or full.is_relative_to(os.path.dirname(collection.folder))
            if is_near and not full.is_relative_to(collection.folder) and os.path.isfile(full):
                found[written] = str(full)
    return found
