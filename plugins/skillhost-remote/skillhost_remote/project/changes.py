"""Comparing the locked versions of skills with the versions that a command is about to lock."""

import difflib
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, Literal

import attrs

from skillhost import Diagnostic, Skill
from skillhost.cli import progress
from skillhost_remote.cache import SourceCache
from skillhost_remote.paths import SIGNATURE
from skillhost_remote.project.checks import Abilities, Checker, CheckResult
from skillhost_remote.versions import SkillVersion, shortest_names, successors

# Every other file counts as code, since an interpreter can run a file of any name.
_TEXT_SUFFIXES = (".md", ".txt", ".rst")
_DIFF_BYTES = 200_000

Status = Literal["added", "changed", "removed", "refused"]


@attrs.frozen
class FileChange:
    """The change to one file of a skill. The content is None on the side where the file does not exist."""

    path: str
    old: bytes | None
    new: bytes | None

    @property
    def status(self) -> Status:
        return _status(self.old, self.new)

    @property
    def kind(self) -> Literal["text", "code", "signature"]:
        if self.path == SIGNATURE:
            return "signature"
        return "text" if self.path.lower().endswith(_TEXT_SUFFIXES) else "code"

    def diff(self) -> list[str]:
        """Return the lines of a unified diff, without its header. A file that is removed or emptied has none."""
        if not self.new:
            return []
        old = self.old or b""
        if b"\0" in old + self.new or max(len(old), len(self.new)) > _DIFF_BYTES:
            return [f"({len(self.new):,} bytes, not shown)"]
        before, after = (data.decode(errors="backslashreplace").splitlines() for data in (old, self.new))
        return list(difflib.unified_diff(before, after, lineterm="", n=2))[2:]


@attrs.frozen(kw_only=True, slots=False)
class SkillChange:
    """The change to one skill."""

    name: str
    before: str | None
    """The commit of the locked version, or else its digest. None if the skill is added."""
    after: str | None
    compared: bool = True
    """False if the locked version can no longer be fetched, so that every file shows as added."""
    abilities: Abilities = attrs.field(factory=dict)
    """What the skill can do that it could not do before."""
    findings: list[Diagnostic] = attrs.field(factory=list)
    """The validators' warnings that the skill did not have before."""
    refusal: str | None = None
    """Why the new version may not be locked, so that the skill keeps its old one."""
    old_skill: Skill | None = None
    new_skill: Skill | None = None

    @property
    def status(self) -> Status:
        return "refused" if self.refusal else _status(self.before, self.after)

    @cached_property
    def files(self) -> list[FileChange]:
        """The files that differ. They are read only when asked for, since an added skill's are seldom shown."""
        old = self.old_skill.contents() if self.old_skill else {}
        new = self.new_skill.contents() if self.new_skill else {}
        paths = sorted(old.keys() | new.keys())
        return [FileChange(path, old.get(path), new.get(path)) for path in paths if old.get(path) != new.get(path)]

    def as_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "status": self.status,
            "before": self.before,
            "after": self.after,
            "files": [
                {"path": file.path, "status": file.status, "kind": file.kind, "diff": file.diff()}
                for file in self.files
            ],
            "refusal": self.refusal,
            "compared": self.compared,
            "abilities": self.abilities,
            "findings": [
                {"code": finding.code, "message": finding.message, "path": finding.path, "line": finding.line}
                for finding in self.findings
            ],
        }


def compare(
    cache: SourceCache, before: Sequence[SkillVersion], after: Sequence[SkillVersion], checker: Checker
) -> Iterator[SkillChange]:
    """Describe each skill of a source that is added, changed or removed, in the order of their names."""
    predecessors = {new: old for old, new in successors(before, after).items()}
    removed = set(before).difference(predecessors.values())
    names = shortest_names([*after, *removed])
    with progress("Comparing versions", len(names)) as comparing:
        for version in sorted(names, key=names.__getitem__):
            old = predecessors.get(version)
            if version in removed:
                yield SkillChange(name=names[version], before=_revision(version), after=None)
            elif old is None or old.digest != version.digest:
                yield _change(cache, names[version], old, version, checker)
            comparing.advance()


def _change(
    cache: SourceCache, name: str, old: SkillVersion | None, new: SkillVersion, checker: Checker
) -> SkillChange:
    cached_old = old if old and cache.verify(old) else None
    old_result = checker.check(cache, cached_old) if cached_old else CheckResult({}, [])
    new_result = checker.check(cache, new)
    known = {(finding.code, finding.message) for finding in old_result.findings}
    return SkillChange(
        name=name,
        before=_revision(old) if old else None,
        after=_revision(new),
        compared=cached_old is old,
        abilities=_gained(old_result.abilities, new_result.abilities),
        findings=[
            finding
            for finding in new_result.findings
            if (finding.code, finding.message) not in known and finding.severity != "info"
        ],
        old_skill=cache.skill(cached_old) if cached_old else None,
        new_skill=cache.skill(new),
    )


def refused_change(name: str, old: SkillVersion, new: SkillVersion, refusal: str) -> SkillChange:
    return SkillChange(name=name, before=_revision(old), after=_revision(new), refusal=refusal)


def _gained(before: Abilities, after: Abilities) -> Abilities:
    new = {kind: [name for name in names if name not in before.get(kind, ())] for kind, names in after.items()}
    return {kind: names for kind, names in new.items() if names}


def _revision(version: SkillVersion) -> str:
    return version.commit or version.digest


def _status(old: object, new: object) -> Status:
    if old is None:
        return "added"
    return "removed" if new is None else "changed"
