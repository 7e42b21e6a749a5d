"""BM25 over several shards, with each word's rarity counted across all of them."""

import collections
import heapq
import math
from collections.abc import Iterator, Sequence

from skillhost.library.search import terms
from skillhost.library.search.shard import Shard
from skillhost.skills.skill import Skill

_MOST_TERMS = 24
_FEWEST_TERMS = 2
_MOST_MATCHES = 12_000
"""Rare terms are scored first, and common ones only until this many matches have been read."""


def ranked(shards: Sequence[Shard], query: str) -> Iterator[Skill]:
    """Every skill that matches, best first."""
    words, pairs = terms.request(query)
    size = sum(len(shard.skills) for shard in shards)
    totals: list[collections.defaultdict[int, float]] = [collections.defaultdict(float) for _ in shards]
    # The table, the terms, their weight, and how much a repeat within a skill counts.
    for table, phrases, weight, saturation in (
        ("head", words, 1, 1),
        ("whole", words, 2.2, 0.6),
        ("whole", pairs, 1.1, 0.6),
    ):
        counts = {
            phrase: [shard.count(table, phrase) for shard in shards] for phrase in list(phrases)[: 4 * _MOST_TERMS]
        }
        rarest = sorted((matches, phrase) for phrase, each in counts.items() if (matches := sum(each)))
        read = 0
        for position, (matches, phrase) in enumerate(rarest[:_MOST_TERMS]):
            if (read := read + matches) > _MOST_MATCHES and position >= _FEWEST_TERMS:
                break
            rarity = math.log(1 + (size - matches + 0.5) / (matches + 0.5))
            factor = weight * rarity * (1 + math.log(phrases[phrase]) / 2)
            for shard, total, count in zip(shards, totals, counts[phrase], strict=True):
                for row, score in shard.scores(table, phrase, count, saturation) if count else ():
                    total[row] += factor * score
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
