"""The record of what was copied into a target, by which we tell our copies from edited ones and from other files."""

import contextlib
import hashlib
import json
import os
import stat
from collections.abc import Mapping
from pathlib import Path

from skillhost import SourceError, write_atomically
from skillhost_remote.paths import is_plain_name
from skillhost_remote.targets.agents import RECORD_NAME

_FORMAT = 1
# These appear when a skill is run or its folder is opened, and do not count as an edit.
_LITTER = ("__pycache__", ".DS_Store")

Fingerprints = dict[str, list[str]]
"""For each copy's name, the fingerprint that it has if unedited. While a copy is being replaced, it has two."""


class CopyRecord:
    """One project's part of a target's record. Several projects may share a target, such as ~/.claude/skills."""

    def __init__(self, folder: Path, project: Path) -> None:
        self.folder = folder
        self._file = folder / RECORD_NAME
        real_folder = folder.resolve()
        real_project = project.resolve()
        # A target inside the project names it by a relative path, so that the project can be moved or cloned.
        is_inside = real_folder.is_relative_to(real_project)
        self._project = Path(os.path.relpath(real_project, real_folder) if is_inside else real_project).as_posix()
        self._all_projects: dict[str, Fingerprints] = self._read() if os.path.lexists(self._file) else {}
        self.copies = self._all_projects.get(self._project, {})

    def _read(self) -> dict[str, Fingerprints]:
        try:
            if self._file.is_symlink() or not self._file.is_file():
                raise ValueError
            record = json.loads(self._file.read_bytes())
            projects = {
                project: {name: list(fingerprints) for name, fingerprints in copies.items()}
                for project, copies in record["projects"].items()
            }
            if record["version"] != _FORMAT or not all(map(is_plain_name, projects.get(self._project, ()))):
                raise ValueError
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            raise SourceError(f"{self._file} is damaged or from a newer release. Delete it and the copies.") from None
        return projects

    def save(self, copies: Fingerprints) -> None:
        if self._all_projects.get(self._project) != copies:
            self._all_projects[self._project] = copies
            record = {"version": _FORMAT, "projects": self._all_projects}
            write_atomically(self._file, json.dumps(record, indent=2, sort_keys=True).encode() + b"\n")

    def mark_checked(self, *, all_unedited: bool) -> None:
        """Set the record's modification time, which tells `edited` when all copies were last seen unedited."""
        with contextlib.suppress(OSError):  # the file may be another user's, and then `edited` reads every copy
            os.utime(self._file, None if all_unedited else (0, 0))

    def edited(self) -> list[Path]:
        """Return the copies that were edited. It reads only those in which something is newer than the last check."""
        if not self.copies:
            return []
        checked = self._file.stat().st_mtime_ns
        suspects = [name for name in self.copies if _changed_since(os.path.join(self.folder, name), checked)]
        return [self.folder / name for name in suspects if self._is_edited(name)]

    def _is_edited(self, name: str) -> bool:
        copy = self.folder / name
        return os.path.lexists(copy) and fingerprints_on_disk(copy).isdisjoint(self.copies[name])


def _changed_since(path: str, time_ns: int) -> bool:
    """Whether the file, or the folder or anything in it, has changed since then."""
    try:
        status = os.lstat(path)
        if max(status.st_mtime_ns, status.st_ctime_ns) >= time_ns:
            return True
        names = os.listdir(path) if stat.S_ISDIR(status.st_mode) else []
    except OSError:
        return True
    return any(_changed_since(path + os.sep + name, time_ns) for name in names)


def fingerprint(contents: Mapping[str, bytes]) -> str:
    """Hash a copy's files. Unlike a skill's digest, this tells line ends apart. A lone file has the empty path."""
    rows = sorted((path, hashlib.sha256(data).hexdigest()) for path, data in contents.items())
    return hashlib.sha256(json.dumps(rows).encode()).hexdigest()


def fingerprints_on_disk(copy: Path) -> set[str]:
    """Return the copy's fingerprint, and the one that it had before git gave it Windows line ends, if that differs.

    The set is empty if the copy is missing or holds a link or a special file, which we never write.
    """
    contents = {}
    pending = [copy]
    while pending:
        path = pending.pop()
        if path.is_symlink() or not (path.is_dir() or path.is_file()):
            return set()
        if path.is_dir():
            pending += [child for child in path.iterdir() if child.name not in _LITTER]
        else:
            contents["/".join(path.parts[len(copy.parts) :])] = path.read_bytes()
    with_lf = {path: data if b"\0" in data else data.replace(b"\r\n", b"\n") for path, data in contents.items()}
    return {fingerprint(contents)} | ({fingerprint(with_lf)} if with_lf != contents else set())
