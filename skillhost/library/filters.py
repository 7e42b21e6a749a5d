"""The `include` and `exclude` options of a resolver or view."""

from collections.abc import Iterable
from typing import NamedTuple

from skillhost._util.text import name_key


class Filter(NamedTuple):
    """The names that a resolver or view keeps, or else those that it leaves out, each in `name_key` form."""

    include: frozenset[str] | None = None
    exclude: frozenset[str] = frozenset()

    @classmethod
    def of(cls, include: Iterable[str] | None, exclude: Iterable[str] | None) -> "Filter":
        if include is not None and exclude is not None:
            raise ValueError("Give include or exclude, not both.")
        return cls(None if include is None else _keys(include), _keys(exclude or ()))

    @property
    def names(self) -> frozenset[str]:
        return self.exclude if self.include is None else self.include

    @property
    def is_empty(self) -> bool:
        return self.include is None and not self.exclude

    def lets_through(self, is_named: bool) -> bool:
        return is_named if self.include is not None else not is_named

    def admits(self, *names: str) -> bool:
        """Whether it lets through something that goes by these names."""
        return self.lets_through(not self.names.isdisjoint(map(name_key, names)))


def _keys(names: Iterable[str]) -> frozenset[str]:
    return frozenset(map(name_key, [names] if isinstance(names, str) else names))
