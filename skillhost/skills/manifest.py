"""From an entry's SKILL.md or skill.json to a name and fields, or to the reason why there are none."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from skillhost._util import limits
from skillhost._util.text import one_line, quoted
from skillhost.diagnostics.diagnostic import Diagnostic, describe, report
from skillhost.skills import frontmatter
from skillhost.skills.entries import SkillEntry
from skillhost.skills.frontmatter import Problem, Refusal


class ParsedManifest(NamedTuple):
    """What a SKILL.md or skill.json says of its skill."""

    name: str
    """The skill's own name, or its folder's if it has no usable one."""
    fields: dict[str, Any] | None
    """The frontmatter, or None if the file is too broken to make a skill."""
    problems: tuple[Problem, ...]


_Fault = tuple[str, str, str]
"""A code, the key at fault and a message."""

_Fetched = tuple[str, int, int] | dict[str, Any] | list[Problem]
"""A frontmatter block to parse, fields that need no parsing, or why there are neither."""

_BOOLEANS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}
# A value that is neither true nor false takes the side that hides the skill.
_WHEN_UNCLEAR = {"disable-model-invocation": True, "user-invocable": False}
_HEAD_BYTES = 4096
_BATCH = 128
_UNSAFE_NAME = re.compile(r"""[<>"\\]|^[/~]|^[A-Za-z]:/|(^|/)\.\.?(/|$)""")


def is_packaged(entry: SkillEntry) -> bool:
    return entry.manifest[-1] in "nN"  # skill.json


def read(entry: SkillEntry, *, whole: bool = False) -> ParsedManifest:
    """Never raises. Reads only the head of a SKILL.md unless `whole`."""
    return _interpret(entry, _fetch(entry, whole))


def parse(entry: SkillEntry, text: str) -> ParsedManifest:
    """As `read`, from the manifest's text. Never raises."""
    try:
        return _interpret(entry, _package_fields(text) if is_packaged(entry) else frontmatter.split(text))
    except Exception as error:
        return _interpret(entry, _refused(error))


def read_all(entries: Sequence[SkillEntry]) -> Iterator[ParsedManifest]:
    """In batches, which is an eighth faster than taking turns between the kernel and the parser."""
    for start in range(0, len(entries), _BATCH):
        batch = entries[start : start + _BATCH]
        yield from map(_interpret, batch, [_fetch(entry, False) for entry in batch])


def _fetch(entry: SkillEntry, whole: bool) -> _Fetched:
    try:
        if entry.frontmatter is not None:
            return dict(entry.frontmatter)
        if is_packaged(entry):
            return _package_fields(read_text(entry))
        return frontmatter.split(read_text(entry)) if whole else _split_head(entry)
    except Exception as error:
        return _refused(error)


def _refused(error: Exception) -> list[Problem]:
    """A fault of ours, or of a source's entry, must not cost the neighbours either."""
    return [
        Problem(*error.args)
        if isinstance(error, Refusal)
        else Problem("unreadable", None, f"Cannot read it: {describe(error)}.")
    ]


def _interpret(entry: SkillEntry, fetched: _Fetched) -> ParsedManifest:
    problems: list[Problem] = []
    header, first_line = "", 1
    if isinstance(fetched, tuple):
        header, first_line, _ = fetched
        try:
            fetched = frontmatter.parse(header, first_line, problems)
        except Exception as error:
            fetched = _refused(error)
    if isinstance(fetched, list):
        return ParsedManifest(_folder_as_name(entry), None, tuple(fetched))
    fields = fetched
    faults: list[_Fault] = []
    name = _name(fields.get("name"), entry, faults)
    _read_booleans(fields, faults)
    description = fields.get("description")
    usable = (isinstance(description, str) and description.strip()) or is_packaged(entry)
    if not usable:
        faults.append(("no-description", "description", _why_no_description(fields)))
    for code, key, message in faults:
        problems.append(Problem(code, frontmatter.line_of(key, header, first_line) or 1, message))
    return ParsedManifest(name, fields if usable else None, tuple(problems))


def diagnostics(entry: SkillEntry, reading: ParsedManifest) -> list[Diagnostic]:
    name, _, problems = reading
    return [
        report(code, message, path=entry.manifest_location, line=line, skill=name) for code, line, message in problems
    ]


def read_text(entry: SkillEntry) -> str:
    data = read_bytes(entry, entry.manifest, limits.SKILL_FILE_BYTES + 1)
    if len(data) > limits.SKILL_FILE_BYTES:
        raise _too_large(entry.manifest, limits.SKILL_FILE_BYTES)
    return frontmatter.decode(data)


def read_bytes(entry: SkillEntry, path: str, limit: int) -> bytes:
    """Whatever a source raises becomes a refusal of this one file."""
    if entry.size > limits.SKILL_FILE_BYTES and path == entry.manifest:
        raise _too_large(path, limits.SKILL_FILE_BYTES)
    try:
        data = entry.read(path, limit)
        if len(data) > limits.RESOURCE_BYTES:
            raise OverflowError
    except OverflowError:
        raise _too_large(path, limits.SKILL_FILE_BYTES if path == entry.manifest else limits.RESOURCE_BYTES) from None
    except Exception as error:
        raise Refusal("unreadable", None, f"Cannot read {quoted(path)}: {cause(error)}.") from error
    return data


def cause(error: Exception) -> str:
    """Why a read failed, without the absolute path that an OSError would add."""
    return (error.strerror or str(error)) if isinstance(error, OSError) else describe(error)


def _too_large(path: str, limit: int) -> Refusal:
    return Refusal("too-large", None, f"{quoted(path)} is over the limit of {limit:,} bytes.")


def _split_head(entry: SkillEntry) -> tuple[str, int, int]:
    data = read_bytes(entry, entry.manifest, _HEAD_BYTES)
    if len(data) < _HEAD_BYTES:
        return frontmatter.split(frontmatter.decode(data))
    if len(data) == _HEAD_BYTES:
        text = frontmatter.decode(data, whole=False)
        try:
            parts = frontmatter.split(text)
        except Refusal as refusal:
            if refusal.args[0] == "no-frontmatter" and text[:-64].strip():
                raise  # more of the file would not help
        else:
            if parts[2] < len(text):  # a fence at the very end may be the start of a longer line
                return parts
    return frontmatter.split(read_text(entry))


def _package_fields(text: str) -> dict[str, Any]:
    try:
        fields = json.loads(text, parse_int=str, parse_float=str)
        json.dumps(fields, ensure_ascii=False).encode()  # a lone surrogate could not be sent to any provider
    except (ValueError, RecursionError) as error:
        raise Refusal("bad-manifest", getattr(error, "lineno", 1), f"The file is not valid JSON: {error}.") from None
    if not isinstance(fields, dict):
        raise Refusal("bad-manifest", 1, "The file does not hold a JSON object.")
    for key in ("name", "main"):
        if not fields.get(key):
            raise Refusal("bad-manifest", 1, f"The key {key!r} is missing.")
    for key in ("name", "main", "description", "instructions"):
        if not isinstance(fields.get(key) or "", str):
            raise Refusal("bad-manifest", 1, f"The value of {key!r} is not text.")
    if not fields["main"].endswith(".py"):
        raise Refusal("bad-manifest", 1, f"main must be a Python file, not {quoted(fields['main'])}.")
    return fields


def _name(typed: object, entry: SkillEntry, faults: list[_Fault]) -> str:
    name = typed.strip() if isinstance(typed, str) else ""
    if name and name.isprintable() and len(name) <= limits.NAME_CHARS and not _UNSAFE_NAME.search(name):
        return name
    fallback = _folder_as_name(entry)
    if name:
        faults.append(
            ("unsafe-name", "name", f"The name {quoted(name)} is not safe to show; using {quoted(fallback)}.")
        )
    else:
        faults.append(("no-name", "name", f"The skill has no name; using {quoted(fallback)}."))
    return fallback


def _read_booleans(fields: dict[str, Any], faults: list[_Fault]) -> None:
    for key, unclear in _WHEN_UNCLEAR.items():
        if fields.get(key):
            meaning = _BOOLEANS.get(str(fields[key]).strip().lower())
            if meaning is None:
                faults.append(
                    ("not-boolean", key, f"{key} is neither true nor false; taken as {str(unclear).lower()}.")
                )
            fields[key] = unclear if meaning is None else meaning


def _folder_as_name(entry: SkillEntry) -> str:
    return _UNSAFE_NAME.sub("-", one_line(entry.folder_name))[: limits.NAME_CHARS] or "skill"


def _why_no_description(fields: dict[str, Any]) -> str:
    if "description" in fields:
        return "The description is empty."
    if isinstance(metadata := fields.get("metadata"), dict) and "description" in metadata:
        return "The description stands under metadata, not at the top level."
    near = [key for key in fields if key.lower().startswith("desc")]
    return "The skill has no description." + (f" The key {quoted(near[0])} must be spelt description." if near else "")
