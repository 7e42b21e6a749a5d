"""Reading a skill's *manifest*, which is its SKILL.md or skill.json, into a name, fields and problems."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from skillhost._util import limits
from skillhost._util.text import one_line, quoted
from skillhost.diagnostics.diagnostic import Diagnostic, describe, report
from skillhost.skills import frontmatter
from skillhost.skills.entries import SkillEntry
from skillhost.skills.frontmatter import Block, Problem, Refusal, keys
from skillhost.skills.frontmatter.keys import KeyProblem


class ParsedManifest(NamedTuple):
    """What a SKILL.md or skill.json says of its skill."""

    name: str
    """The skill's own name, or its folder's if it has no usable one."""
    fields: dict[str, Any] | None
    """The frontmatter, or None if the file is too broken to make a skill."""
    problems: tuple[Problem, ...]


class _Decoded(NamedTuple):
    """Fields that need no YAML parser: those of a skill.json, or those that a source supplied."""

    fields: dict[str, Any]
    problems: list[KeyProblem]


_Fetched = Block | _Decoded | Problem
"""A manifest after the I/O and before the parser, or the problem that stopped it."""

_NO_BLOCK = Block(header="", first_line=1, body_start=0)
_HEAD_BYTES = 4096
_BATCH = 128
_UNSAFE_NAME = re.compile(r"""[<>"\\]|^[/~]|^[A-Za-z]:/|(^|/)\.\.?(/|$)""")


def read(entry: SkillEntry, *, whole: bool = False) -> ParsedManifest:
    """Read a manifest, returning its problems instead of raising them. Without `whole`, only its start is read."""
    frontmatter.require_libyaml()
    return _interpret(entry, _fetch(entry, whole))


def parse(entry: SkillEntry, text: str) -> ParsedManifest:
    """As `read`, from the manifest's text."""
    frontmatter.require_libyaml()
    try:
        return _interpret(entry, _decode_package(text) if entry.packaged else frontmatter.split(text))
    except Exception as error:
        return _refused(entry, _as_problem(error))


def read_all(entries: Sequence[SkillEntry]) -> Iterator[ParsedManifest]:
    """As `read`, in batches, which is an eighth faster than taking turns between the kernel and the parser."""
    for start in range(0, len(entries), _BATCH):
        frontmatter.require_libyaml()
        batch = entries[start : start + _BATCH]
        fetched = [_fetch(entry, whole=False) for entry in batch]
        yield from map(_interpret, batch, fetched)


def _fetch(entry: SkillEntry, whole: bool) -> _Fetched:
    try:
        if entry.fetched_on_demand:
            return _standardized(dict(entry.frontmatter or {}), keys.KNOWN_KEYS)
        if entry.packaged:
            return _decode_package(read_text(entry))
        return frontmatter.split(read_text(entry)) if whole else _split_head(entry)
    except Exception as error:
        return _as_problem(error)


def _standardized(fields: dict[str, Any], known: frozenset[str]) -> _Decoded:
    problems: list[KeyProblem] = []
    return _Decoded(keys.standardized(fields, problems, known), problems)


def _as_problem(error: Exception) -> Problem:
    """Any exception as a problem of this one skill, so that even a bug does not stop the scan of the others."""
    if isinstance(error, Refusal):
        return error.problem
    return Problem("unreadable", None, f"Cannot read it: {describe(error)}.")


def _refused(entry: SkillEntry, problem: Problem) -> ParsedManifest:
    return ParsedManifest(_folder_as_name(entry), None, (problem,))


def _interpret(entry: SkillEntry, fetched: _Fetched) -> ParsedManifest:
    problems: list[Problem] = []
    key_problems: list[KeyProblem] = []
    if isinstance(fetched, Block):
        block = fetched
        try:
            fields = frontmatter.parse(block.header, block.first_line, problems)
        except Exception as error:
            return _refused(entry, _as_problem(error))
    elif isinstance(fetched, _Decoded):
        block = _NO_BLOCK
        fields = fetched.fields
        key_problems += fetched.problems
    else:
        return _refused(entry, fetched)

    name = _name(fields.get("name"), entry, key_problems)
    _read_switches(fields, key_problems)
    description = fields.get("description")
    usable = (isinstance(description, str) and description.strip()) or entry.packaged
    if not usable:
        key_problems.append(KeyProblem("no-description", "description", _why_no_description(fields)))
    if key_problems:
        problems += frontmatter.located(key_problems, block.header, block.first_line)
    return ParsedManifest(name, fields if usable else None, tuple(problems))


def diagnostics(entry: SkillEntry, parsed: ParsedManifest) -> list[Diagnostic]:
    return [
        report(problem.code, problem.message, path=entry.manifest_location, line=problem.line, skill=parsed.name)
        for problem in parsed.problems
    ]


def read_text(entry: SkillEntry) -> str:
    data = read_bytes(entry, entry.manifest, limits.SKILL_FILE_BYTES + 1)
    if len(data) > limits.SKILL_FILE_BYTES:
        raise _too_large(entry.manifest, limits.SKILL_FILE_BYTES)
    return frontmatter.decode(data)


def read_bytes(entry: SkillEntry, path: str, limit: int) -> bytes:
    """Read one of an entry's files. Whatever the source raises is turned into a `Refusal`."""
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


def _split_head(entry: SkillEntry) -> Block:
    data = read_bytes(entry, entry.manifest, _HEAD_BYTES)
    if len(data) < _HEAD_BYTES:
        return frontmatter.split(frontmatter.decode(data))
    if len(data) == _HEAD_BYTES:
        text = frontmatter.decode(data, whole=False)
        try:
            block = frontmatter.split(text)
        except Refusal as refusal:
            if refusal.problem.code == "no-frontmatter" and text[:-64].strip():
                raise  # more of the file would not help
        else:
            if block.body_start < len(text):  # a fence at the very end may be the start of a longer line
                return block
    return frontmatter.split(read_text(entry))


def _decode_package(text: str) -> _Decoded:
    try:
        fields = json.loads(text, parse_int=str, parse_float=str)
        json.dumps(fields, ensure_ascii=False).encode()  # a lone surrogate could not be sent to any provider
    except (ValueError, RecursionError) as error:
        from skillhost._util.syntax_hints import syntax_hint

        message = f"The file is not valid JSON: {error}.{syntax_hint(text, is_json=True)}"
        raise Refusal("bad-manifest", getattr(error, "lineno", 1), message) from None
    if not isinstance(fields, dict):
        raise Refusal("bad-manifest", 1, "The file does not hold a JSON object.")
    decoded = _standardized(fields, keys.PACKAGE_KEYS)
    _check_package(decoded.fields)
    return decoded


def _check_package(fields: dict[str, Any]) -> None:
    for key in ("name", "main"):
        if not fields.get(key):
            raise Refusal("bad-manifest", 1, f"The key {key!r} is missing.")
    for key in ("name", "main", "description", "instructions"):
        if not isinstance(fields.get(key) or "", str):
            raise Refusal("bad-manifest", 1, f"The value of {key!r} is not text.")
    if not fields["main"].endswith(".py"):
        raise Refusal("bad-manifest", 1, f"main must be a Python file, not {quoted(fields['main'])}.")


def _name(typed: object, entry: SkillEntry, problems: list[KeyProblem]) -> str:
    name = typed.strip() if isinstance(typed, str) else ""
    if len(name) <= limits.NAME_CHARS and _is_safe_to_show(name):
        return name
    fallback = _folder_as_name(entry)
    if name:
        message = f"The name {quoted(name)} is not safe to show; using {quoted(fallback)}."
        problems.append(KeyProblem("unsafe-name", "name", message))
    else:
        problems.append(KeyProblem("no-name", "name", f"The skill has no name; using {quoted(fallback)}."))
    return fallback


def _is_safe_to_show(name: str) -> bool:
    if name.replace("-", "").isalnum():  # as nearly all are, which spares a cold start the slower test
        return True
    return bool(name) and name.isprintable() and not _UNSAFE_NAME.search(name)


def _read_switches(fields: dict[str, Any], problems: list[KeyProblem]) -> None:
    """Turn the values of the invocation switches into booleans."""
    for key, hiding in keys.SWITCHES.items():
        if key in fields and keys.is_set(fields[key]):
            meaning = keys.as_boolean(fields[key])
            if meaning is None:
                meaning = hiding
                message = f"{key} is neither true nor false; taken as {str(hiding).lower()}."
                problems.append(KeyProblem("not-boolean", key, message))
            fields[key] = meaning


def _folder_as_name(entry: SkillEntry) -> str:
    return _UNSAFE_NAME.sub("-", one_line(entry.folder_name))[: limits.NAME_CHARS] or "skill"


def _why_no_description(fields: dict[str, Any]) -> str:
    if "description" in fields:
        return "The description is empty."
    metadata = fields.get("metadata")
    if isinstance(metadata, dict) and "description" in metadata:
        return "The description is under metadata, not at the top level."
    near = [key for key in fields if key.lower().startswith("desc")]
    return "The skill has no description." + (f" The key {quoted(near[0])} must be spelt description." if near else "")
