"""skillhost.lock. It comes with a project, so every field is checked before it names a path or reaches git."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from skillhost import SourceError
from skillhost_remote import limits, spellings
from skillhost_remote.address import Address
from skillhost_remote.pins import COMMIT, DIGEST, Pin

NAME = "skillhost.lock"
VERSION = 1

_FIELDS = ("path", "commit", "url", "digest", "manifest", "namespace")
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
        if lock["version"] != VERSION:
            raise ValueError(f"this release reads version {VERSION}, not {lock['version']!r}")
        return [_source(spelling, skills, folder) for spelling, skills in lock["sources"].items()]
    except (KeyError, TypeError, AttributeError, RecursionError):
        cause = "it does not have the shape of a lock file"
    except ValueError as error:
        cause = str(error).rstrip(".")
    raise SourceError(f"{path} cannot be used: {cause}. Mend it, or delete it and run skillhost sync to lock afresh.")


def _source(spelling: str, skills: dict[str, Any], folder: Path) -> LockedSource:
    if (address := spellings.parse(spelling, folder)) is None:
        raise ValueError("it names something that is not a remote source")
    return LockedSource(address, [_pin(name, fields) for name, fields in skills.items()])


def _pin(name: str, fields: dict[str, Any]) -> Pin:
    pin = Pin(name, **fields)
    "".join(pin)  # raises unless every field is text
    if not DIGEST.fullmatch(pin.digest) or (pin.commit and not COMMIT.fullmatch(pin.commit)):
        raise ValueError(f"the digest or the commit of {name!r} is malformed")
    if _ESCAPES.search(pin.path) or pin.manifest.lower() not in ("skill.md", "skill.json"):
        raise ValueError(f"the path of {name!r} leads outside its source")
    return pin


def render(sources: Iterable[LockedSource]) -> bytes:
    by_spelling = {source.address.spelling: source.pins for source in sources}
    entries = {key: {pin.name: _fields(pin) for pin in sorted(by_spelling[key])} for key in sorted(by_spelling)}
    return json.dumps({"version": VERSION, "sources": entries}, indent=2).encode() + b"\n"


def _fields(pin: Pin) -> dict[str, str]:
    return {key: value for key in _FIELDS if (value := getattr(pin, key)) != Pin._field_defaults.get(key)}
