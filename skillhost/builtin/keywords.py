"""The default ranker: the keyword matches, in the order that the index gave them."""

from collections.abc import Iterator

from skillhost.hooks.contributions import Ranker
from skillhost.hooks.specs import hookimpl


@hookimpl
def skillhost_rankers() -> Iterator[Ranker]:
    yield Ranker(name="keywords", rank=lambda query, matches, skills: matches)
