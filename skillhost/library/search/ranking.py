"""BM25 over several shards, with each word's rarity counted across all of them."""

import collections
import heapq
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from skillhost.library.search import terms
from skillhost.library.search.shard import Shard
from skillhost.skills.skill import Skill

_MOST_TERMS = 24
_FEWEST_TERMS = 2
_MOST_MATCHES = 12_000
"""Rare terms are scored first, and common ones only until this many matches have been read."""


class _Signal(NamedTuple):
    """One kind of match that adds to a skill's score."""

    table: str
    phrases: collections.Counter[str]
    weight: float
    saturation: float
    """How much a repeat within a skill counts."""


_Scores = collections.defaultdict[int, float]
"""By row of a shard."""


def ranked(shards: Sequence[Shard], query: str) -> Iterator[Skill]:
    """Every skill that matches, best first."""
    request = terms.request(query)
    totals: list[_Scores] = [collections.defaultdict(float) for _ in shards]
    for signal in (
        _Signal("head", request.words, weight=1, saturation=1),
        _Signal("whole", request.words, weight=2.2, saturation=0.6),
        _Signal("whole", request.pairs, weight=1.1, saturation=0.6),
    ):
        _add_scores(signal, shards, totals)
    # Rounded, so that the order of ties owes nothing to how the index came to be.
    found = [
        (-round(score, 6), shard.skills[row].name, index, row)
        for index, (shard, total) in enumerate(zip(shards, totals, strict=True))
        for row, score in total.items()
    ]
    heapq.heapify(found)
    while found:
        _, _, index, row = heapq.heappop(found)
        yield shards[index].skills[row]


def _add_scores(signal: _Signal, shards: Sequence[Shard], totals: list[_Scores]) -> None:
    size = sum(len(shard.skills) for shard in shards)
    phrases = list(signal.phrases)[: 4 * _MOST_TERMS]
    counts = {phrase: [shard.count(signal.table, phrase) for shard in shards] for phrase in phrases}
    rarest = sorted((sum(by_shard), phrase) for phrase, by_shard in counts.items() if any(by_shard))
    read = 0
    for position, (matches, phrase) in enumerate(rarest[:_MOST_TERMS]):
        read += matches
        if read > _MOST_MATCHES and position >= _FEWEST_TERMS:
            break
        rarity = math.log(1 + (size - matches + 0.5) / (matches + 0.5))
        factor = signal.weight * rarity * (1 + math.log(signal.phrases[phrase]) / 2)
        for shard, total, count in zip(shards, totals, counts[phrase], strict=True):
            if count:
                for row, score in shard.scores(signal.table, phrase, count, signal.saturation):
                    total[row] += factor * score
