"""Reading frontmatter that is not valid YAML, one key at a time."""

import json
import re
import textwrap
from collections.abc import Iterator
from typing import Any, NamedTuple

from yaml import YAMLError

from skillhost import limits
from skillhost.frontmatter.yaml_text import Problem, duplicate, load

TEXT_KEYS = ("name", "description")

_KEY = re.compile(r"""(["']?)([^\W\d][\w.-]*)\1[ \t]*:(?=\s|$)|(name|description)[:\uff1a]""", re.ASCII)
_BLOCK_INDICATOR = re.compile(r"([|>])[+-]?\d?[+-]?(?:\s+|$)")
_SURROGATE_PAIR = re.compile(r"\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}", re.IGNORECASE)
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_INDENT = re.compile("^[ \t\xa0]+", re.MULTILINE)
_COMMENT = re.compile(r"(?<!\S)#(?!\S).*")


class Field(NamedTuple):
    """The lines of one top-level key. Text that belongs to no key has the key None."""

    key: str | None
    start: int
    lines: list[str]

    @property
    def value_lines(self) -> list[str]:
        return [_KEY.sub("", self.lines[0], count=1).strip(), *self.lines[1:]]


def fields(header: str) -> Iterator[Field]:
    """Split at each unindented key. `start` counts lines from zero."""
    current = Field(None, 0, [])
    lines = header.split("\n")
    for number, line in enumerate(lines):
        if line.startswith("---"):
            # A fence with text glued to it: what follows is body, whatever it looks like.
            yield current
            current = Field(None, number, lines[number:])
            break
        if key := _KEY.match(line):
            yield current
            current = Field(key[2] or key[3], number, [line])
        elif current.key and _starts_paragraph(current, line):
            yield current
            current = Field(None, number, [line])
        else:
            current.lines.append(line)
    yield current


def _starts_paragraph(field: Field, line: str) -> bool:
    """Unindented prose after a gap or a comment is not the value's, unless a block indicator promised more."""
    after_gap = not field.lines[-1].strip() or field.lines[-1].startswith("#")
    promised = field.lines[0][-8:].rstrip(" +-").endswith(("|", ">"))
    return after_gap and not promised and line[:1] not in " \t\xa0#-]}"


def recover(header: str, first_line: int, problems: list[Problem], depth: int = 0) -> dict[str, Any]:
    """Keep every key that parses alone, and read the others as the text that was typed."""
    recovered: dict[str, Any] = {}
    for field in fields(textwrap.dedent(_CONTROL.sub(" ", header))):
        line = first_line + field.start
        values = _parse("\n".join(field.lines) + "\n", line, problems)
        if values is None and field.key is None:
            last = line + len("\n".join(field.lines).rstrip().split("\n")) - 1
            problems.append(("stray-text", line, f"Lines {line} to {last} belong to no key and are ignored."))
            continue
        if values is None and field.key:
            problems.append(("yaml-recovered", line, f"The value of {field.key!r} is not valid YAML; read as typed."))
            values = {field.key: _salvage(field, line, depth)}
        for key, value in (values or {}).items():
            if key in recovered:
                problems.append(duplicate(key, line))
            recovered[key] = value
    return recovered


def _parse(text: str, line: int, problems: list[Problem]) -> dict[str, Any] | None:
    if text.startswith("---"):
        return None
    try:
        values = load(text, line, problems)
    except YAMLError:
        return None
    return values if isinstance(values, dict) else None


def _salvage(field: Field, line: int, depth: int) -> Any:
    assert field.key
    # JSON's surrogate pairs and indentation by tabs are plain in meaning, though YAML refuses them.
    text = _SURROGATE_PAIR.sub(lambda pair: json.loads(f'"{pair[0]}"'), "\n".join(field.value_lines))
    text = _INDENT.sub(lambda indent: " " * len(indent[0].expandtabs(2)), text)
    mended = _parse(f"value: {text}\n", line, [])
    if mended and len(mended) == 1 and (isinstance(mended["value"], str) or field.key not in TEXT_KEYS):
        return mended["value"]
    first, _, rest = text.partition("\n")
    nested = textwrap.dedent(rest).strip("\n")
    if not first and field.key not in TEXT_KEYS:
        if nested.startswith("- "):
            return [_unquote(" ".join(item.split())) for item in re.split(r"(?m)^- ", nested)[1:]]
        if _KEY.match(nested) and depth < limits.YAML_DEPTH:
            return recover(nested, line + 1, [], depth + 1)
    return as_text(field)


def as_text(field: Field) -> str:
    """A field's value as its author would read it aloud."""
    first, *rest = field.value_lines
    rest = [line for line in rest if not line.startswith("#")]
    if block := _BLOCK_INDICATOR.match(first):
        lines = [first[block.end() :], *textwrap.dedent("\n".join(rest)).split("\n")]
        return "\n".join(lines).strip() if block[1] == "|" else _fold(lines)
    if first.startswith(('"', "'")):
        return _unquote(_fold([first, *rest]))
    return _fold([_COMMENT.sub("", line) for line in (first, *rest)])


def _fold(lines: list[str]) -> str:
    paragraphs = "\n".join(line.strip() for line in lines).strip().split("\n\n")
    return "\n".join(paragraph.replace("\n", " ").strip() for paragraph in paragraphs)


def _unquote(text: str) -> str:
    """Drop quotes that wrap the value or were left open; keep those around a phrase within it."""
    quote = text[:1]
    if quote not in ('"', "'"):
        return text
    closing = re.search(rf"(?<![\s\\]){quote}(?!\w)", text[1:])
    opening = re.search(rf"\s{quote}\S", text)
    if closing and closing.end() < len(text) - 1 and not (opening and opening.start() < closing.start()):
        return text
    inner = text[1:]
    if inner.endswith(quote) and not (opening and text.count(quote) % 2 and quote == '"'):
        inner = inner[:-1]
    return inner.replace('\\"', '"') if quote == '"' else inner.replace("''", "'")
