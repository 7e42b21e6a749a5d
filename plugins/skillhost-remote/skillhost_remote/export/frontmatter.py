"""Bringing a skill's frontmatter within the rules of those who will read it. A file that meets them is not touched."""

import json
import re
import textwrap
import unicodedata
from collections.abc import Mapping
from typing import Any

import yaml

from skillhost import MemoryEntry, Skill
from skillhost_remote.export.package import MANIFEST, CannotExportError, Package, listed

_NAME_CHARS = 64
_DESCRIPTION_CHARS = 1024
_COMPATIBILITY_CHARS = 500
_SPECIFICATION_KEYS = ("name", "description", "license", "compatibility", "metadata", "allowed-tools")
_RESERVED_WORDS = ("anthropic", "claude")
_HEADER = re.compile(r"---\r?\n(.*?)\r?\n---(?:\r?\n|$)", re.DOTALL)
_GUILLEMETS = str.maketrans("<>", "\u2039\u203a")


def portable_name(name: str) -> str:
    """The name in lower-case ASCII letters, digits and hyphens, which is all that hosts and installers take."""
    unaccented = "".join(char for char in unicodedata.normalize("NFKD", name) if not unicodedata.combining(char))
    if not all(char.isascii() for char in unaccented if char.isalpha()):
        raise CannotExportError("Its name has letters beyond a to z, which others refuse. Rename it.")
    portable = "-".join(re.findall(r"[a-z0-9]+", unaccented.lower()))[:_NAME_CHARS].rstrip("-")
    if not portable:
        raise CannotExportError("Its name has no letter or digit. Rename it.")
    return portable


def for_agents(package: Package, skill: Skill) -> None:
    """Valid YAML with a valid name and description. Vendors' keys stay."""
    written = _as_others_read_it(package)
    package.description = _cut(package, "description", package.description, _DESCRIPTION_CHARS)
    fields = written or _with_booleans(dict(skill.frontmatter))
    _write(package, skill, written, fields | {"name": package.name, "description": package.description})


def for_hosted_apis(package: Package, skill: Skill) -> None:
    """Only the specification's six keys, each of its type, and nothing that looks like an XML tag."""
    if reserved := [word for word in _RESERVED_WORDS if word in package.name]:
        raise CannotExportError(f"Anthropic's API refuses a name with {reserved[0]!r} in it. Rename it.")
    vendors = {key: value for key, value in skill.frontmatter.items() if key not in _SPECIFICATION_KEYS}
    description = package.description
    when_to_use = vendors.get("when_to_use")
    if isinstance(when_to_use, str) and when_to_use.strip() not in description:
        description = f"{description} {when_to_use.strip()}"
        package.remarks.append("Added when_to_use to the description.")
    if "<" in description or ">" in description:
        description = description.translate(_GUILLEMETS)
        package.remarks.append("Replaced the angle brackets in the description, which may hold no XML tag.")
    package.description = _cut(package, "description", description, _DESCRIPTION_CHARS)
    if vendors:
        package.remarks.append(f"Moved under metadata, where they have no effect: {listed(list(vendors))}.")
    if not skill.model_invocable:
        package.remarks.append("It was for the user alone to invoke, but a hosted model can load it.")
    written = _as_others_read_it(package)
    fields = {
        "name": package.name,
        "description": package.description,
        "license": skill.license,
        "compatibility": _cut(package, "compatibility", skill.compatibility or "", _COMPATIBILITY_CHARS),
        "metadata": {key: _as_text(value) for key, value in _metadata(skill, vendors).items()},
        "allowed-tools": " ".join(skill.allowed_tools),
    }
    _write(package, skill, written, {key: value for key, value in fields.items() if value})


def _metadata(skill: Skill, vendors: Mapping[str, Any]) -> dict[str, Any]:
    given = skill.frontmatter.get("metadata") or {}
    metadata = dict(given) if isinstance(given, Mapping) else {"metadata": given}
    for key, value in vendors.items():
        while key in metadata:
            key = f"frontmatter-{key}"
        metadata[key] = value
    return metadata


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _cut(package: Package, key: str, text: str, most: int) -> str:
    # JavaScript installers count in UTF-16 units.
    excess = len(text.encode("utf-16-le", "surrogatepass")) // 2 - len(text)
    if len(text) + excess <= most:
        return text
    package.remarks.append(f"Cut the {key} from {len(text):,} characters to at most {most:,}.")
    return textwrap.wrap(text, max(most - excess, most // 2) - 1)[0] + "\u2026"


def _as_others_read_it(package: Package) -> dict[str, Any] | None:
    """None if a reader without our tolerance would fail on the frontmatter."""
    try:
        header = _HEADER.match(package.files[MANIFEST].decode())
        fields = yaml.safe_load(header[1]) if header else None
    except (ValueError, yaml.YAMLError, RecursionError):
        return None
    if not isinstance(fields, dict):
        return None
    return {key: value.strip() if isinstance(value, str) else value for key, value in fields.items()}


def _with_booleans(value: Any) -> Any:
    """The core keeps scalars as text, and a vendor would not take the text "true" for true."""
    if isinstance(value, dict):
        return {key: _with_booleans(item) for key, item in value.items()}
    return {"true": True, "false": False}.get(value, value) if isinstance(value, str) else value


def _write(package: Package, skill: Skill, written: dict[str, Any] | None, fields: dict[str, Any]) -> None:
    if fields == written:
        return
    # Not the skill's own body, since paths to shared files have been rewritten in this one.
    body = Skill(skill.name, fields, MemoryEntry(skill.name, {MANIFEST: package.files[MANIFEST]})).body
    header = yaml.safe_dump(fields, sort_keys=False, allow_unicode=True, width=10 * _DESCRIPTION_CHARS)
    package.files[MANIFEST] = f"---\n{header}---\n{body}".encode()
    package.remarks.append("Wrote the frontmatter anew, as plain YAML.")
