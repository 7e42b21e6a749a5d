"""Checking a built wheel: a build back end may leave out data files with no warning."""

import os
import zipfile
from collections.abc import Iterator
from pathlib import Path

import attrs

from skillhost._util import limits
from skillhost._util.text import quoted
from skillhost.diagnostics.diagnostic import Diagnostic, describe, report
from skillhost.errors import ResourceError
from skillhost.hooks import entry_points
from skillhost.skills import shared_files
from skillhost.skills.entries import FolderEntry
from skillhost.skills.skill import Skill


def unpack(wheel: str, root: Path) -> Diagnostic | None:
    """Unpack a wheel into `root`, or return why that cannot be done.

    zipfile keeps each member inside `root`, makes no links, and reads no more than a member's declared size.
    """
    try:
        with zipfile.ZipFile(wheel) as archive:
            members = archive.infolist()
            if len(members) > limits.WHEEL_FILES or sum(member.file_size for member in members) > limits.WHEEL_BYTES:
                limit = f"{limits.WHEEL_FILES:,} files or {limits.WHEEL_BYTES:,} bytes"
                return report("too-large", f"The wheel unpacks to more than the limit of {limit}.", path=wheel)
            if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
                raise ValueError("a member is neither stored nor deflated")  # other methods inflate without a bound
            archive.extractall(root)
    except Exception as error:  # zipfile passes on what zlib, the codecs and the disk raise
        return report("bad-wheel", f"The wheel cannot be unpacked: {describe(error)}.", path=wheel)
    return None


def empty_packs(root: Path, folders: list[Path]) -> Iterator[Diagnostic]:
    """A diagnostic for each pack that the wheel declares, but that holds none of the skills' `folders`."""
    from importlib_metadata import Distribution

    for info in sorted(root.glob("*.dist-info")):
        try:
            packs = {
                pack.name: pack.module for pack in Distribution.at(info).entry_points.select(group=entry_points.PACKS)
            }
        except Exception as error:
            yield report("bad-wheel", f"Its entry points cannot be read: {describe(error)}.", path=str(root))
            continue
        for name, module in packs.items():
            if not any(folder.is_relative_to(root.joinpath(*module.split("."))) for folder in folders):
                message = f"The pack {quoted(name)} names the package {quoted(module)}, which has no skill here."
                yield _advised(report("no-skills", message, path=str(root)), info, module)


def _advised(problem: Diagnostic, info: Path, package: str) -> Diagnostic:
    """The problem, with the setting that setuptools needs as its remedy if setuptools built the wheel."""
    if not ((info / "WHEEL").is_file() and b"Generator: setuptools" in (info / "WHEEL").read_bytes()):
        return problem
    line = f'{quoted(package)} = ["skills/**/*", ".agents/skills/**/*"]'
    return attrs.evolve(problem, remedy=f"In pyproject.toml, under [tool.setuptools.package-data], add {line}")


def missing_files(skill: Skill, root: Path) -> Iterator[Diagnostic]:
    """A diagnostic for each file that a skill links to and that the wheel, unpacked in `root`, lacks."""
    assert skill.path
    wanted = [(skill.frontmatter["main"], None)] if skill.packaged else skill.links()
    for path, line in wanted:
        if not (_is_packed(skill, path, root) or _is_shared(skill, path)):
            message = f"The wheel lacks {quoted(path)}, which the skill refers to."
            yield report("missing-file", message, path=skill.location, line=line, skill=skill.name)


def _is_shared(skill: Skill, path: str) -> bool:
    """A shared file may also be named from its plugin's root, or by a variable."""
    assert isinstance(skill.entry, FolderEntry)
    return bool(shared_files.named_in(skill.entry, f"`{path}`", lambda written: True))


def _is_packed(skill: Skill, path: str, root: Path) -> bool:
    assert skill.path
    target = os.path.normpath(skill.path / path)
    if Path(target).is_relative_to(root) and os.path.exists(target):
        return True
    try:
        return bool(skill.find(path))
    except ResourceError:
        return False
