"""Finding and removing our envelopes in messages. A *note* is a user message that holds nothing but envelopes."""

from collections.abc import Callable, Iterable

from skillhost._util.text import quoted
from skillhost.formats.codec import Codec, Message
from skillhost.history import envelopes
from skillhost.history.envelopes import MARK, Envelope

Note = list[Envelope]

COMMAND_KINDS = ("invocation", "answered", "past")
"""The kinds of envelope that hold the user's own words. Unlike the others, a session cannot write them again."""


def text_of(note: Note) -> str:
    return "\n".join(item.text for item in note)


def message_of(codec: Codec, note: Note) -> Message:
    return codec.user(text_of(note))


def envelopes_in(codec: Codec, messages: Iterable[Message]) -> list[Envelope]:
    return envelopes.find(codec.texts(messages))


def is_note(codec: Codec, message: Message) -> bool:
    texts = codec.texts([message])
    if len(texts) != 1 or len(codec.blocks(message)) > 1:
        return False
    [text] = texts
    return text.startswith(MARK) and codec.role(message) == "user" and not envelopes.replace(text, lambda _: "").strip()


def is_reminder(codec: Codec, message: Message) -> bool:
    """Whether it is a note with none of the user's words, which the session can write again whenever it is needed."""
    return is_note(codec, message) and all(item.kind not in COMMAND_KINDS for item in envelopes_in(codec, [message]))


def strip(
    codec: Codec, messages: Iterable[Message], keep: Callable[[Envelope], bool] = lambda _: False
) -> list[Message]:
    """The messages without our envelopes, except those to `keep`. A note that is left empty is dropped."""

    def substitute(item: Envelope) -> str:
        if keep(item):
            return item.text
        return f"[The skill {quoted(item.name)} was loaded here.]" if item.kind in ("content", "active") else ""

    def rewrite(text: str) -> str:
        rest = envelopes.replace(text, substitute)
        return rest if rest.strip() or rest == text else "[…]"  # providers refuse an empty text

    stripped = []
    for message in messages:
        if not (found := envelopes_in(codec, [message])):
            stripped.append(message)
        elif not is_note(codec, message):
            stripped.append(codec.map_texts(message, rewrite))
        elif kept := list(filter(keep, found)):
            stripped.append(message if kept == found else message_of(codec, kept))
    return stripped
