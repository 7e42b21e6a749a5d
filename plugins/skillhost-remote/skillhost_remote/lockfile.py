"""skillhost.lock. It comes with a project, so every field is checked before it names a path or reaches git."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from skillhost import SourceError
from skillhost_remote import limits, spellings
from skillhost_remote.address import Address
from skillhost_remote.pins import COMMIT, DIGEST, VERSION, Pin, is_manifest, is_within, shortest_names

NAME = "skillhost.lock"

_FIELDS = ("path", "commit", "url", "digest", "manifest", "namespace", "collection", "plugin")
_ESCAPES = re.compile(r"^/|\\|(^|/)\.\.(/|$)")


class LockedSource(NamedTuple):
    """One source in the lock file, with the version of each of its skills."""

    address: Address
    pins: list[Pin]


def find(sources: Iterable[LockedSource], address: Address) -> LockedSource | None:
    """The entry for an address, or failing that, one that only chooses other skills."""
    matches = [source for source in sources if source.address.target == address.target]
    return min(matches, key=lambda source: source.address.selection != address.selection, default=None)


def read(folder: Path) -> list[LockedSource]:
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
        version = lock["version"]
        if version not in (1, VERSION):
            raise ValueError(f"this release reads versions 1 and {VERSION}, not {version!r}")
        return [_source(spelling, skills, folder, version) for spelling, skills in lock["sources"].items()]
    except (KeyError, TypeError, AttributeError, RecursionError):
        cause = "it does not have the shape of a lock file"
    except ValueError as error:
        cause = str(error).rstrip(".")
    raise SourceError(f"{path} cannot be used: {cause}. Mend it, or delete it and run skillhost sync to lock afresh.")


def _source(spelling: str, skills: dict[str, Any], folder: Path, version: int) -> LockedSource:
    if (address := spellings.parse(spelling, folder)) is None:
        raise ValueError("it names something that is not a remote source")
    return LockedSource(address, [_pin({"name": key, "version": version} | fields) for key, fields in skills.items()])


def _pin(fields: dict[str, Any]) -> Pin:
    pin = Pin(**fields)
    if not all(isinstance(getattr(pin, field), kind) for field, kind in Pin.__annotations__.items()):
        raise TypeError
    if not DIGEST.fullmatch(pin.digest) or (pin.commit and not COMMIT.fullmatch(pin.commit)):
        raise ValueError(f"the digest or the commit of {pin.name!r} is malformed")
    is_plain_manifest = is_manifest(pin.manifest) and "/" not in pin.manifest
    if _ESCAPES.search(pin.path) or not is_plain_manifest or not is_within(pin.path, pin.collection):
        raise ValueError(f"the path of {pin.name!r} leads outside its source")
    return pin


def render(sources: Iterable[LockedSource]) -> bytes:
    by_spelling = {source.address.spelling: source.pins for source in sources}
    entries = {spelling: _skills(by_spelling[spelling]) for spelling in sorted(by_spelling)}
    return json.dumps({"version": VERSION, "sources": entries}, indent=2).encode() + b"\n"


def _skills(pins: list[Pin]) -> dict[str, dict[str, object]]:
    skills: dict[str, dict[str, object]] = {}
    for pin, key in shortest_names(sorted(pins)).items():
        if key in skills:  # a skill's own name may have a colon
            key = f"{key} ({pin.path})"
        fields = skills[key] = {} if key == pin.name else {"name": pin.name}
        fields |= {
            field: value for field in _FIELDS if (value := getattr(pin, field)) != Pin._field_defaults.get(field)
        }
        if pin.version != VERSION:
            fields["version"] = pin.version
    return skills
