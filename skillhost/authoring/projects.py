"""The config of the repositories that are being checked, which may be other than that of the working folder."""

import os
from collections.abc import Iterable
from pathlib import Path

from skillhost.config.loading import FILE_NAME, Layer, read


def config_of(paths: Iterable[str]) -> list[Layer]:
    """Read each skillhost.toml from these files and folders up to their repository's root. Raises `ConfigError`."""
    folders = dict.fromkeys(folder for path in paths if os.path.exists(path) for folder in _folders_above(path))
    files = (folder / FILE_NAME for folder in folders)
    return [Layer("project", file, read(file)) for file in files if os.path.isfile(file)]


def is_another_project(path: str) -> bool:
    """Whether it is a folder with a config of its own, and the working folder is not within it."""
    return os.path.isfile(os.path.join(path, FILE_NAME)) and not Path.cwd().is_relative_to(os.path.realpath(path))


def _folders_above(path: str) -> list[Path]:
    """The folders from the path up to its repository's root. Outside a repository, only the nearest."""
    start = Path(os.path.realpath(path))
    folders = [start, *start.parents] if start.is_dir() else list(start.parents)
    root = next((index for index, folder in enumerate(folders) if os.path.exists(folder / ".git")), 0)
    return folders[: root + 1]
