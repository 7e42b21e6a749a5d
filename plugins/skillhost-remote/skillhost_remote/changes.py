"""What an update does to each skill, with text and code told apart."""

import difflib
from collections.abc import Iterator, Sequence
from typing import Literal

import attrs

from skillhost_remote.abilities import Abilities, gained
from skillhost_remote.gatekeeper import Gatekeeper, Verdict
from skillhost_remote.pins import Pin, shortest_names, successors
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
class Finding:
    """A validator's warning."""

    code: str
    message: str
    path: str | None
    line: int | None


@attrs.frozen
class SkillChange:
    """What an update does to one skill."""

    name: str
    status: Status
    before: str | None
    """The commit, or else the digest."""
    after: str | None
    files: list[FileChange] = attrs.field(factory=list)
    compared: bool = True
    """False if the locked version could no longer be had, so that every file shows as added."""
    abilities: Abilities = attrs.field(factory=dict)
    """What it can do that it could not before."""
    findings: list[Finding] = attrs.field(factory=list)
    """The validators' warnings that it did not have before."""


def compare(store: Store, before: Sequence[Pin], after: Sequence[Pin], gatekeeper: Gatekeeper) -> Iterator[SkillChange]:
    later = successors(before, after)
    earlier = {new: old for old, new in later.items()}
    removed = set(before) - later.keys()
    names = shortest_names([*after, *removed])
    for pin in sorted(names, key=names.__getitem__):
        old = earlier.get(pin)
        if pin in removed:
            yield SkillChange(names[pin], "removed", before=_version(pin), after=None)
        elif old is None or old.digest != pin.digest:
            yield _change(store, names[pin], old, pin, gatekeeper)


def _change(store: Store, name: str, old: Pin | None, new: Pin, gatekeeper: Gatekeeper) -> SkillChange:
    comparable = old if old and store.verify(old) else None
    was = gatekeeper.verdict(store, comparable) if comparable else Verdict({}, [])
    now = gatekeeper.verdict(store, new)
    known = {(found.code, found.message) for found in was.findings}
    findings = [
        found for found in now.findings if (found.code, found.message) not in known and found.severity != "info"
    ]
    return SkillChange(
        name,
        _status(old, new),
        before=_version(old) if old else None,
        after=_version(new),
        files=list(_files(store.skill(comparable).contents() if comparable else {}, store.skill(new).contents())),
        compared=comparable is old,
        abilities=gained(was.abilities, now.abilities),
        findings=[Finding(found.code, found.message, found.path, found.line) for found in findings],
    )


def _version(pin: Pin) -> str:
    return pin.commit or pin.digest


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
