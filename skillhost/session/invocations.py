"""The user's `/name`, from `activate` until it has reached the history. Its arguments never enter the state."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from skillhost.history.envelopes import MARK
from skillhost.history.notes import Note
from skillhost.session import wording
from skillhost.session.loaded_skills import LoadedSkills, SessionSkill


class _Invocation(NamedTuple):
    loaded: SessionSkill
    arguments: str


class Invocations:
    """Hold the roster's lock around each use but `answered`."""

    def __init__(self, roster: LoadedSkills) -> None:
        self._roster = roster
        self._pending: dict[str, _Invocation] = {}
        self._delivered: dict[str, _Invocation] = {}
        self._delivered_to: Sequence[str] | None = None
        """The context that `_delivered` went to. A retry of that very request gets them again."""

    def add(self, loaded: SessionSkill, arguments: str) -> Note:
        self._pending.pop(loaded.name, None)
        invocation = self._pending[loaded.name] = _Invocation(loaded, arguments)
        return self._note(invocation)

    def pending(self) -> set[str]:
        return set(self._live(self._pending))

    def answered(self) -> None:
        """The model has acted, so a history that is cut back to where it was is no retry."""
        self._delivered_to = None

    def due(self, texts: Sequence[str], unread: Sequence[str], standing: Mapping[str, str]) -> list[Note]:
        """A note for each invocation that the context lacks. `standing` has the id of each skill's text there."""
        if not self._is_retry(texts, unread):
            self._delivered, self._delivered_to = {}, texts if self._pending else None
        self._delivered, self._pending = self._live(self._delivered | self._pending), {}
        due = []
        for name, invocation in self._delivered.items():
            content, call = self._note(invocation)
            if not any(call.text in text for text in unread):
                due.append([call] if standing.get(name) == content.id else [content, call])
        return due

    def _is_retry(self, texts: Sequence[str], unread: Sequence[str]) -> bool:
        """Whether it is the same context again, with or without our notes, and the model has not answered."""
        known = self._delivered_to
        if known is None or texts[: len(known)] != known:
            return False
        since = texts[len(known) :]
        return len(since) <= len(unread) and all(text.startswith(MARK) for text in since)

    def _live(self, invocations: dict[str, _Invocation]) -> dict[str, _Invocation]:
        return {name: item for name, item in invocations.items() if self._roster.loaded.get(name) is item.loaded}

    def _note(self, invocation: _Invocation) -> Note:
        loaded, arguments = invocation
        content = self._roster.text_of(loaded, arguments)
        loaded.accepted.add(content.id)
        return [content, wording.invocation(loaded.name, arguments)]
