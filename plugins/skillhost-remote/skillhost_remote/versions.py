"""The records of a source's skills, as the cache and the lock file store them."""

import collections
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import attrs

LOCK_FORMAT = 2
"""The format of the lock files that this release writes."""

COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
DIGEST = re.compile(r"sha256:[0-9a-f]{64}")


class SkillVersion(NamedTuple):
    """One version of one remote skill."""

    name: str
    path: str
    """The skill's folder within the source. It is empty if the whole source is the skill."""
    digest: str
    commit: str = ""
    url: str = ""
    """For a site, where this version was downloaded from."""
    manifest: str = "SKILL.md"
    namespace: str = ""
    problem: str = ""
    """Why the skill does not load. Such a skill is listed, so that the resolver reports it, but is never locked."""
    collection: str = ""
    """The folder within the source where the skill's shared files may lie."""
    plugin: bool = False
    """Whether that folder is the root of an agent plugin."""
    lock_format: int = 1
    """The lock format whose rules it was fetched by. In format 1, a skill has only its own folder."""

    @property
    def qualified_name(self) -> str:
        return f"{self.namespace}:{self.name}" if self.namespace else self.name

    @property
    def names(self) -> tuple[str, ...]:
        """Every name by which `skill=` or `exclude=` can select the skill."""
        _, _, folder_name = self.path.rpartition("/")
        qualified = (self.qualified_name, f"{self.namespace}:*") if self.namespace else ()
        return self.name, folder_name or self.name, *qualified

    @property
    def path_in_collection(self) -> str:
        return self.path.removeprefix(self.collection).lstrip("/")


class Omission(NamedTuple):
    """A file, link or skill that a fetch left out."""

    path: str
    message: str
    is_error: bool = False
    """Whether a skill could not be fetched."""


@attrs.frozen
class Listing:
    """The result of one fetch: the versions of a source's skills, and what was left out."""

    versions: list[SkillVersion] = attrs.field(factory=list)
    omissions: list[Omission] = attrs.field(factory=list)
    backend_state: dict[str, Any] = attrs.field(factory=dict)
    """JSON data, such as an ETag, by which the backend tells on the next fetch what has changed."""
    unselected_names: list[str] = attrs.field(factory=list)
    """The names of the source's other skills, which are suggested for a mistyped `skill=`."""


def shortest_names(versions: Sequence[SkillVersion]) -> dict[SkillVersion, str]:
    """Give each skill its name, or its qualified name if another of these skills has the same name."""
    counts = collections.Counter(version.name for version in versions)
    return {version: version.qualified_name if counts[version.name] > 1 else version.name for version in versions}


def did_you_mean(name: str, names: Iterable[str]) -> str:
    """Return a sentence that suggests similar names, with a space before it, or nothing if there are none."""
    import difflib

    names = sorted(set(names))
    similar = [*difflib.get_close_matches(name, names), *(other for other in names if name.lower() in other.lower())]
    return f" Did you mean {' or '.join(map(repr, list(dict.fromkeys(similar))[:3]))}?" if similar else ""


def successors(before: Iterable[SkillVersion], after: Sequence[SkillVersion]) -> dict[SkillVersion, SkillVersion]:
    """Map each version in `before` to the same skill's version in `after`, if it has one.

    Skills of one name are paired by plugin, then by folder, then by name alone. So a skill is still recognised after
    it has moved to another folder or into a plugin.
    """
    pairs: dict[SkillVersion, SkillVersion] = {}
    unpaired = list(before)
    for field in ("namespace", "path", "name"):
        taken = set(pairs.values())
        candidates = {(new.name, getattr(new, field)): new for new in after if new not in taken}
        for old in unpaired:
            if new := candidates.pop((old.name, getattr(old, field)), None):
                pairs[old] = new
        unpaired = [old for old in unpaired if old not in pairs]
    return pairs
