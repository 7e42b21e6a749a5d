"""The ranker that the host chose, called in such a way that its faults cannot break a search."""

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import attrs

from skillhost._util.log import logger
from skillhost.errors import ConfigError
from skillhost.hooks.contributions import Ranker
from skillhost.hooks.registry import PluginRegistry
from skillhost.skills.skill import Skill

if TYPE_CHECKING:
    from skillhost.skills.match import Match

KEYWORDS = "keywords"
CANDIDATES = 100
"""How many keyword matches a ranker gets, unless the caller asks for more."""


class ChosenRanker:
    """One resolver's ranker. Whatever it does, the result is a list of matches of visible skills."""

    def __init__(self, registry: PluginRegistry, name: str) -> None:
        """Raises `ConfigError` if no plugin offers the ranker. Keyword search works even if its plugin is blocked."""
        rankers = {ranker.name: ranker for ranker in registry.contributions(Ranker)}
        if name not in rankers and name != KEYWORDS:
            raise ConfigError(f"ranker={name!r} is not on offer. The choices are: {', '.join(rankers) or KEYWORDS}.")
        self._ranker = rankers.get(name)
        self._registry = registry

    def rank(self, query: str, matches: list["Match"], skills: Sequence[Skill]) -> list["Match"]:
        """The ranker's answer. If the ranker fails, that is logged and the keyword matches are returned."""
        if self._ranker is None or not skills:
            return matches
        try:
            return _checked(self._ranker.rank(query, list(matches), list(skills)), skills)
        except (Exception, SystemExit) as error:
            plugin = self._registry.provider(self._ranker)
            logger.bind(plugin=plugin, ranker=self._ranker.name).warning("ranker failed", exc_info=error)
            return matches


def _checked(answer: Iterable[object], skills: Sequence[Skill]) -> list["Match"]:
    """The matches of visible skills. A ranker may have kept others, from another tenant or from before a refresh."""
    from skillhost.skills.match import Match

    visible = {skill.entry: skill for skill in skills}
    matches = []
    for match in answer:
        if not isinstance(match, Match) or not math.isfinite(match.score):
            raise TypeError(f"The ranker returned a {type(match).__name__}, not a Match with a finite score.")
        if skill := visible.pop(match.skill.entry, None):
            matches.append(match if skill is match.skill else attrs.evolve(match, skill=skill))
    return matches
