"""What one resolver or view sees at one moment: a snapshot, over its parent's, through a filter."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any, TypeVar

import attrs

from skillhost.diagnostics import Diagnostic
from skillhost.errors import UnknownSkillError
from skillhost.library.bundles import Bundles
from skillhost.library.library import Library
from skillhost.library.search import search
from skillhost.library.snapshot import in_precedence_order
from skillhost.skill import Skill
from skillhost.text import name_key, quoted, suggestion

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


class Selection:
    """The filter applies to the parent's skills. Looking up a name takes the same time at any size."""

    def __init__(self, parent: "Selection | None", filter: Filter, library: Library | None) -> None:
        self.parent, self.filter, self.library = parent, filter, library
        self.snapshot = library.snapshot if library else None
        self._derived: dict[object, Any] = {}

    def derived(self, key: object, make: Callable[[], T]) -> T:
        """A value that depends on this selection alone, made once."""
        if key not in self._derived:
            self._derived[key] = make()
        value: T = self._derived[key]
        return value

    def winner(self, key: str) -> Skill | None:
        """The skill that holds a name, enabled or not."""
        own = self.snapshot.winners.get(key) if self.snapshot else None
        inherited = self.parent.winner(key) if self.parent and (not own or own.origin.remote) else None
        if inherited and self._admits(inherited) and not (own and inherited.origin.remote):
            return inherited
        return own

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

    def matching(self, key: str) -> list[Skill]:
        """The winners with that name or that folder's name."""
        found = [*self.snapshot.by_folder.get(key, ())] if self.snapshot else []
        found += self.parent.matching(key) if self.parent else []
        return [skill for skill in dict.fromkeys([self.winner(key), *found]) if skill and self._wins(skill)]

    def shadowed(self, key: str) -> list[Skill]:
        own = self.snapshot.shadowed(key) if self.snapshot else []
        if not self.parent:
            return own
        inherited = self.parent.winner(key)
        if inherited is None or not self._admits(inherited):
            return own
        rivals = [inherited, *filter(None, [self.snapshot.winners.get(key) if self.snapshot else None])]
        beaten = [attrs.evolve(s, status="shadowed", alias=s.qualified_name) for s in rivals if not self._wins(s)]
        excluded = Filter(exclude=self.filter.exclude)
        return [*own, *beaten, *(s for s in self.parent.shadowed(key) if excluded.admits(s.entry.folder_name))]

    @cached_property
    def enabled(self) -> list[Skill]:
        """From the highest precedence down."""
        own = self.snapshot.enabled if self.snapshot else []
        if not self.parent:
            return own
        if self.filter.include is not None:
            named = {skill for key in self.filter.include for skill in self.parent.matching(key)}
            inherited = in_precedence_order([skill for skill in named if skill.status == "enabled"])
        else:
            inherited = self.parent.enabled
        hidden = {skill for key in self.filter.exclude for skill in self.parent.matching(key)}
        hidden |= {
            rival for skill in own if (rival := self.parent.winner(name_key(skill.name))) and not self._wins(rival)
        }
        if not own and not hidden:
            return inherited
        return [*filter(self._wins, own), *(skill for skill in inherited if skill not in hidden)]

    def everything(self) -> list[Skill]:
        """The enabled, the disabled and the shadowed."""
        keys = dict.fromkeys(key for layer in self._layers() if layer.snapshot for key in layer.snapshot.winners)
        return [skill for key in keys if (winner := self.winner(key)) for skill in (winner, *self.shadowed(key))]

    def packaged(self) -> list[Skill]:
        """The enabled skills that a skill.json defines."""
        found = [skill for layer in self._layers() if layer.snapshot for skill in layer.snapshot.packaged]
        return in_precedence_order([skill for skill in found if self._wins(skill)])

    def bundles(self, skill: Skill) -> Bundles:
        return next(layer.library for layer in self._layers() if layer.library and layer.library.owns(skill)).bundles

    def search(self, query: str, limit: int, among: Callable[[Skill], bool] = lambda skill: True) -> list[Skill]:
        layers = [(ly.library.index, ly.snapshot.listings) for ly in self._layers() if ly.library and ly.snapshot]
        ranked = search(layers, query, lambda skill: self._wins(skill) and among(skill), max(limit, 0))
        named = self.find(query.strip()) or self.find("-".join(query[:300].lower().split()))
        return list(dict.fromkeys([named, *ranked] if named and among(named) else ranked))[: max(limit, 0)]

    def diagnostics(self) -> list[Diagnostic]:
        found = [problem for problem in self.parent.diagnostics() if self._concerns(problem)] if self.parent else []
        if self.library and self.snapshot:
            bundles, skills = self.library.bundles, self.snapshot.enabled
            withheld = filter(None, map(bundles.withheld, skills))
            found += [*self.snapshot.diagnostics, *withheld, *bundles.problems()]
        return found

    def _layers(self) -> Iterator["Selection"]:
        layer: Selection | None = self
        while layer:
            yield layer
            layer = layer.parent

    def _wins(self, skill: Skill) -> bool:
        return self.winner(name_key(skill.name)) is skill

    def _admits(self, skill: Skill) -> bool:
        return not self.filter or self.filter.admits(skill.name, skill.entry.folder_name)

    def _concerns(self, problem: Diagnostic) -> bool:
        if problem.skill is None or not self.filter:
            return True
        winner = self.parent.winner(name_key(problem.skill)) if self.parent else None
        folders = [folder_of(problem), *([winner.entry.folder_name] if winner else [])]
        return self.filter.admits(problem.skill, *folders)


def folder_of(problem: Diagnostic) -> str:
    """The name of the folder of the skill that a diagnostic is about."""
    folder, file = os.path.split(problem.path or "")
    return os.path.basename(folder) if file.lower() in ("skill.md", "skill.json") else problem.skill or ""
