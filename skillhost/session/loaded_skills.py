"""The state of each skill in one conversation. Every change of that state happens in this file.

The rule that it keeps: a skill's tools are on offer only while the model has the skill's present text.

    State        The model has                       Its tools are
    ----------   ---------------------------------   --------------------------------------------
    not loaded   nothing of it                       not on offer
    current      its present text                    on offer
    changed      an older text                       held back
    evicted      word that the skill was unloaded    not on offer; the model may load it again

    Transition       From               To           When
    --------------   ----------------   ----------   --------------------------------------------
    load             any                current      the caller is about to deliver the text
    follow_refresh   current            changed      its text or tool list differs in the library
      or             current, changed   evicted      it is gone, disabled or unreadable
    follow_edits     current            changed      the same, for an edit that needs no refresh
    mark_delivered   changed            current      a request carries the new text
    evict            current, changed   evicted      the pin policy lets it go
    deactivate       current, changed   not loaded   the host asks for it
    resume           not loaded         any          as saved, then compared with the library

An edit of the code alone is no transition, since the model has nothing new to read: the skill stays current and
runs the new code. approvals.py keeps an earlier yes from covering that code.

Other modules get frozen records, in mappings that are replaced and never edited, so they need no lock.
"""

import threading
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from skillhost.activation.activated import ActivatedSkill
from skillhost.errors import SkillError
from skillhost.hooks.contributions import Pin
from skillhost.library.visible import VisibleSkills
from skillhost.session.events import EventEmitter
from skillhost.session.presentation import Presentation, Presenter, ToolOwner
from skillhost.session.state import SavedSkill, SavedSkills
from skillhost.skills.skill import Skill


class SessionSkill(NamedTuple):
    """A loaded skill, current or changed, at one moment."""

    name: str
    activated: ActivatedSkill
    presentation: Presentation
    envelope_ids: frozenset[str]
    """Of the envelopes that hold this version: plain, with arguments filled in, or from another replica."""
    loaded_at: int
    """The step of its load, which also tells this load from a later one of the same skill."""
    changed: bool = False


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

    # Questions

    @property
    def skills(self) -> Mapping[str, SessionSkill]:
        """The current and the changed skills by name, in the order of loading."""
        return self._skills

    @property
    def evicted(self) -> tuple[str, ...]:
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
        """Each public tool name that was ever given out. Unlike the other mappings, it grows."""
        return self._presenter.tool_owners

    @property
    def any_dispatched(self) -> bool:
        return any(skill.presentation.dispatched for skill in self._skills.values())

    def envelope_in_context(self, name: str) -> str | None:
        """The id of the skill's latest text in the last history that we saw."""
        return self._in_context.get(name)

    def model_may_load(self, skill: Skill) -> bool:
        """A skill that only the user may invoke does not exist for the model, until the user has done so."""
        return skill.model_invocable or skill.lookup_name in self._skills or skill.lookup_name in self._evicted

    def pins(self) -> list[Pin]:
        """The loaded skills as a pin policy sees them."""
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

    def load(self, skill: Skill, *, announce: bool = True) -> SessionSkill:
        """The caller delivers the text. Raises `SkillError` if the skill cannot be read."""
        name = skill.lookup_name
        visible = self._visible
        activated = visible.activate(skill)
        with self._lock:
            if self._visible is not visible:  # a parallel call has caught up with a refresh
                return self.load(self._visible.get(name), announce=announce)
            earlier = self._skills.get(name)
            if earlier:
                loaded = self._updated(earlier, activated)._replace(changed=False)
            else:
                loaded = self._new_record(name, activated, loaded_at=self._step + 1)
                self._evicted = tuple(other for other in self._evicted if other != name)
            self._put(loaded)
            self.mark_used(name)
            if announce and not earlier:
                self._events.emit("load", skill=name)
            return loaded

    def follow_refresh(self) -> VisibleSkills:
        """Catch up with the library, and return it."""
        if not self.is_behind_library:
            return self._visible
        for name in self._skills:
            _activate(self._current_skills(), name)  # imports happen here, where they keep no other call waiting
        with self._lock:
            visible = self._current_skills()
            for name in self._skills:
                activated = _activate(visible, name)
                if activated:
                    self._update(name, activated)
                else:
                    self.evict(name)
            self._visible = visible
        return visible

    def follow_edits(self) -> None:
        """Catch up with the library, and with edits to the loaded skills' texts."""
        visible = self.follow_refresh()
        for name, skill in self._skills.items():
            activated = _activate(visible, name)
            if activated and activated is not skill.activated:
                with self._lock:
                    if self._visible is visible:
                        self._update(name, activated)

    def mark_delivered(self, delivered: Iterable[SessionSkill]) -> None:
        """The next request has the text of these records. A skill that has changed again since stays held back."""
        with self._lock:
            for skill in delivered:
                latest = self._skills.get(skill.name)
                if latest and latest.changed and latest.presentation.version == skill.presentation.version:
                    self._put(latest._replace(changed=False))

    def evict(self, name: str) -> None:
        with self._lock:
            if name in self._skills:
                self._evicted = (*self._evicted, name)
                self.deactivate(name)

    def deactivate(self, name: str) -> None:
        with self._lock:
            if name in self._skills:
                self._skills = {other: skill for other, skill in self._skills.items() if other != name}
                del self._last_used[name]
                self._events.emit("evict", skill=name)

    def resume(self, saved: SavedSkills) -> None:
        """Only for a new session, which no other thread has yet."""
        self._step = saved["step"]
        self._presenter.restore_names(saved["tool_names"])
        evicted = list(saved["evicted"])
        for entry in saved["loaded"]:
            name = entry["name"]
            activated = _activate(self._visible, name)
            if not activated:
                evicted.append(name)
                continue
            skill = self._new_record(name, activated, entry["loaded_at"])
            if skill.presentation.version == entry["version"]:
                envelope_ids = skill.envelope_ids.union(entry["accepted"])
                self._put(skill._replace(envelope_ids=envelope_ids, changed=entry["waiting"]))
            else:
                self._put(skill._replace(changed=True))
            self._last_used[name] = entry["last_used"]
        self._evicted = tuple(name for name in dict.fromkeys(evicted) if name not in self._skills)

    # Bookkeeping, which leaves every skill in its state

    def mark_used(self, name: str) -> None:
        with self._lock:
            self._step += 1
            if name in self._skills:
                self._last_used[name] = self._step

    def record_context(self, envelope_ids: Mapping[str, str]) -> None:
        """Remember which text of each skill the model has, so that a repeated load need not send it again."""
        self._in_context = envelope_ids

    def accept_envelope(self, skill: SessionSkill, envelope_id: str) -> None:
        """Count another wording of this record's text, one with arguments filled in, as its text."""
        with self._lock:
            latest = self._skills.get(skill.name)
            if latest and latest.presentation.version == skill.presentation.version:
                self._put(latest._replace(envelope_ids=latest.envelope_ids | {envelope_id}))

    def save(self) -> SavedSkills:
        with self._lock:
            return SavedSkills(
                step=self._step,
                loaded=[
                    SavedSkill(
                        name=name,
                        version=skill.presentation.version,
                        accepted=sorted(skill.envelope_ids),
                        loaded_at=skill.loaded_at,
                        last_used=self._last_used[name],
                        waiting=skill.changed,
                    )
                    for name, skill in self._skills.items()
                ],
                evicted=list(self._evicted),
                tool_names={public_name: list(owner) for public_name, owner in self.tool_owners.items()},
            )

    def _put(self, skill: SessionSkill) -> None:
        self._skills = {**self._skills, skill.name: skill}

    def _update(self, name: str, activated: ActivatedSkill) -> None:
        if skill := self._skills.get(name):
            self._put(self._updated(skill, activated))

    def _updated(self, skill: SessionSkill, activated: ActivatedSkill) -> SessionSkill:
        """The record for another activation: changed if the model would read something new."""
        if activated is skill.activated:
            return skill
        new = self._new_record(skill.name, activated, skill.loaded_at)
        if new.presentation.version != skill.presentation.version:
            return new._replace(changed=True)
        return new._replace(envelope_ids=skill.envelope_ids | new.envelope_ids, changed=skill.changed)

    def _new_record(self, name: str, activated: ActivatedSkill, loaded_at: int) -> SessionSkill:
        others = (other.presentation for other in self._skills.values() if other.name != name)
        presentation = self._presenter.present(name, activated, others)
        return SessionSkill(name, activated, presentation, frozenset([presentation.content.id]), loaded_at)


def _activate(visible: VisibleSkills, name: str) -> ActivatedSkill | None:
    """None if the skill is gone or cannot be read."""
    skill = visible.find(name)
    try:
        return visible.activate(skill) if skill else None
    except SkillError:
        return None
