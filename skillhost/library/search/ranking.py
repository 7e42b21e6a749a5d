"""BM25 over several shards, with each word's rarity counted across the visible skills of all of them."""

import collections
import heapq
import math
import sqlite3
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from skillhost.library.search import terms
from skillhost.library.search.index import Group
from skillhost.library.search.tables import Rows, Selection
from skillhost.skills.entries import SkillEntry
from skillhost.skills.match import Match
from skillhost.skills.skill import Skill

_PHRASES_AT_EACH_END = 48
_MOST_TERMS = 24
_FEWEST_TERMS = 2
_MOST_MATCHES = 12_000
"""Rare terms are scored first, and common ones only until this many matches have been read."""
_IMAGINED_SKILLS = 10
"""Rarity is counted as if this many more skills lacked each word, or no word of a tiny library would be rare."""
_FAIR_SCORE = 3.5
_FAIR_SHARE_IN_HEAD = 0.4
_CLOSE_TO_BEST = 0.6
"""Where the best match fits, so does a runner-up with this share of its score."""
_SMALL_LIBRARY = 50
_RISE_PER_TENFOLD = 0.1
"""Past a small library, a chance match grows likelier with size, so both thresholds rise by this share."""


class _Signal(NamedTuple):
    """One kind of match that adds to a skill's score."""

    table: str
    weight: float
    saturation: float
    """How much a repeat within a skill counts."""


_NAME_WORD = _Signal("names", weight=1, saturation=1)
_HEAD_WORD = _Signal("head", weight=1.4, saturation=1)
_ANY_WORD = _Signal("whole", weight=2.2, saturation=0.6)
_PAIR = _Signal("whole", weight=1.1, saturation=0.6)
_SIGNALS = (_NAME_WORD, _HEAD_WORD, _ANY_WORD, _PAIR)


class _Term(NamedTuple):
    """A word or a pair of the request, to be looked for in one way."""

    signal: _Signal
    phrase: str
    repeats: int


_Hits = dict[_Term, dict[Skill, float]]
"""For each term, how strongly each skill has it."""


class _Searcher:
    """One search's access to one shard. No other shard is locked while it reads."""

    def __init__(self, group: Group, visible: Mapping[SkillEntry, Skill]) -> None:
        self._group = group
        self._visible = visible
        self._selection: Selection | None = None

    def counts(self, wanted: Sequence[_Term]) -> dict[_Term, int]:
        def query(db: sqlite3.Connection, rows: Rows) -> dict[_Term, int]:
            selection = self._select(rows)
            return {term: selection.count(db, term.signal.table, term.phrase) for term in wanted}

        return self._group.shard.read(self._group.skills, query)

    def hits(self, wanted: Sequence[_Term]) -> _Hits:
        def query(db: sqlite3.Connection, rows: Rows) -> _Hits:
            selection = self._select(rows)
            return {
                term: selection.scores(db, term.signal.table, term.phrase, term.signal.saturation) for term in wanted
            }

        return self._group.shard.read(self._group.skills, query)

    def _select(self, rows: Rows) -> Selection:
        if self._selection is None or self._selection.rows is not rows:
            self._selection = Selection(rows, self._visible)
        return self._selection


def keyword_matches(groups: Sequence[Group], query: str, skills: Sequence[Skill], limit: int) -> list[Match]:
    """The best of `skills`, in order. The groups' other skills take no part."""
    visible = {skill.entry: skill for skill in skills}
    searchers = [_Searcher(group, visible) for group in groups]
    request = terms.request(query)
    request_terms = _terms_of(request)
    counts: collections.Counter[_Term] = collections.Counter()
    for searcher in searchers:
        counts.update(searcher.counts(request_terms))
    hits: _Hits = {term: {} for term in _worth_scoring(counts)}
    if not hits:
        return []
    for searcher in searchers:
        for term, found in searcher.hits(list(hits)).items():
            hits[term] |= found

    scoring = _Scoring(counts, len(skills))
    scores = scoring.scores(hits)
    # Rounded, so that the order of ties owes nothing to how the index came to be.
    best = heapq.nsmallest(limit, scores, key=lambda skill: (-round(scores[skill], 6), skill.lookup_name))
    matches: list[Match] = []
    for skill in best:
        score = round(scores[skill], 6)
        is_close = bool(matches) and matches[0].fits and score >= matches[0].score * _CLOSE_TO_BEST
        matches.append(Match(skill, score, is_close or (request.has_subject and scoring.fits(skill, score, hits))))
    return matches


class _Scoring:
    """Scores for one request, on a scale that depends little on its length or on the size of the library.

    The sum over a skill's terms is divided by the request's length, as in a cosine. Words that no skill has count
    towards that length, which is what keeps a request on another subject from scoring well.
    """

    def __init__(self, counts: Mapping[_Term, int], library_size: int) -> None:
        self._counts = counts
        self._size = library_size + _IMAGINED_SKILLS
        self._strictness = 1 + _RISE_PER_TENFOLD * math.log10(max(library_size / _SMALL_LIBRARY, 1))
        total = sum(self._rarity(count) for term, count in counts.items() if term.signal == _ANY_WORD)
        self._request_length = math.sqrt(total * self._rarity(0))

    def scores(self, hits: _Hits) -> dict[Skill, float]:
        totals: dict[Skill, float] = collections.defaultdict(float)
        for term, strengths in hits.items():
            emphasis = 1 + math.log(term.repeats) / 2
            factor = term.signal.weight * self._rarity(self._counts[term]) * emphasis / self._request_length
            for skill, strength in strengths.items():
                totals[skill] += factor * strength
        return totals

    def fits(self, skill: Skill, score: float, hits: _Hits) -> bool:
        """A skill with a short body scores low, so a description that has much of the request is enough."""
        if score >= _FAIR_SCORE * self._strictness:
            return True
        shared = [term for term, strengths in hits.items() if term.signal == _HEAD_WORD and skill in strengths]
        rarity = sum(self._rarity(self._counts[term._replace(signal=_ANY_WORD)]) for term in shared)
        return rarity / self._request_length >= _FAIR_SHARE_IN_HEAD * self._strictness

    def _rarity(self, count: int) -> float:
        return math.log(1 + (max(self._size - count, 0) + 0.5) / (count + 0.5))


def _terms_of(request: terms.Request) -> list[_Term]:
    found = []
    for signal in _SIGNALS:
        phrases = list((request.pairs if signal == _PAIR else request.words).items())
        if len(phrases) > 2 * _PHRASES_AT_EACH_END:
            phrases = phrases[:_PHRASES_AT_EACH_END] + phrases[-_PHRASES_AT_EACH_END:]
        found += [_Term(signal, phrase, repeats) for phrase, repeats in phrases]
    return found


def _worth_scoring(counts: Mapping[_Term, int]) -> list[_Term]:
    chosen = []
    for signal in _SIGNALS:
        found = [term for term, count in counts.items() if count and term.signal == signal]
        rarest = sorted(found, key=lambda term: (counts[term], term.phrase))
        read = 0
        for position, term in enumerate(rarest[:_MOST_TERMS]):
            read += counts[term]
            if read > _MOST_MATCHES and position >= _FEWEST_TERMS:
                break
            chosen.append(term)
    return chosen
