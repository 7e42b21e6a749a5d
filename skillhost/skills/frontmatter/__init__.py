"""Text in, fields out: the one parser behind loading and checking. No I/O."""

import codecs
import re
from typing import Any

from skillhost._util import limits
from skillhost.skills.frontmatter import recovery
from skillhost.skills.frontmatter.allowed_tools import split_tools
from skillhost.skills.frontmatter.yaml_text import Loader, Problem, Refusal

__all__ = ["Problem", "Refusal", "decode", "line_of", "parse", "split", "split_tools"]

_OPENING = re.compile(r"\s*---[^\S\n]*\n")
_CLOSING = re.compile(r"\n---[^\S\n]*(?:\n|\Z)")
_HASH_TEXT = re.compile(r"#(?<=\s#)\S")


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
        raise _unclosed(text, start, first_line)
    header = text[start : closing.start() + 1]
    if len(header) > limits.FRONTMATTER_BYTES // 4 and len(header.encode()) > limits.FRONTMATTER_BYTES:
        raise Refusal("too-large", 1, f"The frontmatter is over the limit of {limits.FRONTMATTER_BYTES:,} bytes.")
    return header, first_line, closing.end()


def _unclosed(text: str, start: int, first_line: int) -> Refusal:
    if near := re.compile(r"(?m)^[ \t]*---|---$").search(text, start):
        line = first_line + text.count("\n", start, near.start())
        return Refusal(
            "unclosed-frontmatter", line, "This --- does not close the frontmatter: it is not alone on its line."
        )
    return Refusal("unclosed-frontmatter", first_line - 1, "The frontmatter is never closed.")


def _no_frontmatter(text: str) -> Refusal:
    if "\0" in text[:8]:
        return Refusal("not-utf8", 1, "The file is not UTF-8 text.")
    if late := re.search(r"(?m)^---\s*\n(?:name|description):", text[:2000]):
        line = text.count("\n", 0, late.start()) + 1
        return Refusal("no-frontmatter", 1, f"There is text above the frontmatter, which begins on line {line}.")
    if text.lstrip().startswith("---"):
        return Refusal("no-frontmatter", 1, "The opening --- is not alone on its line.")
    return Refusal("no-frontmatter", 1, "The file has no frontmatter." if text.strip() else "The file is empty.")


def parse(
    header: str, first_line: int, problems: list[Problem], rewrites: recovery.Rewrites | None = None
) -> dict[str, Any]:
    """Every key of the frontmatter. What had to be recovered is added to `problems`, and how to `rewrites`."""
    rewrites = [] if rewrites is None else rewrites
    values: dict[str, Any] = Loader().load(header, first_line, problems)
    if type(values) is not dict:
        problems.clear()
        values = recovery.recover(header, first_line, problems, rewrites)
        if not problems:
            problems.append(
                Problem("yaml-recovered", first_line, "The frontmatter is not valid YAML; read key by key.")
            )
    are_text = type(values.get("description", "")) is str and type(values.get("name", "")) is str
    if not are_text or _HASH_TEXT.search(header):
        recovery.reread_text_keys(values, header, first_line, problems, rewrites)
    return values


def line_of(key: str, header: str, first_line: int) -> int | None:
    found = re.search(rf"""(?m)^["']?{re.escape(key)}["']?[ \t]*[:\uff1a]""", header)
    return first_line + header.count("\n", 0, found.start()) if found else None
