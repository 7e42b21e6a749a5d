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
    """An RE2 expression that matches every text that `expression` matches. By default it is `expression` itself."""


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

    def search(self, text: str) -> Iterator[tuple[str, Iterator[re.Match[str]]]]:
        """The label of each pattern that may match, with its matches."""
        for index in sorted(self._prefilters.Match(text) or ()):
            pattern = self._patterns[index]
            yield pattern.label, re.finditer(pattern.expression, text, pattern.flags)


def line_number(match: re.Match[str]) -> int:
    """The line on which a match begins, counted from 1."""
    return match.string.count("\n", 0, match.start()) + 1


def _prefilter_of(pattern: Pattern) -> str:
    flags = {"i": re.IGNORECASE, "m": re.MULTILINE, "s": re.DOTALL}
    if re.search(r"[\s#]", pattern.expression):  # otherwise this flag, which RE2 lacks, changes nothing
        flags["x"] = re.VERBOSE
    letters = "".join(letter for letter, flag in flags.items() if pattern.flags & flag)
    return f"(?{letters}:{pattern.prefilter or pattern.expression})"
