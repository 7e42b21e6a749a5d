"""Keeping other people's text inert in prompts and terminals."""

import json
import re
import unicodedata
from collections.abc import Iterable

# Controls other than tab and newline, direction overrides, lone surrogates and invisible tag characters.
# It is slow to compile and seldom needed, so `re` compiles it on first use.
_UNSAFE = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\U000e0000-\U000e007f]"
_LONGEST_QUALIFIED_NAME = 1024


def printable(text: str) -> str:
    """The text with an escape sequence in place of each character that could drive a terminal or hide text."""
    return re.sub(_UNSAFE, lambda found: ascii(found[0])[1:-1], text)


def one_line(text: str) -> str:
    """Flatten text to a single printable line."""
    flat = " ".join(text.split())
    return flat if flat.isprintable() else re.sub(_UNSAFE, "", flat)


def inert(text: str) -> str:
    """The text as one line that can neither open nor close a tag in a prompt."""
    return one_line(text).replace("<", "&lt;")


def sendable(text: str) -> str:
    """The text without lone surrogates, which would make every later request of a conversation fail to encode."""
    if text.isascii():
        return text
    try:
        text.encode("utf-16")  # the quickest way to find one: a huge result is checked on the event loop
    except UnicodeEncodeError:
        return text.encode(errors="replace").decode()
    return text


def shorten(text: str, limit: int) -> str:
    """The text cut to at most `limit` characters, ending in an ellipsis if it was cut."""
    return text if len(text) <= limit else text[: limit - 1].rstrip() + "…"


def as_sentence(text: str) -> str:
    """The text with a full stop at its end, unless it has one. An exception's message often has none."""
    return text if text.endswith((".", "?", "!")) else f"{text}."


def quoted(text: str) -> str:
    """A bounded JSON string for a prompt or a message; it decodes to the text itself."""
    literal = json.dumps(shorten(text, 300), ensure_ascii=False).replace("<", "\\u003c")
    return literal if literal.isprintable() else json.dumps(shorten(text, 300)).replace("<", "\\u003c")


def name_key(name: str) -> str:
    """A name in its normal form, in which names are compared. Unicode has several ways to write some letters."""
    if name.isascii() or len(name) > _LONGEST_QUALIFIED_NAME:  # normalising a run of accents takes quadratic time
        return name
    return unicodedata.normalize("NFKC", name)


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence with up to three near names, or nothing."""
    import difflib

    folded = {candidate.casefold(): candidate for candidate in known}
    near = difflib.get_close_matches(name[:100].casefold(), folded, n=3)
    return f" Did you mean {' or '.join(quoted(folded[match]) for match in near)}?" if near else ""


def estimate_tokens(text: str) -> int:
    """A rough count of the tokens in a text, for any tokenizer: one for every four bytes of UTF-8."""
    return (len(text.encode(errors="replace")) + 3) // 4
