"""The record of what was copied into an agent's folder, by which an edit can be told."""

import contextlib
import hashlib
import itertools
import json
import os
from collections.abc import Mapping
from pathlib import Path

from skillhost import SourceError, write_atomically
from skillhost_remote.pins import is_plain_name

NAME = ".skillhost.json"
_VERSION = 1
# Left by running a skill or looking at it, and no loss to anyone.
_LITTER = ("__pycache__", ".DS_Store")

Fingerprints = dict[str, list[str]]
"""For each name, the fingerprints that mean "as we left it": two while it is being replaced, otherwise one."""


class Record:
    """What each project has put in a folder. Several may share one, such as ~/.claude/skills."""

    def __init__(self, folder: Path, project: Path) -> None:
        self._path = folder / NAME
        real_folder = folder.resolve()
        real_project = project.resolve()
        inside = real_folder.is_relative_to(real_project)
        self._owner = Path(os.path.relpath(real_project, real_folder) if inside else real_project).as_posix()
        self._projects: dict[str, Fingerprints] = self._read() if os.path.lexists(self._path) else {}
        self.copies = self._projects.get(self._owner, {})

    def _read(self) -> dict[str, Fingerprints]:
        try:
            if self._path.is_symlink() or not self._path.is_file():
                raise ValueError
            record = json.loads(self._path.read_bytes())
            projects = {
                owner: {name: list(prints) for name, prints in copies.items()}
                for owner, copies in record["projects"].items()
            }
            if record["version"] != _VERSION or not all(map(is_plain_name, projects.get(self._owner, ()))):
                raise ValueError
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            raise SourceError(f"{self._path} is damaged or from a newer release. Delete it and the copies.") from None
        return projects

    def save(self, copies: Fingerprints) -> None:
        if self._projects.get(self._owner) != copies:
            self._projects[self._owner] = copies
            record = {"version": _VERSION, "projects": self._projects}
            write_atomically(self._path, json.dumps(record, indent=2, sort_keys=True).encode() + b"\n")

    def mark_checked(self, *, all_unedited: bool) -> None:
        """The record's time of modification is when its copies were last seen unedited."""
        with contextlib.suppress(OSError):  # it may be another user's, and then every copy is read
            os.utime(self._path, None if all_unedited else (0, 0))

    def edited(self) -> list[Path]:
        """For a quick warning: it reads only the copies in which something is newer than the last check."""
        if not self.copies:
            return []
        checked = self._path.stat().st_mtime_ns
        suspects = [copy for name in self.copies if _changed_since(copy := self._path.with_name(name), checked)]
        return [copy for copy in suspects if is_edited(copy, self.copies[copy.name])]


def _changed_since(copy: Path, time_ns: int) -> bool:
    paths = (os.path.join(folder, name) for folder, _, names in os.walk(copy) for name in (".", *names))
    try:
        statuses = map(os.lstat, itertools.chain([str(copy)], paths))
        return any(max(status.st_mtime_ns, status.st_ctime_ns) >= time_ns for status in statuses)
    except OSError:
        return True


def fingerprint_of(contents: Mapping[str, bytes]) -> str:
    """Unlike a skill's digest, it overlooks no file and no line end. A lone file has the empty path."""
    rows = sorted((path, hashlib.sha256(data).hexdigest()) for path, data in contents.items())
    return hashlib.sha256(json.dumps(rows).encode()).hexdigest()


def matching(copy: Path, fingerprints: list[str]) -> str | None:
    """The one that the copy has, if any. Git may have given a committed copy Windows line ends."""
    contents = _contents(copy)
    if contents is None:
        return None
    if (exact := fingerprint_of(contents)) in fingerprints:
        return exact
    converted = {path: data if b"\0" in data else data.replace(b"\r\n", b"\n") for path, data in contents.items()}
    return found if (found := fingerprint_of(converted)) in fingerprints else None


def is_edited(copy: Path, fingerprints: list[str]) -> bool:
    return os.path.lexists(copy) and matching(copy, fingerprints) is None


def _contents(copy: Path) -> dict[str, bytes] | None:
    """We make only plain files and folders, so for anything else, as for nothing, it is None."""
    contents = {}
    pending = [copy]
    while pending:
        path = pending.pop()
        if path.is_symlink() or not (path.is_dir() or path.is_file()):
            return None
        if path.is_dir():
            pending += [child for child in path.iterdir() if child.name not in _LITTER]
        else:
            contents["/".join(path.relative_to(copy).parts)] = path.read_bytes()
    return contents
