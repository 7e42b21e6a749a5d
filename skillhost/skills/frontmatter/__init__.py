"""The frontmatter parser, which both loading and checking use. It reads no files."""

import codecs
import re
from typing import TYPE_CHECKING, Any, NamedTuple

from skillhost._util import limits
from skillhost.skills.frontmatter import keys
from skillhost.skills.frontmatter.allowed_tools import split_tools
from skillhost.skills.frontmatter.yaml_text import Loader, Problem, Refusal, require_libyaml

if TYPE_CHECKING:
    from skillhost.skills.frontmatter.recovery import Rewrites

__all__ = ["Block", "Problem", "Refusal", "decode", "line_of", "parse", "require_libyaml", "split", "split_tools"]

_OPENING = re.compile(r"\s*---[^\S\n]*\n")
_CLOSING = re.compile(r"\n---[^\S\n]*(?:\n|\Z)")
_HASH_TEXT = re.compile(r"#(?<=\s#)\S")


class Block(NamedTuple):
    """The frontmatter of a SKILL.md, cut out of the file but not yet parsed."""

    header: str
    """The text between the two `---` lines."""
    first_line: int
    """The number, in the file, of the header's first line."""
    body_start: int
    """The offset of the body in the file's text."""


def decode(data: bytes, *, whole: bool = True) -> str:
    """UTF-8 text without a BOM and with LF line ends. `whole=False` allows a cut in the last character."""
    try:
        text, _ = codecs.utf_8_decode(data, "strict", whole)
    except UnicodeDecodeError as error:
        raise Refusal("not-utf8", data.count(b"\n", 0, error.start) + 1, "The file is not UTF-8 text.") from None
    text = text.removeprefix("\ufeff")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def split(text: str) -> Block:
    """Find the frontmatter in the text of a SKILL.md. Raises `Refusal`."""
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
    return Block(header, first_line, closing.end())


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


def parse(header: str, first_line: int, problems: list[Problem], rewrites: "Rewrites | None" = None) -> dict[str, Any]:
    """Every key of the frontmatter, the known ones in their standard form.

    What had to be recovered or renamed is added to `problems`, and the lines that would mend it to `rewrites`.
    """
    rewrites = [] if rewrites is None else rewrites
    values = _read_values(header, first_line, problems, rewrites)
    if not keys.variants(values):
        return values

    from skillhost.skills.frontmatter import recovery

    # The text is read again with the keys renamed, so that `Description:` gets all the care that `description:` does.
    renames = keys.renamable(values)
    renamed_header, renamings = recovery.rename_keys(header, renames)
    problems.clear()
    rewrites.clear()
    values = _read_values(renamed_header, first_line, problems, rewrites)
    mended_starts = {rewrite.field.start for rewrite in rewrites}
    rewrites += [renaming for renaming in renamings if renaming.field.start not in mended_starts]

    key_problems = [keys.variant_problem(typed, renames[typed]) for typed in renames if typed not in values]
    values = keys.standardized(values, key_problems)  # those that are left: in flow style, or beside another form
    problems += located(key_problems, header, first_line)
    return values


def _read_values(header: str, first_line: int, problems: list[Problem], rewrites: "Rewrites") -> dict[str, Any]:
    """Read the header as YAML, or else key by key. Recovery is imported late, since most files need none."""
    values: dict[str, Any] = Loader().load(header, first_line, problems)
    if type(values) is not dict:
        from skillhost.skills.frontmatter.recovery import recover

        problems.clear()
        values = recover(header, first_line, problems, rewrites)
        if not problems:
            message = "The frontmatter is not valid YAML; read key by key."
            problems.append(Problem("yaml-recovered", first_line, message))
    are_text = type(values.get("description", "")) is str and type(values.get("name", "")) is str
    if not are_text or _HASH_TEXT.search(header):
        from skillhost.skills.frontmatter.recovery import reread_text_keys

        reread_text_keys(values, header, first_line, problems, rewrites)
    return values


def line_of(key: str, header: str, first_line: int) -> int | None:
    """The line of a top-level key. A known key is also found where it is written as a variant."""
    found = _find_key(re.escape(key), header)
    if not found and key in keys.KNOWN_KEYS:
        found = _find_key(keys.pattern_for([key]), header)
    return first_line + header.count("\n", 0, found.start()) if found else None


def located(problems: list[keys.KeyProblem], header: str, first_line: int) -> list[Problem]:
    """Each problem at the line of its key, or at the top of the file."""
    return [Problem(found.code, line_of(found.key, header, first_line) or 1, found.message) for found in problems]


def _find_key(pattern: str, header: str) -> re.Match[str] | None:
    return re.search(rf"""(?m)^["']?{pattern}["']?[ \t]*[:\uff1a]""", header)
