"""*Envelopes*: the tags around each text that we put in a history.

A tag's id holds the hash and the length of the text inside. So a skill's text cannot close its own envelope, a summary
that copies the tags does not pass for the text, and we can find our texts in any history without keeping records.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Literal, NamedTuple

from skillhost._util.text import quoted

Kind = Literal["content", "active", "unloaded", "invocation", "answered", "past", "library", "notice", "suggestion"]

MARK = "<skill_"
_HASH_DIGITS = 10
_OPENING = re.compile(r'<skill_([a-z]+)(?: name=("(?:[^"\\\n]|\\.){0,2000}"))? id="([0-9a-f]{10})([0-9a-f]{1,8})">')


class Envelope(NamedTuple):
    """One of our texts, between tags that prove that it is complete."""

    kind: str
    name: str
    """The skill that it is about, or "" for none."""
    id: str
    text: str
    """The whole envelope, including its tags."""

    @property
    def inner(self) -> str:
        """The text between the tags."""
        length = int(self.id[_HASH_DIGITS:], 16)
        end = self.text.rindex("</skill_")
        return self.text[end - length : end]


class Run(NamedTuple):
    """Envelopes that follow one another on consecutive lines, and where they start and end in a text."""

    start: int
    end: int
    envelopes: list[Envelope]


def wrap(kind: Kind, name: str, inner: str) -> Envelope:
    """Put a text in an envelope. `name` is the skill that it is about, or ""."""
    label = f" name={quoted(name)}" if name else ""
    id = f"{_hash(kind, label, inner)}{len(inner):x}"
    return Envelope(kind, name, id, f'<skill_{kind}{label} id="{id}">{inner}</skill_{kind} id="{id}">')


def _hash(kind: str, label: str, inner: str) -> str:
    import hashlib  # it loads OpenSSL, which a conversation needs only once it has an envelope

    return hashlib.sha256(f"{kind}{label}{inner}".encode(errors="surrogatepass")).hexdigest()[:_HASH_DIGITS]


def _spans(text: str, known: Mapping[str, Envelope]) -> Iterator[tuple[int, Envelope]]:
    """Each intact envelope in the text, with the index at which it starts."""
    position = 0
    while opening := _OPENING.search(text, position):
        kind, _, digest, length = opening.groups()
        end = opening.end() + int(length, 16)
        closing = f'</skill_{kind} id="{digest}{length}">'
        if not text.startswith(closing, end):
            position = opening.end()
            continue
        position = end + len(closing)  # even if the hash is wrong, so that no stretch is hashed twice
        whole = text[opening.start() : position]
        expected = known.get(digest + length)
        if expected and expected.text == whole:
            yield opening.start(), expected
        elif verified := _verified(opening, text[opening.end() : end], whole):
            yield opening.start(), verified


def _verified(opening: re.Match[str], inner: str, whole: str) -> Envelope | None:
    kind, name, digest, length = opening.groups()
    if _hash(kind, f" name={name}" if name else "", inner) != digest:
        return None
    try:
        return Envelope(kind, json.loads(name or '""'), digest + length, whole)
    except ValueError:
        return None


def find(texts: Iterable[str], known: Iterable[Envelope] = ()) -> list[Envelope]:
    """The intact envelopes in these texts, in order. A `known` one is checked by comparison, which is faster than a
    hash.
    """
    by_id = {item.id: item for item in known}
    # Searching for one character is much faster, and rules out most texts.
    return [item for text in texts if "<" in text and MARK in text for _, item in _spans(text, by_id)]


def runs(text: str) -> list[Run]:
    """The text's envelopes, grouped into runs."""
    found: list[Run] = []
    for start, envelope in _spans(text, {}):
        end = start + len(envelope.text)
        if found and text[found[-1].end : start] == "\n":
            found[-1].envelopes.append(envelope)
            found[-1] = found[-1]._replace(end=end)
        else:
            found.append(Run(start, end, [envelope]))
    return found


def replace(text: str, substitute: Callable[[Envelope], str]) -> str:
    """The text with what `substitute` returns in place of each intact envelope."""
    pieces = []
    position = 0
    for start, envelope in _spans(text, {}) if MARK in text else ():
        pieces += [text[position:start], substitute(envelope)]
        position = start + len(envelope.text)
    return "".join(pieces) + text[position:]
