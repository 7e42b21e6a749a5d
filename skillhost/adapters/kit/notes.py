"""The texts that we show the model among a framework's messages, without writing to the host's history."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from skillhost.adapters.kit.dialect import Dialect, M


class PlacedNote(NamedTuple):
    """A text that stays with the same message in every request, since providers cache and sign the prefix."""

    position: int
    fingerprint: int
    text: str
    inside: bool
    """Whether it is at the end of that message. Otherwise it follows it, as the user's."""


def add(dialect: Dialect[M], messages: list[M], text: str) -> bool:
    """Put the text at the end of the list, and say whether it went inside the last message."""
    extended = dialect.extended(messages[-1], text) if messages else None
    if extended is None:
        dialect.append(messages, text)
        return False
    messages[-1] = extended
    return True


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
    """The messages with each note in its place."""
    shown: list[M] = []
    start = 0
    for note in notes:
        shown += messages[start : note.position + 1]
        if note.inside:
            add(dialect, shown, note.text)
        else:
            dialect.append(shown, note.text)
        start = note.position + 1
    return [*shown, *messages[start:]]
