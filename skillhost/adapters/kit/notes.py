"""Notes: the texts that we add to a request's messages, such as a pinned skill. The host's history never has them."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from skillhost.adapters.kit.dialect import Dialect, M


class PlacedNote(NamedTuple):
    """A note and the message that it goes with. It must not move, since providers cache and sign a request's prefix."""

    position: int
    """The index of that message in the host's history."""
    fingerprint: int
    text: str
    inside: bool
    """Whether the note is at the end of that message. Otherwise it follows as a user's message of its own."""


def add(dialect: Dialect[M], messages: list[M], text: str) -> bool:
    """Put the text at the end of the list, and say whether it went inside the last message."""
    extended = dialect.extended(messages[-1], text) if messages else None
    if extended is None:
        dialect.append(messages, text)
        return False
    messages[-1] = extended
    return True


def relocate(dialect: Dialect[M], messages: Sequence[M], notes: Iterable[PlacedNote]) -> list[PlacedNote]:
    """The notes whose message is still there, with its new position. Trimming can only have lowered that."""
    kept = []
    for note in notes:
        candidates = range(min(note.position, len(messages) - 1), -1, -1)
        position = next((i for i in candidates if dialect.fingerprint(messages[i]) == note.fingerprint), None)
        if position is not None:
            kept.append(note._replace(position=position))
    return sorted(kept, key=lambda note: note.position)


def interleave(dialect: Dialect[M], messages: Sequence[M], notes: Iterable[PlacedNote]) -> list[M]:
    """The messages with the notes added at their positions."""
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
