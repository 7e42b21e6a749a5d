"""Characters that show a reviewer one text and a model another."""

import itertools
import re
import unicodedata
from collections.abc import Iterator

from skillhost import Diagnostic, Skill
from skillhost_lint.codes import finding
from skillhost_lint.patterns import Pattern, line_number

_HIDDEN = (
    "[\x00-\x08\x0b\x0e-\x1f\x7f-\x9f\xad\u115f\u1160\u200b\u202a-\u202e\u2060-\u206f\u3164\ufeff\uffa0\ufff9-\ufffb"
    "\U000e0000-\U000e007f]"
)
# The flags of England, Scotland and Wales are the only common use of tag characters.
_FLAG = "\U0001f3f4\U000e0067\U000e0062[\U000e0061-\U000e007a]{3}\U000e007f"
# Emoji and many scripts need these, but only beside their own characters.
_SHAPING = "[\u034f\u061c\u180e\u200c-\u200f\ufe00-\ufe0f\U000e0100-\U000e01ef]"
PATTERN = Pattern(
    "invisible-character",
    f"(?P<flag>{_FLAG})|{_HIDDEN}|(?P<shaping>{_SHAPING}+)",
    prefilter=f"{_HIDDEN}|{_SHAPING}{{3}}|(?:^|[[:ascii:]]){_SHAPING}+(?:$|[[:ascii:]])",
)
_MOST_PER_FILE = 10


def in_file(skill: Skill, path: str, text: str) -> Iterator[Diagnostic]:
    """A finding for each line that has such a character."""
    if path != skill.entry.manifest and "\ufffd" in text:
        return  # it is not UTF-8, so a model never gets it as text
    for match in itertools.islice(_first_of_each_line(text), _MOST_PER_FILE):
        message = f"The line has {_named(match[0][0])}."
        yield finding("invisible-character", skill, message, file=path, line=line_number(match))


def in_description(skill: Skill, manifest_text: str) -> Iterator[Diagnostic]:
    """A finding for such a character that is written as a YAML escape, which `in_file` does not see."""
    match = next(_first_of_each_line(skill.description), None)
    if match and (character := match[0][0]) not in manifest_text:
        message = f"The description has {_named(character)}."
        yield finding("invisible-character", skill, message, line=skill.line_of("description"))


def _first_of_each_line(text: str) -> Iterator[re.Match[str]]:
    next_line = 0
    for match in PATTERN.matches(text):
        if match.start() >= next_line and not _is_needed(match):
            yield match
            next_line = text.find("\n", match.end()) + 1 or len(text)


def _is_needed(match: re.Match[str]) -> bool:
    """Whether it is part of a flag, an emoji or a word in a script that needs it."""
    start, end = match.span()
    neighbours = match.string[max(start - 1, 0) : start] + match.string[end : end + 1]
    return bool(match["flag"] or (match["shaping"] and end - start <= 2 and not neighbours.isascii()))


def _named(character: str) -> str:
    return f"U+{ord(character):04X} {unicodedata.name(character, 'CONTROL CHARACTER')}"
