"""Picking a skill without a model."""

from collections.abc import Sequence

from skillhost import Resolver
from skillhost.cli import progress
from skillhost_eval.cases import Case
from skillhost_eval.copies import original_name
from skillhost_eval.names import SkillsByName
from skillhost_eval.results import Result, Run

_CANDIDATES = 100


def by_search(resolver: Resolver, descriptions: Resolver, cases: Sequence[Case]) -> list[Result]:
    """Try each case with a search. `descriptions` has copies of the resolver's skills, without their bodies."""
    copies = SkillsByName(descriptions.skills())
    results = []
    with progress("Trying requests", total=len(cases)) as trying:
        for case in cases:
            run = by_command(copies, case.request) or _best_match(resolver, descriptions, case.request)
            results.append(Result(case, [run]))
            trying.advance()
    return results


def by_command(copies: SkillsByName, request: str) -> Run | None:
    """The run of a request that begins with `/name`, and so picks its skill itself. None for any other request."""
    first_word, *_ = request.split()
    skill = copies.find(first_word.removeprefix("/")) if first_word.startswith("/") else None
    return Run((original_name(skill),)) if skill and skill.user_invocable else None


def _best_match(resolver: Resolver, descriptions: Resolver, request: str) -> Run:
    """The best match among the skills whose description fits the request.

    A model chooses before it has read any body. So bodies decide between such skills, but cannot add to them.
    """
    described = {original_name(match.skill) for match in descriptions.rank(request, _CANDIDATES) if match.fits}
    ranked = [skill.lookup_name for skill in resolver.search(request, _CANDIDATES) if skill.lookup_name in described]
    return Run(tuple(ranked[:1]))
