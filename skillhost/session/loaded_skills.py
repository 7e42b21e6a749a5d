"""The state of each skill in one conversation. Every change of that state happens in this file.

It keeps one rule: a skill's tools are on offer only while the model has the skill's present text.

    State        The model has                       Its tools are
    ----------   ---------------------------------   --------------------------------------------
    not loaded   nothing of it                       not on offer
    current      its present text                    on offer
    outdated     an older text, or none yet          held back
    evicted      word that the skill was unloaded    not on offer; the model may load it again

    Transition       From                To           When
    --------------   -----------------   ----------   --------------------------------------------
    load             any                 current      the caller is about to send the text
    follow_refresh   current             outdated     its text or tool list differs in the library
      or             current, outdated   evicted      it is gone, disabled or unreadable
      or             not loaded          outdated     a loaded skill has come to require it
    follow_edits     current             outdated     its SKILL.md was edited, which needs no refresh
    mark_delivered   outdated            current      a request carries the new text
    evict            current, outdated   evicted      the pin policy lets it go
    unload           any                 not loaded   the host calls `Session.deactivate`
    resume           not loaded          any          as saved, then compared with the library

A load also loads the skills that the skill requires, and a pin policy cannot evict a skill that another one requires.

*Loading* is per conversation. It differs from *activating*, which is the gate's work of validating a skill and
importing its tools, once for all conversations (see library/gate.py).

An edit of the code alone is not a transition, since the model has nothing new to read. The skill stays current, and
runs the new code after a refresh. approvals.py makes sure that an earlier approval does not cover that code.

Other modules get immutable records, in mappings that are replaced and never edited, so they can read without a lock.
"""

import contextlib
import threading
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import TYPE_CHECKING, NamedTuple

from skillhost._util.text import quoted
from skillhost.errors import SkillError, UnknownSkillError
from skillhost.library.visible import RequiredSkills, VisibleSkills
from skillhost.session.events import EventEmitter
from skillhost.session.presentation import Presentation, Presenter, Rendering, ToolOwner
from skillhost.skills.skill import Skill

if TYPE_CHECKING:
    from skillhost.activation.activated import ActivatedSkill
    from skillhost.hooks.pin import Pin
    from skillhost.session.state import SavedSkill, SavedSkills


class SessionSkill(NamedTuple):
    """A loaded skill, current or outdated, at one moment."""

    name: str
    activated: "ActivatedSkill"
    rendering: Rendering
    requires: tuple[Skill, ...]
    """The available skills that it requires directly."""
    presentation: Presentation
    envelope_ids: frozenset[str]
    """The ids of the envelopes that count as this version's text.

    There can be several, because the text differs with its arguments, and with the skill's folder on another machine.
    """
    loaded_at: int
    """The step at which it was loaded. This also tells this load from a later load of the same skill."""
    outdated: bool = False


class LoadedSkills:
    """The skills of one conversation, and the only owner of their state. It is safe for parallel calls."""

    def __init__(self, current_skills: Callable[[], VisibleSkills], presenter: Presenter, events: EventEmitter) -> None:
        self._current_skills = current_skills
        self._presenter = presenter
        self._events = events
        self._lock = threading.RLock()
        self._visible = current_skills()
        self._skills: Mapping[str, SessionSkill] = {}
        self._evicted: tuple[str, ...] = ()
        self._in_context: Mapping[str, str] = {}
        self._step = 0  # counts loads and uses, as the clock of a pin policy
        self._last_used: dict[str, int] = {}

    # Queries

    @property
    def skills(self) -> Mapping[str, SessionSkill]:
        """The current and the outdated skills by name, in the order of loading."""
        return self._skills

    @property
    def evicted(self) -> tuple[str, ...]:
        """The names of the evicted skills."""
        return self._evicted

    @property
    def visible(self) -> VisibleSkills:
        """The library as of the last `follow_refresh`."""
        return self._visible

    @property
    def is_behind_library(self) -> bool:
        """Whether `follow_refresh` has work to do, which may import tools and so block."""
        return self._current_skills() is not self._visible

    @property
    def tool_owners(self) -> Mapping[str, ToolOwner]:
        """The skill and tool behind each public tool name that was ever given out. This mapping is edited in place."""
        return self._presenter.tool_owners

    @property
    def any_dispatched(self) -> bool:
        """Whether any loaded skill's tools are called through `call_skill_tool`."""
        return any(skill.presentation.dispatched for skill in self._skills.values())

    def envelope_in_context(self, name: str) -> str | None:
        """The id of the skill's latest text in the last history that we saw."""
        return self._in_context.get(name)

    def model_may_load(self, skill: Skill) -> bool:
        """Whether the model may load a skill.

        A user-only skill is hidden from it until the user has invoked the skill.
        """
        return skill.model_invocable or self.name_of(skill) in (*self._skills, *self._evicted)

    def name_of(self, skill: Skill) -> str:
        """The name that this conversation uses for a skill.

        A skill keeps the name that it was loaded by, even if another skill of that name was added or removed since.
        """
        for name in (skill.qualified_name, skill.name) if self._skills else ():
            if name != skill.lookup_name and name in self._skills:
                found = self._visible.find(name)
                if found and found.key == skill.key:
                    return name
        return skill.lookup_name

    def required_by(self, *skills: SessionSkill) -> list[SessionSkill]:
        """The other loaded skills that these require, directly or not."""
        found = {skill.name: skill for skill in skills}
        pending = list(skills)
        for skill in pending:
            for required in skill.requires:
                loaded = self._skills.get(self.name_of(required))
                if loaded and loaded.name not in found:
                    found[loaded.name] = loaded
                    pending.append(loaded)
        return pending[len(skills) :]

    def pins(self) -> list["Pin"]:
        """The loaded skills as a pin policy sees them."""
        from skillhost.hooks.pin import Pin

        with self._lock:
            return [
                Pin(
                    name=name,
                    skill=skill.activated.skill,
                    text=skill.presentation.content.text,
                    loaded_at=skill.loaded_at,
                    last_used=self._last_used[name],
                )
                for name, skill in self._skills.items()
            ]

    # Transitions

    def load(
        self,
        skill: Skill,
        arguments: str | None = None,
        *,
        by_user: bool = False,
        recalled: Mapping[str, str] | None = None,
    ) -> SessionSkill:
        """Load a skill and the skills that it requires. The caller must send their texts. Raises `SkillError`.

        `by_user` says that the user or the host asked for it, and not the model. `recalled` says that the load has
        already happened in another session, so that no event is sent; it maps skill names to the texts that the
        renderers gave there.
        """
        loaded = self._load_one(skill, arguments, by_user=by_user, recalled=recalled)
        pending = list(loaded.requires)
        seen = {loaded.name}
        for required in pending:
            if self.name_of(required) not in seen:
                seen.add(self.name_of(required))
                # If this fails, the text of the skill that requires it says that it is not available.
                with contextlib.suppress(SkillError, UnknownSkillError):
                    pending += self._load_one(required, recalled=recalled).requires
        return loaded

    def _load_one(
        self,
        skill: Skill,
        arguments: str | None = None,
        *,
        by_user: bool = False,
        recalled: Mapping[str, str] | None = None,
    ) -> SessionSkill:
        # Activating and rendering may block, so they come before the lock is taken.
        name = self.name_of(skill)
        visible = self._visible
        activated = visible.activate(skill)
        known = self._skills.get(name)
        became_user_only = skill.model_invocable and not activated.skill.model_invocable  # by an edit since the scan
        if became_user_only and not (by_user or known):
            raise UnknownSkillError(f"There is no skill {quoted(name)}.")
        is_repeat = known is not None and not by_user and arguments in (None, known.rendering.arguments)
        if is_repeat:
            rendering = None
        elif recalled and name in recalled:
            rendering = Rendering(arguments, recalled[name])
        else:
            rendering = Rendering(None if by_user else arguments, self._presenter.render(activated, arguments))

        with self._lock:
            earlier = self._skills.get(name)
            if self._visible is not visible or (is_repeat and not earlier):  # a parallel refresh or unload came first
                return self._load_one(self._visible.get(name), arguments, by_user=by_user, recalled=recalled)
            if earlier and (is_repeat or rendering == earlier.rendering):
                loaded = self._updated(earlier, activated)._replace(outdated=False)
            else:
                assert rendering
                loaded_at = earlier.loaded_at if earlier else self._step + 1
                loaded = self._new_record(name, activated, rendering, loaded_at)
                self._evicted = tuple(other for other in self._evicted if other != name)
            self._put(loaded)
            if earlier and earlier.activated is not activated:
                self._rename_unshared_tools()
            self.mark_used(name)
            if recalled is None and not earlier:
                self._events.emit("load", skill=name, size=len(loaded.presentation.content.text))
            return loaded

    def follow_refresh(self) -> VisibleSkills:
        """Apply the library's latest refresh to the loaded skills, and return the visible skills."""
        if not self.is_behind_library:
            return self._visible
        for name in self._skills:
            _try_activate(self._current_skills(), name)  # import tools outside the lock, where no call waits
        with self._lock:
            visible = self._current_skills()
            for name in self._skills:
                activated = _try_activate(visible, name)
                if activated:
                    self._update(name, activated)
                    self._update_requirements(name)
                else:
                    self.evict(name)
            self._rename_unshared_tools()
            self._visible = visible
        return visible

    def follow_edits(self) -> None:
        """Do what `follow_refresh` does, and also pick up edits to each loaded skill's SKILL.md."""
        visible = self.follow_refresh()
        for name, skill in self._skills.items():
            activated = _try_activate(visible, name)
            if activated and activated is not skill.activated:
                with self._lock:
                    if self._visible is visible:
                        self._update(name, activated)
                        self._rename_unshared_tools()

    def mark_delivered(self, delivered: Iterable[SessionSkill]) -> None:
        """Record that the next request has these skills' texts. A skill that was edited again since stays outdated."""
        with self._lock:
            for skill in delivered:
                latest = self._skills.get(skill.name)
                if latest and latest.outdated and latest.presentation.version == skill.presentation.version:
                    self._put(latest._replace(outdated=False))

    def evict_unless_required(self, names: Collection[str]) -> None:
        """Evict these skills, except for those that a skill which stays loaded requires."""
        with self._lock:
            staying = [skill for name, skill in self._skills.items() if name not in names]
            required = {skill.name for skill in self.required_by(*staying)}
            for name in sorted(set(names) - required):
                self.evict(name)

    def evict(self, name: str) -> None:
        """Unload a skill, and remember that the model has to be told."""
        with self._lock:
            if name in self._skills:
                self.unload(name)
                self._evicted = (*self._evicted, name)

    def unload(self, name: str) -> None:
        """Unload a skill, and forget that it was ever loaded."""
        with self._lock:
            self._evicted = tuple(other for other in self._evicted if other != name)
            if unloaded := self._skills.get(name):
                self._skills = {other: skill for other, skill in self._skills.items() if other != name}
                others = [skill.presentation for skill in self._skills.values()]
                self._presenter.hand_over_names(unloaded.presentation, others)
                del self._last_used[name]
                self._events.emit("evict", skill=name)

    def resume(self, saved: "SavedSkills") -> None:
        """Restore the saved skills. It takes no lock, since it runs before any other thread has the session."""
        self._step = saved["step"]
        self._presenter.restore_names(saved["tool_names"])
        evicted = list(saved["evicted"])
        for entry in saved["loaded"]:
            name = entry["name"]
            activated = _try_activate(self._visible, name)
            if not activated:
                evicted.append(name)
                continue
            try:
                self._put(self._resumed(entry, activated, saved))
            except SkillError:  # a renderer refuses it
                evicted.append(name)
                continue
            self._last_used[name] = entry["last_used"]
        self._evicted = tuple(name for name in dict.fromkeys(evicted) if name not in self._skills)
        for entry in saved["loaded"]:
            skill = self._skills.get(entry["name"])
            if skill and skill.presentation.content.id not in entry["accepted"]:  # the text lists the requirements
                self._add_requirements(skill.requires)

    def _resumed(self, entry: "SavedSkill", activated: "ActivatedSkill", saved: "SavedSkills") -> SessionSkill:
        name = entry["name"]
        rendering = Rendering(saved["arguments"].get(name), saved["rendered"].get(name))
        skill = self._new_record(name, activated, rendering, entry["loaded_at"])
        if skill.presentation.version == entry["version"]:
            return skill._replace(envelope_ids=skill.envelope_ids.union(entry["accepted"]), outdated=entry["waiting"])
        rendering = rendering._replace(text=self._presenter.render(activated, rendering.arguments))
        return self._new_record(name, activated, rendering, entry["loaded_at"])._replace(outdated=True)

    # Bookkeeping, which leaves every skill in its state

    def mark_used(self, name: str) -> None:
        """Record a use of the skill, for pin policies that keep the most recently used."""
        with self._lock:
            self._step += 1
            if name in self._skills:
                self._last_used[name] = self._step

    def record_context(self, envelope_ids: Mapping[str, str]) -> None:
        """Remember which text of each skill the model has, so that a repeated load need not send it again."""
        self._in_context = envelope_ids

    def accept_envelope(self, skill: SessionSkill, envelope_id: str) -> None:
        """Count another envelope, which has the same text with arguments filled in, as this skill's text."""
        with self._lock:
            latest = self._skills.get(skill.name)
            if latest and latest.presentation.version == skill.presentation.version:
                self._put(latest._replace(envelope_ids=latest.envelope_ids | {envelope_id}))

    def save(self) -> "SavedSkills":
        with self._lock:
            renderings = {name: skill.rendering for name, skill in self._skills.items()}
            return {
                "step": self._step,
                "loaded": [self._saved(skill) for skill in self._skills.values()],
                "evicted": list(self._evicted),
                "arguments": {name: each.arguments for name, each in renderings.items() if each.arguments is not None},
                "rendered": {name: each.text for name, each in renderings.items() if each.text is not None},
                "tool_names": {public_name: list(owner) for public_name, owner in self.tool_owners.items()},
            }

    def _saved(self, skill: SessionSkill) -> "SavedSkill":
        return {
            "name": skill.name,
            "version": skill.presentation.version,
            "accepted": sorted(skill.envelope_ids),
            "loaded_at": skill.loaded_at,
            "last_used": self._last_used[skill.name],
            "waiting": skill.outdated,
        }

    def _put(self, skill: SessionSkill) -> None:
        self._skills = {**self._skills, skill.name: skill}

    def _update(self, name: str, activated: "ActivatedSkill") -> None:
        skill = self._skills.get(name)
        if skill is None or activated is skill.activated:
            return
        try:
            updated = self._updated(skill, activated)
        except SkillError:  # a renderer refuses the new text
            self.evict(name)
            return
        self._put(updated)
        self._add_requirements(updated.requires)

    def _update_requirements(self, name: str) -> None:
        """Load a required skill that has newly become available.

        The text of the skill that requires it is not resent.
        """
        skill = self._skills.get(name)
        if skill and skill.presentation.requires.skills:
            new = self._present_again(skill)
            earlier = {required.key for required in skill.requires}
            self._add_requirements(required for required in new.requires if required.key not in earlier)

    def _rename_unshared_tools(self) -> None:
        """Give a skill's tools names of their own where an edit has ended their sharing with another skill."""
        presentations = {name: skill.presentation for name, skill in self._skills.items()}
        for skill in self._skills.values():
            if self._presenter.has_stale_name(skill.presentation, presentations):
                self._present_again(skill)

    def _present_again(self, skill: SessionSkill) -> SessionSkill:
        new = _as_successor(self._new_record(skill.name, skill.activated, skill.rendering, skill.loaded_at), skill)
        self._put(new)
        return new

    def _add_requirements(self, requirements: Iterable[Skill]) -> None:
        """Load required skills as outdated, so that their tools are held back until `prepare` has sent their texts."""
        for required in requirements:
            if self.name_of(required) not in self._skills:
                with contextlib.suppress(SkillError, UnknownSkillError):
                    added = self._load_one(required)
                    self._put(added._replace(outdated=True))
                    self._add_requirements(added.requires)

    def _updated(self, skill: SessionSkill, activated: "ActivatedSkill") -> SessionSkill:
        """The skill's record after the gate has activated the skill again."""
        if activated is skill.activated:
            return skill
        rendering = skill.rendering
        if activated.body != skill.activated.body:
            rendering = rendering._replace(text=self._presenter.render(activated, rendering.arguments))
        return _as_successor(self._new_record(skill.name, activated, rendering, skill.loaded_at), skill)

    def _new_record(self, name: str, activated: "ActivatedSkill", rendering: Rendering, loaded_at: int) -> SessionSkill:
        required = self._loadable_requirements(activated.skill) if activated.requires.skills else RequiredSkills([], [])
        others = (other.presentation for other in self._skills.values() if other.name != name)
        presentation = self._presenter.present(name, activated, rendering, required, others)
        envelope_ids = frozenset([presentation.content.id])
        return SessionSkill(name, activated, rendering, tuple(required.found), presentation, envelope_ids, loaded_at)

    def _loadable_requirements(self, skill: Skill) -> RequiredSkills:
        visible = self._current_skills()
        required = visible.requirements(skill)
        unreadable = [other for other in required.found if not _try_activate(visible, other.lookup_name)]
        found = [other for other in required.found if other not in unreadable]
        return RequiredSkills(found, [*required.missing, *(other.lookup_name for other in unreadable)])


def _as_successor(new: SessionSkill, old: SessionSkill) -> SessionSkill:
    """The record that replaces `old`. It is outdated if the model has something new to read."""
    if new.presentation.version != old.presentation.version:
        return new._replace(outdated=True)
    return new._replace(envelope_ids=old.envelope_ids | new.envelope_ids, outdated=old.outdated)


def _try_activate(visible: VisibleSkills, name: str) -> "ActivatedSkill | None":
    """The activated skill of this name, or None if it is gone or cannot be read."""
    skill = visible.find(name)
    try:
        return visible.activate(skill) if skill else None
    except SkillError:
        return None
