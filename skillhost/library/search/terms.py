"""From skills and requests to the words that SQLite's tokenizer sees."""

import collections
import itertools
import re
import unicodedata
from typing import NamedTuple

from skillhost.errors import SkillError
from skillhost.library.search.bodies import searchable_body
from skillhost.library.search.disclaimers import without_disclaimers
from skillhost.skills.skill import Skill

_BODY_CHARS = 24_000
_HEAD_CHARS = 8_000
_HINT_KEYS = ("when_to_use", "tags", "keywords", "triggers")

_SYMBOLS = {"C++": "cpp", "c++": "cpp", "C#": "csharp", "c#": "csharp", "F#": "fsharp"}

_WORD = re.compile(r"[^\W_]+")
_HUMP = re.compile(r"[A-Z](?<=[a-z0-9][A-Z])[A-Za-z0-9]*")
_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z0-9]+")
_MARK = r"(?:[^\w\x00-\x7f]|[\uff9e\uff9f])"  # those two letters are normalised to marks
_STACKED_MARKS = re.compile(f"({_MARK}{{30}}){_MARK}+")
_ACCENT = re.compile("[\u0300-\u036f]")
_UNSPACED = re.compile("[\u0e01-\u0e4e\u3041-\u3096\u30a1-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7af]+")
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
    head: str
    """What the skill says of itself: its name, description and tags."""
    body: str | None
    """None if it cannot be read now."""


class Request(NamedTuple):
    """A query as quoted FTS5 phrases, each with its count."""

    words: collections.Counter[str]
    pairs: collections.Counter[str]
    """Of neighbouring words."""
    has_subject: bool
    """False for the likes of "yes, go ahead", whose words some skill of a large library is sure to have."""


def document(skill: Skill) -> Document:
    hints = [str(fields[key]) for fields in (skill.frontmatter, skill.metadata) for key in _HINT_KEYS if key in fields]
    name = _prepared(skill.name)
    claims = [without_disclaimers(text[:_HEAD_CHARS]) for text in (skill.description, *hints)]
    head = _prepared(" ".join([skill.name, *claims])[:_HEAD_CHARS])
    try:
        return Document(name, head, _prepared((searchable_body(skill) or "")[:_BODY_CHARS]))
    except SkillError:
        return Document(name, head, None)


def request(query: str) -> Request:
    words = _WORD.findall(_prepared(query).lower())
    telling = [word for word in words if word not in STOP_WORDS] or words
    pairs = (pair for pair in itertools.pairwise(words) if STOP_WORDS.isdisjoint(pair))
    # A lone Chinese or Japanese character is in the index as the start of a pair.
    singles = (f'"{word}"*' if len(word) == 1 and _UNSPACED.match(word) else f'"{word}"' for word in telling)
    phrases = (f'"{first} {second}"' for first, second in pairs)
    has_subject = not all(word in _SMALL_TALK or word.isdecimal() for word in words)
    return Request(collections.Counter(singles), collections.Counter(phrases), has_subject)


def _prepared(text: str) -> str:
    if not text.isascii():
        text = _STACKED_MARKS.sub(r"\1", text)  # normalising sorts a run of accents, in quadratic time
        text = unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text)))
        text = _UNSPACED.sub(_character_pairs, text.encode(errors="replace").decode())
    for symbol, word in _SYMBOLS.items():
        text = text.replace(symbol, word)
    # `getUserId` stays, so that "github" finds GitHub, and its parts follow the text.
    identifiers = (_WORD.findall(text, max(hump.start() - 24, 0), hump.end())[-1] for hump in _HUMP.finditer(text))
    return " ".join([text, *(part for identifier in identifiers for part in _PART.findall(identifier))])


def _character_pairs(run: re.Match[str]) -> str:
    """These scripts put no spaces between words, and overlapping pairs match well without a dictionary."""
    return f" {' '.join(map(''.join, itertools.pairwise(run[0] + ' ')))}"
