"""The user's `/name`, from `Session.activate` until the model has answered it. Its arguments never enter the state."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from skillhost.history import commands, notes, turns
from skillhost.history.envelopes import MARK, Envelope
from skillhost.history.notes import Note
from skillhost.session.loaded_skills import LoadedSkills, SessionSkill


class _Invocation(NamedTuple):
    """One `/name`."""

    loaded_at: int
    """The step of the load that it belongs to. The invocation lapses when that skill is unloaded."""
    arguments: str


class Invocations:
    """The `/name` commands that the model has yet to answer. `Pinning` owns this object, and guards it with its lock.

    An invocation is *pending* until a request has been prepared with it. It is then *delivered*, and is remembered
    until the next request, in case the host prepares the same request again.
    """

    def __init__(self, loaded: LoadedSkills) -> None:
        self._loaded = loaded
        self._pending: dict[str, _Invocation] = {}
        self._delivered: dict[str, _Invocation] = {}
        self._pending_notes: list[Note] = []
        """The notes for commands that a subagent has carried out, which load no skill here."""
        self._delivered_notes: list[Note] = []
        self._delivered_to: Sequence[str] | None = None
        """The texts of the request that got `_delivered`. A retry of that same request gets them again."""

    def add(self, skill: SessionSkill, arguments: str) -> Note:
        """Record a `/name`, and return its note: the skill's text, and the instruction to follow it."""
        self._pending.pop(skill.name, None)  # so that it moves to the end
        self._pending[skill.name] = _Invocation(skill.loaded_at, arguments)
        return [self._content(skill, arguments), commands.invocation(skill.name, arguments)]

    def add_answered(self, note: Note) -> None:
        """Record the note for a `/name` that a subagent has carried out."""
        self._pending_notes.append(note)

    def pending(self) -> set[str]:
        """The names of the skills whose invocation has yet to be delivered."""
        return set(_unlapsed(self._pending, self._loaded.skills))

    def mark_answered(self) -> None:
        """Record that the model has replied. A history that is cut back to the same texts is then not a retry."""
        self._delivered_to = None

    def deliver(self, texts: Sequence[str], unread: Sequence[str], in_context: Mapping[str, str]) -> list[Note]:
        """Return a note for each invocation that the context lacks.

        `in_context` has the id of each skill's text there.
        """
        if not self._is_retry(texts, unread):
            self._delivered = {}
            self._delivered_notes = []
            self._delivered_to = turns.unfold_texts(texts) if self._pending or self._pending_notes else None
        skills = self._loaded.skills
        self._delivered = _unlapsed(self._delivered | self._pending, skills)
        self._pending = {}
        due = []
        for name, invocation in self._delivered.items():
            content = self._content(skills[name], invocation.arguments)
            request = commands.invocation(name, invocation.arguments)
            if not any(request.text in text for text in unread):
                due.append([request] if in_context.get(name) == content.id else [content, request])
        self._delivered_notes += self._pending_notes
        self._pending_notes = []
        return due + [note for note in self._delivered_notes if not any(notes.text_of(note) in text for text in unread)]

    def _is_retry(self, texts: Sequence[str], unread: Sequence[str]) -> bool:
        """Whether this is the last request again, with or without our notes, and the model has not answered it."""
        known = self._delivered_to
        if known is None:
            return False
        texts = turns.unfold_texts(texts)
        if texts[: len(known)] != known:
            return False
        since = texts[len(known) :]
        return len(since) <= len(turns.unfold_texts(unread)) and all(text.startswith(MARK) for text in since)

    def _content(self, skill: SessionSkill, arguments: str) -> Envelope:
        """The skill's text with the arguments filled in. From now on it counts as the skill's text."""
        content = skill.presentation.with_arguments(arguments)
        self._loaded.accept_envelope(skill, content.id)
        return content


def _unlapsed(invocations: dict[str, _Invocation], skills: Mapping[str, SessionSkill]) -> dict[str, _Invocation]:
    """The invocations whose skill has stayed loaded since."""
    return {
        name: invocation
        for name, invocation in invocations.items()
        if name in skills and skills[name].loaded_at == invocation.loaded_at
    }
