"""Looking up the names that authors write in their cases, and noticing misspelt ones."""

import difflib
import unicodedata
from collections.abc import Iterable, Sequence

from skillhost import Skill

_NAME_CHARS = 1_000
_TYPO_SIMILARITY = 0.88
"""About one wrong letter in ten. Skills of one family, and keys with one prefix, are seldom as alike as that."""


class SkillsByName:
    """Skills by plain and qualified name. Unlike `Resolver.get`, `find` spends no time on near names."""

    def __init__(self, skills: Sequence[Skill]) -> None:
        qualified = {_normalised(skill.qualified_name): skill for skill in skills}
        self._skills = qualified | {_normalised(skill.lookup_name): skill for skill in skills}

    def find(self, name: str) -> Skill | None:
        return self._skills.get(_normalised(name))

    def name_meant_by(self, name: str) -> str | None:
        """The name of which an unknown name seems to be a misspelling."""
        return meant_by(name, self._skills)


def meant_by(typed: str, known: Iterable[str]) -> str | None:
    """The known name or key of which `typed` seems to be a misspelling."""
    by_letters = {_letters(name): name for name in known}
    close = difflib.get_close_matches(_letters(typed[:_NAME_CHARS]), by_letters, n=1, cutoff=_TYPO_SIMILARITY)
    return by_letters[close[0]] if close else None


def _letters(name: str) -> str:
    return name.casefold().replace("-", "").replace("_", "").replace(" ", "")


def _normalised(name: str) -> str:
    return unicodedata.normalize("NFKC", name[:_NAME_CHARS])  # a run of accents takes quadratic time
