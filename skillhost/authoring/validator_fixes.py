"""The repairs that validators offer. A repair is saved whole, and only if the skill can still be read after it."""

import os
from collections.abc import Mapping
from pathlib import Path

from skillhost._util.storage import write_atomically
from skillhost._util.text import quoted
from skillhost.hooks.contributions import Validator
from skillhost.skills import manifest
from skillhost.skills.paths import is_hidden, plain_path
from skillhost.skills.skill import Skill


def apply(validator: Validator, skill: Skill) -> list[Path]:
    """Save a validator's repair of a skill, and return the files that were written.

    Raises `ValueError` for a bad repair, and whatever the validator or the disk raises. No file is then changed.
    """
    assert validator.fix and skill.path
    offered = validator.fix(skill) or {}
    if not isinstance(offered, Mapping):
        raise ValueError(f"it gave {type(offered).__name__}, not a mapping of paths to their content")
    new = {
        _inside(skill.path, path): data.encode() if isinstance(data, str) else data for path, data in offered.items()
    }
    old = {file: file.read_bytes() if file.exists() else None for file in new}
    written = []
    try:
        for file, data in new.items():
            if data != old[file]:
                file.parent.mkdir(parents=True, exist_ok=True)
                write_atomically(file, data)
                written.append(file)
        if manifest.read(skill.entry, whole=True).fields is None:
            raise ValueError(f"its {skill.entry.manifest} would not load")
    except BaseException:
        for file in written:
            _restore(file, old[file])
        raise
    return written


def _inside(folder: Path, path: str) -> Path:
    file = Path(os.path.realpath(folder / path))
    if plain_path(path) != path or is_hidden(path) or not file.is_relative_to(folder):
        raise ValueError(f"{quoted(path)} is not a file within the skill")
    return file


def _restore(file: Path, data: bytes | None) -> None:
    if data is None:
        file.unlink()
    else:
        write_atomically(file, data)
