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
    """One skill's share of the catalog, and the price of loading it."""

    skill: Skill
    listing: Listing
    line: str
    """Its line in the catalog, or "" if it has none."""
    cut: str
    """The end of its line, or all of it, that the budget leaves out."""

    @property
    def catalog_tokens(self) -> int:
        return estimate_tokens(self.line)

    @property
    def load_tokens(self) -> int | None:
        """None if the body cannot be read, or only by a download."""
        try:
            return None if self.skill.entry.fetched_on_demand else estimate_tokens(self.skill.body)
        except SkillError:
            return None


def costs(skills: Sequence[Skill], listing: Catalog) -> Iterator[Cost]:
    lines = dict(zip(listing.listed, _LINE.findall(listing.text), strict=True))
    for skill in skills:
        whole = catalog.line(skill)
        line = lines.get(skill)
        if not skill.model_invocable:
            yield Cost(skill, "user-only", line="", cut="")
        elif line is None:
            yield Cost(skill, "unlisted", line="", cut=whole.partition(": ")[2])
        elif line == whole:
            yield Cost(skill, "whole", line, cut="")
        else:
            yield Cost(skill, "shortened", line, cut=whole[len(line) - 1 :])


def catalog_cuts(skills: Sequence[Skill], where: str) -> Iterator[Diagnostic]:
    """One note for a library that does not fit the default budget, naming those that lose the most."""
    by_name = {(skill.entry.namespace, skill.name): skill for skill in skills if skill.model_invocable}
    offered = sorted(by_name.values(), key=listing_order)
    listing = catalog.render(offered, DEFAULT_BUDGET, "load_skill", "search_skills")
    if listing.fits:
        return
    by_loss = sorted(costs(offered, listing), key=lambda cost: -len(cost.cut))
    shortened = [cost for cost in by_loss if cost.listing == "shortened"]
    unlisted = [cost for cost in by_loss if cost.listing == "unlisted"]
    sentences = [f"The catalog's default budget is {DEFAULT_BUDGET:,} characters."]
    if shortened:
        losses = [f"{cost.skill.name} ({len(cost.cut):,} characters)" for cost in shortened[:_NAMES_SHOWN]]
        sentences.append(f"It shortens {len(shortened):,} of the descriptions, most of all {', '.join(losses)}.")
    if unlisted:
        names = ", ".join(cost.skill.name for cost in unlisted[:_NAMES_SHOWN])
        sentences.append(f"It leaves out {len(unlisted):,} of the skills, such as {names}.")
    yield report("catalog-cut", " ".join(sentences), path=where)
