"""Reading frontmatter that is not valid YAML: each broken key is rewritten as valid YAML, and that is read.

`skillhost check --fix` saves the same rewriting, so a repair cannot differ from what was loaded.
"""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from skillhost._util import limits
from skillhost.skills.frontmatter import outline, prose
from skillhost.skills.frontmatter.outline import TEXT_KEYS, Field
from skillhost.skills.frontmatter.yaml_text import Loader, Problem, duplicate


class Rewrite(NamedTuple):
    """A repair of the frontmatter: the lines that say what a field says, in valid YAML and with a standard key."""

    field: Field
    lines: list[str]


Rewrites = list[Rewrite]

_SURROGATE_PAIR = r"(?i)\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}"
_CONTROL = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]"
_INDENT = f"^(?:[{outline.INDENT}]+-\xa0?|[{outline.INDENT}]+)"
_HASH = re.compile(r"(?<!\S)#(?P<next>\S?)")


def recover(header: str, first_line: int, problems: list[Problem], rewrites: Rewrites) -> dict[str, Any]:
    """Keep every key that parses alone, and read the others as the text that was typed."""
    recovered: dict[str, Any] = {}
    loader = Loader()
    after_stray_text = False
    for field in outline.fields(header):
        line = first_line + field.start
        values = None if field.lines[0].startswith("---") else _load(loader, field.lines, line, problems)
        if field.key and field.key not in (values or ()):
            problems.append(
                Problem("yaml-recovered", line, f"The value of {field.key!r} is not valid YAML; read as typed.")
            )
            mended = _mend(field, loader, 0)
            rewrites.append(Rewrite(field, mended))
            values = _load(loader, mended, line, problems)
        elif values is None:
            problems.append(_stray(field, line))
            after_stray_text = True
        for key, value in (values or {}).items():
            if key in recovered:
                problems.append(duplicate(key, line, "first" if after_stray_text else "last"))
            if not (key in recovered and after_stray_text):  # there it is most likely an example
                recovered[key] = value
    return recovered


def reread_text_keys(
    values: dict[str, Any], header: str, first_line: int, problems: list[Problem], rewrites: Rewrites
) -> None:
    """Valid YAML can still misread prose: `[TODO: x]` as a list, or `#12` as a comment."""
    mended = {rewrite.field.start for rewrite in rewrites}
    candidates = [field for field in outline.fields(header) if field.key in TEXT_KEYS and field.start not in mended]
    for key, field in {str(field.key): field for field in candidates}.items():
        value = values.get(key)
        line = first_line + field.start
        if value and not isinstance(value, str):
            problems.append(Problem("yaml-recovered", line, f"YAML does not take {key!r} for text; read as typed."))
        elif key == "description" and isinstance(value, str) and _is_cut_at_hash(field, value):
            problems.append(Problem("hash-in-description", line, "Other hosts cut this description at the #."))
        else:
            continue
        field = _cleaned(field)
        values[key], _ = prose.as_text(field, prose.YAML_COMMENT)
        rewrites.append(Rewrite(field, _quoted(field, prose.YAML_COMMENT)))


def rename_keys(header: str, renames: Mapping[str, str]) -> tuple[str, Rewrites]:
    """The header with these top-level keys renamed, and a rewrite of each line that changed."""
    lines = header.split("\n")
    rewrites = []
    for field in outline.fields(header):
        if field.key and field.key in renames:
            standard = renames[field.key]
            lines[field.start] = lines[field.start].replace(field.key, standard, 1)
            key_line = field.lines[0]
            rewrites.append(Rewrite(field._replace(lines=[key_line]), [key_line.replace(field.key, standard, 1)]))
    return "\n".join(lines), rewrites


def _is_cut_at_hash(field: Field, value: str) -> bool:
    typed = "\n".join([field.first, *(line for line in field.lines[1:] if not line.startswith("#"))]).lstrip()
    found = _HASH.search(typed)
    if not (found and found["next"]) or typed.startswith(("|", ">")):
        return False
    return typed[: found.start()].split() == value.split()


def _stray(field: Field, line: int) -> Problem:
    last = line + "\n".join(field.lines).rstrip().count("\n")
    what = (
        f"Lines {line} to {last} belong to no key and are" if last > line else f"Line {line} belongs to no key and is"
    )
    cause = " Only --- on a line of its own closes the frontmatter." if field.lines[0].startswith("---") else ""
    return Problem("stray-text", line, f"{what} ignored.{cause}")


def _load(loader: Loader, lines: list[str], line: int, problems: list[Problem]) -> dict[str, Any] | None:
    values = loader.load("\n".join(lines) + "\n", line, problems)
    return values if isinstance(values, dict) else None


def _mend(field: Field, loader: Loader, depth: int) -> list[str]:
    """The least rewriting that makes one key or list item valid."""
    typed = field.lines
    field = _cleaned(field)
    for lines in _attempts(field, loader, depth):
        if not depth and lines == typed:  # `recover` has just tried these
            continue
        parsed = loader.load("\n".join(lines) + "\n", loader.first_line, [])  # still the top-level key's line
        if isinstance(parsed, dict) and list(parsed) == [field.key]:
            if depth or field.key not in TEXT_KEYS or (isinstance(parsed[field.key], str) and "#" not in field.first):
                return lines
        elif isinstance(parsed, list) and field.key == "-":
            return lines
    return _quoted(field, prose.SET_OFF_COMMENT if field.key == "description" else prose.YAML_COMMENT)


def _cleaned(field: Field) -> Field:
    """JSON's surrogate pairs and indentation by tabs are plain in meaning, though YAML refuses them."""

    def clean(line: str) -> str:
        if line.isprintable() and "\\" not in line:  # as most are, so the patterns are seldom even compiled
            return line
        line = re.sub(_CONTROL, " ", re.sub(_SURROGATE_PAIR, lambda pair: json.loads(f'"{pair[0]}"'), line))
        return re.sub(_INDENT, lambda indent: re.sub(r"\s", " ", indent[0].expandtabs(2)), line)

    return field._replace(lines=[*map(clean, field.lines)], first=clean(field.first).strip())


def _attempts(field: Field, loader: Loader, depth: int) -> Iterator[list[str]]:
    key = field.key
    first = field.first
    rest = field.lines[1:]
    head = f"{_head(field)} {first}".rstrip()
    yield [head, *rest]
    if depth >= limits.YAML_DEPTH or (key in TEXT_KEYS and not depth):
        return
    if key == "-" and outline.KEY.match(first):
        if nested := _mend_nested([f"  {first}", *rest], loader, depth):
            yield [f"- {nested[0].lstrip()}", *nested[1:]]
    elif not outline.is_content(first):
        if nested := _mend_nested(rest, loader, depth):
            yield [head, *nested]
    elif first.startswith('{"') and not any(map(outline.is_content, rest)):
        yield [head + "}" * (first.count("{") - first.count("}")), *rest]


def _mend_nested(lines: list[str], loader: Loader, depth: int) -> list[str] | None:
    opening = next(filter(outline.is_content, lines), "")
    margin = opening[: len(opening) - len(opening.lstrip(" "))]
    text = "\n".join(line.removeprefix(margin) if line.startswith(margin) else line.lstrip() for line in lines)
    mended: list[str] = []
    is_list = opening.lstrip().startswith("-")
    parts = outline.items(text) if is_list else outline.fields(text + "\n")
    for part in parts:
        mended += _mend(part, loader, depth + 1) if part.key else part.lines
    return [margin + line if line.strip() else line for line in mended] if opening else None


def _quoted(field: Field, comment: re.Pattern[str]) -> list[str]:
    text, comments = prose.as_text(field, comment)
    blank = [] if field.lines[-1].strip() else [""]
    return [f"{_head(field)} {json.dumps(text, ensure_ascii=False)}", *comments, *blank]


def _head(field: Field) -> str:
    return "-" if field.key == "-" else f"{field.key}:"
