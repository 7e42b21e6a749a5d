"""Collecting what a skill needs in order to stand alone: its own files, its shared files and its licence."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from skillhost import Resolver, Skill
from skillhost_remote.export.package import MANIFEST, CannotExportError, Package, listed

_LICENCE = re.compile(r"(LICEN[CS]E|COPYING|NOTICE)([-._].*)?|(?i:licen[cs]e(\.md|\.txt|\.rst)?)")
_CLUTTER = frozenset({".git", "__pycache__", ".DS_Store", "Thumbs.db"})
_WAY_OUT = re.compile(r"(?<![\w./])(?:\.\./)+[\w./-]*\w|\$\{?\w*PLUGIN_ROOT\b")


def gather(resolver: Resolver, skill: Skill, root: Path, outputs: Sequence[Path]) -> Package:
    """`root` is the folder that the user named. What earlier runs wrote into `outputs` is no part of a skill."""
    if skill.packaged:
        raise CannotExportError("A skill.json defines it, and other agents read only SKILL.md.")
    folder = skill.path
    assert folder is not None  # only folders are searched
    shared = resolver.shared_files(skill)
    manifest = skill.entry.manifest
    own = {path for path in (manifest, *skill.files()) if not _is_output(folder, path, outputs)}
    unpublished = set(skill.entry.all_files()) - own
    files = {path: data for path, data in skill.standalone_contents(shared).items() if path not in unpublished}
    files[MANIFEST] = files.pop(manifest)

    remarks = [f"Renamed {manifest} to {MANIFEST}."] if manifest != MANIFEST else []
    if left_out := list(_left_out(folder, {*files, manifest}, outputs)):
        remarks.append(f"Left out as hidden, a dependency, a link or another skill: {listed(left_out)}.")
    remarks += _about_shared_files(skill, shared)
    if outside := _ways_out(folder, files[MANIFEST]):
        remarks.append(f"{MANIFEST} still names {listed(outside)}, outside the export.")
    return Package(
        name=skill.name,
        description=skill.description,
        files=files,
        executables=frozenset(path for path in own if (folder / path).stat().st_mode & 0o100),
        licences={} if has_licence(files) else _licences_above(folder, root),
        remarks=remarks,
    )


def has_licence(files: dict[str, bytes]) -> bool:
    return any(_LICENCE.fullmatch(path) and not path.startswith("NOTICE") for path in files if "/" not in path)


def _is_output(folder: Path, path: str, outputs: Sequence[Path]) -> bool:
    return any((folder / path).is_relative_to(output) for output in outputs if folder in output.parents)


def _left_out(folder: Path, kept: set[str], outputs: Sequence[Path]) -> Iterator[str]:
    """The outermost files and folders that the skill has and the export lacks."""
    kept_folders = {str(parent) for path in kept for parent in PurePosixPath(path).parents}
    for parent in sorted(kept_folders):
        children = sorted((folder / parent).iterdir()) if (folder / parent).is_dir() else []
        for child in children:
            path = child.relative_to(folder).as_posix()
            is_accounted_for = path in kept or path in kept_folders or child.name in _CLUTTER
            is_empty_folder = child.is_dir() and not child.is_symlink() and not os.listdir(child)
            if not (is_accounted_for or is_empty_folder or _is_output(folder, path, outputs)):
                yield path


def _about_shared_files(skill: Skill, shared: Sequence[str]) -> Iterator[str]:
    if moved := [path for path in shared if path.startswith("../")]:
        yield f"Copied in shared files, and rewrote the Markdown that names them: {listed(moved)}."
        naming = {mention.source for mention in skill.mentions() if mention.written and mention.target in moved}
        if code := sorted(path for path in naming if not (path.lower().endswith(".md") or path.startswith("../"))):
            yield f"Not rewritten, though naming a shared file by its old path: {listed(code)}."
    if hidden := sorted({*skill.shared_files()} - {*shared}):
        yield f"Left out as part of a skill that is not on offer: {listed(hidden)}."
    if config := skill.mcp_config_files():
        yield f"Left out its plugin's MCP servers, in {listed(config)}."


def _ways_out(folder: Path, manifest: bytes) -> list[str]:
    """What the text names beyond the skill's folder: another skill, or a file above the folder that was named."""
    named = set(_WAY_OUT.findall(manifest.decode(errors="replace")))
    return sorted(path.strip("${") for path in named if path.startswith("$") or os.path.exists(folder / path))


def _licences_above(folder: Path, root: Path) -> dict[str, bytes]:
    """Those of the nearest folder that has any, within the skill's repository or else within `root`."""
    repository = next((place for place in (folder, *folder.parents) if (place / ".git").exists()), None)
    top = repository or root.resolve()
    for parent in (place for place in folder.parents if place.is_relative_to(top)):
        named = (file for file in sorted(parent.iterdir()) if _LICENCE.fullmatch(file.name))
        found = {file.name: file.read_bytes() for file in named if file.is_file() and top in file.resolve().parents}
        if has_licence(found):
            return found
    return {}
