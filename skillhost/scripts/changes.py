"""Finding what a run made or changed in a folder. No link is followed and no file is opened."""

import contextlib
import itertools
import os
import stat
import time
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

# In a folder of the host's, which may be a large repository, the work stops at these numbers of entries.
_COMPARED_ENTRIES = 2_000
_SEARCHED_ENTRIES = 10_000
_NOT_RESULTS = frozenset({".git", ".hg", ".svn", ".venv", "node_modules", "__pycache__"})


class Changes(NamedTuple):
    """The entries of a folder that are new or different, by relative path."""

    files: list[str]
    others: list[str]
    """Links, pipes, sockets and devices."""
    complete: bool
    """Whether the whole folder was examined. It is False if the folder was too large."""


class FolderWatch:
    """A record of a folder's entries before a run, to compare with them afterwards."""

    def __init__(self, folder: Path, *, whole: bool) -> None:
        """Record the folder. Unless `whole` is set, the work is limited, and a large folder's deepest entries are
        skipped.
        """
        self._folder = folder
        self._whole = whole
        self._started = time.time_ns()
        entries = list(itertools.islice(self._entries(), None if whole else _COMPARED_ENTRIES))
        self._before = _file_versions(entries)
        self._saw_all = whole or len(entries) < _COMPARED_ENTRIES

    def changes(self, mentioned: Iterable[str] = ()) -> Changes:
        """Return what has changed.

        If the folder is too large to examine, the paths among `mentioned` are checked too.
        """
        entries = self._entries()
        found = dict(itertools.islice(entries, None if self._whole else _SEARCHED_ENTRIES))
        complete = next(entries, None) is None
        if not complete:
            found.update(self._mentioned_entries(mentioned))
        changed = sorted(path for path, status in found.items() if self._has_changed(path, status))
        files = [path for path in changed if stat.S_ISREG(found[path].st_mode)]
        return Changes(
            files=[path for path in files if _NOT_RESULTS.isdisjoint(path.split("/"))],
            others=[path for path in changed if not stat.S_ISREG(found[path].st_mode)],
            complete=complete,
        )

    def accept(self, path: str) -> None:
        """Count the file, as it is now, as having been there before."""
        self._before[path] = _version(os.lstat(self._folder / path))

    def is_unchanged(self) -> bool:
        """Whether no file has come, gone or changed. Only for a watch of the whole folder."""
        return _file_versions(self._entries()) == self._before

    def _has_changed(self, path: str, status: os.stat_result) -> bool:
        if stat.S_ISDIR(status.st_mode):
            return False
        if self._saw_all or path in self._before:
            return self._before.get(path) != _version(status)
        return max(status.st_mtime_ns, status.st_ctime_ns) >= self._started

    def _entries(self, start: str = "") -> Iterator[tuple[str, os.stat_result]]:
        """The entries, breadth first, except that a folder which has gained or lost an entry since the start goes
        first.
        """
        pending = deque([start])
        while pending:
            prefix = pending.popleft()
            with contextlib.suppress(OSError), os.scandir(os.path.join(self._folder, prefix)) as listing:
                for entry in listing:
                    try:
                        status = entry.stat(follow_symlinks=False)
                    except OSError:
                        continue
                    path = prefix + entry.name
                    yield path, status
                    if not stat.S_ISDIR(status.st_mode) or (not self._whole and entry.name in _NOT_RESULTS):
                        continue
                    if status.st_mtime_ns >= self._started:
                        pending.appendleft(f"{path}/")
                    else:
                        pending.append(f"{path}/")

    def _mentioned_entries(self, words: Iterable[str]) -> Iterator[tuple[str, os.stat_result]]:
        root = os.path.realpath(self._folder)
        for word in words:
            with contextlib.suppress(OSError, ValueError):  # it is no path, or one outside the folder
                os.lstat(os.path.join(root, word))
                real = Path(os.path.realpath(os.path.join(root, word)))
                path = real.relative_to(root).as_posix()
                yield path, real.lstat()
                if path != "." and real.is_dir():
                    yield from itertools.islice(self._entries(f"{path}/"), _COMPARED_ENTRIES)


def _file_versions(entries: Iterable[tuple[str, os.stat_result]]) -> dict[str, tuple[int, ...]]:
    return {path: _version(status) for path, status in entries if not stat.S_ISDIR(status.st_mode)}


def _version(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
