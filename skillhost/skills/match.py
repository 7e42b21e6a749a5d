"""A skill that a search found."""

import attrs

from skillhost.skills.skill import Skill


@attrs.frozen
class Match:
    """A skill that answers a request, and how well."""

    skill: Skill
    score: float = attrs.field(converter=float)
    """Higher is better. The keyword search gives about 4 to a fair match, and 7 or more to a strong one."""
    fits: bool = True
    """False if it shares too little with the request to be suggested or loaded unasked."""
