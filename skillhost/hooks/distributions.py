"""The installed distributions and their metadata files.

Importing importlib_metadata, with the email parser behind `Distribution.metadata`, takes a fifth of a short program's
start. So the `.dist-info` folders on `sys.path` are listed directly, and the library is used only where distributions
may lie elsewhere: in a zip file or an egg, or behind an import hook.
"""

import os
import re
import sys
from collections.abc import Iterator
from importlib.machinery import PathFinder
from typing import Protocol

_METADATA_FOLDERS = (".dist-info", ".egg-info")
_SEPARATORS = re.compile(r"[-_.]+")


class Distribution(Protocol):
    """The part of `importlib.metadata.Distribution` that skillhost uses."""

    def read_text(self, filename: str, /) -> str | None:
        """The text of one of its metadata files, or None if it has no such file."""

    def locate_file(self, path: str, /) -> object:
        """Where a file that its RECORD lists is installed."""


class _MetadataFolder:
    """A distribution whose `.dist-info` or `.egg-info` folder lies in a folder on `sys.path`."""

    def __init__(self, site: str, name: str) -> None:
        self._site = site
        self._path = site + os.sep + name

    def read_text(self, filename: str) -> str | None:
        try:
            with open(self._path + os.sep + filename, "rb", buffering=0) as file:
                return file.read().decode().replace("\r\n", "\n")
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError, PermissionError):
            return None

    def locate_file(self, path: str) -> str:
        return os.path.normpath(os.path.join(self._site, path))


def installed(name: str | None = None) -> list[Distribution]:
    """All distributions, or the one of this name. Of several copies, only the first on `sys.path` is listed."""
    in_use: dict[str, Distribution] = {}
    for found_name, distribution in _in_folders() if _are_all_in_folders() else _from_import_system(name):
        # An interrupted uninstall can leave a folder that has no metadata.
        if found_name not in in_use or not _metadata(in_use[found_name]):
            in_use[found_name] = distribution
    return [found for found_name, found in in_use.items() if name is None or found_name == normalize(name)]


def name_and_version(distribution: Distribution) -> tuple[str, str]:
    """Raises `ValueError` if its metadata lacks either."""
    headers, _, _ = _metadata(distribution).partition("\n\n")
    fields = {key.lower(): value.strip() for key, value in re.findall(r"(?im)^(name|version):(.*)", headers)}
    if not (fields.get("name") and fields.get("version")):
        raise ValueError("its METADATA file is unreadable, or has no Name or no Version")
    return fields["name"], fields["version"]


def normalize(name: str) -> str:
    """A distribution's name in the form in which pip compares names."""
    return _SEPARATORS.sub("-", name).lower()


def _are_all_in_folders() -> bool:
    for finder in sys.meta_path:
        is_standard = finder is PathFinder or type(finder).__module__ == "importlib_metadata"
        if hasattr(finder, "find_distributions") and not is_standard:
            return False
    return not any(os.path.isfile(site) or site.endswith(".egg") for site in _sites())


def _sites() -> list[str]:
    return [os.fspath(site) or os.curdir for site in sys.path if isinstance(site, str | os.PathLike)]


def _in_folders() -> Iterator[tuple[str, Distribution]]:
    """Each distribution with its name, taken from a folder such as `my_package-1.0.dist-info`."""
    for site in _sites():
        try:
            children = os.listdir(site)
        except (OSError, ValueError):
            continue
        for child in children:
            # pip renames a folder to "~..." while it removes it.
            if child.lower().endswith(_METADATA_FOLDERS) and not child.startswith("~"):
                stem, _, _ = child.rpartition(".")
                name, _, _ = stem.partition("-")
                yield normalize(name), _MetadataFolder(site, child)


def _from_import_system(name: str | None) -> Iterator[tuple[str, Distribution]]:
    import importlib_metadata

    for distribution in importlib_metadata.distributions(name=name):
        try:
            found_name, _ = name_and_version(distribution)
        except ValueError:
            found_name = repr(distribution)  # it is still listed, so that it can be reported as broken
        yield normalize(found_name), distribution


def _metadata(distribution: Distribution) -> str:
    try:
        return distribution.read_text("METADATA") or distribution.read_text("PKG-INFO") or ""
    except (OSError, UnicodeDecodeError):
        return ""
