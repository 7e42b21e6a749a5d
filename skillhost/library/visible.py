"""The skills that one resolver or view offers at one moment."""

import bisect
import contextlib
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from skillhost._util.text import name_key, quoted, suggestion
from skillhost._util.threads import cached_property
from skillhost.errors import UnknownSkillError
from skillhost.library import precedence
from skillhost.library.filters import Filter
from skillhost.library.gate import Gate
from skillhost.library.library import Library
from skillhost.library.names import NameMatcher, possible_plain_names
from skillhost.library.snapshot import Snapshot
from skillhost.skills.entries import SkillEntry
from skillhost.skills.skill import Skill

if TYPE_CHECKING:
    from skillhost.activation.activated import ActivatedSkill
    from skillhost.skills.match import Match

T = TypeVar("T")


class Level(NamedTuple):
    """A library, with the snapshot that it had when the visible skills were worked out."""

    library: Library
    snapshot: Snapshot


class RequiredSkills(NamedTuple):
    """The skills that a skill requires, and the names of those that are not on offer."""

    found: list[Skill]
    missing: list[str]


class VisibleSkills:
    """The parent's skills through a filter, together with a library's own, less the disabled.

    It never changes, so a session notices a refresh by getting a different object. It copies nothing from its parent
    until a list is asked for, so making one and looking a name up take the same time in a library of any size.

    A `normal_name` is a name that has been through `name_key`. Of the skills that share a name, the *holder* is the one
    that the plain name stands for.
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
        self.names = NameMatcher([level.snapshot for level in self.levels])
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
        normal_name = name_key(name)
        skill = self.holder(normal_name) or self.find_qualified(normal_name)
        return skill if skill and skill.status != "disabled" else None

    def get(self, name: str, among: Callable[[Skill], bool] = lambda skill: True) -> Skill:
        skill = self.find(name)
        if skill is None or not among(skill):
            near = suggestion(name, (skill.lookup_name for skill in self.enabled if among(skill)))
            raise UnknownSkillError(f"There is no skill {quoted(name)}.{near}")
        return skill

    def find_qualified(self, qualified_name: str) -> Skill | None:
        for normal_name in possible_plain_names(qualified_name):
            for skill in self.with_name(normal_name):
                if name_key(skill.qualified_name) == qualified_name:
                    return skill
        return None

    def rivals(self, normal_name: str) -> list[Skill]:
        """The skills that have a name and pass the filters, from the highest precedence down."""
        own = self.own.snapshot.rivals(normal_name) if self.own else []
        if not self.parent:
            return own
        inherited = [skill for skill in self.parent.rivals(normal_name) if self._passes_filter(skill)]
        return sorted([*own, *inherited], key=lambda skill: -skill.origin.rank) if own else inherited

    def holder(self, normal_name: str) -> Skill | None:
        """The skill that a plain name stands for. It may be disabled."""
        return next(iter(self._first_with_name(normal_name)), None)

    def enabled_with_name(self, normal_name: str) -> list[Skill]:
        """The holder, unless it is disabled, and the skills of other agent plugins that are offered beside it."""
        return [skill for skill in self._first_with_name(normal_name) if skill.status == "enabled"]

    def _first_with_name(self, normal_name: str) -> list[Skill]:
        """As `with_name`, but it may leave out the shadowed skills, since telling those from copies reads files."""
        rivals = self.rivals(normal_name)
        if rivals and (self._is_disabled(rivals[0]) or precedence.are_from_several_plugins(rivals)):
            return self.with_name(normal_name)
        return rivals[:1]

    def with_name(self, normal_name: str) -> list[Skill]:
        """The holder of a name and then the others that have it, each with its status."""
        rivals = self.rivals(normal_name)
        if not rivals or (len(rivals) == 1 and not self._is_disabled(rivals[0])):
            return rivals
        if self.parent and rivals == self.parent.rivals(normal_name):
            return self.parent.with_name(normal_name)
        for rival in precedence.possible_copies(rivals):
            self._level_of(rival).snapshot.watch(rival)
        return self.derived(("with name", normal_name), lambda: precedence.with_statuses(rivals, self._is_disabled))

    def requirements(self, skill: Skill) -> RequiredSkills:
        """The skills that one requires directly. Its own agent plugin's go first, and a user-only one never counts."""
        required = RequiredSkills([], [])
        namespace = skill.entry.namespace
        for name in self.derived(("requires", skill), lambda: skill.requires.skills):
            found = (self.find(f"{namespace}:{name}") if namespace else None) or self.find(name)
            if found and found.model_invocable:
                required.found.append(found)
            elif name != skill.name:
                required.missing.append(name)
        return required

    def skill_at(self, location: str) -> Skill | None:
        """The skill at a location, unless it is filtered out, disabled or refused."""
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
        normal_name = name_key(scanned.name)
        if scanned not in self.rivals(normal_name) or self._is_disabled(scanned):
            return None
        skills = self.with_name(normal_name)
        skill = next((skill for skill in skills if skill.entry is scanned.entry), skills[0])
        return None if skill.status == "disabled" else skill

    # Lists

    @cached_property
    def enabled(self) -> list[Skill]:
        """The enabled skills, in `listing_order`."""
        if self.parent:
            return self._adjusted(self.parent.enabled, self.parent.enabled_with_name, lambda skill: True)
        assert self.own
        snapshot = self.own.snapshot
        return self._adjusted(
            snapshot.in_listing_order, lambda normal_name: snapshot.rivals(normal_name)[:1], lambda skill: True
        )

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
        """The `inherited` list, updated for the names that this view's filter, config or own skills affect."""
        skills = list(inherited) if self.filter.include is None else []
        order = precedence.listing_order
        for normal_name in self._affected_names():
            for earlier in earlier_with_name(normal_name):
                index = bisect.bisect_left(skills, order(earlier), key=order)
                if skills[index : index + 1] == [earlier]:
                    del skills[index]
            for skill in filter(among, self.enabled_with_name(normal_name)):
                bisect.insort(skills, skill, key=order)
        return skills

    def _affected_names(self) -> set[str]:
        matches = [*self.filter_matches.values(), *self.disabled_matches.values()]
        normal_names = {name_key(skill.name) for skills in matches for skill in skills}
        if self.own:
            normal_names.update(
                self.own.snapshot.first_by_name if self.parent else self.own.snapshot.names_in_several_plugins()
            )
        return normal_names

    def everything(self) -> list[Skill]:
        """The enabled, the disabled and the shadowed skills."""
        normal_names = dict.fromkeys(
            normal_name for level in self.levels for normal_name in level.snapshot.first_by_name
        )
        return [skill for normal_name in normal_names for skill in self.with_name(normal_name)]

    def packaged(self) -> list[Skill]:
        """The enabled skills that a skill.json defines."""
        found = (skill for level in self.levels for skill in level.snapshot.packaged)
        return sorted(filter(None, map(self.as_enabled, found)), key=precedence.listing_order)

    def rank(self, query: str, limit: int, among: Callable[[Skill], bool] | None = None) -> list["Match"]:
        """The skills that answer a request, best first, by the root's ranker."""
        from skillhost.library.search import bounded, matches_for
        from skillhost.library.search.rankers import CANDIDATES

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

    # Cached results

    def derived(self, key: object, make: Callable[[], T]) -> T:
        """The result of `make`, cached under `key`. It must depend on these visible skills alone."""
        return _remembered(self._derived, key, make)

    def about(self, skill: Skill, question: Callable[[Skill], T]) -> T:
        """The result of `question(skill)`, cached for all views until the skill's files change."""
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
        return self.names.matching(name, self.parent.rivals, to_hide=self.filter.include is None)

    def _matching_disabled(self, name: str) -> list[Skill]:
        assert self.own
        rivals = self.own.snapshot.rivals
        matches = self.names.matching(name, rivals, to_hide=True)
        if ":" in name:
            return matches
        return [rival for skill in matches for rival in rivals(name_key(skill.name))]  # a folder stands for its name


def _remembered(memory: dict[object, Any], key: object, make: Callable[[], T]) -> T:
    if key not in memory:
        memory.setdefault(key, make())  # of two threads that race, both get the first one's
    value: T = memory[key]
    return value
