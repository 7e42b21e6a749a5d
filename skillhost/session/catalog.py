"""The list of skills in the system prompt, within a budget."""

import bisect
import re
import zlib
from collections.abc import Sequence
from typing import NamedTuple

import attrs

from skillhost._util.records import frozen
from skillhost._util.text import inert, quoted, shorten
from skillhost.skills.skill import Skill

_LONGEST_DESCRIPTION = 1536
_SHORTEST_DESCRIPTION = 80
_PLAIN_NAME = re.compile(r"[\w./-]+")


@frozen()
class Catalog:
    """The list of skills that the model gets in the system prompt, and how much was left out to make it fit."""

    text: str
    """The list as the model reads it."""
    listed: tuple[Skill, ...] = attrs.field(default=(), repr=False)
    """The skills that it lists."""
    shortened: int = 0
    """How many descriptions were shortened."""
    unlisted: int = 0
    """How many skills were left out. The model can still find them by searching."""

    @property
    def fits(self) -> bool:
        """Whether every skill is listed with its whole description."""
        return not (self.shortened or self.unlisted)


class _Row(NamedTuple):
    """One skill's line in the catalog, before its description is cut to fit."""

    label: str
    description: str
    skill: Skill


def line(skill: Skill, limit: int = _LONGEST_DESCRIPTION) -> str:
    """A skill's name and description as one line of a list. The description is cut to `limit` characters."""
    return _label(skill) + shorten(_description(skill), limit)


def signature(skill: Skill) -> int:
    """A checksum that changes when the skill's line does."""
    return zlib.crc32(_raw_description(skill).encode(errors="replace"))


def _label(skill: Skill) -> str:
    is_plain = _PLAIN_NAME.fullmatch(skill.name) and _PLAIN_NAME.fullmatch(skill.lookup_name.replace(":", "", 1))
    return f"- {skill.lookup_name if is_plain else quoted(skill.lookup_name)}: "


def _raw_description(skill: Skill) -> str:
    when = skill.frontmatter.get("when_to_use")
    text = f"{skill.description} {when}" if isinstance(when, str) else skill.description
    origin = f"(from {skill.source}) " if skill.remote else ""
    return origin + text[: 4 * _LONGEST_DESCRIPTION]


def _description(skill: Skill) -> str:
    return shorten(inert(_raw_description(skill)), _LONGEST_DESCRIPTION)


def render(skills: Sequence[Skill], budget: int, load_tool: str, search_tool: str) -> Catalog:
    """List as many skills as fit in `budget` characters, shortening their descriptions first and then dropping skills.

    `skills` come in order of precedence, and the last are dropped first. The time taken depends on the budget, and not
    on the size of the library.
    """
    if not skills:
        return Catalog("")
    header = (
        "Skills hold instructions and tools for particular tasks. When a task matches a skill below, call "
        f"{load_tool} with its name before you start, and follow what it says.\n<available_skills>\n"
    )
    footer = "</available_skills>"

    def ending(unlisted: int) -> str:
        cut = f"{unlisted} more skills are not listed" if unlisted else "Descriptions are shortened"
        return f"\n{cut}; {search_tool} finds the right one."

    room = budget - len(header) - len(footer)
    rows: list[_Row] = []
    smallest_size = 0
    for skill in skills:
        label = _label(skill)
        description = _description(skill)
        smallest_size += len(label) + min(len(description), _SHORTEST_DESCRIPTION) + 1
        if smallest_size > room:
            break
        rows.append(_Row(label, description, skill))

    def size(limit: int) -> int:
        return sum(len(label) + min(len(description), limit) + 1 for label, description, _ in rows)

    limit = _LONGEST_DESCRIPTION
    remark = ""
    if len(rows) < len(skills) or size(limit) > room:
        room -= max(len(ending(0)), len(ending(len(skills))))
        while rows and size(_SHORTEST_DESCRIPTION) > room:
            rows.pop()
        remark = ending(len(skills) - len(rows))
        if not rows:
            only = f"{len(skills)} skills are not listed; {search_tool} finds them and {load_tool} loads one."
            return Catalog(only if len(only) <= budget else "", unlisted=len(skills))
        limit = bisect.bisect_right(range(_LONGEST_DESCRIPTION + 1), room, lo=_SHORTEST_DESCRIPTION, key=size) - 1
    rows.sort(key=lambda row: row.skill.lookup_name)
    lines = "".join(f"{label}{shorten(description, limit)}\n" for label, description, _ in rows)
    shortened = sum(len(row.description) > limit for row in rows)
    return Catalog(
        text=header + lines + footer + remark,
        listed=tuple(row.skill for row in rows),
        shortened=shortened,
        unlisted=len(skills) - len(rows),
    )
