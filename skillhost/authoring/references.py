"""Skills that link to, or require, a skill that is gone."""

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
_PATH_IN_CODE = re.compile(r"`(\.\./[\w./-]{1,300}/SKILL\.md)`")


class _Reference(NamedTuple):
    """One skill's naming of another."""

    verb: str
    name: str
    path: str
    """Where the other skill's SKILL.md would be, from this one's folder."""
    line: int | None


def missing_skills(skills: Iterable[Skill], known_names: Iterable[str]) -> Iterator[Diagnostic]:
    """A skill that is not among the known ones is not missing if it lies where it is said to, or beside this one."""
    known = {name_key(name) for name in known_names}
    for skill in skills:
        if skill.path is None and len(known) <= 2:
            continue  # a lone upload, known by its name and its folder's, says nothing of the library that it will join
        seen = set()
        for reference in _references(skill):
            key = name_key(reference.name)
            if key in known or key in seen or (skill.path and _exists(skill.path / reference.path)):
                continue
            seen.add(key)
            message = f"It {reference.verb} the skill {quoted(reference.name)}, which is not here."
            yield report("missing-skill", message, path=skill.location, line=reference.line, skill=skill.name)


def _references(skill: Skill) -> Iterator[_Reference]:
    for required in skill.requires.skills:
        *_, name = re.split("[:/]", required)  # without its plugin or repository
        line = skill.line_of("requires") or skill.line_of("metadata")
        yield _Reference("requires", name, f"../{name}/SKILL.md", line)
    if skill.entry.fetched_on_demand:
        return
    try:
        body = skill.body
        if "../" not in body and "..\\" not in body:
            return
        paths: list[tuple[str, int | None]] = [(link.path, link.line) for link in skill.links()]
    except SkillError:
        return  # it has its own diagnostic
    paths += [(posixpath.normpath(path), None) for path in _PATH_IN_CODE.findall(body)]
    for path, line in paths:
        if other := _OTHER_SKILL.fullmatch(path):
            yield _Reference("links to", other["name"], path, line)


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except (OSError, ValueError):
        return False
