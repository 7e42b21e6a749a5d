"""One skill as the Skills extension shows it: frontmatter, and a digest for each file that may go out."""

import hashlib
import json
import logging
from typing import Any
from urllib.parse import quote

import attrs
from mcp.extensions.skills.catalog import SkillCatalog, SkillDefinition

from skillhost import MemoryEntry, Resolver, Skill
from skillhost_mcp.client.entry import MANIFEST, RemoteEntry, read_whole
from skillhost_mcp.server.served_files import ServedFiles

logger = logging.getLogger("skillhost.mcp")

# What the extension has every client accept.
_PORTABLE_FILES = 512
_PORTABLE_BYTES = 16 * 1024 * 1024


@attrs.frozen(kw_only=True)
class Publication:
    """One version of a skill as it is served, with the files that a client may read."""

    skill: Skill
    entry: dict[str, Any]
    """The skill's entry in `skills/list`."""
    sizes: dict[str, int]
    """The size of each served file, by its path."""
    manifest: bytes | None
    """A rewritten SKILL.md to serve in place of the skill's own."""
    stamp: object
    files: ServedFiles
    library: object
    """Identifies the skills that were served with it. They decide which of their files it may share."""

    def is_current(self, skill: Skill, library: object) -> bool:
        """Whether nothing has changed that would change what is served."""
        if not (skill is self.skill and self.stamp is not None and skill.entry.stamp() == self.stamp):
            return False
        if library is not self.library and self.files.has_shared:
            return False
        return self.files.shared_are_unchanged() and self.files.privacy.trust_is_unchanged()

    def read(self, path: str) -> bytes:
        if path == MANIFEST:
            return self.manifest or self.files.read(self.skill.entry.manifest)
        return self.files.read(path)

    @property
    def is_over_portable_size(self) -> bool:
        return len(self.sizes) > _PORTABLE_FILES or sum(self.sizes.values()) > _PORTABLE_BYTES


def uri_of(address: str, path: str = MANIFEST) -> str:
    """The URI of a skill's file. `address` is the skill's name, perhaps after a prefix and a slash."""
    return f"skill://{address}/" + quote(path, safe="/!$&'()*+,;=:@")


def publish(address: str, skill: Skill, resolver: Resolver, library: object) -> Publication:
    stamp = skill.entry.stamp()  # first, so that an edit during the reading shows as a change
    served = ServedFiles(skill, resolver)
    paths = [path for path in served.paths if path != MANIFEST]
    if isinstance(skill.entry, RemoteEntry):  # it has digests already, and listing it must fetch nothing
        frontmatter = dict(skill.entry.frontmatter)
        manifest = None
        files = {path: (file.digest, file.size) for path in (MANIFEST, *paths) for file in [skill.entry.listed[path]]}
    else:
        _, _, name = address.rpartition("/")
        frontmatter, data, rewritten = _manifest(name, skill, served.read(skill.entry.manifest))
        manifest = data if rewritten else None
        files = {MANIFEST: _measure(data), **_measure_files(skill, served, paths)}
    resources = [
        {"uri": uri_of(address, path), "digest": digest, "size": size} for path, (digest, size) in files.items()
    ]
    return Publication(
        skill=skill,
        entry={"uri": uri_of(address), "frontmatter": frontmatter, "resources": resources},
        sizes={path: size for path, (_, size) in files.items()},
        manifest=manifest,
        stamp=stamp,
        files=served,
        library=library,
    )


def _measure(data: bytes) -> tuple[str, int]:
    return f"sha256:{hashlib.sha256(data).hexdigest()}", len(data)


def _measure_files(skill: Skill, served: ServedFiles, paths: list[str]) -> dict[str, tuple[str, int]]:
    files = {}
    for path in paths:
        try:
            path.encode()  # a name in another encoding has no URI
            files[path] = _measure(served.read(path))
        except (OSError, OverflowError, UnicodeError) as error:
            logger.warning("The file %r of the skill %r is not served: %r", path, skill.name, error)
    return files


def _manifest(name: str, skill: Skill, data: bytes) -> tuple[dict[str, Any], bytes, bool]:
    """The frontmatter as a client will parse it, the SKILL.md, and whether that had to be rewritten.

    Clients are stricter than skillhost, so a SKILL.md that they would refuse is served with clean frontmatter.
    """
    path = f"{name}/{MANIFEST}"
    try:
        return SkillCatalog({path: data}).skills[uri_of(name)].frontmatter, data, False
    except ValueError:
        catalog = SkillCatalog(_clean_definition(name, _with_manifest(skill, data)))
        return catalog.skills[uri_of(name)].frontmatter, str(catalog.files[path]).encode(), True


def _with_manifest(skill: Skill, data: bytes) -> Skill:
    """The skill with `data` as its SKILL.md, in which the paths of shared files may have been rewritten."""
    if skill.packaged or data == read_whole(skill.entry, skill.entry.manifest):
        return skill
    return Skill(skill.name, skill.frontmatter, MemoryEntry(skill.name, {MANIFEST: data}))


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
