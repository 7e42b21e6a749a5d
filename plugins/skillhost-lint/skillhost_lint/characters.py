"""Characters that show a reviewer one text and a model another."""

import re
import unicodedata
from collections.abc import Iterator, Mapping

from skillhost import Diagnostic, Skill
from skillhost_lint.codes import finding

_SUSPECT = re.compile(
    # The flags of England, Scotland and Wales are the only common use of tag characters.
    "(?P<flag>\U0001f3f4\U000e0067\U000e0062[\U000e0061-\U000e007a]{3}\U000e007f)"
    "|[\x00-\x08\x0b\x0e-\x1f\x7f-\x9f\xad\u115f\u1160\u200b\u202a-\u202e\u2060-\u206f\u3164\ufeff\uffa0\ufff9-\ufffb"
    "\U000e0000-\U000e007f]"
    # Emoji and many scripts need these, but only beside their own characters.
    "|(?P<shaping>[\u034f\u061c\u180e\u200c-\u200f\ufe00-\ufe0f\U000e0100-\U000e01ef]+)"
)
_MOST_PER_FILE = 10


def invisible(skill: Skill, texts: Mapping[str, str]) -> Iterator[Diagnostic]:
    for path, text in texts.items():
        if "\ufffd" in text and path != skill.entry.manifest:
            continue  # not UTF-8, so not text that a model gets
        lines = enumerate(text.split("\n"), start=1)
        found = [(number, character) for number, line in lines if (character := _first_hidden(line))]
        for number, character in found[:_MOST_PER_FILE]:
            yield finding("invisible-character", skill, f"The line has {_named(character)}.", file=path, line=number)
    # YAML can spell one as an escape.
    if (escaped := _first_hidden(skill.description)) and escaped not in texts.get(skill.entry.manifest, ""):
        message = f"The description has {_named(escaped)}."
        yield finding("invisible-character", skill, message, line=skill.line_of("description"))


def _first_hidden(line: str) -> str | None:
    for match in _SUSPECT.finditer(line):
        start, end = match.span()
        neighbours = line[max(start - 1, 0) : start] + line[end : end + 1]
        shapes = match["shaping"] and end - start <= 2 and not neighbours.isascii()
        if not (match["flag"] or shapes):
            return match[0][0]
    return None


def _named(character: str) -> str:
    return f"U+{ord(character):04X} {unicodedata.name(character, 'CONTROL CHARACTER')}"
