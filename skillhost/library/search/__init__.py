"""Keyword search over a library's skills. The index is built, and SQLite imported, at the first search.

The index is split into shards, each of which is one SQLite database.

__init__.py   gives the keyword matches for a request, which the chosen ranker (rankers.py) may then rearrange
ranking.py    scores the matches, and decides whether each fits the request
index.py      decides which shard holds which skills
shard.py      keeps one shard up to date and shares it between threads and processes (with tables.py and forks.py)
terms.py      turns skills and requests into words (with bodies.py and disclaimers.py)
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
    """The part of a request that is searched for. A long one is mostly pasted text, so its two ends are kept."""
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
    """The keyword matches among `skills`, best first.

    `layers` has the index and the scans of a view's library and of each library above it. If the request is the name
    of a skill, as `find` looks it up, then that skill comes first.
    """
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
