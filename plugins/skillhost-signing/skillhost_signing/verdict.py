"""The outcome of checking a signature."""

from typing import NamedTuple

from skillhost import Diagnostic

SIGNATURE = "skill.oms.sig"


class Verdict(NamedTuple):
    """Either the files that a named publisher has signed, or why there are none."""

    paths: frozenset[str] = frozenset()
    problem: Diagnostic | None = None
