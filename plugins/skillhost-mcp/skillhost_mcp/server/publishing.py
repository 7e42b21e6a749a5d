"""One skill as the Skills extension shows it: frontmatter, and a digest for each file that may go out."""

import hashlib
import json
import logging
from typing import Any
from urllib.parse import quote

import attrs
from mcp.extensions.skills.catalog import SkillCatalog, SkillDefinition

from skillhost import Resolver, Skill
from skillhost_mcp.client.entry import MANIFEST, RemoteEntry, read_whole
from skillhost_mcp.server.privacy import is_code, is_private

logger = logging.getLogger("skillhost.mcp")


@attrs.frozen(kw_only=True)
class Publication:
    """One version of a skill as it is served, with the files that a client may read."""

    skill: Skill
    entry: dict[str, Any]
    """As it goes on the wire."""
    sizes: dict[str, int]
    """By path."""
    manifest: bytes | None
    """A SKILL.md that stands in for the skill's own."""
    stamp: object
    trusted: bool | None
    """None when the skill has no code."""

    def holds_for(self, skill: Skill, resolver: Resolver) -> bool:
        unchanged = skill is self.skill and self.stamp is not None and skill.entry.stamp() == self.stamp
        return unchanged and (self.trusted is None or self.trusted == resolver.is_trusted(skill))

    def read(self, path: str) -> bytes:
        if path == MANIFEST:
            return self.manifest or read_whole(self.skill.entry, self.skill.entry.manifest)
        return read_whole(self.skill.entry, path)


def uri_of(name: str, path: str = MANIFEST) -> str:
    return f"skill://{name}/" + quote(path, safe="/!$&'()*+,;=:@")


def publish(name: str, skill: Skill, resolver: Resolver) -> Publication:
    stamp = skill.entry.stamp()  # first, so that an edit during the reading shows as a change
    paths = [path for path in skill.files() if path != MANIFEST and not is_private(path)]
    trusted = resolver.is_trusted(skill) if any(map(is_code, paths)) else None
    if not trusted:
        paths = [path for path in paths if not is_code(path)]
    if isinstance(skill.entry, RemoteEntry):  # it has digests already, and listing it must fetch nothing
        frontmatter = dict(skill.entry.frontmatter)
        manifest = None
        files = {path: (file.digest, file.size) for path in (MANIFEST, *paths) for file in [skill.entry.listed[path]]}
    else:
        frontmatter, data, rewritten = _manifest(name, skill)
        manifest = data if rewritten else None
        files = {MANIFEST: _measure(data), **_measure_files(skill, paths)}
    resources = [{"uri": uri_of(name, path), "digest": digest, "size": size} for path, (digest, size) in files.items()]
    return Publication(
        skill=skill,
        entry={"uri": uri_of(name), "frontmatter": frontmatter, "resources": resources},
        sizes={path: size for path, (_, size) in files.items()},
        manifest=manifest,
        stamp=stamp,
        trusted=trusted,
    )


def _measure(data: bytes) -> tuple[str, int]:
    return f"sha256:{hashlib.sha256(data).hexdigest()}", len(data)


def _measure_files(skill: Skill, paths: list[str]) -> dict[str, tuple[str, int]]:
    files = {}
    for path in paths:
        try:
            path.encode()  # a name in another encoding has no URI
            files[path] = _measure(read_whole(skill.entry, path))
        except (OSError, OverflowError, UnicodeError) as error:
            logger.warning("The file %r of the skill %r is not served: %r", path, skill.name, error)
    return files


def _manifest(name: str, skill: Skill) -> tuple[dict[str, Any], bytes, bool]:
    """The frontmatter as a client will parse it, the SKILL.md, and whether that had to be rewritten.

    Clients are strict where skillhost forgives, so what they would refuse goes out with clean frontmatter.
    """
    path = f"{name}/{MANIFEST}"
    data = read_whole(skill.entry, skill.entry.manifest)
    try:
        return SkillCatalog({path: data}).skills[uri_of(name)].frontmatter, data, False
    except ValueError:
        catalog = SkillCatalog(_clean_definition(name, skill))
        return catalog.skills[uri_of(name)].frontmatter, str(catalog.files[path]).encode(), True


def _clean_definition(name: str, skill: Skill) -> SkillDefinition:
    specified = {
        "license": skill.license,
        "compatibility": (skill.compatibility or "")[:500],
        "allowed-tools": " ".join(skill.allowed_tools),
        "metadata": {key: v if isinstance(v, str) else json.dumps(v) for key, v in skill.metadata.items()},
    }
    replaced = {"name", "description", *specified, *(("main", "instructions") if skill.packaged else ())}
    others = {key: value for key, value in skill.frontmatter.items() if key not in replaced}
    return SkillDefinition(
        name=name,
        description=skill.description[:1024] or skill.name,
        instructions=skill.body,
        frontmatter={key: value for key, value in specified.items() if value} | others,
    )
