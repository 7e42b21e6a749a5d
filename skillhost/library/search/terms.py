"""Turning skills and requests into the words that SQLite's tokenizer sees."""

import collections
import functools
import itertools
import re
import string
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from skillhost.errors import SkillError
from skillhost.library.search.bodies import searchable_body
from skillhost.library.search.disclaimers import without_disclaimers
from skillhost.skills.skill import Skill

_BODY_CHARS = 24_000
_SUMMARY_CHARS = 8_000
_IDENTIFIER_CHARS = 100
_HINT_KEYS = ("when_to_use", "tags", "keywords", "triggers")

# Each of these begins with its symbol, and looks back for the letter, because that is five times faster.
_PLUS_PLUS = re.compile(r"\+\+(?<=[Cc]\+\+)")
_SHARP = re.compile(r"#(?<=[CcFf]#)")
_WORD = re.compile(r"[^\W_]+")
_IDENTIFIER_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z0-9]+")
_STACKED_MARKS = re.compile(r"([^\w\x00-\x7f]{30})[^\w\x00-\x7f]+")
_ACCENT = re.compile("[\u0300-\u036f]")
_LETTER_OR_ACCENT = re.compile("[\\w\u0300-\u036f](?<!\u2139)")  # U+2139 is an emoji that counts as a letter
_UNSPACED_RUN = re.compile("([\u0e01-\u0e4e\u3041-\u3096\u30a1-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7af]+)")
"""A run of Thai, Japanese, Chinese or Korean, in which spaces do not mark the words."""
_UNIFIED_IDEOGRAPHS = re.compile("[\u3400-\u9fff]+")

_ASCII = bytes(range(128))
_NON_ASCII_TO_SPACE = _ASCII.ljust(256)
_CASE_BY_CHARACTER = dict.fromkeys(string.ascii_lowercase + string.digits, "a") | dict.fromkeys(
    string.ascii_uppercase, "A"
)
_TO_CASE_PATTERN = "".join(_CASE_BY_CHARACTER.get(chr(code), " ") for code in range(256)).encode()
"""A table for `bytes.translate` that turns `getUserId(2)` into `aaaAaaaAa a `."""

STOP_WORDS = frozenset(
    """a about an and any are as at be been but by can could d do does for from get had has have he help her his how i
    if in into is it its just ll m me my need no not of on or our please re s she should so some t than that the their
    them then there these they this to us ve want was we were what when where which who why will with would you your
    """.split()  # noqa: SIM905
)
_SMALL_TALK = STOP_WORDS.union(
    """afternoon again ahead all alright am awesome bye carry cheers continue cool correct did didn doesn don done else
    evening exactly fine first go good goodbye got great hello hey hi last lgtm look looks lot makes mean more morning
    much never mind next nice nope now ok okay one other perfect proceed retry right second sense sorry sounds stop sure
    thank thanks today too try very wait well works wrong yeah yep yes
    """.split()  # noqa: SIM905
)


class Document(NamedTuple):
    """A skill's text, ready for the index."""

    name: str
    summary: str
    """What the skill says about itself: its name, description and tags."""
    body: str | None
    """The body, or None if it cannot be read at the moment."""


class Request(NamedTuple):
    """A request as quoted FTS5 phrases, each with the number of times that it occurs."""

    words: collections.Counter[str]
    pairs: collections.Counter[str]
    """The pairs of neighbouring words."""
    has_subject: bool
    """False for small talk such as "yes, go ahead", whose words some skill in a large library is sure to have."""


def document(skill: Skill) -> Document:
    """Read a skill and prepare its text for the index."""
    hints = [str(fields[key]) for fields in (skill.frontmatter, skill.metadata) for key in _HINT_KEYS if key in fields]
    name = _for_index(skill.name)
    claims = [without_disclaimers(text[:_SUMMARY_CHARS]) for text in (skill.description, *hints)]
    summary = _for_index(" ".join([skill.name, *claims])[:_SUMMARY_CHARS])
    try:
        return Document(name, summary, _for_index((searchable_body(skill) or "")[:_BODY_CHARS]))
    except SkillError:
        return Document(name, summary, None)


def request(query: str) -> Request:
    """Split a request into the phrases to look for. Stop words count only if the request has no other words."""
    words = _WORD.findall(_UNSPACED_RUN.sub(_as_character_pairs, _prepared(query)).lower())
    keywords = [word for word in words if word not in STOP_WORDS] or words
    pairs = (pair for pair in itertools.pairwise(words) if STOP_WORDS.isdisjoint(pair))
    return Request(
        words=collections.Counter(map(_phrase, keywords)),
        pairs=collections.Counter(itertools.starmap(_phrase_of_pair, pairs)),
        has_subject=not all(word in _SMALL_TALK or word.isdecimal() for word in words),
    )


def _as_character_pairs(run: re.Match[str]) -> str:
    """Overlapping pairs of characters stand in for words, and match well without a dictionary."""
    return f" {' '.join(map(''.join, itertools.pairwise(run[0] + ' ')))}"


def _phrase(text: str) -> str:
    return f'"{_with_characters_apart(text)}"'


def _phrase_of_pair(first: str, second: str) -> str:
    pairs_overlap = _UNSPACED_RUN.match(first)
    return _phrase(f"{first[0] if pairs_overlap else first} {second}")


def _for_index(text: str) -> str:
    return _with_characters_apart(_prepared(text))


def _with_characters_apart(text: str) -> str:
    """Each character of an unspaced script is a token of its own in the index."""
    if text.isascii():
        return text
    pieces = _UNSPACED_RUN.split(text)
    # Every second piece is a run. Replacing the empty string puts a space around each of its characters.
    pieces[1::2] = [run.replace("", " ") for run in pieces[1::2]]
    return "".join(pieces)


def _prepared(text: str) -> str:
    """The text in the one form in which both skills and requests are tokenized."""
    if not text.isascii():
        text = _normalised(text)
    text = _replace_symbols(text)
    # `getUserId` stays whole, so that "github" finds GitHub, and its parts are added after the text.
    return " ".join([text, *map(_split_identifier, _camel_case_identifiers(text))])


def _replace_symbols(text: str) -> str:
    """The tokenizer drops `+` and `#`, which would make C, C++ and C# one word."""
    return _SHARP.sub("sharp", _PLUS_PLUS.sub("pp", text))


def _normalised(text: str) -> str:
    """The text without accents, symbols or compatibility forms such as ligatures."""
    encoded = text.encode(errors="replace")
    non_ascii = encoded.translate(None, delete=_ASCII).decode()
    if not _LETTER_OR_ACCENT.search(non_ascii):  # most texts have only dashes, arrows and emoji
        return encoded.translate(_NON_ASCII_TO_SPACE).decode()
    text = encoded.decode()
    # Few of a text's distinct characters change, so this is several times faster than decomposing all of it.
    characters = set(_UNIFIED_IDEOGRAPHS.sub("", non_ascii))
    for character in characters:
        if (plain := _plain_form(character)) != character:
            text = text.replace(character, plain)
    if any(unicodedata.combining(mark) for character in characters for mark in _plain_form(character)):
        text = _STACKED_MARKS.sub(r"\1", text)  # normalising sorts a run of marks, in quadratic time
    return unicodedata.normalize("NFC", text)


@functools.lru_cache(maxsize=4096)
def _plain_form(character: str) -> str:
    if unicodedata.category(character) == "So":  # or the sign in "Acme™" would make the word "AcmeTM"
        return " "
    return unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", character)))


def _camel_case_identifiers(text: str) -> Iterator[bytes]:
    """Each word in which a capital follows a small letter or a digit. A regular expression is much slower."""
    encoded = text.encode()
    pattern = encoded.translate(_TO_CASE_PATTERN) + b" "
    end = 0
    while (change_of_case := pattern.find(b"aA", end)) >= 0:
        start = pattern.rfind(b" ", 0, change_of_case) + 1
        end = pattern.find(b" ", change_of_case)
        if end - start <= _IDENTIFIER_CHARS:  # a longer one is encoded data
            yield encoded[start:end]


@functools.lru_cache(maxsize=4096)
def _split_identifier(identifier: bytes) -> str:
    return " ".join(_IDENTIFIER_PART.findall(identifier.decode()))
