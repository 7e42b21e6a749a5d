"""What is known of a source's skills: the records that the cache and the lock file hold."""

import re
from typing import Any, NamedTuple

import attrs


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

    @property
    def folder_name(self) -> str:
        return self.path.rpartition("/")[2] or self.name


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
