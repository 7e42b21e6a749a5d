"""Collecting what a skill needs in order to stand alone: its own files, its shared files and its licence."""

import functools
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from skillhost import Resolver, Skill
from skillhost_remote.export.package import MANIFEST, CannotExportError, Package, listed
from skillhost_remote.files import is_executable
from skillhost_remote.moved_files import broken_scripts, files_naming
from skillhost_remote.paths import is_within_any

_LICENCE = re.compile(r"(LICEN[CS]E|COPYING|NOTICE)([-._].*)?|(?i:licen[cs]e(\.md|\.txt|\.rst)?)")
_CLUTTER = frozenset({".git", "__pycache__", ".DS_Store", "Thumbs.db"})
_PATH_OUTSIDE = re.compile(r"(?<![\w./])(?:\.\./)+[\w./-]*\w|\$\{?\w*PLUGIN_ROOT\b")


class Gatherer:
    """Makes the package of each skill. What earlier exports wrote into `outputs` is never part of a skill."""

    def __init__(self, resolver: Resolver, outputs: Sequence[Path]) -> None:
        self._resolver = resolver
        self._outputs = outputs
        # Listing the folder around each of its skills would take quadratic time.
        self._licences_in = functools.cache(_licences_in)

    def gather(self, skill: Skill, root: Path) -> Package:
        """Read a skill that was found under `root`, the folder that the user named."""
        if skill.packaged:
            raise CannotExportError("A skill.json defines it, and other agents read only SKILL.md.")
        folder = skill.path
        assert folder is not None  # only folders are searched
        all_shared = skill.shared_files()
        shared = self._resolver.shared_files(skill) if all_shared else []
        manifest = skill.entry.manifest
        outputs = {output.relative_to(folder).as_posix() for output in self._outputs if folder in output.parents}
        own = {path for path in (manifest, *skill.files()) if not is_within_any(path, outputs)}
        unpublished = set(skill.entry.all_files()) - own
        files = {path: data for path, data in skill.standalone_contents(shared).items() if path not in unpublished}
        files[MANIFEST] = files.pop(manifest)

        remarks = [f"Renamed {manifest} to {MANIFEST}."] if manifest != MANIFEST else []
        if left_out := [path for path in _left_out(folder, {*files, manifest}) if path not in outputs]:
            remarks.append(f"Left out as hidden, a dependency, a link or another skill: {listed(left_out)}.")
        remarks += self._about_shared_files(skill, shared)
        if hidden := sorted(set(all_shared) - set(shared)):
            remarks.append(f"Left out as part of a skill that is disabled or excluded: {listed(hidden)}.")
        if outside := _paths_outside(folder, files[MANIFEST]):
            remarks.append(f"{MANIFEST} still names {listed(outside)}, outside the export.")
        return Package(
            name=skill.name,
            description=skill.description,
            files=files,
            executables=frozenset(path for path in own if is_executable(folder / path)),
            licences={} if has_licence(files) else self._licences_above(folder, root),
            remarks=remarks,
        )

    def _about_shared_files(self, skill: Skill, shared: Sequence[str]) -> Iterator[str]:
        if moved := [path for path in shared if path.startswith("../")]:
            yield f"Copied in shared files, and rewrote the Markdown that names them: {listed(moved)}."
            stale = files_naming(skill, moved)
            if broken := broken_scripts(self._resolver, skill, stale):
                raise CannotExportError(
                    f"Its shared files must move into its folder, which would break {listed(broken)}. "
                    "Link to those files from the skill's folder, and use the links in the scripts."
                )
            if stale:
                yield f"Not rewritten, though they may name a shared file by its old path: {listed(sorted(stale))}."
        if config := skill.mcp_config_files():
            yield f"Left out its plugin's MCP servers, in {listed(config)}."

    def _licences_above(self, folder: Path, root: Path) -> dict[str, bytes]:
        """Read the nearest licence above a skill, within its repository or else within `root`."""
        repository = next((parent for parent in (folder, *folder.parents) if (parent / ".git").exists()), None)
        top = repository or root.resolve()
        for parent in folder.parents:
            if parent.is_relative_to(top) and has_licence(found := self._licences_in(parent, top)):
                return found
        return {}


def _licences_in(folder: Path, top: Path) -> dict[str, bytes]:
    """Read a folder's licence files, except for links that lead out of `top`."""
    files = [folder / name for name in sorted(os.listdir(folder)) if _LICENCE.fullmatch(name)]
    return {file.name: file.read_bytes() for file in files if file.is_file() and top in file.resolve().parents}


def has_licence(files: dict[str, bytes]) -> bool:
    return any(_LICENCE.fullmatch(path) and not path.startswith("NOTICE") for path in files if "/" not in path)


def _left_out(folder: Path, kept: set[str]) -> Iterator[str]:
    """List the outermost files and folders that the skill has and the export lacks."""
    kept_folders = {str(parent) for path in kept for parent in PurePosixPath(path).parents}
    for parent in sorted(kept_folders):
        children = sorted((folder / parent).iterdir()) if (folder / parent).is_dir() else []
        for child in children:
            path = child.relative_to(folder).as_posix()
            is_accounted_for = path in kept or path in kept_folders or child.name in _CLUTTER
            is_empty_folder = child.is_dir() and not child.is_symlink() and not os.listdir(child)
            if not (is_accounted_for or is_empty_folder):
                yield path


def _paths_outside(folder: Path, manifest: bytes) -> list[str]:
    """Find what the text names outside the skill's folder, such as another skill or a file above the named folder."""
    named = set(_PATH_OUTSIDE.findall(manifest.decode(errors="replace")))
    return sorted(path.strip("${") for path in named if path.startswith("$") or os.path.exists(folder / path))
