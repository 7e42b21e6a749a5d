"""The repairs that cannot change what a skill means."""

import json
import re
from pathlib import Path

from skillhost._util import limits
from skillhost._util.storage import write_atomically
from skillhost.skills import frontmatter, manifest
from skillhost.skills.entries import SkillEntry
from skillhost.skills.frontmatter import Refusal, keys
from skillhost.skills.frontmatter.recovery import Rewrites

_JSON_TOKEN = re.compile(r'(?P<string>"(?:[^"\\]|\\.)*")(?P<colon>\s*:)?|[{}]')


def fix(entry: SkillEntry) -> bool:
    """Repair the entry's SKILL.md or skill.json on disk, and return whether that changed it."""
    parsed = manifest.read(entry, whole=True)
    if parsed.fields is None or entry.folder is None:
        return False
    data = manifest.read_bytes(entry, entry.manifest, limits.SKILL_FILE_BYTES)
    fixed = repaired_package(data) if entry.packaged else repaired(data, parsed.name)
    if fixed != data:
        write_atomically(Path(entry.manifest_location), fixed)
    return fixed != data


def repaired_package(data: bytes) -> bytes:
    """A skill.json with its known top-level keys in their standard form. Every other byte stays."""
    renames = keys.renamable(json.loads(frontmatter.decode(data), parse_int=str), keys.PACKAGE_KEYS)
    if not renames:
        return data
    depth = 0

    def renamed(token: re.Match[str]) -> str:
        nonlocal depth
        depth += {"{": 1, "}": -1}.get(token[0], 0)
        if depth == 1 and token["colon"] and (standard := renames.get(json.loads(token["string"], strict=False))):
            return json.dumps(standard) + token["colon"]
        return token[0]

    return _JSON_TOKEN.sub(renamed, data.decode()).encode()


def repaired(data: bytes, name: str) -> bytes:
    """A SKILL.md with its broken values quoted, its keys in their standard form, and a name if it had none.

    Every other line keeps its bytes.
    """
    block = frontmatter.split(frontmatter.decode(data))
    rewrites: Rewrites = []
    fields = frontmatter.parse(block.header, block.first_line, [], rewrites)
    lines = data.splitlines(keepends=True)
    opening = block.first_line - 2
    ending = lines[opening][len(lines[opening].rstrip(b"\r\n")) :]
    margin = min(re.findall(r"(?m)^ *(?=[^\s#])", block.header), default="")

    def encoded(texts: list[str]) -> list[bytes]:
        return [(text and margin + text).encode() + ending for text in texts]

    for field, mended in sorted(rewrites, key=lambda rewrite: rewrite.field.start, reverse=True):
        start = opening + 1 + field.start
        lines[start : start + len(field.lines)] = encoded(mended)
    if "name" not in fields:
        fields["name"] = name
        plain = re.fullmatch(r"(?!(true|false|yes|no|on|off|null)$)[a-z][a-z\d-]*", name)
        lines[opening + 1 : opening + 1] = encoded([f"name: {name if plain else json.dumps(name, ensure_ascii=False)}"])
    fixed = b"".join(lines)
    return fixed if _parses_as(fixed, fields) else data


def _parses_as(data: bytes, fields: dict[str, object]) -> bool:
    """Whether the file reads as these fields, with nothing left that a second run would rewrite."""
    rewrites: Rewrites = []
    try:
        block = frontmatter.split(frontmatter.decode(data))
        same = frontmatter.parse(block.header, block.first_line, [], rewrites) == fields
    except Refusal:
        return False
    return same and not rewrites and len(data) <= limits.SKILL_FILE_BYTES
