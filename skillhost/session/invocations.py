"""The user's `/name`, from `activate` until it has reached the history. Its arguments never enter the state."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from skillhost.history import commands, notes, turns
from skillhost.history.envelopes import MARK, Envelope
from skillhost.history.notes import Note
from skillhost.session.loaded_skills import LoadedSkills, SessionSkill


class _Invocation(NamedTuple):
    """One `/name`."""

    loaded_at: int
    """Of the load that it belongs to. It lapses when that load ends."""
    arguments: str


class Invocations:
    """The `/name`s that the model has yet to answer. `Pinning` owns it, and guards it with its own lock."""

    def __init__(self, loaded: LoadedSkills) -> None:
        self._loaded = loaded
        self._pending: dict[str, _Invocation] = {}
        self._delivered: dict[str, _Invocation] = {}
        self._pending_notes: list[Note] = []
        """For the `/name`s that load nothing here, as a subagent has carried them out."""
        self._delivered_notes: list[Note] = []
        self._delivered_to: Sequence[str] | None = None
        """The context that `_delivered` went to. A retry of that very request gets them again."""

    def add(self, skill: SessionSkill, arguments: str) -> Note:
        self._pending.pop(skill.name, None)  # so that it moves to the end
        self._pending[skill.name] = _Invocation(skill.loaded_at, arguments)
        return [self._content(skill, arguments), commands.invocation(skill.name, arguments)]

    def add_answered(self, note: Note) -> None:
        self._pending_notes.append(note)

    def pending(self) -> set[str]:
        """The names of the skills whose invocation has yet to be delivered."""
        return set(_unlapsed(self._pending, self._loaded.skills))

    def mark_answered(self) -> None:
        """The model has acted, so a history that is cut back to where it was is no retry."""
        self._delivered_to = None

    def deliver(self, texts: Sequence[str], unread: Sequence[str], in_context: Mapping[str, str]) -> list[Note]:
        """A note for each invocation that the context lacks. `in_context` has the id of each skill's text there."""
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
        """Whether it is the same context again, with or without our notes, and the model has not answered."""
        known = self._delivered_to
        if known is None:
            return False
        texts = turns.unfold_texts(texts)
        if texts[: len(known)] != known:
            return False
        since = texts[len(known) :]
        return len(since) <= len(turns.unfold_texts(unread)) and all(text.startswith(MARK) for text in since)

    def _content(self, skill: SessionSkill, arguments: str) -> Envelope:
        """The skill's text with the arguments filled in, which counts as its text from here on."""
        content = skill.presentation.with_arguments(arguments)
        self._loaded.accept_envelope(skill, content.id)
        return content


def _unlapsed(invocations: dict[str, _Invocation], skills: Mapping[str, SessionSkill]) -> dict[str, _Invocation]:
    return {
        name: invocation
        for name, invocation in invocations.items()
        if name in skills and skills[name].loaded_at == invocation.loaded_at
    }
