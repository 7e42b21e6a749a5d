"""Searching a text for many patterns in one pass.

Python's `re` reads the whole text once for each pattern, and nearly all texts match none. RE2 tries a whole set of
patterns in one pass, some fifty times faster, but has no lookahead or lookbehind. So RE2 picks the patterns that may
match, and `re` runs only those.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import re2  # type: ignore[import-untyped]


class Pattern(NamedTuple):
    """A regular expression, and what a match of it means."""

    label: str
    expression: str
    flags: int = 0
    prefilter: str | None = None
    """An RE2 expression that matches every text in which a match matters. By default it is `expression` itself."""

    def matches(self, text: str) -> Iterator[re.Match[str]]:
        """Each match in the text."""
        return re.finditer(self.expression, text, self.flags)


class PatternSet:
    """Several patterns that are searched for together."""

    def __init__(self, patterns: Sequence[Pattern]) -> None:
        options = re2.Options()
        options.log_errors = False
        self._patterns = patterns
        self._prefilters = re2.Set.SearchSet(options)
        for pattern in patterns:
            try:
                self._prefilters.Add(_prefilter_of(pattern))
            except re2.error:  # a later release of detect-secrets may use syntax that RE2 lacks
                self._prefilters.Add("")
        self._prefilters.Compile()

    def possible_in(self, text: str) -> list[Pattern]:
        """The patterns that may match the text. The others certainly do not."""
        return [self._patterns[index] for index in self._prefilters.Match(text) or ()]


def line_number(match: re.Match[str]) -> int:
    """The line on which a match begins, counted from 1."""
    return match.string.count("\n", 0, match.start()) + 1


def _prefilter_of(pattern: Pattern) -> str:
    flags = {"i": re.IGNORECASE, "m": re.MULTILINE, "s": re.DOTALL}
    if re.search(r"[\s#]", pattern.expression):  # otherwise this flag, which RE2 lacks, changes nothing
        flags["x"] = re.VERBOSE
    letters = "".join(letter for letter, flag in flags.items() if pattern.flags & flag)
    return f"(?{letters}:{pattern.prefilter or pattern.expression})"
