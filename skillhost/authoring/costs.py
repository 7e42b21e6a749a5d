"""What each skill costs in tokens, and what the catalog's budget cuts from it."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from skillhost._util.text import estimate_tokens
from skillhost.diagnostics.diagnostic import Diagnostic, report
from skillhost.errors import SkillError
from skillhost.library.precedence import listing_order
from skillhost.session import catalog
from skillhost.session.catalog import Catalog
from skillhost.skills.skill import Skill

DEFAULT_BUDGET = 20_000
_NAMES_SHOWN = 5
_LINE = re.compile(r"(?m)^- .*")

Listing = Literal["whole", "shortened", "unlisted", "user-only"]


class Cost(NamedTuple):
    """The tokens that one skill takes in the catalog, and when it is loaded."""

    skill: Skill
    listing: Listing
    catalog_tokens: int
    load_tokens: int | None
    """None if the body cannot be read, or only by a download."""
    cut: str
    """The end of its line in the catalog, or all of that line, if the budget leaves it out."""


def costs(skills: Sequence[Skill], listing: Catalog) -> Iterator[Cost]:
    """The cost of each skill, given the catalog that was rendered from them."""
    lines = _lines_by_skill(listing)
    for skill in skills:
        line = lines.get(skill, "")
        cut = _cut_from(skill, line) if skill.model_invocable else ""
        yield Cost(skill, _listing(skill, line, cut), estimate_tokens(line), load_tokens(skill), cut)


def catalog_cuts(skills: Sequence[Skill], where: str) -> Iterator[Diagnostic]:
    """One note for a library that does not fit the default budget, naming those that lose the most."""
    by_name = {(skill.entry.namespace, skill.name): skill for skill in skills if skill.model_invocable}
    offered = sorted(by_name.values(), key=listing_order)
    listing = catalog.render(offered, DEFAULT_BUDGET, "load_skill", "search_skills")
    if listing.fits:
        return
    lines = _lines_by_skill(listing)
    cuts = {skill: _cut_from(skill, lines.get(skill, "")) for skill in offered}
    by_loss = sorted(offered, key=lambda skill: -len(cuts[skill]))
    shortened = [skill for skill in by_loss if skill in lines and cuts[skill]]
    unlisted = [skill for skill in by_loss if skill not in lines]
    sentences = [f"The catalog's default budget is {DEFAULT_BUDGET:,} characters."]
    if shortened:
        losses = [f"{skill.name} ({len(cuts[skill]):,} characters)" for skill in shortened[:_NAMES_SHOWN]]
        sentences.append(f"It shortens {len(shortened):,} of the descriptions, most of all {', '.join(losses)}.")
    if unlisted:
        names = ", ".join(skill.name for skill in unlisted[:_NAMES_SHOWN])
        sentences.append(f"It leaves out {len(unlisted):,} of the skills, such as {names}.")
    yield report("catalog-cut", " ".join(sentences), path=where)


def _lines_by_skill(listing: Catalog) -> dict[Skill, str]:
    return dict(zip(listing.listed, _LINE.findall(listing.text), strict=True))


def _listing(skill: Skill, line: str, cut: str) -> Listing:
    if line:
        return "shortened" if cut else "whole"
    return "unlisted" if skill.model_invocable else "user-only"


def _cut_from(skill: Skill, line: str) -> str:
    """What the catalog leaves out of the skill's description, given its line there, or "" if it has none."""
    whole = catalog.line(skill)
    if not line:
        return whole.partition(": ")[2]
    return "" if line == whole else whole[len(line) - 1 :]  # a shortened line ends with an ellipsis


def load_tokens(skill: Skill) -> int | None:
    """The tokens of a skill's body, or None if that cannot be read, or only by a download."""
    try:
        return None if skill.entry.fetched_on_demand else estimate_tokens(skill.body)
    except SkillError:
        return None
