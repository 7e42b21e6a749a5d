"""A skill that a search found."""

import attrs

from skillhost.skills.skill import Skill


@attrs.frozen
class Match:
    """A skill that a search found for a request, with its score."""

    skill: Skill
    """The skill that was found."""
    score: float = attrs.field(converter=float)
    """How well it matches; higher is better. Keyword search gives a fair match about 4, and a strong one 7 or more."""
    fits: bool = True
    """Whether the skill is close enough to the request to be suggested, or loaded without being asked for."""
