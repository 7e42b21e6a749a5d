"""Where installed packages lie, for wheel, editable and namespace installs. No package or parent is imported."""

import contextlib
import importlib.machinery
import json
import os
import sys
from collections.abc import Iterable, Iterator

from skillhost._util.records import frozen
from skillhost.hooks.distributions import Distribution, name_and_version
from skillhost.hooks.entry_points import Registration
from skillhost.skills.entries import find_manifest

CONVENTION = ".agents/skills"
"""Where a library that is no pack keeps its skills, inside its package."""


@frozen(kw_only=True)
class Pack:
    """A package that an installed distribution offers as a folder of skills."""

    package: str
    """The package's import name."""
    distribution: str
    """The name of the distribution that declares the pack."""
    version: str
    """That distribution's version."""
    folders: tuple[str, ...]
    """The package's folders on disk."""
    own_skills: frozenset[str] | None = None
    """For a namespace package that other distributions may share, the folders of this distribution's skills."""


def pack_of(registration: Registration) -> Pack:
    """The pack that an entry point declares. Its `folders` are empty if it names no installed package."""
    package = registration.entry_point.module
    owner = registration.owner
    folders = package_folders(package, owner)
    own_skills = None
    if not any(os.path.exists(os.path.join(folder, "__init__.py")) for folder in folders):
        listed = _recorded(owner, package.replace(".", "/") + "/")
        manifests = [path for path in listed if find_manifest([os.path.basename(path)])]
        own_skills = frozenset(os.path.realpath(os.path.dirname(_located(owner, path))) for path in manifests) or None
    return Pack(
        package=package,
        distribution=registration.distribution,
        version=registration.version,
        folders=tuple(folders),
        own_skills=own_skills,
    )


def package_folders(package: str, owner: Distribution | None = None) -> list[str]:
    """The folders of a package, given its dotted name and, if known, the distribution that installed it."""
    parts = package.split(".")
    if not all(part.isidentifier() for part in parts):
        return []
    for candidates in _candidate_folders(parts, owner):
        if folders := [os.path.abspath(folder) for folder in candidates if os.path.isdir(folder)]:
            return folders
    return []


def conventional_folders(distribution: Distribution) -> list[str]:
    """Each `<package>/.agents/skills` of a distribution, the shallowest first."""
    mark = f"/{CONVENTION}/"
    folders = {_located(distribution, path.partition(mark)[0] + mark) for path in _recorded(distribution, mark)}
    if _editable_url(distribution):
        from pathlib import Path

        own_name, _ = name_and_version(distribution)
        names = distribution.read_text("top_level.txt") or own_name.replace("-", "_")
        packages = [Path(folder) for name in names.split() for folder in package_folders(name, distribution)]
        packages += [folder for root in _path_entries(distribution) for folder in Path(root).glob("[!.]*")]
        # One level further down serves a namespace.
        folders |= {
            str(found) for package in packages for top in ("", "*/") for found in package.glob(top + CONVENTION)
        }
    found = {os.path.realpath(folder) for folder in folders if os.path.isdir(folder)}
    return sorted(found, key=lambda folder: (folder.count(os.sep), folder))


def _candidate_folders(parts: list[str], owner: Distribution | None) -> Iterator[Iterable[str]]:
    """Groups of folders that may be the package, the surest first.

    The owner's own folders come before `sys.path`, so that a folder of the same name cannot pose as its package.
    """
    relative = "/".join(parts)
    editable = owner and _editable_url(owner)
    # Beside an editable install, a folder that its RECORD lacks was left behind by an earlier install.
    if owner and (not editable or _recorded(owner, relative + "/")):
        yield [_located(owner, relative)]
    if owner:
        yield [os.path.join(root, *parts) for root in _path_entries(owner)]
    for depth in range(len(parts), 0, -1):
        yield [os.path.join(folder, *parts[depth:]) for folder in _from_import_hooks(".".join(parts[:depth]))]
    if editable:  # its import hook starts only with the next process
        from urllib.parse import urlsplit
        from urllib.request import url2pathname

        project = url2pathname(urlsplit(editable).path)
        yield from ([os.path.join(project, layout, *parts)] for layout in ("src", ""))
    else:
        yield from ([os.path.join(entry, *parts)] for entry in sys.path if os.path.isabs(entry))


def _from_import_hooks(package: str) -> list[str]:
    """The folders that an import hook gives for the package. Some build backends install one for editable installs."""
    for finder in sys.meta_path:
        # A finder may expect the package's parents to be imported.
        with contextlib.suppress(Exception):
            if finder is not importlib.machinery.PathFinder and (spec := finder.find_spec(package, None)):
                return list(spec.submodule_search_locations or ())
    return []


def _editable_url(distribution: Distribution) -> str | None:
    with contextlib.suppress(ValueError, LookupError, TypeError, OSError):
        origin = json.loads(distribution.read_text("direct_url.json") or "{}")
        if origin["dir_info"]["editable"]:
            return str(origin["url"])
    return None


def _path_entries(distribution: Distribution) -> list[str]:
    """What its .pth files add to `sys.path`, even if it was installed after this process began."""
    entries = []
    for path in _recorded(distribution, ".pth"):
        if path.endswith(".pth") and "/" not in path:
            with contextlib.suppress(OSError), open(_located(distribution, path), "rb") as file:
                entries += os.fsdecode(file.read()).splitlines()
    return [entry for entry in entries if os.path.isabs(entry)]


def _recorded(distribution: Distribution, part: str) -> list[str]:
    """The installed files whose path holds `part`. `Distribution.files` would stat each file of each distribution."""
    import csv

    try:
        record = distribution.read_text("RECORD") or ""
        lines = [line for line in record.splitlines() if part in line] if part in record else []
        return [row[0] for row in csv.reader(lines)]
    except (ValueError, OSError, csv.Error):
        return []


def _located(distribution: Distribution, path: str) -> str:
    return str(distribution.locate_file(path))
