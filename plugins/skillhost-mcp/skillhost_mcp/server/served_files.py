"""Which of a skill's files the Skills extension serves, and under which paths.

The extension knows nothing outside a skill's folder, so shared files go out under `_shared/`.
"""

import functools
import os
import time
from collections.abc import Iterable
from pathlib import Path

from skillhost import Resolver, Skill
from skillhost_mcp.client.entry import read_whole
from skillhost_mcp.server.privacy import Privacy

_SETTLING_NANOSECONDS = 2 * 10**9


class ServedFiles:
    """The files of one version of a skill that may go out. Raises `SkillError` if its shared files are refused."""

    def __init__(self, skill: Skill, resolver: Resolver) -> None:
        self._skill = skill
        self.privacy = Privacy(skill, resolver)
        shared = resolver.shared_files(skill)
        self._watched = _with_folders(skill.path / path for path in shared) if skill.path else set()
        self._stamp = _stamp(self._watched)
        listed = [path for path in dict.fromkeys([*skill.files(), *shared]) if not self.privacy.refusal(path)]
        self._sources: dict[str, str | bytes] = {path: path for path in listed if not path.startswith("../")}
        """For each served path, the path to read, or the bytes of a file whose mentions were rewritten."""
        self._sources[skill.entry.manifest] = skill.entry.manifest
        if moved := [path for path in listed if path.startswith("../")]:
            self._add_moved(moved)

    def _add_moved(self, moved: list[str]) -> None:
        own = self._skill.contents(shared=False)
        unchanged = {self._skill.read_listed(path): path for path in moved}
        for path, data in self._skill.standalone_contents(moved).items():
            if path not in own:
                self._sources[path] = unchanged.get(data, data)
            elif path in self._sources and data != own[path]:
                self._sources[path] = data

    @functools.cached_property
    def has_shared(self) -> bool:
        """Whether the skill names any shared file, even one that is not served."""
        return bool(self._watched or self._skill.shared_files())

    @property
    def paths(self) -> list[str]:
        """The served paths other than the manifest's."""
        return [path for path in self._sources if path != self._skill.entry.manifest]

    def read(self, path: str) -> bytes:
        source = self._sources[path]
        return source if isinstance(source, bytes) else read_whole(self._skill.entry, source)

    def shared_are_unchanged(self) -> bool:
        return self._stamp is not None and self._stamp == _stamp(self._watched)


def _with_folders(files: Iterable[Path]) -> set[Path]:
    """The files and their folders, since a folder's time changes when a file is added to it."""
    return {path for file in files for path in (file, file.parent)}


def _stamp(paths: Iterable[Path]) -> object:
    """The paths' times and sizes. None if one is gone, or is so new that another edit might not change its time."""
    try:
        found = {path: os.stat(path) for path in paths}
    except OSError:
        return None
    if any(abs(time.time_ns() - status.st_mtime_ns) < _SETTLING_NANOSECONDS for status in found.values()):
        return None
    return {path: (status.st_mtime_ns, status.st_ctime_ns, status.st_size) for path, status in found.items()}
