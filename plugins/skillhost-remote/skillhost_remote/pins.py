"""What is known of a source's skills: the records that the cache and the lock file hold."""

import collections
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import attrs

VERSION = 2


class Pin(NamedTuple):
    """One version of one skill."""

    name: str
    path: str
    """Its folder within the source; empty if the source is the skill."""
    digest: str
    commit: str = ""
    url: str = ""
    """Where a site's index said that this version is."""
    manifest: str = "SKILL.md"
    namespace: str = ""
    problem: str = ""
    """Why it does not load. Such a skill is listed, so that the resolver reports it, but is never locked."""
    collection: str = ""
    """The folder within the source that its shared files may lie in."""
    plugin: bool = False
    """Whether that folder is a plugin's root."""
    version: int = 1
    """The version of the lock whose rules it was fetched by. By those of version 1, it has only its own folder."""

    @property
    def folder_name(self) -> str:
        return self.path.rpartition("/")[2] or self.name

    @property
    def qualified_name(self) -> str:
        return f"{self.namespace}:{self.name}" if self.namespace else self.name

    @property
    def names(self) -> tuple[str, ...]:
        """Each name by which it may be chosen."""
        qualified = (self.qualified_name, f"{self.namespace}:*") if self.namespace else ()
        return self.name, self.folder_name, *qualified

    @property
    def path_in_collection(self) -> str:
        return self.path.removeprefix(self.collection).lstrip("/")


class Omission(NamedTuple):
    """Something that was left out. An error means that a skill could not be had."""

    path: str
    message: str
    is_error: bool = False


@attrs.frozen
class Listing:
    """What one visit to a source found: its skills' versions, and what was left out."""

    pins: list[Pin] = attrs.field(factory=list)
    notes: list[Omission] = attrs.field(factory=list)
    memo: dict[str, Any] = attrs.field(factory=dict)
    """What lets the backend tell next time what has changed."""


COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
DIGEST = re.compile(r"sha256:[0-9a-f]{64}")

_NOT_IN_NAMES = re.compile(r'^\.|[/\\:*?"<>|]|[. ]$')


def is_plain_name(name: str) -> bool:
    """Whether it can be one folder's name on every system."""
    return 0 < len(name) <= 200 and name.isprintable() and not _NOT_IN_NAMES.search(name)


def is_within(path: str, folder: str) -> bool:
    return not folder or f"{path}/".startswith(f"{folder}/")


def ancestors(path: str) -> list[str]:
    """The folders around a path, from the root, which is empty, inwards."""
    parts = path.split("/")
    return ["/".join(parts[:depth]) for depth in range(len(parts))]


def is_manifest(path: str) -> bool:
    return path.rpartition("/")[2].lower() in ("skill.md", "skill.json")


def shortest_names(pins: Iterable[Pin]) -> dict[Pin, str]:
    """Each skill's name, or its qualified name if another of these skills has the same."""
    pins = list(pins)
    counts = collections.Counter(pin.name for pin in pins)
    return {pin: pin.qualified_name if counts[pin.name] > 1 else pin.name for pin in pins}


def successors(before: Sequence[Pin], after: Sequence[Pin]) -> dict[Pin, Pin]:
    """The later version of each skill that has one. A skill may move, or come into a plugin, and stay the same."""
    found: dict[Pin, Pin] = {}
    for field in ("namespace", "path", "name"):
        taken = set(found.values())
        free = {(pin.name, getattr(pin, field)): pin for pin in after if pin not in taken}
        for old in before:
            if old not in found and (new := free.pop((old.name, getattr(old, field)), None)):
                found[old] = new
    return found
