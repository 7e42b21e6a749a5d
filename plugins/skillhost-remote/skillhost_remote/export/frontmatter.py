"""Making a skill's frontmatter meet the rules of whoever will read it. A file that meets them is not touched."""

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
    """Reduce a name to lower-case ASCII letters, digits and hyphens, which is all that hosts and installers accept."""
    unaccented = "".join(char for char in unicodedata.normalize("NFKD", name) if not unicodedata.combining(char))
    if not all(char.isascii() for char in unaccented if char.isalpha()):
        raise CannotExportError("Its name has letters beyond a to z, which others refuse. Rename it.")
    portable = "-".join(re.findall(r"[a-z0-9]+", unaccented.lower()))[:_NAME_CHARS].rstrip("-")
    if not portable:
        raise CannotExportError("Its name has no letter or digit. Rename it.")
    return portable


def for_agents(package: Package, skill: Skill) -> None:
    """Ensure valid YAML with a valid name and description. Vendors' keys stay."""
    original = _strict_yaml(package)
    package.description = _shorten(package, "description", package.description, _DESCRIPTION_CHARS)
    fields = original or _with_booleans(dict(skill.frontmatter))
    _write(package, skill, original, fields | {"name": package.name, "description": package.description})


def for_hosted_apis(package: Package, skill: Skill) -> None:
    """Keep only the specification's six keys, each with its proper type, and nothing that looks like an XML tag."""
    if reserved := [word for word in _RESERVED_WORDS if word in package.name]:
        raise CannotExportError(f"Anthropic's API refuses a name with {reserved[0]!r} in it. Rename it.")
    if not skill.model_invocable:
        raise CannotExportError(
            "Only a user may invoke it, but a hosted model can load any skill. Allow that, or use --exclude."
        )
    vendor_fields = {key: value for key, value in skill.frontmatter.items() if key not in _SPECIFICATION_KEYS}
    description = package.description
    when_to_use = vendor_fields.get("when_to_use")
    if isinstance(when_to_use, str) and when_to_use.strip() not in description:
        description = f"{description} {when_to_use.strip()}"
        package.remarks.append("Added when_to_use to the description.")
    if "<" in description or ">" in description:
        description = description.translate(_GUILLEMETS)
        package.remarks.append("Replaced the angle brackets in the description, which may hold no XML tag.")
    package.description = _shorten(package, "description", description, _DESCRIPTION_CHARS)
    if vendor_fields:
        package.remarks.append(f"Moved under metadata, where they have no effect: {listed(list(vendor_fields))}.")
    original = _strict_yaml(package)
    fields = {
        "name": package.name,
        "description": package.description,
        "license": skill.license,
        "compatibility": _shorten(package, "compatibility", skill.compatibility or "", _COMPATIBILITY_CHARS),
        "metadata": {key: _as_text(value) for key, value in _metadata(skill, vendor_fields).items()},
        "allowed-tools": " ".join(skill.allowed_tools),
    }
    _write(package, skill, original, {key: value for key, value in fields.items() if value})


def _metadata(skill: Skill, vendor_fields: Mapping[str, Any]) -> dict[str, Any]:
    given = skill.frontmatter.get("metadata") or {}
    metadata = dict(given) if isinstance(given, Mapping) else {"metadata": given}
    for key, value in vendor_fields.items():
        while key in metadata:
            key = f"frontmatter-{key}"
        metadata[key] = value
    return metadata


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _shorten(package: Package, key: str, text: str, limit: int) -> str:
    # JavaScript installers count in UTF-16 units.
    excess = len(text.encode("utf-16-le", "surrogatepass")) // 2 - len(text)
    if len(text) + excess <= limit:
        return text
    package.remarks.append(f"Cut the {key} from {len(text):,} characters to at most {limit:,}.")
    return textwrap.wrap(text, max(limit - excess, limit // 2) - 1)[0] + "\u2026"


def _strict_yaml(package: Package) -> dict[str, Any] | None:
    """Parse the frontmatter as a strict YAML reader would. Returns None if that fails."""
    try:
        header = _HEADER.match(package.files[MANIFEST].decode())
        fields = yaml.safe_load(header[1]) if header else None
    except (ValueError, yaml.YAMLError, RecursionError):
        return None
    if not isinstance(fields, dict):
        return None
    return {key: value.strip() if isinstance(value, str) else value for key, value in fields.items()}


def _with_booleans(value: Any) -> Any:
    """Turn "true" and "false" into booleans. skillhost keeps every scalar as text, which other agents do not expect."""
    if isinstance(value, dict):
        return {key: _with_booleans(item) for key, item in value.items()}
    return {"true": True, "false": False}.get(value, value) if isinstance(value, str) else value


def _write(package: Package, skill: Skill, original: dict[str, Any] | None, fields: dict[str, Any]) -> None:
    """Replace the package's frontmatter with `fields`, unless the `original` ones are the same."""
    if fields == original:
        return
    # Not the skill's own body, since paths to shared files have been rewritten in this one.
    body = Skill(skill.name, fields, MemoryEntry(skill.name, {MANIFEST: package.files[MANIFEST]})).body
    header = yaml.safe_dump(fields, sort_keys=False, allow_unicode=True, width=10 * _DESCRIPTION_CHARS)
    package.files[MANIFEST] = f"---\n{header}---\n{body}".encode()
    package.remarks.append("Wrote the frontmatter anew, as plain YAML.")
