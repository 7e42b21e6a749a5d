"""Which skills a name in `include`, `exclude` or `skills.disabled` stands for. Names are in `name_key` form."""

from collections.abc import Callable, Iterator, Sequence

from skillhost._util.text import name_key
from skillhost.library import precedence
from skillhost.library.snapshot import Snapshot
from skillhost.skills.skill import Skill

_LONGEST_PREFIX = 600


class NameMatcher:
    """Looks names up in the snapshots of a view and of the views above it."""

    def __init__(self, snapshots: Sequence[Snapshot]) -> None:
        self._snapshots = snapshots

    def is_known(self, name: str) -> bool:
        """Whether any source has a skill of this name, even one that is filtered out."""
        return any(name in snapshot.first_by_name for snapshot in self._snapshots)

    def matching(self, name: str, rivals: Callable[[str], list[Skill]], *, to_hide: bool) -> list[Skill]:
        """The skills with this name, or else with this qualified name or prefix, or else in a folder of this name.

        Args:
            name: The name as a filter has it.
            rivals: Gives the candidates that have a plain name. No other skill is returned.
            to_hide: Whether the name hides skills. If it is ambiguous, it then stands for more skills, not for fewer.
        """
        if self.is_known(name) or (not to_hide and any(name in snapshot.refused for snapshot in self._snapshots)):
            return rivals(name)
        if name.endswith(":*"):
            prefix = name.removesuffix(":*")
            found = (skill for snapshot in self._snapshots for skill in snapshot.by_prefix.get(prefix, ()))
        elif named := _with_qualified_name(name, rivals, to_hide):
            return named
        else:
            found = (skill for snapshot in self._snapshots for skill in snapshot.by_folder.get(name, ()))
        return [skill for skill in found if skill in rivals(name_key(skill.name))]


def _with_qualified_name(name: str, rivals: Callable[[str], list[Skill]], to_hide: bool) -> list[Skill]:
    for plain_name in possible_plain_names(name):
        named = [
            skill
            for skill, alias in precedence.qualified_names(rivals(plain_name)).items()
            if name_key(alias) == name or (to_hide and name_key(skill.qualified_name) == name)
        ]
        if named:
            return named
    return []


def possible_plain_names(qualified: str) -> Iterator[str]:
    """What may follow the prefix of a qualified name. Both parts may hold a colon themselves."""
    for index, character in enumerate(qualified[:_LONGEST_PREFIX]):
        if character == ":":
            yield qualified[index + 1 :]
