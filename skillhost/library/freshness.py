"""Telling whether a bundle still stands for its skill: quickly at each load, and thoroughly at a refresh."""

import contextlib
import os
import time
from collections.abc import Callable

from skillhost.activation.activated import ActivatedSkill, Survey
from skillhost.activation.tool_loading import missing_modules
from skillhost.activation.trust import Grant
from skillhost.errors import SkillError
from skillhost.hooks.registry import PluginRegistry
from skillhost.skills.entries import FolderEntry, Revision, file_revision
from skillhost.skills.skill import Skill


class Made:
    """A bundle, and what held when it was last found to be current."""

    def __init__(self, bundle: ActivatedSkill, fingerprint: object, grant: Grant, stamp: object) -> None:
        self.bundle, self.fingerprint, self.grant = bundle, fingerprint, grant
        self.retry = False
        """All its tools failed, so nothing is lost by trying again. A refresh sets it, and the next load acts on it."""
        self._retry_after = 0.0
        self._stamp, self._files_touched = stamp, False
        self._sizes_and_times = _sizes_and_times(bundle)
        self._manifest: Revision = None
        self._missing = missing_modules(bundle.problems)

    def serves(self, skill: Skill, grant: Grant) -> bool:
        """Whether a load may have it with no survey."""
        same = self.grant == grant and self.bundle.skill.entry is skill.entry
        return same and not self.retry and not self._has_new_body(skill)

    def still_holds(self, skill: Skill, host: PluginRegistry, grant_of: Callable[[Skill], Grant]) -> bool:
        if self._missing != missing_modules(self.bundle.problems):
            return False
        grant, stamp = grant_of(skill), stamp_of(skill)
        self._files_touched = stamp is None or stamp != self._stamp
        try:
            doubtful = self._files_touched or grant != self.grant
            if doubtful and Survey(skill, host, grant_of).fingerprint != self.fingerprint:
                return False
        except SkillError:
            return False
        self.bundle.skill, self.grant, self._stamp = skill, grant, stamp
        self.retry = self.bundle.has_failed and time.monotonic() >= self._retry_after
        return True

    def notice_edited_files(self) -> bool:
        """After `still_holds`: whether a file that is read on demand was edited, which needs no new bundle."""
        before = self._sizes_and_times
        if self._files_touched:
            self._sizes_and_times = _sizes_and_times(self.bundle)
        return self._sizes_and_times != before

    def failed_again(self, seconds: float) -> None:
        """A slow failure, such as a server's timeout, must not hold up every load."""
        self.retry, self._retry_after = False, time.monotonic() + (20 * seconds if seconds > 1 else 0)

    def _has_new_body(self, skill: Skill) -> bool:
        """A manifest that is gone, unreadable or empty may be in the middle of a save, and waits for a refresh."""
        if isinstance(skill.entry, FolderEntry):
            with contextlib.suppress(OSError, SkillError):
                revision = file_revision(os.stat(skill.entry.manifest_location), time.time_ns())
                if (revision is None or revision != self._manifest) and skill.body not in ("", self.bundle.body):
                    return True
                self._manifest = revision
        return False


def stamp_of(skill: Skill) -> object:
    try:
        return skill.entry.stamp()
    except OSError:
        return None


def _sizes_and_times(bundle: ActivatedSkill) -> list[tuple[int, int]]:
    folder = bundle.skill.entry.folder
    try:
        found = [os.stat(os.path.join(folder, path)) for path in bundle.files] if folder else []
    except OSError:
        return []
    return [(status.st_size, status.st_mtime_ns) for status in found]
