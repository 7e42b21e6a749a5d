"""Skills inside installed distributions, found in place without importing anything."""

import functools
import importlib.machinery
import os
import re
import sys
from collections.abc import Iterator
from typing import Any

from skillhost import installed
from skillhost.contributions import Source, SourceOpener
from skillhost.diagnostics import Diagnostic
from skillhost.discovery import FolderScanner
from skillhost.entries import SkillEntry
from skillhost.errors import MissingSourceError
from skillhost.hookspecs import HookContext, hookimpl
from skillhost.text import quoted

_CONVENTION = re.compile(r'(?m)^"?([^",\n]*?/\.agents/skills)/')


@hookimpl
def skillhost_sources(context: HookContext) -> Iterator[Source | SourceOpener]:
    yield SourceOpener(name="pkg", open=_open, open_offline=_open)
    for pack in context.packs:
        point = pack.entry_point
        name, label = f"pack:{pack.distribution}:{point.name}", f"{pack.distribution} {pack.version}"
        yield Source(name=name, label=label, scan=functools.partial(_scan_pack, point.value, point.dist))


def _scan_pack(package: str, distribution: Any) -> Iterator[SkillEntry | Diagnostic]:
    folders = package_folders(package, distribution)
    if not folders:
        raise MissingSourceError(f"its entry point names the package {quoted(package)}, which is not installed")
    for folder in folders:
        yield from FolderScanner(folder)()


def _open(spelling: str) -> Source | None:
    if not spelling.startswith("pkg:"):
        return None
    name = spelling.removeprefix("pkg:")
    scanners = [FolderScanner(folder) for folder in _library_folders(name)]
    if not scanners and name != "*":
        raise MissingSourceError(f"{spelling}: no installed package of that name has an .agents/skills folder.")
    return Source(name=spelling, scan=lambda: [item for scan in scanners for item in scan()])


def _library_folders(name: str) -> list[str]:
    folders = [os.path.join(folder, ".agents", "skills") for folder in package_folders(name.replace("-", "_"))]
    for distribution in installed.distributions():
        try:
            if name == "*" or installed.normalize(distribution.name) == installed.normalize(name):
                listed = _CONVENTION.findall(distribution.read_text("RECORD") or "")
                folders += [str(distribution.locate_file(folder)) for folder in set(listed)]
        except Exception:
            continue  # an unrelated package's broken metadata
    return sorted({os.path.realpath(folder) for folder in folders if os.path.isdir(folder)})


def package_folders(package: str, distribution: Any = None) -> list[str]:
    """Where a package lies, for wheel, editable and namespace installs. Neither it nor a parent is imported."""
    parts = package.strip().split(".")
    if not all(part.isidentifier() for part in parts):
        return []
    # The distribution's own files come first, so that a same-named folder in the working directory cannot pose as it.
    if distribution and os.path.isdir(own := str(distribution.locate_file("/".join(parts)))):
        return [own]
    finders = [finder for finder in sys.meta_path if finder is not importlib.machinery.PathFinder]
    for depth in range(len(parts), 0, -1):
        for finder in finders:
            spec = finder.find_spec(".".join(parts[:depth]), None) if hasattr(finder, "find_spec") else None
            if found := _existing(spec.submodule_search_locations if spec else None, parts[depth:]):
                return found
    return _existing([entry for entry in sys.path if os.path.isabs(entry)], parts)[:1]


def _existing(bases: list[str] | None, parts: list[str]) -> list[str]:
    return [folder for base in bases or () if os.path.isdir(folder := os.path.join(base, *parts))]
