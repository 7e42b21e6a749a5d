"""A private copy of the bytes that were checked, for code that must not run from where it can still be edited."""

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
    """The files of one copy: what they should be, and what has become of them."""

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
        """Also after a temp cleaner has been, which may have left the folder's name free for another user to take."""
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
        is_stale = time.monotonic() - self._checked > _RECHECK_SECONDS
        return is_stale or not os.access(self._manifest, os.F_OK)

    def borrow(self) -> Skill:
        """A copy that one run has to itself, so that what it writes there reaches no other."""
        while self._spare:
            with contextlib.suppress(IndexError):  # another thread took it
                spare = self._spare.pop()
                if (files := copied_files(spare)) and files._watch.is_unchanged():
                    return spare
        return private_copy(self.original, self.contents, exact=True)

    def give_back(self, borrowed: Skill) -> None:
        self._spare = [borrowed]

    def move_writes_to(self, destination: Path) -> list[Path]:
        """Rescue the files that were written since the copy was made. None replaces a file that is there."""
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
    """The skill in a temporary folder, which is removed when the returned object is dropped.

    Line ends are made those that a digest stands for, unless the bytes were checked `exact`ly as they are.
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
    """None unless the skill is a private copy."""
    return skill.entry.copied if isinstance(skill.entry, _CopyEntry) else None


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
