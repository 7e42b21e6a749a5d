"""A conversation's workspace. Scripts control its contents, so no link or pipe there may misdirect or block a read."""

import contextlib
import json
import os
import shutil
import stat
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from skillhost._util import limits
from skillhost._util.folders import make_private_folder
from skillhost._util.storage import cache_folder
from skillhost._util.text import quoted
from skillhost.errors import ConfigError, ToolError
from skillhost.scripts.folders import Folders
from skillhost.skills.paths import plain_path


class Workspace:
    """The folder in which one conversation's scripts run: its own, or one that the host chose."""

    def __init__(self, folders: Folders) -> None:
        self._folders = folders
        self.path = folders.workspace
        self.is_the_hosts = folders.workspace_is_the_hosts

    @property
    def _record(self) -> Path:
        """The file that lists what runs made in a host's folder.

        The state cannot, as it may be saved before the call.
        """
        return cache_folder() / "made" / self._folders.conversation

    def remember(self, made: Iterable[str]) -> None:
        """Let the model read these files. In a folder that the host chose, it may read no others."""
        if self.is_the_hosts and (lines := "".join(json.dumps(path) + "\n" for path in made)):
            with contextlib.suppress(OSError):  # then they cannot be read, which the model is told when it tries
                make_private_folder(self._record.parent)
                with open(self._record, "a", encoding="ascii") as record:
                    record.write(lines)

    def _may_read(self, path: str) -> bool:
        if not self.is_the_hosts:
            return True
        try:
            return json.dumps(path) in self._record.read_text(encoding="ascii").splitlines()
        except OSError:
            return False

    def read(self, wanted: str) -> bytes:
        """A plain file's bytes, by its relative or absolute path. Raises `ToolError`."""
        path = plain_path(wanted.removeprefix(f"{self.path}{os.sep}"))
        missing = f"The workspace has no plain file {quoted(wanted)} that this conversation may read."
        if not path or not self._may_read(path):
            raise ToolError(missing)
        try:
            descriptor = _open_without_links(self.path, path)
        except (OSError, ValueError):
            raise ToolError(missing) from None
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            os.close(descriptor)
            raise ToolError(missing)
        with open(descriptor, "rb") as file:
            data = file.read(limits.RESOURCE_BYTES + 1)
        if len(data) > limits.RESOURCE_BYTES:
            raise ToolError(f"{quoted(path)} is over the limit of {limits.RESOURCE_BYTES:,} bytes for reading.")
        return data

    def remove_unsafe(self, paths: Iterable[str]) -> list[str]:
        """Of these links, pipes and sockets, delete and return those that could misdirect or block a reader."""
        removed = []
        for path in paths:
            with contextlib.suppress(OSError):  # it is gone already
                if not _leads_down(self.path / path):
                    _unlink_without_links(self.path, path)
                    removed.append(path)
        return removed

    def remove(self) -> None:
        if self.is_the_hosts:
            raise ConfigError(f"The workspace {self.path} is a folder that the host chose, so it is not removed.")
        if not self.path.exists():
            return
        self.path.chmod(0o700)
        for folder, subfolders, _ in os.walk(self.path):  # a script may have left a folder read-only
            for subfolder in (os.path.join(folder, name) for name in subfolders):
                if not os.path.islink(subfolder):
                    os.chmod(subfolder, 0o700)
        shutil.rmtree(self.path)


def _leads_down(file: Path) -> bool:
    """Whether it is a link whose target stays below the link's folder, even if that folder is moved."""
    if not file.is_symlink():
        return False
    target = PurePosixPath(os.readlink(file))
    return not target.is_absolute() and ".." not in target.parts


def _open_parent(root: Path, path: str) -> int:
    """Open the folder that holds `path` one level at a time, since a running script could swap any level for a link."""
    folder = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    for name in PurePosixPath(path).parent.parts:
        try:
            inner = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
        finally:
            os.close(folder)
        folder = inner
    return folder


def _open_without_links(root: Path, path: str) -> int:
    if os.name == "nt":  # it has no way to open within a folder
        if Path(os.path.realpath(root / path)) != Path(os.path.realpath(root), path):
            raise FileNotFoundError(path)
        return os.open(root / path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
    folder = _open_parent(root, path)
    try:
        return os.open(PurePosixPath(path).name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    finally:
        os.close(folder)


def _unlink_without_links(root: Path, path: str) -> None:
    if os.name == "nt":
        os.unlink(root / path)
        return
    folder = _open_parent(root, path)
    try:
        os.fchmod(folder, stat.S_IMODE(os.fstat(folder).st_mode) | stat.S_IRWXU)
        os.unlink(PurePosixPath(path).name, dir_fd=folder)
    finally:
        os.close(folder)
