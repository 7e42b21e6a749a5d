"""Reading and writing skillhost.lock.

The file comes with a project and is not trusted, so every field is checked before it names a path or reaches git.
"""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from skillhost import SourceError
from skillhost_remote import limits, source_strings
from skillhost_remote.address import Address
from skillhost_remote.paths import is_manifest, is_within
from skillhost_remote.versions import COMMIT, DIGEST, LOCK_FORMAT, SkillVersion, shortest_names

NAME = "skillhost.lock"

_FIELDS = ("path", "commit", "url", "digest", "manifest", "namespace", "collection", "plugin")
_FIELD_TYPES = tuple(SkillVersion.__annotations__.values())
_ESCAPES = re.compile(r"^/|\\|(^|/)\.\.(/|$)")


class LockedSource(NamedTuple):
    """One source in the lock file, with the version of each of its skills."""

    address: Address
    versions: list[SkillVersion]


def find(sources: Iterable[LockedSource], address: Address) -> LockedSource | None:
    """Return the entry for an address, or else the first one that differs only in the skills that it selects."""
    matches = [source for source in sources if source.address.is_same_source(address)]
    exact = [source for source in matches if source.address.has_same_selection(address)]
    return next(iter(exact or matches), None)


def read(folder: Path) -> list[LockedSource]:
    """Read a folder's lock file, if it has one. Raises `SourceError` if the file is malformed."""
    path = folder / NAME
    if not path.is_file():
        return []
    try:
        if path.stat().st_size > limits.LOCK_BYTES:
            raise ValueError(f"it is over the limit of {limits.LOCK_BYTES:,} bytes")
        data = path.read_bytes()
        if b"\n<<<<<<< " in data:
            raise ValueError("it has a merge conflict")
        lock = json.loads(data)
        lock_format = lock["version"]
        if lock_format not in (1, LOCK_FORMAT):
            raise ValueError(f"this release reads versions 1 and {LOCK_FORMAT}, not {lock_format!r}")
        return [_read_source(text, skills, folder, lock_format) for text, skills in lock["sources"].items()]
    except (KeyError, TypeError, AttributeError, RecursionError):
        cause = "it does not have the shape of a lock file"
    except ValueError as error:
        cause = str(error).rstrip(".")
    raise SourceError(f"{path} cannot be used: {cause}. Fix it, or delete it and run skillhost sync to lock afresh.")


def _read_source(text: str, skills: dict[str, Any], folder: Path, lock_format: int) -> LockedSource:
    address = source_strings.parse(text, folder)
    if address is None:
        raise ValueError("it names something that is not a remote source")
    return LockedSource(address, [_read_skill(key, fields, lock_format) for key, fields in skills.items()])


def _read_skill(key: str, fields: dict[str, Any], lock_format: int) -> SkillVersion:
    version = SkillVersion(name=fields.pop("name", key), lock_format=fields.pop("version", lock_format), **fields)
    if tuple(map(type, version)) != _FIELD_TYPES:
        raise TypeError
    if not DIGEST.fullmatch(version.digest) or (version.commit and not COMMIT.fullmatch(version.commit)):
        raise ValueError(f"the digest or the commit of {version.name!r} is malformed")
    is_plain_manifest = is_manifest(version.manifest) and "/" not in version.manifest
    if _ESCAPES.search(version.path) or not is_plain_manifest or not is_within(version.path, version.collection):
        raise ValueError(f"the path of {version.name!r} leads outside its source")
    return version


def render(sources: Iterable[LockedSource]) -> bytes:
    """Return the content of a lock file, with sources and skills sorted."""
    versions = {source.address.source_string: source.versions for source in sources}
    entries = {text: _render_skills(versions[text]) for text in sorted(versions)}
    return json.dumps({"version": LOCK_FORMAT, "sources": entries}, indent=2).encode() + b"\n"


def _render_skills(versions: list[SkillVersion]) -> dict[str, dict[str, object]]:
    skills: dict[str, dict[str, object]] = {}
    for version, key in shortest_names(sorted(versions)).items():
        if key in skills:  # a skill's own name may have a colon, and so equal another's qualified name
            key = f"{key} ({version.path})"
        fields: dict[str, object] = {} if key == version.name else {"name": version.name}
        for field in _FIELDS:
            if getattr(version, field) != SkillVersion._field_defaults.get(field):
                fields[field] = getattr(version, field)
        if version.lock_format != LOCK_FORMAT:
            fields["version"] = version.lock_format
        skills[key] = fields
    return skills
