"""Text in, fields out: the one parser behind loading and checking. No I/O."""

import codecs
import re
from typing import Any

from yaml import YAMLError

from skillhost import limits
from skillhost.frontmatter import recovery
from skillhost.frontmatter.yaml_text import Problem, Refusal, load

__all__ = ["Problem", "Refusal", "decode", "line_of", "parse", "split", "split_tools"]

_OPENING = re.compile(r"\s*---[^\S\n]*\n")
_CLOSING = re.compile(r"\n---[^\S\n]*(?:\n|\Z)")
_HASH_TEXT = re.compile(r"\s#\S")
_BOOLEANS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}
# A value that is neither true nor false takes the side that hides the skill.
_WHEN_UNCLEAR = {"disable-model-invocation": True, "user-invocable": False}


def decode(data: bytes, *, whole: bool = True) -> str:
    """UTF-8 text without a BOM and with LF line ends. `whole=False` allows a cut in the last character."""
    try:
        text = codecs.utf_8_decode(data, "strict", whole)[0].removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        raise Refusal("not-utf8", data.count(b"\n", 0, error.start) + 1, "The file is not UTF-8 text.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def split(text: str) -> tuple[str, int, int]:
    """The frontmatter, the number of its first line, and the offset of the body."""
    opening = _OPENING.match(text)
    if not opening:
        raise _no_frontmatter(text)
    start = opening.end()
    first_line = text.count("\n", 0, start) + 1
    closing = _CLOSING.search(text, start - 1)
    if not closing:
        raise Refusal("unclosed-frontmatter", first_line - 1, "The frontmatter is never closed.")
    if closing.start() > limits.FRONTMATTER_BYTES:
        raise Refusal("too-large", 1, f"The frontmatter is over the limit of {limits.FRONTMATTER_BYTES:,} bytes.")
    return text[start : closing.start() + 1], first_line, closing.end()


def _no_frontmatter(text: str) -> Refusal:
    if "\0" in text[:8]:
        return Refusal("not-utf8", 1, "The file is not UTF-8 text.")
    if late := re.search(r"(?m)^---\s*\n(?:name|description):", text[:2000]):
        line = text.count("\n", 0, late.start()) + 1
        return Refusal("no-frontmatter", 1, f"There is text above the frontmatter, which begins on line {line}.")
    return Refusal("no-frontmatter", 1, "The file has no frontmatter." if text.strip() else "The file is empty.")


def parse(header: str, first_line: int, problems: list[Problem]) -> dict[str, Any]:
    """Every key of the frontmatter. What had to be recovered is added to `problems`."""
    try:
        values: Any = load(header, first_line, problems)
    except YAMLError:
        values = None
    if type(values) is not dict:
        problems.clear()
        values = recovery.recover(header, first_line, problems)
        if not problems:
            problems.append(("yaml-recovered", first_line, "The frontmatter is not valid YAML; read key by key."))
    if type(values.get("description")) is not str or type(values.get("name")) is not str or "#" in header:
        _read_text_keys_as_typed(values, header, first_line, problems)
    for key, unclear in _WHEN_UNCLEAR.items():
        if values.get(key):
            meaning = _BOOLEANS.get(str(values[key]).strip().lower())
            if meaning is None:
                message = f"{key} is neither true nor false; taken as {str(unclear).lower()}."
                problems.append(("not-boolean", line_of(key, header, first_line), message))
            values[key] = unclear if meaning is None else meaning
    fields: dict[str, Any] = values
    return fields


def _read_text_keys_as_typed(values: dict[str, Any], header: str, first_line: int, problems: list[Problem]) -> None:
    """Valid YAML can still misread prose: `[TODO: x]` as a list, or `#12` as a comment."""
    for key, field in {field.key: field for field in recovery.fields(header)}.items():
        if key not in recovery.TEXT_KEYS or key not in values:
            continue
        line, typed = first_line + field.start, " ".join(field.value_lines).lstrip()
        if not isinstance(values[key], str):
            if values[key]:
                problems.append(("yaml-recovered", line, f"YAML does not take {key!r} for text; read as typed."))
            values[key] = recovery.as_text(field) if values[key] else ""
        elif key == "description" and not typed.startswith(tuple("\"'|>&*!")) and _HASH_TEXT.search(" " + typed):
            text = recovery.as_text(field)
            if len(text.split()) > len(values[key].split()) and _HASH_TEXT.search(" " + text):
                problems.append(("hash-in-description", line, "Other hosts cut this description at the #."))
                values[key] = text


def line_of(key: str, header: str, first_line: int) -> int | None:
    found = re.search(rf"""(?m)^["']?{re.escape(key)}["']?[ \t]*:""", header)
    return first_line + header.count("\n", 0, found.start()) if found else None


def split_tools(value: object) -> tuple[str, ...]:
    """`allowed-tools` from a list, or from text with commas or spaces; parentheses hold a rule together."""
    if isinstance(value, list):
        return tuple(tool for item in value for tool in split_tools(item))
    if isinstance(value, dict):  # YAML reads the list item `Bash(git: *)` as a mapping
        return split_tools([f"{key}: {rest}" for key, rest in value.items() if "(" in key])
    text = str(value or "").strip()
    if text.startswith("[") and text.endswith("]"):
        text = text[1:-1]
    tools, depth = [""], 0
    for token in re.findall(r"[()]|[\s,]+|[^()\s,]+", text):
        if depth == 0 and (token[0] == "," or token[0].isspace()):
            tools.append("")
            continue
        if depth == 0 and token == "(" and not tools[-1] and len(tools) > 1:
            tools.pop()
        depth = max(0, depth + (token == "(") - (token == ")"))
        tools[-1] += token
    return tuple(name for tool in tools if (name := tool.strip("\"'")))
