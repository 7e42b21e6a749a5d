"""BM25 over several shards, with each word's rarity counted across the visible skills of all of them."""

import collections
import heapq
import math
import sqlite3
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from skillhost.library.search import terms
from skillhost.library.search.index import Group
from skillhost.library.search.tables import Rows, Table, VisibleRows
from skillhost.skills.entries import SkillEntry
from skillhost.skills.match import Match
from skillhost.skills.skill import Skill

_PHRASES_AT_EACH_END = 48
"""Of a long request, only so many words and pairs from its start and from its end are looked for."""
_MOST_TERMS = 24
_FEWEST_TERMS = 2
"""For each kind of match, at most and at least so many of the rarest terms are scored."""
_MOST_MATCHES = 12_000
"""Rare terms are scored first, and common ones only until this many matches have been read."""
_IMAGINED_SKILLS = 10
"""Rarity is counted as if this many more skills lacked each word, or no word of a tiny library would be rare."""
_FAIR_SCORE = 3.5
"""A skill with this score fits the request."""
_FAIR_SHARE_IN_SUMMARY = 0.4
"""So does a skill whose name, description and tags have this share of the request's words, weighted by rarity."""
_CLOSE_TO_BEST = 0.6
"""Where the best match fits, so does a runner-up with this share of its score."""
_SCORE_DECIMALS = 6
"""Scores are rounded, so that the order of ties does not depend on the order in which skills were indexed."""
_SMALL_LIBRARY = 50
_RISE_PER_TENFOLD = 0.1
"""Past a small library, a chance match grows likelier with size, so both thresholds rise by this share."""


class _Signal(NamedTuple):
    """One kind of match that adds to a skill's score."""

    table: Table
    weight: float
    occurrence_weight: float
    """How much each occurrence in a skill counts. The lower it is, the more a skill gains by repeating a word."""


_NAME_WORD = _Signal("names", weight=1, occurrence_weight=1)
_SUMMARY_WORD = _Signal("summaries", weight=1.4, occurrence_weight=1)
_ANY_WORD = _Signal("full_texts", weight=2.2, occurrence_weight=0.6)
_PAIR = _Signal("full_texts", weight=1.1, occurrence_weight=0.6)
_SIGNALS = (_NAME_WORD, _SUMMARY_WORD, _ANY_WORD, _PAIR)


class _Term(NamedTuple):
    """A word or a pair of words from the request, together with where to look for it."""

    signal: _Signal
    phrase: str
    repeats: int
    """How often it occurs in the request."""


_Hits = dict[_Term, dict[Skill, float]]
"""For each term, the skills that have it, each with its BM25 score before rarity is applied."""


class _Searcher:
    """One search's access to one shard. No other shard is locked while it reads."""

    def __init__(self, group: Group, visible: Mapping[SkillEntry, Skill]) -> None:
        self._group = group
        self._visible = visible
        self._visible_rows: VisibleRows | None = None

    def counts(self, wanted: Sequence[_Term]) -> dict[_Term, int]:
        """For each term, the number of visible skills in this shard that have it."""

        def query(db: sqlite3.Connection, rows: Rows) -> dict[_Term, int]:
            visible_rows = self._visible_among(rows)
            return {term: visible_rows.count(db, term.signal.table, term.phrase) for term in wanted}

        return self._group.shard.read(self._group.skills, query)

    def hits(self, wanted: Sequence[_Term]) -> _Hits:
        """For each term, the visible skills in this shard that have it."""

        def query(db: sqlite3.Connection, rows: Rows) -> _Hits:
            visible_rows = self._visible_among(rows)
            return {
                term: visible_rows.scores(db, term.signal.table, term.phrase, term.signal.occurrence_weight)
                for term in wanted
            }

        return self._group.shard.read(self._group.skills, query)

    def _visible_among(self, rows: Rows) -> VisibleRows:
        if self._visible_rows is None or self._visible_rows.rows is not rows:
            self._visible_rows = VisibleRows(rows, self._visible)
        return self._visible_rows


def keyword_matches(groups: Sequence[Group], query: str, skills: Sequence[Skill], limit: int) -> list[Match]:
    """The best matches among `skills`, best first. Other skills in the shards are neither counted nor returned."""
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
    matches: list[Match] = []
    for skill, score in _best(scores, limit):
        is_close = bool(matches) and matches[0].fits and score >= matches[0].score * _CLOSE_TO_BEST
        matches.append(Match(skill, score, is_close or (request.has_subject and scoring.fits(skill, score, hits))))
    return matches


def _best(scores: Mapping[Skill, float], limit: int) -> list[tuple[Skill, float]]:
    """The skills with the highest rounded scores. Ties are in the order of their names."""
    # Thousands of skills may have a score, so only those near the top are rounded and sorted.
    cutoff = min(heapq.nlargest(limit, scores.values()), default=0) - 10**-_SCORE_DECIMALS
    rounded = {skill: round(score, _SCORE_DECIMALS) for skill, score in scores.items() if score >= cutoff}
    in_order = sorted(rounded, key=lambda skill: (-rounded[skill], skill.lookup_name))
    return [(skill, rounded[skill]) for skill in in_order[:limit]]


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
        """The score of each skill that has any of the terms."""
        totals: dict[Skill, float] = collections.defaultdict(float)
        for term, strengths in hits.items():
            emphasis = 1 + math.log(term.repeats) / 2
            factor = term.signal.weight * self._rarity(self._counts[term]) * emphasis / self._request_length
            for skill, strength in strengths.items():
                totals[skill] += factor * strength
        return totals

    def fits(self, skill: Skill, score: float, hits: _Hits) -> bool:
        """Whether the skill shares enough with the request to be suggested or loaded unasked."""
        if score >= _FAIR_SCORE * self._strictness:
            return True
        # A skill with a short body scores low, so a description that has much of the request is enough.
        shared = [term for term, strengths in hits.items() if term.signal == _SUMMARY_WORD and skill in strengths]
        rarity = sum(self._rarity(self._counts[term._replace(signal=_ANY_WORD)]) for term in shared)
        return rarity / self._request_length >= _FAIR_SHARE_IN_SUMMARY * self._strictness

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
    """The rarest terms of each kind. Common ones say little about a skill, and take the longest to read."""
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
