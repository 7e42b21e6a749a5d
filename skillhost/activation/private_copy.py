"""Private copies of skills. Code that is trusted for its exact content runs from a copy of the bytes that were checked.

If it ran from its own folder, it could be edited between the check and the run.
"""

import contextlib
import os
import shutil
import tempfile
import time
import weakref
from collections.abc import Mapping
from pathlib import Path

from skillhost._util.folders import lasting_folder, make_private_folder
from skillhost._util.log import logger
from skillhost.diagnostics.diagnostic import describe, report
from skillhost.errors import SkillError
from skillhost.scripts.changes import FolderWatch
from skillhost.skills.digest import canonical
from skillhost.skills.entries import Collection, FolderEntry
from skillhost.skills.skill import Skill

_RECHECK_SECONDS = 60


class CopiedFiles:
    """The files of one private copy: their intended contents, and a watch for what has been written there since."""

    def __init__(self, original: Skill, contents: Mapping[str, bytes]) -> None:
        self.original = original
        self.contents = contents
        self.root = Path(os.path.realpath(tempfile.mkdtemp(prefix="skillhost-")))
        self.collection = self.folder = self.root / "skill"
        if original.entry.collection and original.path:  # its shared files keep their places around it
            self.folder = self.collection / original.path.relative_to(original.entry.collection.folder)
        self._manifest = str(self.folder / original.entry.manifest)
        self._watch = FolderWatch(self.root, whole=True)
        self._checked = 0.0
        self._spare: list[Skill] = []

    def write_missing(self) -> None:
        """Write each file that is not there, as at the start or after a temp cleaner has run.

        A cleaner may have removed the whole folder, and another user may have taken its name, so the owner is checked.
        """
        status = make_private_folder(self.root).lstat()
        if os.name != "nt" and (status.st_uid != os.geteuid() or self.root.is_symlink()):
            raise PermissionError(f"{self.root} is no longer ours")
        for path, data in self.contents.items():
            file = Path(os.path.normpath(self.folder / path))
            if not os.path.lexists(file):
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(data)
                file.chmod(0o700)
                self._watch.accept(file.relative_to(self.root).as_posix())
        self._checked = time.monotonic()

    @property
    def is_due_for_a_check(self) -> bool:
        """Whether `write_missing` should run, because it has not run for a while or the SKILL.md is gone."""
        is_stale = time.monotonic() - self._checked > _RECHECK_SECONDS
        return is_stale or not os.access(self._manifest, os.F_OK)

    def borrow(self) -> Skill:
        """Return a copy for one run alone, so that no other run sees what it writes there."""
        while self._spare:
            with contextlib.suppress(IndexError):  # another thread took it
                spare = self._spare.pop()
                if (files := copied_files(spare)) and files._watch.is_unchanged():
                    return spare
        return private_copy(self.original, self.contents, exact=True)

    def give_back(self, borrowed: Skill) -> None:
        """Keep a borrowed copy for the next run, which uses it only if it is unchanged."""
        self._spare = [borrowed]

    def move_writes_to(self, destination: Path) -> list[Path]:
        """Move the files that were written into the copy, and return their new paths. No existing file is replaced."""
        moved = []
        for path in self._watch.changes().files:
            file = self.root / path
            within = file.relative_to(self.folder if file.is_relative_to(self.folder) else self.root)
            target = make_private_folder(destination) / within
            while os.path.lexists(target):
                target = target.with_name(f"{within.stem}-{os.urandom(3).hex()}{within.suffix}")
            target.parent.mkdir(parents=True, exist_ok=True)
            moved.append(Path(shutil.move(file, target)))
        return moved

    def remove(self, owner: int) -> None:
        """Delete the copy, after saving any files that were written into it. `owner` is the process that made it."""
        if os.getpid() != owner:  # a forked worker must not remove it from under its siblings
            return
        destination = lasting_folder() / "rescued" / self.root.name
        try:
            if self.move_writes_to(destination):
                logger.warning(
                    "a skill wrote into its private copy", skill=self.original.name, kept_in=str(destination)
                )
        except OSError as error:
            logger.warning(
                "a skill wrote into its private copy", skill=self.original.name, kept_in=str(self.root), exc_info=error
            )
        else:
            shutil.rmtree(self.root, ignore_errors=True)


class _CopyEntry(FolderEntry):
    """The entry of a private copy."""

    __slots__ = ("copied",)
    copied: CopiedFiles


def private_copy(skill: Skill, contents: Mapping[str, bytes], *, exact: bool = False) -> Skill:
    """Return the skill in a temporary folder, which is removed when the returned object is dropped.

    A digest ignores the kind of line ending, so line endings are normalised as they are for a digest. Pass `exact` for
    bytes that must be written just as they are.
    """
    files = CopiedFiles(skill, contents if exact else {path: canonical(data) for path, data in contents.items()})
    try:
        files.write_missing()
        around = Collection(str(files.collection), is_plugin=skill.plugin_root is not None)
        entry = _CopyEntry(files.folder.name, str(files.folder), skill.entry.manifest, collection=around)
        entry.copied = files
        copy = Skill(skill.name, skill.frontmatter, entry, skill.origin, copied_from=skill).reread()
    except (OSError, SkillError) as error:
        shutil.rmtree(files.root, ignore_errors=True)
        raise _cannot_copy(skill, error) from error
    weakref.finalize(copy, files.remove, os.getpid())
    return copy


def copied_files(skill: Skill) -> CopiedFiles | None:
    """The files of a private copy, or None if the skill is not one."""
    return skill.entry.copied if isinstance(skill.entry, _CopyEntry) else None


def is_due_for_a_check(skill: Skill) -> bool:
    """Whether the skill is a private copy that may have lost files, so that `restore` should run."""
    files = copied_files(skill)
    return files is not None and files.is_due_for_a_check


def restore(skill: Skill) -> None:
    """If the skill is a private copy, write the files again that a temp cleaner has removed. Raises `SkillError`."""
    if files := copied_files(skill):
        try:
            files.write_missing()
        except OSError as error:
            raise _cannot_copy(files.original, error) from error


def _cannot_copy(skill: Skill, error: Exception) -> SkillError:
    message = f"Cannot copy the skill in order to run its code: {describe(error)}."
    return SkillError(report("unreadable", message, path=skill.location, skill=skill.name))
