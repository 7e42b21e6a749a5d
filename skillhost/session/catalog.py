"""The list of skills in the system prompt, within a budget."""

import bisect
import re
import zlib
from collections.abc import Sequence

import attrs

from skillhost._util.text import inert, quoted, shorten
from skillhost.skills.skill import Skill

_LONGEST_DESCRIPTION = 1536
_SHORTEST_DESCRIPTION = 80
_PLAIN_NAME = re.compile(r"[\w./-]+")


@attrs.frozen
class Catalog:
    """What the model is told of the library, and what had to be cut."""

    text: str
    listed: tuple[Skill, ...] = attrs.field(default=(), repr=False)
    shortened: int = 0
    """How many descriptions were cut to fit."""
    unlisted: int = 0

    @property
    def fits(self) -> bool:
        return not (self.shortened or self.unlisted)


def line(skill: Skill, limit: int = _LONGEST_DESCRIPTION) -> str:
    return _head(skill) + shorten(_description(skill), limit)


def signature(skill: Skill) -> int:
    """Changes when the skill's line does."""
    return zlib.crc32(_typed(skill).encode(errors="replace"))


def _head(skill: Skill) -> str:
    return f"- {skill.name if _PLAIN_NAME.fullmatch(skill.name) else quoted(skill.name)}: "


def _typed(skill: Skill) -> str:
    when = skill.frontmatter.get("when_to_use")
    text = f"{skill.description} {when}" if isinstance(when, str) else skill.description
    origin = f"(from {skill.source}) " if skill.origin.remote else ""
    return origin + text[: 4 * _LONGEST_DESCRIPTION]


def _description(skill: Skill) -> str:
    return shorten(inert(_typed(skill)), _LONGEST_DESCRIPTION)


def render(skills: Sequence[Skill], budget: int, load_tool: str, search_tool: str) -> Catalog:
    """`skills` come in order of precedence. The work grows with the budget, not with the library."""
    if not skills:
        return Catalog("")
    opening = (
        "Skills hold instructions and tools for particular tasks. When a task matches a skill below, call "
        f"{load_tool} with its name before you start, and follow what it says.\n<available_skills>\n"
    )
    closing = "</available_skills>"

    def ending(unlisted: int) -> str:
        cut = f"{unlisted} more skills are not listed" if unlisted else "Descriptions are shortened"
        return f"\n{cut}; {search_tool} finds the right one."

    room = budget - len(opening) - len(closing)
    rows, least = [], 0
    for skill in skills:
        head, description = _head(skill), _description(skill)
        least += len(head) + min(len(description), _SHORTEST_DESCRIPTION) + 1
        if least > room:
            break
        rows.append((head, description, skill))

    def size(limit: int) -> int:
        return sum(len(head) + min(len(description), limit) + 1 for head, description, _ in rows)

    limit, note = _LONGEST_DESCRIPTION, ""
    if len(rows) < len(skills) or size(limit) > room:
        room -= max(len(ending(0)), len(ending(len(skills))))
        while rows and size(_SHORTEST_DESCRIPTION) > room:
            rows.pop()
        note = ending(len(skills) - len(rows))
        if not rows:
            only = f"{len(skills)} skills are not listed; {search_tool} finds them and {load_tool} loads one."
            return Catalog(only if len(only) <= budget else "", unlisted=len(skills))
        limit = bisect.bisect_right(range(_LONGEST_DESCRIPTION + 1), room, lo=_SHORTEST_DESCRIPTION, key=size) - 1
    rows.sort(key=lambda row: row[2].name)
    lines = "".join(f"{head}{shorten(description, limit)}\n" for head, description, _ in rows)
    shortened = sum(len(description) > limit for _, description, _ in rows)
    return Catalog(opening + lines + closing + note, tuple(row[2] for row in rows), shortened, len(skills) - len(rows))
