"""Skills that link to, or require, a skill that does not exist."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from skillhost._util.text import name_key, quoted
from skillhost.diagnostics.diagnostic import Diagnostic, report
from skillhost.errors import SkillError
from skillhost.skills.skill import Skill

_OTHER_SKILL = re.compile(r"\.\./(?:[^/]+/)*(?P<name>\w[\w.-]*)/(?:SKILL\.md)", re.IGNORECASE)
_MAY_NAME_A_SKILL = re.compile(r"\.\.[/\\].{0,300}?(?i:SKILL\.md)")
_PATH_IN_CODE = re.compile(r"`(\.\./[\w./-]{1,300}/SKILL\.md)`")


class Reference(NamedTuple):
    """A place where one skill requires or links to another."""

    verb: str
    """Either "requires" or "links to", for the message."""
    name: str
    path: str
    """Where the other skill's SKILL.md would be, from this one's folder."""
    line: int | None


def missing_skills(skills: Iterable[tuple[Skill, list[Reference]]], known_names: Iterable[str]) -> Iterator[Diagnostic]:
    """A diagnostic for each reference to a skill that has none of the known names and is not on disk at its path."""
    known = {name_key(name) for name in known_names}
    for skill, references in skills:
        if skill.path is None and len(known) <= 2:
            continue  # a single upload, whose name and folder are all we know, may join any library
        seen = set()
        for reference in references:
            key = name_key(reference.name)
            if key in known or key in seen or (skill.path and _exists(skill.path / reference.path)):
                continue
            seen.add(key)
            message = f"It {reference.verb} the skill {quoted(reference.name)}, which is not here."
            yield report("missing-skill", message, path=skill.location, line=reference.line, skill=skill.name)


def references_of(skill: Skill) -> Iterator[Reference]:
    """The other skills that a skill requires or links to."""
    for required in skill.requires.skills:
        *_, name = re.split("[:/]", required)  # without its plugin or repository
        line = skill.line_of("requires") or skill.line_of("metadata")
        yield Reference("requires", name, f"../{name}/SKILL.md", line)
    if skill.entry.fetched_on_demand:
        return
    try:
        body = skill.body
        if not _MAY_NAME_A_SKILL.search(body):  # spares most skills the Markdown parser
            return
        paths: list[tuple[str, int | None]] = [(link.path, link.line) for link in skill.links()]
    except SkillError:
        return  # it has its own diagnostic
    paths += [(posixpath.normpath(path), None) for path in _PATH_IN_CODE.findall(body)]
    for path, line in paths:
        if other := _OTHER_SKILL.fullmatch(path):
            yield Reference("links to", other["name"], path, line)


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except (OSError, ValueError):
        return False
