"""A framework's messages, and the notes that we show the model among them without writing to the host's history."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from typing import Any, Generic, NamedTuple, TypeVar

from skillhost.formats.openai_chat import ATTACHED
from skillhost.tools import ToolCall

M = TypeVar("M")


class Dialect(ABC, Generic[M]):
    """How to read one framework's messages, and how to add to them."""

    @abstractmethod
    def texts(self, message: M) -> list[str]:
        """What a user or a tool said, and nothing for the model's own message.

        The first text has to tell the message from its neighbours, so a tool's result starts with the call's id.
        """

    @abstractmethod
    def typed(self, message: M) -> str:
        """The user's words, if this is the user's message."""

    @abstractmethod
    def calls(self, message: M) -> Iterable[ToolCall]: ...

    @abstractmethod
    def append(self, messages: list[M], text: str) -> None:
        """Add a user's text at the end of the list, changing none of the host's message objects."""

    def ends_context(self, message: M) -> bool:
        """Whether this is the provider's own compaction, before which the model sees nothing."""
        return False

    def visible_texts(self, messages: Sequence[M]) -> list[str]:
        visible: list[str] = []
        for message in messages:
            if texts := self.texts(message):
                visible += texts
            elif self.ends_context(message):
                visible.clear()
        return visible

    def fingerprint(self, message: M) -> int | None:
        texts = self.texts(message)
        return zlib.crc32(texts[0].encode(errors="replace")) if texts else None


class PlacedNote(NamedTuple):
    """A text that stands after the same message in every request, since providers cache and sign the prefix."""

    position: int
    fingerprint: int
    text: str


def relocate(dialect: Dialect[M], messages: Sequence[M], notes: Iterable[PlacedNote]) -> list[PlacedNote]:
    """The notes whose message is still there. Trimming and summarising can only have moved it forward."""
    kept = []
    for note in notes:
        places = range(min(note.position, len(messages) - 1), -1, -1)
        position = next((i for i in places if dialect.fingerprint(messages[i]) == note.fingerprint), None)
        if position is not None:
            kept.append(note._replace(position=position))
    return sorted(kept, key=lambda note: note.position)


def interleave(dialect: Dialect[M], messages: Sequence[M], notes: Iterable[PlacedNote]) -> list[M]:
    shown: list[M] = []
    start = 0
    for note in notes:
        shown += messages[start : note.position + 1]
        dialect.append(shown, note.text)
        start = note.position + 1
    return [*shown, *messages[start:]]


def media_after_results(
    messages: Iterable[M],
    is_result: Callable[[M], bool],
    detach: Callable[[M], tuple[M, list[Any]]],
    attach: Callable[[str, list[Any]], M],
) -> list[M]:
    """A tool's message takes only text in Chat Completions, so its media follows the step's results, from the user."""
    moved: list[M] = []
    for are_results, stretch in groupby(messages, is_result):
        pairs = [detach(message) if are_results else (message, []) for message in stretch]
        moved += [message for message, _ in pairs]
        if media := [block for _, blocks in pairs for block in blocks]:
            moved.append(attach(ATTACHED, media))
    return moved
