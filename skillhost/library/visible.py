"""The skills that one resolver or view offers at one moment."""

import bisect
import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from skillhost._util.text import name_key, quoted, suggestion
from skillhost._util.threads import cached_property
from skillhost.errors import UnknownSkillError
from skillhost.library import precedence
from skillhost.library.filters import Filter
from skillhost.library.gate import Gate
from skillhost.library.library import Library
from skillhost.library.search import bounded, matches_for
from skillhost.library.search.rankers import CANDIDATES
from skillhost.library.snapshot import Snapshot
from skillhost.skills.entries import SkillEntry
from skillhost.skills.skill import Skill

if TYPE_CHECKING:
    from skillhost.activation.activated import ActivatedSkill
    from skillhost.skills.match import Match

T = TypeVar("T")

_LONGEST_PREFIX = 600


class Level(NamedTuple):
    """A library, with the snapshot that it had when the visible skills were worked out."""

    library: Library
    snapshot: Snapshot


class RequiredSkills(NamedTuple):
    """The skills that one requires."""

    found: list[Skill]
    missing: list[str]


class VisibleSkills:
    """The parent's skills through a filter, together with a library's own, less the disabled.

    It never changes, so a session notices a refresh by comparing one identity. It copies nothing from its parent until
    a list is asked for, so making one and looking a name up take the same time in a library of any size.
    """

    def __init__(
        self, parent: "VisibleSkills | None", filter: Filter, library: Library | None, disabled: Mapping[str, str]
    ) -> None:
        """`disabled` has each name that config disables, with the file that says so."""
        self.parent = parent
        self.filter = filter
        self.disabled = disabled
        self.own = Level(library, library.snapshot) if library else None
        self.levels: list[Level] = ([self.own] if self.own else []) + (parent.levels if parent else [])
        """From this view up to its root."""
        self._derived: dict[object, Any] = {}

        self.filter_matches = {name: self._matching_filter(name) for name in filter.names}
        """The parent's skills that each name in the filter stands for."""
        self._named_by_filter = {skill.entry for skills in self.filter_matches.values() for skill in skills}
        self.disabled_matches = {name: self._matching_disabled(name) for name in disabled} if self.own else {}
        """The library's own skills that each disabled name stands for."""
        self._disabled_by = {skill.entry: name for name, skills in self.disabled_matches.items() for skill in skills}

    @property
    def is_behind_its_library(self) -> bool:
        return self.own is not None and self.own.snapshot is not self.own.library.snapshot

    # Looking a skill up

    def find(self, name: str) -> Skill | None:
        """A skill by its name or its qualified name, unless it is disabled."""
        key = name_key(name)
        skill = self.holder(key) or self.find_qualified(key)
        return skill if skill and skill.status != "disabled" else None

    def get(self, name: str, among: Callable[[Skill], bool] = lambda skill: True) -> Skill:
        skill = self.find(name)
        if skill is None or not among(skill):
            near = suggestion(name, (skill.lookup_name for skill in self.enabled if among(skill)))
            raise UnknownSkillError(f"There is no skill {quoted(name)}.{near}")
        return skill

    def find_qualified(self, qualified_key: str) -> Skill | None:
        for key in _possible_names(qualified_key):
            for skill in self.with_name(key):
                if name_key(skill.qualified_name) == qualified_key:
                    return skill
        return None

    def rivals(self, key: str) -> list[Skill]:
        """The skills that have a name and pass the filters, from the highest precedence down."""
        own = self.own.snapshot.rivals(key) if self.own else []
        if not self.parent:
            return own
        inherited = [skill for skill in self.parent.rivals(key) if self._passes_filter(skill)]
        return sorted([*own, *inherited], key=lambda skill: -skill.origin.rank) if own else inherited

    def holder(self, key: str) -> Skill | None:
        """The skill that a plain name stands for. It may be disabled."""
        return next(iter(self._first_with_name(key)), None)

    def enabled_with_name(self, key: str) -> list[Skill]:
        """The holder, unless it is disabled, and the skills of other plugins that are offered beside it."""
        return [skill for skill in self._first_with_name(key) if skill.status == "enabled"]

    def _first_with_name(self, key: str) -> list[Skill]:
        """As `with_name`, but without the shadowed where telling them from copies would read files for nothing."""
        rivals = self.rivals(key)
        if rivals and (self._is_disabled(rivals[0]) or precedence.are_from_several_plugins(rivals)):
            return self.with_name(key)
        return rivals[:1]

    def with_name(self, key: str) -> list[Skill]:
        """The holder of a name and then the others that have it, each with its status."""
        rivals = self.rivals(key)
        if not rivals or (len(rivals) == 1 and not self._is_disabled(rivals[0])):
            return rivals
        if self.parent and rivals == self.parent.rivals(key):
            return self.parent.with_name(key)
        for rival in precedence.possible_copies(rivals):
            self._level_of(rival).snapshot.watch(rival)
        return self.derived(("with name", key), lambda: precedence.with_statuses(rivals, self._is_disabled))

    def requirements(self, skill: Skill) -> RequiredSkills:
        """What a skill requires directly. Its own plugin's skill goes first, and a user-only one never counts."""
        required = RequiredSkills([], [])
        namespace = skill.entry.namespace
        for name in skill.requires.skills:
            found = (self.find(f"{namespace}:{name}") if namespace else None) or self.find(name)
            if found and found.model_invocable:
                required.found.append(found)
            elif name != skill.name:
                required.missing.append(name)
        return required

    def skill_at(self, location: str) -> Skill | None:
        """The skill that lies there, unless it is filtered out, disabled or refused."""
        for level in self.levels:
            for scan in level.snapshot.scans:
                scanned = scan.skills.get(location)
                if scanned and scanned.skill and (skill := self._as_offered(scanned.skill)):
                    return skill
        return None

    def skill_in_folder(self, folder_name: str) -> Skill | None:
        found = (skill for level in self.levels for skill in level.snapshot.by_folder.get(name_key(folder_name), ()))
        return next(filter(None, map(self._as_offered, found)), None)

    def _as_offered(self, scanned: Skill) -> Skill | None:
        """A scanned skill with its status here. An identical copy stands for the one that it was folded into."""
        key = name_key(scanned.name)
        if scanned not in self.rivals(key) or self._is_disabled(scanned):
            return None
        skills = self.with_name(key)
        skill = next((skill for skill in skills if skill.entry is scanned.entry), skills[0])
        return None if skill.status == "disabled" else skill

    # Lists

    @cached_property
    def enabled(self) -> list[Skill]:
        """In `listing_order`."""
        if self.parent:
            return self._adjusted(self.parent.enabled, self.parent.enabled_with_name, lambda skill: True)
        assert self.own
        snapshot = self.own.snapshot
        return self._adjusted(snapshot.in_listing_order, lambda key: snapshot.rivals(key)[:1], lambda skill: True)

    @cached_property
    def offered(self) -> list[Skill]:
        """The enabled skills that a model may choose."""
        if self.parent:
            return self._adjusted(
                self.parent.offered, self.parent.enabled_with_name, lambda skill: skill.model_invocable
            )
        return [skill for skill in self.enabled if skill.model_invocable]

    def _adjusted(
        self, inherited: list[Skill], earlier_with_name: Callable[[str], list[Skill]], among: Callable[[Skill], bool]
    ) -> list[Skill]:
        """A list that was made without this level, in which only the names that it affects are looked at again."""
        skills = list(inherited) if self.filter.include is None else []
        order = precedence.listing_order
        for key in self._affected_keys():
            for earlier in earlier_with_name(key):
                index = bisect.bisect_left(skills, order(earlier), key=order)
                if skills[index : index + 1] == [earlier]:
                    del skills[index]
            for skill in filter(among, self.enabled_with_name(key)):
                bisect.insort(skills, skill, key=order)
        return skills

    def _affected_keys(self) -> set[str]:
        matches = [*self.filter_matches.values(), *self.disabled_matches.values()]
        keys = {name_key(skill.name) for skills in matches for skill in skills}
        if self.own:
            keys.update(self.own.snapshot.first_by_key if self.parent else self.own.snapshot.keys_in_several_plugins())
        return keys

    def everything(self) -> list[Skill]:
        """The enabled, the disabled and the shadowed."""
        keys = dict.fromkeys(key for level in self.levels for key in level.snapshot.first_by_key)
        return [skill for key in keys for skill in self.with_name(key)]

    def packaged(self) -> list[Skill]:
        """The enabled skills that a skill.json defines."""
        found = (skill for level in self.levels for skill in level.snapshot.packaged)
        return sorted(filter(None, map(self.as_enabled, found)), key=precedence.listing_order)

    def rank(self, query: str, limit: int, among: Callable[[Skill], bool] | None = None) -> list["Match"]:
        """The skills that answer a request, best first, by the root's ranker."""
        query = bounded(query)
        skills = self.enabled if among is None else list(filter(among, self.enabled))
        indexes = [(level.library.index, level.snapshot.scans) for level in self.levels]
        matches = matches_for(query, indexes, skills, self.find, max(limit, CANDIDATES))
        return self.levels[-1].library.ranker.rank(query, matches, skills)[: max(limit, 0)]

    def search(self, query: str, limit: int, among: Callable[[Skill], bool] | None = None) -> list[Skill]:
        return [match.skill for match in self.rank(query, limit, among)]

    def as_enabled(self, scanned: Skill) -> Skill | None:
        """A snapshot's skill as it is offered here, perhaps under a qualified name. None if it is not enabled."""
        for skill in self.enabled_with_name(name_key(scanned.name)):
            if skill.entry is scanned.entry and skill.origin is scanned.origin:
                return skill
        return None

    # Using a skill: each of these goes through the gate of the library that has it

    def activate(self, skill: Skill) -> "ActivatedSkill":
        """The skill, ready for use: the same object for as long as it is unchanged. Raises `SkillError`."""
        return self.gate_of(skill).activate(skill)

    def validated(self, skill: Skill) -> contextlib.AbstractContextManager[None]:
        """Enter it to read or run a skill's files from their source. Raises `SkillError` if they would be refused."""
        return self.gate_of(skill).validated(skill)

    def is_trusted(self, skill: Skill) -> bool:
        return self.gate_of(skill).is_trusted(skill)

    def declared_tools(self, skill: Skill) -> list[str]:
        return self.about(skill, self.gate_of(skill).declared_tools)

    def gate_of(self, skill: Skill) -> Gate:
        return self._level_of(skill).library.gate

    def _level_of(self, skill: Skill) -> Level:
        *views, root = self.levels
        return next((level for level in views if level.snapshot.owns(skill)), root)

    # Answers that are worked out once

    def derived(self, key: object, make: Callable[[], T]) -> T:
        """A value that depends on these visible skills alone."""
        return _remembered(self._derived, key, make)

    def about(self, skill: Skill, question: Callable[[Skill], T]) -> T:
        """An answer that takes reading a skill's files, found once for all views."""
        snapshot = self._level_of(skill).snapshot
        snapshot.watch(skill)
        key = (getattr(question, "__func__", question), skill)
        return _remembered(snapshot.answers, key, lambda: question(skill))

    # What the names in include, exclude and skills.disabled stand for

    def _passes_filter(self, skill: Skill) -> bool:
        return self.filter.lets_through(skill.entry in self._named_by_filter)

    def _is_disabled(self, skill: Skill) -> bool:
        return self.disabled_by(skill.entry) is not None

    def disabled_by(self, entry: SkillEntry) -> str | None:
        """The name in `skills.disabled` that disables a skill."""
        return self._disabled_by.get(entry) or (self.parent.disabled_by(entry) if self.parent else None)

    def _matching_filter(self, name: str) -> list[Skill]:
        assert self.parent
        return self.matching(name, self.parent.rivals, to_hide=self.filter.include is None)

    def _matching_disabled(self, name: str) -> list[Skill]:
        assert self.own
        rivals = self.own.snapshot.rivals
        matches = self.matching(name, rivals, to_hide=True)
        if ":" in name:
            return matches
        return [rival for skill in matches for rival in rivals(name_key(skill.name))]  # a folder stands for its name

    def matching(self, name: str, rivals: Callable[[str], list[Skill]], *, to_hide: bool) -> list[Skill]:
        """The skills with this name, or else with this qualified name or prefix, or else in such a folder.

        In doubt, a name that hides skills stands for more of them, and one that admits skills for fewer.
        """
        if self.has_name(name, count_refused=not to_hide):
            return rivals(name)
        if name.endswith(":*"):
            prefixed = (
                skill for level in self.levels for skill in level.snapshot.by_prefix.get(name.removesuffix(":*"), ())
            )
            return [skill for skill in prefixed if skill in rivals(name_key(skill.name))]
        for key in _possible_names(name):
            qualified = precedence.qualified_names(rivals(key))
            named = [
                skill
                for skill, alias in qualified.items()
                if name_key(alias) == name or (to_hide and name_key(skill.qualified_name) == name)
            ]
            if named:
                return named
        in_folder = (skill for level in self.levels for skill in level.snapshot.by_folder.get(name, ()))
        return [skill for skill in in_folder if skill in rivals(name_key(skill.name))]

    def has_name(self, key: str, *, count_refused: bool = False) -> bool:
        """Whether any source has a skill of this name, be it filtered out or not."""
        if any(key in level.snapshot.first_by_key for level in self.levels):
            return True
        return count_refused and any(key in level.snapshot.refused for level in self.levels)


def _possible_names(qualified: str) -> Iterator[str]:
    """What may follow the prefix of a qualified name. Both parts may hold a colon themselves."""
    for index, character in enumerate(qualified[:_LONGEST_PREFIX]):
        if character == ":":
            yield qualified[index + 1 :]


def _remembered(memory: dict[object, Any], key: object, make: Callable[[], T]) -> T:
    if key not in memory:
        memory.setdefault(key, make())  # of two threads that race, both get the first one's
    value: T = memory[key]
    return value
