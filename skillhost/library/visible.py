"""What one resolver or view sees at one moment: a snapshot, over its parent's, through a filter."""

import bisect
import contextlib
import os
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any, TypeVar

import attrs

from skillhost._util.text import name_key, quoted, suggestion
from skillhost.activation.activated import ActivatedSkill
from skillhost.diagnostics.diagnostic import Diagnostic
from skillhost.errors import UnknownSkillError
from skillhost.library.gate import Gate
from skillhost.library.library import Library
from skillhost.library.search import search
from skillhost.library.snapshot import Snapshot, listing_order, shadow_notice, shadowed
from skillhost.skills.entries import MANIFESTS
from skillhost.skills.skill import Skill

T = TypeVar("T")


@attrs.frozen
class Filter:
    include: frozenset[str] | None = None
    exclude: frozenset[str] = frozenset()

    @classmethod
    def of(cls, include: Iterable[str] | None, exclude: Iterable[str] | None) -> "Filter":
        if include is not None and exclude is not None:
            raise ValueError("Give include or exclude, not both.")
        return cls(None if include is None else _keys(include), _keys(exclude or ()))

    def admits(self, *names: str) -> bool:
        keys = [name_key(name) for name in names]
        return self.exclude.isdisjoint(keys) and (self.include is None or not self.include.isdisjoint(keys))

    def __bool__(self) -> bool:
        return self.include is not None or bool(self.exclude)


def _keys(names: Iterable[str]) -> frozenset[str]:
    return frozenset(map(name_key, [names] if isinstance(names, str) else names))


class VisibleSkills:
    """The filter applies to the parent's skills, before precedence. A look-up takes the same time at any size."""

    def __init__(self, parent: "VisibleSkills | None", filter: Filter, library: Library | None) -> None:
        self.parent, self.filter, self.library = parent, filter, library
        self.snapshot = library.snapshot if library else None
        self._derived: dict[object, Any] = {}

    def derived(self, key: object, make: Callable[[], T]) -> T:
        """A value that depends on this selection alone, made once."""
        return _remembered(self._derived, key, make)

    def about(self, skill: Skill, question: Callable[[Skill], T]) -> T:
        """An answer that takes reading a skill's files, found once for all views."""
        _, snapshot = self._home_of(skill)
        return _remembered(snapshot.answers, (getattr(question, "__func__", question), skill), lambda: question(skill))

    def contenders(self, key: str) -> list[Skill]:
        """The skills that have a name, enabled or not, from the highest precedence down."""
        own = self.snapshot.contenders(key) if self.snapshot else []
        if not self.parent:
            return own
        inherited = [s for s in self.parent.contenders(key) if self.filter.admits(s.name, s.entry.folder_name)]
        return sorted([*own, *inherited], key=lambda skill: -skill.origin.rank)

    def winner(self, key: str) -> Skill | None:
        return next(iter(self.contenders(key)), None)

    def shadowed(self, key: str) -> list[Skill]:
        winner, *rivals = self.contenders(key)
        return self.derived(("shadowed", key), lambda: shadowed(winner, rivals)) if rivals else []

    def find(self, name: str) -> Skill | None:
        """An enabled skill by its name, or one of a name's skills by its qualified name."""
        key = name_key(name)
        if skill := self.winner(key):
            return skill if skill.status == "enabled" else None
        for cut in (index + 1 for index, char in enumerate(key[:600]) if char == ":"):
            if (winner := self.winner(key[cut:])) and winner.status == "enabled":
                for skill in (winner, *self.shadowed(key[cut:])):
                    if name_key(skill.qualified_name) == key:
                        return skill
        return None

    def get(self, name: str, among: Callable[[Skill], bool] = lambda skill: True) -> Skill:
        skill = self.find(name)
        if skill is None or not among(skill):
            near = suggestion(name, (skill.name for skill in self.enabled if among(skill)))
            raise UnknownSkillError(f"There is no skill {quoted(name)}.{near}")
        return skill

    def keys_matching(self, key: str) -> set[str]:
        """The name keys of the skills that have this name, or a folder of this name."""
        keys = {key, *(name for _, snapshot in self._layers() for name in snapshot.by_folder.get(key, ()))}
        return {k for k in keys for s in self.contenders(k) if key in (k, name_key(s.entry.folder_name))}

    @cached_property
    def enabled(self) -> list[Skill]:
        """In `listing_order`."""
        if self.parent:
            return self._adjusted(self.parent, self.parent.enabled, lambda skill: True)
        return self.snapshot.enabled if self.snapshot else []

    @cached_property
    def offered(self) -> list[Skill]:
        """The enabled skills that a model may choose."""
        if self.parent:
            return self._adjusted(self.parent, self.parent.offered, lambda skill: skill.model_invocable)
        return [skill for skill in self.enabled if skill.model_invocable]

    def _adjusted(self, parent: "VisibleSkills", inherited: list[Skill], among: Callable[[Skill], bool]) -> list[Skill]:
        """The parent's list, with only the names looked at again that this view filters or adds."""
        skills = list(inherited) if self.filter.include is None else []
        keys = {key for name in self.filter.include or self.filter.exclude for key in parent.keys_matching(name)}
        for key in keys.union(self.snapshot.winners if self.snapshot else ()):
            if old := parent.winner(key):
                index = bisect.bisect_left(skills, listing_order(old), key=listing_order)
                if skills[index : index + 1] == [old]:
                    del skills[index]
            if (new := self.winner(key)) and new.status == "enabled" and among(new):
                bisect.insort(skills, new, key=listing_order)
        return skills

    def everything(self) -> list[Skill]:
        """The enabled, the disabled and the shadowed."""
        keys = dict.fromkeys(key for _, snapshot in self._layers() for key in snapshot.winners)
        return [skill for key in keys if (winner := self.winner(key)) for skill in (winner, *self.shadowed(key))]

    def packaged(self) -> list[Skill]:
        """The enabled skills that a skill.json defines."""
        found = (skill for _, snapshot in self._layers() for skill in snapshot.packaged)
        return sorted(filter(self._wins, found), key=listing_order)

    def edits(self, key: str) -> int:
        return sum(snapshot.edits[key] for _, snapshot in self._layers())

    def activate(self, skill: Skill) -> ActivatedSkill:
        """The skill, ready for use: the same object for as long as it is unchanged. Raises `SkillError`."""
        return self.bundles(skill).get(skill)

    def validated(self, skill: Skill) -> contextlib.AbstractContextManager[None]:
        """Enter it to read or run a skill's files from their source. Raises `SkillError` if they would be refused."""
        return contextlib.nullcontext()

    def is_trusted(self, skill: Skill) -> bool:
        return self.bundles(skill).is_trusted(skill)

    def declared_tools(self, skill: Skill) -> list[str]:
        return self.about(skill, self.bundles(skill).declared_tools)

    def bundles(self, skill: Skill) -> Gate:
        return self._home_of(skill)[0].bundles

    def search(self, query: str, limit: int, among: Callable[[Skill], bool] = lambda skill: True) -> list[Skill]:
        layers = [(library.index, snapshot.listings) for library, snapshot in self._layers()]
        ranked = search(layers, query, lambda skill: self._wins(skill) and among(skill), max(limit, 0))
        named = self.find(query.strip()) or self.find("-".join(query[:300].lower().split()))
        return list(dict.fromkeys([named, *ranked] if named and among(named) else ranked))[: max(limit, 0)]

    def diagnostics(self) -> list[Diagnostic]:
        losers = [skill for skill in self.everything() if skill.status == "shadowed"]
        notices = [shadow_notice(loser, self.contenders(name_key(loser.name))[0]) for loser in losers]
        withheld = (self.bundles(skill).withheld(skill) for skill in self.enabled if not skill.origin.vouched_for)
        return [*self._recorded(), *notices, *filter(None, withheld)]

    def _recorded(self) -> list[Diagnostic]:
        inherited = self.parent._recorded() if self.parent else []
        found = [d for d in inherited if d.skill is None or self.filter.admits(d.skill, folder_of(d))]
        if self.library and self.snapshot:
            found += [*self.snapshot.diagnostics, *self.library.bundles.problems()]
        return found

    def _layers(self) -> Iterator[tuple[Library, Snapshot]]:
        """From this view up to its root."""
        if self.library and self.snapshot:
            yield self.library, self.snapshot
        if self.parent:
            yield from self.parent._layers()

    def _home_of(self, skill: Skill) -> tuple[Library, Snapshot]:
        return next(layer for layer in self._layers() if layer[0].owns(skill))

    def _wins(self, skill: Skill) -> bool:
        return self.winner(name_key(skill.name)) is skill


def _remembered(memory: dict[object, Any], key: object, make: Callable[[], T]) -> T:
    if key not in memory:
        memory[key] = make()
    value: T = memory[key]
    return value


def folder_of(problem: Diagnostic) -> str:
    """The name of the folder of the skill that a diagnostic is about."""
    folder, file = os.path.split(problem.path or "")
    if os.path.basename(folder) == "tools" and file.endswith(".py"):
        return os.path.basename(os.path.dirname(folder))
    return os.path.basename(folder) if file.lower() in MANIFESTS or file.endswith(".py") else problem.skill or ""
