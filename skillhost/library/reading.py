"""Resolving a path that a model asks for to a file, a folder's listing or another skill, if the model may have it.

A model may read a skill's own files, and the shared files that the skill names within its collection. A file in
another skill is given only if that skill may be loaded, however the path is written and wherever links lead.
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
from skillhost.skills import path_words, shared_files, written_paths
from skillhost.skills.entries import MANIFESTS, FolderEntry
from skillhost.skills.paths import location_of, parent_location, plain_path
from skillhost.skills.skill import Skill
from skillhost.skills.written_paths import Bases, goes_up


class Target(NamedTuple):
    """What a path stands for."""

    skill: Skill
    path: str = ""
    """The path from that skill's folder. It is empty for the skill itself, and a folder's ends with a slash."""
    listing: tuple[str, ...] = ()
    """If the target is a folder, the files in it."""


class Reader:
    """Resolves paths for a model or a host that may load only the visible skills that `may_load` accepts."""

    def __init__(self, visible: VisibleSkills, may_load: Callable[[Skill], bool]) -> None:
        self._visible = visible
        self._may_load = may_load

    def resolve(self, skill: Skill, written: str, shown_folder: str | None = None) -> Target:
        """What a path stands for in a skill. Raises `ResourceError` if that is nothing, or may not be read.

        `shown_folder` is the folder in which the model was told that the skill is.
        """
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
        """The skill's shared files, without those in a skill that may not be loaded."""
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
        """The other skill whose SKILL.md is at this path, if it may be loaded."""
        folder = posixpath.dirname(manifest)
        location = location_of(skill.entry, folder)
        other = self._visible.skill_at(location)
        if other is None and goes_up(folder) and folder.count("/") == 1 and not self._is_a_skill(location):
            other = self._visible.skill_in_folder(posixpath.basename(folder))  # the two may be in different sources
        return other if other and other.entry is not skill.entry and self._may_load(other) else None

    def _named(self, skill: Skill, written: str, candidates: list[str]) -> Target | None:
        """A file or folder that the skill names, given by its path from the skill or as one of its files writes it."""
        entry = skill.entry
        if not isinstance(entry, FolderEntry):
            return None
        wanted = set(candidates)
        requested_forms = set(written_paths.meanings(written, Bases("")))
        as_written: dict[str, None] = {}
        reached: dict[str, None] = {}
        for mention in skill.mentions():
            reached[mention.target] = None
            if mention.target in wanted and self.may_read(skill, mention.target):
                return Target(skill, mention.target)
            if mention.written and not requested_forms.isdisjoint(written_paths.meanings(mention.written, Bases(""))):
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
        """A file of a neighbouring skill that the body names, for linked or remote skills that share no folder."""
        for path in filter(goes_up, candidates):
            _, _, rest = path.partition("/")
            folder, _, inside = rest.partition("/")
            other = self._visible.skill_at(location_of(skill.entry, f"../{folder}"))
            if other and self._may_load(other) and written in path_words.written_in(skill.body):
                return self._direct(other, inside)
        return None

    def may_read(self, skill: Skill, path: str) -> bool:
        """False if the file is in another skill that may not be loaded."""
        entry = skill.entry
        for location in _ancestors(location_of(entry, path)):
            if location == entry.location:
                return True
            if self._is_a_skill(location):
                owner = self._visible.skill_at(location)
                return owner is not None and self._may_load(owner)
        # A skill that its source leaves out, or that is in no source at all, may not be read.
        return not (isinstance(entry, FolderEntry) and entry.lies_in_other_skill(os.path.join(entry.folder, path)))

    def _is_a_skill(self, location: str) -> bool:
        return location in self._visible.levels[0].library.sources.locations


def _moved_inside(skill: Skill, path: str) -> Target | None:
    """A shared file that `standalone_contents` moved into a copy of the skill, found by the path that it had before."""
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
    """Make an absolute path relative to the skill's folder. The model is shown absolute paths, so it may send one."""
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
    """Shorten a path that leaves the skill's folder and comes back, such as `../this-skill/notes.md`."""
    return written_paths.relative_to(folder, os.path.join(folder, path)) if folder and goes_up(path) else path


def _not_found(skill: Skill, written: str, candidates: list[str]) -> ResourceError:
    """The error for a path that cannot be read. It does not reveal whether the file exists."""
    if candidates and plain_path(written) is not None:
        try:
            skill.find(candidates[0])
        except ResourceError as error:
            return error
    message = f"{quoted(written)} is outside the skill, and is not one of the shared files that the skill may read."
    if written in _named_above_collection(skill):
        message += (
            " It is above the folder that the application loads skills from, which would have to be the plugin's root."
        )
    return skill.no_file(message)


def outside_collection(skill: Skill) -> Diagnostic | None:
    """A diagnostic if the skill names a file that it could read only if its source were a folder further up."""
    above = _named_above_collection(skill)
    if not above:
        return None
    written = min(above)
    root = os.path.commonpath([skill.entry.folder or "", *above.values()])
    message = f"It names {quoted(written)}, which lies above its source's folder, so the model cannot read it."
    problem = report("outside-collection", message, path=skill.location, skill=skill.name)
    return attrs.evolve(problem, remedy=f"Name the plugin's or repository's root, {root}, as the source.")


def _named_above_collection(skill: Skill) -> dict[str, str]:
    """The existing files above the collection that the body names, as a map from the written to the absolute path.

    It is empty for a private or remote skill, whose author must not learn which files exist on this machine.
    """
    folder = skill.entry.folder
    collection = skill.entry.collection
    if not (folder and collection) or collection.is_plugin or skill.scope == "private" or skill.remote:
        return {}
    try:
        anchored = filter(written_paths.is_anchored, path_words.written_in(skill.body))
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
