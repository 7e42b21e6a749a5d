"""Finding the installed package that a `pkg:NAME` source means."""

import contextlib
import os
from collections.abc import Callable, Sequence

from skillhost.hooks import distributions
from skillhost.hooks.distributions import Distribution
from skillhost.hooks.package_folders import CONVENTION, Pack, conventional_folders, package_folders
from skillhost.skills.discovery import FolderScanner


def every_library() -> list[Pack]:
    """Each installed distribution that has skills in `<package>/.agents/skills`."""
    libraries = {pack for distribution in distributions.installed() for pack in _library(distribution)}
    return sorted(libraries, key=lambda pack: pack.distribution)


def named(name: str, packs: Callable[[], Sequence[Pack]]) -> list[Pack]:
    """The pack of this name, or else such a library, or else any package of this name that has skills."""
    wanted = distributions.normalize(name)
    if declared := [pack for pack in packs() if distributions.normalize(pack.distribution) == wanted]:
        return declared
    for distribution in distributions.installed(name) if name else ():
        if library := _library(distribution):
            return library
    for folder in package_folders(name.replace("-", "_")):
        for candidate in (os.path.join(folder, CONVENTION), folder):
            if os.path.isdir(candidate) and FolderScanner(candidate)():
                owners = (pack for pack in [*packs(), *every_library()] if os.path.realpath(candidate) in pack.folders)
                return [next(owners, Pack(package=name, distribution=name, version="", folders=(candidate,)))]
    return []


def _library(distribution: Distribution) -> list[Pack]:
    """The distribution as a pack, if it has skills in `<package>/.agents/skills`."""
    with contextlib.suppress(Exception):  # an unrelated package's broken metadata must not stop the search
        if folders := tuple(conventional_folders(distribution)):
            name, version = distributions.name_and_version(distribution)
            return [Pack(package=name, distribution=name, version=version, folders=folders)]
    return []
