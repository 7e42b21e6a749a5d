"""Copies of the locked skills, for agents that only read a folder. We touch only copies that we made, unedited."""

import hashlib
import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

import attrs

from skillhost import SourceError, write_atomically
from skillhost_remote import limits
from skillhost_remote.pins import Pin, is_plain_name
from skillhost_remote.store import Store, fingerprint, lock_for, put_in_place, scratch_folder, write_skill

T = TypeVar("T")

RECORD = ".skillhost.json"
_VERSION = 1
# Left by running a skill or looking at it, and no loss to anyone.
_LITTER = ("__pycache__", ".DS_Store")

Copies = dict[str, list[str]]
"""For each name, the fingerprints that mean "as we left it": two while it is being replaced, otherwise one."""


@attrs.frozen
class Outcome:
    """What became of each skill when a folder of copies was brought up to date."""

    written: list[str] = attrs.field(factory=list)
    removed: list[str] = attrs.field(factory=list)
    blocked: list[str] = attrs.field(factory=list)
    """Locked skills whose place is taken by something that is not ours, or was edited."""
    abandoned: list[str] = attrs.field(factory=list)
    """Edited copies of skills that are no longer locked. They are the user's from now on."""


def lay_out(folder: Path, project: Path, skills: Mapping[str, tuple[Store, Pin]]) -> Outcome:
    with scratch_folder(folder / ".skillhost-scratch", lock_for(folder), limits.LOCK_WAIT_SECONDS) as scratch:
        record = _Record(folder, project)
        outcome = Outcome()
        skills = _by_folder_name(skills)
        ours = {name: prints for name, prints in record.copies.items() if not _is_foreign(folder / name, prints)}
        kept: Copies = {}
        for name, (store, pin) in sorted(skills.items()):
            contents = store.contents(pin)
            wanted = _fingerprint(contents)
            present = _fingerprint_on_disk(folder / name)
            if present is None or name in ours:
                kept[name] = [wanted]
                if present != wanted:
                    write_skill(scratch / name / "new", contents, store.folder_of(pin))
                    outcome.written.append(name)
            elif present != wanted:
                outcome.blocked.append(name)
            if name in record.copies:
                kept.setdefault(name, record.copies[name])  # ours again if the edit is undone
        # Both versions are on record first, so that after a kill either one is known for ours.
        record.save(record.copies | {name: [*ours.get(name, ()), *kept[name]] for name in outcome.written})
        for name in sorted(record.copies.keys() - skills.keys()):
            if name not in ours:
                outcome.abandoned.append(name)
            elif (folder / name).exists():
                (folder / name).rename(scratch / os.urandom(8).hex())
                outcome.removed.append(name)
        for name in outcome.written:
            put_in_place(scratch / name / "new", folder / name)
        record.save(kept)
        return outcome


def _by_folder_name(skills: Mapping[str, T]) -> dict[str, T]:
    """Some skills have names such as "Word / DOCX", and some systems ignore letter case."""
    placed = {}
    taken = set()
    for name in sorted(skills):
        fits = is_plain_name(name) and name.casefold() not in taken
        placed[name if fits else "-".join([*re.findall(r"\w+", name[:50]), fingerprint(name)[:8]])] = skills[name]
        taken.add(name.casefold())
    return placed


class _Record:
    """What each project has put in a folder. Several may share one, such as ~/.claude/skills."""

    def __init__(self, folder: Path, project: Path) -> None:
        self._path = folder / RECORD
        real_folder = folder.resolve()
        real_project = project.resolve()
        inside = real_folder.is_relative_to(real_project)
        self._owner = Path(os.path.relpath(real_project, real_folder) if inside else real_project).as_posix()
        self._projects: dict[str, Copies] = self._read() if os.path.lexists(self._path) else {}
        self.copies = self._projects.get(self._owner, {})

    def _read(self) -> dict[str, Copies]:
        try:
            if self._path.is_symlink() or not self._path.is_file():
                raise ValueError
            record = json.loads(self._path.read_bytes())
            projects = {
                owner: {name: list(prints) for name, prints in copies.items()}
                for owner, copies in record["projects"].items()
            }
            if record["version"] != _VERSION or not all(map(is_plain_name, projects.get(self._owner, ()))):
                raise ValueError
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            raise SourceError(f"{self._path} is damaged or from a newer release. Delete it and the copies.") from None
        return projects

    def save(self, copies: Copies) -> None:
        if self._projects.get(self._owner) != copies:
            self._projects[self._owner] = copies
            record = {"version": _VERSION, "projects": self._projects}
            write_atomically(self._path, json.dumps(record, indent=2, sort_keys=True).encode() + b"\n")


def _is_foreign(copy: Path, fingerprints: list[str]) -> bool:
    return _fingerprint_on_disk(copy) not in (None, *fingerprints)


def _fingerprint(contents: Mapping[str, bytes]) -> str:
    """Unlike a skill's digest, it overlooks no file and no line end."""
    rows = sorted((path, hashlib.sha256(data).hexdigest()) for path, data in contents.items())
    return hashlib.sha256(json.dumps(rows).encode()).hexdigest()


def _fingerprint_on_disk(copy: Path) -> str | None:
    """None if nothing is there. We make only plain files and folders, so anything else is someone's own."""
    if not os.path.lexists(copy):
        return None
    if copy.is_symlink() or not copy.is_dir():
        return "not a copy"
    contents = {}
    pending = [copy]
    while pending:
        for path in pending.pop().iterdir():
            if path.name in _LITTER:
                continue
            if path.is_symlink() or not (path.is_dir() or path.is_file()):
                return "not a copy"
            if path.is_dir():
                pending.append(path)
            else:
                contents[path.relative_to(copy).as_posix()] = path.read_bytes()
    return _fingerprint(contents)
