"""Finding skills by what a request says. Nothing is built, or imported, before the first search.

__init__.py   the keyword matches for a request, which the chosen ranker (rankers.py) may then rearrange
ranking.py    scores, and whether a match fits
index.py      which shard holds which skills
shard.py      one database: keeping it up to date and sharing it, with tables.py for its SQL and forks.py
terms.py      from skills (bodies.py, disclaimers.py) and requests to words
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from skillhost.errors import SkillhostError
from skillhost.library.scan import SourceScan
from skillhost.library.search.index import SearchIndex
from skillhost.skills.skill import Skill

if TYPE_CHECKING:
    from skillhost.skills.match import Match

__all__ = ["SearchIndex", "bounded", "matches_for"]

_QUERY_CHARS = 4_000
_NAME_CHARS = 600


def bounded(query: str) -> str:
    """The part of a request that is searched for. A long one is mostly pasted matter, with the question at an end."""
    if len(query) <= _QUERY_CHARS:
        return query
    half = _QUERY_CHARS // 2
    return f"{query[:half]}\n{query[1 - half :]}"


def matches_for(
    query: str,
    layers: Sequence[tuple[SearchIndex, Sequence[SourceScan]]],
    skills: Sequence[Skill],
    find: Callable[[str], Skill | None],
    limit: int,
) -> list["Match"]:
    """The keyword matches among `skills`, best first. One that `find` gives for the request comes before all."""
    try:
        import sqlite3  # noqa: F401
    except ImportError as error:
        raise SkillhostError("Search needs the sqlite3 module, and this Python was built without it.") from error

    from skillhost.library.search.ranking import keyword_matches
    from skillhost.skills.match import Match

    groups = [group for index, scans in layers for group in index.groups(scans)]
    matches = keyword_matches(groups, query, skills, limit)
    name = query.strip()
    named = (find(name) or find("-".join(name.lower().split()))) if len(name) <= _NAME_CHARS else None
    if named is None or named not in skills:
        return matches
    first = Match(named, matches[0].score if matches else 0)
    return [first, *(match for match in matches if match.skill is not named)][:limit]
