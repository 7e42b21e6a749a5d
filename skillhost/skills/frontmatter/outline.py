"""Cutting frontmatter into its keys without a YAML parser, so that a broken key can be read by itself."""

import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

from skillhost.skills.frontmatter import keys

TEXT_KEYS = ("name", "description")
BLOCK_INDICATOR = re.compile(r"([|>])(?:[+-]?\s+|[+-]?\d?[+-]?$)")
INDENT = " \t\xa0\u3000"

# These count as keys even with no space after the colon.
_FAMILIAR = keys.pattern_for({*keys.KNOWN_KEYS, "version", "author", "homepage"})
KEY = re.compile(rf"""(["']?)([\w$][\w./-]{{0,63}})\1[ \t]*:(?=\s|$)|({_FAMILIAR})[:\uff1a]""")
# And these even when indented by a slip. Not a capitalised `License:`, which may well be a line of a description.
_NEVER_PROSE = keys.pattern_for({*keys.SWITCHES, "allowed-tools"})
_INDENTED_KEY = re.compile(rf"[{INDENT}]+({'|'.join(keys.SPECIFICATION_KEYS)}|{_NEVER_PROSE}):(?=\s|$)")
_ITEM = re.compile(r"-(?=\s|$)")
_NEVER_A_VALUE = re.compile(r"---|```|\.\.\.$|(?:<{7}|={7}|>{7})(?!\S)")
_GLUED_BODY = re.compile(r"---\s*[#`*]")
_QUOTED_VALUE = re.compile(r"""(?:"(?:[^"\\]|\\.)*+"|'(?:[^']|'')*+')[ \t]*$""", re.DOTALL | re.MULTILINE)
# Left for `re` to compile on first use, which is rare: it is slow to compile.
_UP_TO_LAST_QUOTE = rf'(?m)(?:[^\n]*\n(?!{KEY.pattern}|{_INDENTED_KEY.pattern}))*[^\n]*"[ \t]*$'
_CLOSING_BRACKET = re.compile(r"\n[\]}]")


class Field(NamedTuple):
    """The lines of one key, or of one list item, whose key is "-". Text that belongs to neither has the key None."""

    key: str | None
    start: int
    """Counts lines from zero."""
    lines: list[str]
    first: str = ""
    """The part of the value that is on the key's line."""

    @property
    def standard_key(self) -> str | None:
        return self.key and keys.standard_form(self.key)


def fields(header: str) -> list[Field]:
    """The top-level keys, and the text between them. Together they hold every line once."""
    if header[:1].isspace():
        import textwrap

        header = textwrap.dedent(header)
    found: list[Field] = []
    for field in _Cutter(header.removesuffix("\n")).cut():
        if found and _is_last_paragraph(found[-1], field):
            found[-1].lines.extend(field.lines)
        elif field.lines:
            found.append(field)
    return found


def items(text: str) -> list[Field]:
    """The items of an unindented list."""
    found = [Field(None, 0, [])]
    for number, line in enumerate(text.split("\n")):
        if _ITEM.match(line):
            found.append(Field("-", number, [line], line[1:].strip()))
        elif KEY.match(line):
            found.append(Field(None, number, [line]))
        else:
            found[-1].lines.append(line)
    return found


def is_content(line: str) -> bool:
    return line.strip()[:1] not in ("", "#")


def _key_of(match: re.Match[str]) -> str:
    """The key in a match of `KEY`."""
    _quote, any_key, familiar_key = match.groups()
    return any_key or familiar_key


class _Cutter:
    """One pass over the lines of a frontmatter, which decides for each whether it begins a field."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._lines = text.split("\n")
        self._last_bracket = max(text.rfind("\n]"), text.rfind("\n}"))
        self._described = False
        self._field = Field(None, 0, [])
        self._first_below = ""  # the field's first line of content below the key

    @functools.cached_property
    def _keys(self) -> set[str]:
        return {keys.standard_form(_key_of(key)) for key in map(KEY.match, self._lines) if key}

    def cut(self) -> Iterator[Field]:
        offset = 0
        field_end = 0
        for number, line in enumerate(self._lines):
            if offset >= field_end and (begun := self._begins(number, line)):
                yield self._field
                self._described = self._described or self._field.standard_key == "description"
                self._field = begun
                self._first_below = ""
                field_end = self._reach(begun, offset, offset + len(line))
            else:
                self._field.lines.append(line)
                if not self._first_below and is_content(line):
                    self._first_below = line
            offset += len(line) + 1
        yield self._field

    def _begins(self, number: int, line: str) -> Field | None:
        slipped = _INDENTED_KEY.match(line)
        if slipped and not self._may_nest() and keys.standard_form(slipped[1]) not in self._keys:
            line = line.lstrip()
        if key := KEY.match(line):
            return Field(_key_of(key), number, [line], line[key.end() :].strip())
        if _NEVER_A_VALUE.match(line) or (is_content(line) and line[0] not in INDENT and not self._continues(line)):
            return Field(None, number, [line])
        return None

    def _may_nest(self) -> bool:
        first = self._field.first
        if self._field.key is None:
            return bool(self._first_below or self._field.start)
        return first[:1] in ("", "#", "&", "{", "[") or bool(BLOCK_INDICATOR.match(first))

    def _continues(self, line: str) -> bool:
        """Whether a line that is neither indented nor a key goes on with the value above."""
        key = self._field.standard_key
        first = self._field.first
        if key is None or line[0] in "]}":
            return True
        is_block = bool(BLOCK_INDICATOR.fullmatch(first))
        if not is_content(first) and key not in TEXT_KEYS and self._first_below:
            return self._first_below[0] not in INDENT and bool(_ITEM.match(line)) == bool(
                _ITEM.match(self._first_below)
            )
        if (is_block or not is_content(first)) and self._first_below[:1] not in tuple(INDENT):
            return True  # all of the value is unindented
        if not is_content(self._field.lines[-1]):
            return False
        is_whole = key == "name" or first.endswith(tuple("\"']}")) or not (" " in first or first.endswith(","))
        return key == "description" or is_block or not is_whole

    def _reach(self, field: Field, start: int, end: int) -> int:
        """The offset up to which lines belong to the field, whatever they look like."""
        text = self._text
        line = field.lines[0]
        if field.key is None and self._described:  # a body that slid into the frontmatter: its examples hold no keys
            if line.startswith("```"):
                fence = text.find("\n```", end)
                return fence + 2 if fence >= 0 else len(text) + 1
            return len(text) + 1 if _GLUED_BODY.match(line) else 0
        if field.first.startswith(("{", "[")) and field.first.endswith(("{", "[", ",")) and end <= self._last_bracket:
            closing = _CLOSING_BRACKET.search(text, end)
            return closing.end() if closing else 0
        if field.first.startswith(('"', "'")):
            quote = text.index(field.first, start)
            value = _QUOTED_VALUE.match(text, quote) or re.compile(_UP_TO_LAST_QUOTE).match(text, quote)
            return value.end() if value else 0
        return 0


def _is_last_paragraph(above: Field, field: Field) -> bool:
    """One more paragraph under a description goes on with it. Several, or a heading, are a body in the wrong place."""
    if field.key or above.standard_key != "description" or _NEVER_A_VALUE.match(field.lines[0]):
        return False
    has_heading = any(line.startswith("#") for line in above.lines)
    return not has_heading and all(map(is_content, "\n".join(field.lines).rstrip().split("\n")))
