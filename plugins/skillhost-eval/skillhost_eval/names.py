"""Looking skills up by the names that authors write in their cases."""

import unicodedata
from collections.abc import Sequence

from skillhost import Skill

_NAME_CHARS = 1_000


class SkillsByName:
    """Skills by plain and qualified name. Unlike `Resolver.get`, it does not search for similar names on a miss."""

    def __init__(self, skills: Sequence[Skill]) -> None:
        qualified = {_normalised(skill.qualified_name): skill for skill in skills}
        self._skills = qualified | {_normalised(skill.lookup_name): skill for skill in skills}

    def find(self, name: str) -> Skill | None:
        return self._skills.get(_normalised(name))


def _normalised(name: str) -> str:
    return unicodedata.normalize("NFKC", name[:_NAME_CHARS])  # a run of accents takes quadratic time
