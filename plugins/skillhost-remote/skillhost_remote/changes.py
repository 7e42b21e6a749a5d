"""What an update does to each skill, with text and code told apart."""

import difflib
from collections.abc import Iterator, Sequence
from typing import Literal

import attrs

from skillhost_remote.pins import Pin
from skillhost_remote.store import Store

# All else counts as code: a file of any name can be run by an interpreter.
_PROSE = (".md", ".txt", ".rst")
_LONGEST_COMPARED = 200_000

Status = Literal["added", "changed", "removed"]


@attrs.frozen
class FileChange:
    """What an update does to one file of a skill."""

    path: str
    status: Status
    kind: Literal["text", "code"]
    diff: list[str]


@attrs.frozen
class SkillChange:
    """What an update does to one skill."""

    name: str
    status: Status
    before: str | None
    """The commit, or else the digest."""
    after: str | None
    files: list[FileChange]
    compared: bool
    """False if the locked version could no longer be had, so that every file shows as added."""


def compare(store: Store, before: Sequence[Pin], after: Sequence[Pin]) -> Iterator[SkillChange]:
    olds, news = ({pin.name: pin for pin in pins} for pins in (before, after))
    for name in sorted(olds.keys() | news.keys()):
        old = olds.get(name)
        new = news.get(name)
        if old and new and old.digest == new.digest:
            continue
        comparable = old if old and store.verify(old) else None
        files = _files(store.contents(comparable) if comparable else {}, store.contents(new)) if new else ()
        versions = [pin and (pin.commit or pin.digest) for pin in (old, new)]
        yield SkillChange(name, _status(old, new), versions[0], versions[1], list(files), comparable is old)


def _files(olds: dict[str, bytes], news: dict[str, bytes]) -> Iterator[FileChange]:
    for path in sorted(olds.keys() | news.keys()):
        old = olds.get(path)
        new = news.get(path)
        if old != new:
            kind: Literal["text", "code"] = "text" if path.lower().endswith(_PROSE) else "code"
            yield FileChange(path, _status(old, new), kind, _diff(old or b"", new) if new else [])


def _status(old: object, new: object) -> Status:
    return "added" if old is None else "removed" if new is None else "changed"


def _diff(old: bytes, new: bytes) -> list[str]:
    if b"\0" in old + new or max(len(old), len(new)) > _LONGEST_COMPARED:
        return [f"({len(new):,} bytes, not shown)"]
    before, after = (data.decode(errors="backslashreplace").splitlines() for data in (old, new))
    return list(difflib.unified_diff(before, after, lineterm="", n=2))[2:]
