"""Picking a skill without a model."""

from collections.abc import Sequence

from skillhost import Resolver
from skillhost_eval.cases import Case
from skillhost_eval.results import Result, Run
from skillhost_eval.suite import find, original_name

_CANDIDATES = 100


def by_search(resolver: Resolver, descriptions: Resolver, cases: Sequence[Case]) -> list[Result]:
    """`descriptions` has the resolver's skills without their bodies."""
    results = []
    for case in cases:
        run = by_command(descriptions, case.request) or _best_match(resolver, descriptions, case.request)
        results.append(Result(case, [run]))
    return results


def by_command(library: Resolver, request: str) -> Run | None:
    """A request that begins with `/name` picks its skill itself."""
    skill = find(library, request.split()[0][1:]) if request.startswith("/") else None
    return Run((original_name(skill),)) if skill and skill.user_invocable else None


def _best_match(resolver: Resolver, descriptions: Resolver, request: str) -> Run:
    """A model chooses before it has read any body, so a body may break a tie but cannot make up for a description."""
    described = {original_name(match.skill) for match in descriptions.rank(request, _CANDIDATES) if match.fits}
    ranked = [skill.lookup_name for skill in resolver.search(request, _CANDIDATES) if skill.lookup_name in described]
    return Run(tuple(ranked[:1]))
