"""What was picked for each case, and the verdicts and totals that follow."""

import collections
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from skillhost_eval.cases import Case, Problem
from skillhost_eval.suite import Suite

Verdict = Literal["pass", "miss", "false trigger", "error"]

_TRIGGER_RATE = 0.5
_Z_95 = 1.96


class Run(NamedTuple):
    """One try of a request."""

    picked: tuple[str, ...] = ()
    """The skills that were picked. A model may load several at once, or none."""
    error: str | None = None
    """Why the model gave no answer, if it gave none."""


class Rate(NamedTuple):
    """How many tries were right, out of how many."""

    right: int
    total: int

    @property
    def share(self) -> float:
        return self.right / self.total if self.total else 0.0

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval, which holds for few trials and for shares near 0 or 1."""
        if not self.total:
            return 0.0, 1.0
        spread = _Z_95**2 / self.total
        middle = (self.share + spread / 2) / (1 + spread)
        margin = math.sqrt(spread * self.share * (1 - self.share) + spread**2 / 4) / (1 + spread)
        return max(middle - margin, 0.0), min(middle + margin, 1.0)

    def describe_interval(self) -> str:
        low, high = self.interval
        return f"{low:.0%} to {high:.0%}"


@dataclass(frozen=True)
class Result:
    """A case and its runs."""

    case: Case
    runs: Sequence[Run]

    @property
    def answered(self) -> list[Run]:
        return [run for run in self.runs if run.error is None]

    @property
    def error(self) -> str | None:
        return next((run.error for run in self.runs if run.error), None)

    @property
    def rate(self) -> Rate:
        """How many of the answered runs were right."""
        return Rate(sum(map(self.is_right, self.answered)), len(self.answered))

    def is_right(self, run: Run) -> bool:
        if self.case.expected:
            return any(name in self.case.expected for name in run.picked)
        return self.case.skill not in run.picked

    @cached_property
    def verdict(self) -> Verdict:
        """As in skill-creator, a skill counts as triggered if it is in half of the runs or more."""
        if not self.answered:
            return "error"
        if self.case.expected:
            return "pass" if self.rate.share >= _TRIGGER_RATE else "miss"
        return "pass" if self.rate.share > 1 - _TRIGGER_RATE else "false trigger"

    @property
    def passed(self) -> bool:
        return self.verdict == "pass"

    @property
    def picked(self) -> str | None:
        """The commonest pick among the runs that agree with the verdict."""
        if self.verdict == "false trigger":
            return self.case.skill
        agreeing = [run for run in self.answered if self.is_right(run) == self.passed]
        picks = collections.Counter(name for run in agreeing for name in run.picked or [None])
        return max(picks, key=lambda name: (name in self.case.expected, picks[name]), default=None)

    @property
    def expectation(self) -> str:
        return " or ".join(self.case.expected) or f"not {self.case.skill}"


class Confusion(NamedTuple):
    """How often one skill was picked where another was expected."""

    expected: str
    picked: str
    times: int


class SkillTotals(NamedTuple):
    """The verdicts on the cases in one skill's folder."""

    skill: str
    rate: Rate
    misses: int
    false_triggers: int


@dataclass(frozen=True)
class Evaluation:
    """One whole run of `skillhost eval`."""

    suite: Suite
    results: Sequence[Result]
    model: str | None
    library_size: int

    @property
    def problems(self) -> list[Problem]:
        return self.suite.problems

    @property
    def method(self) -> str:
        """One sentence on how the skills were picked."""
        if self.model:
            return f"Picked by {self.model}, among {self.library_size:,} skills."
        return (
            f"Picked by a search among {self.library_size:,} skills. "
            "This is a proxy for a model's choice; --model asks a real one."
        )

    @property
    def rate(self) -> Rate:
        """How many cases passed. Cases are counted and not runs, since the runs of one case are not independent."""
        judged = [result for result in self.results if result.verdict != "error"]
        return Rate(sum(result.passed for result in judged), len(judged))

    def count(self, verdict: Verdict) -> int:
        return sum(result.verdict == verdict for result in self.results)

    def by_skill(self) -> dict[str, list[Result]]:
        grouped: dict[str, list[Result]] = {}
        for result in self.results:
            grouped.setdefault(result.case.skill, []).append(result)
        return grouped

    def skill_totals(self) -> list[SkillTotals]:
        """The totals of each skill, the worst first."""
        totals = []
        for skill, results in self.by_skill().items():
            verdicts = collections.Counter(result.verdict for result in results)
            rate = Rate(verdicts["pass"], len(results))
            totals.append(SkillTotals(skill, rate, verdicts["miss"], verdicts["false trigger"]))
        return sorted(totals, key=lambda total: (total.rate.share, total.skill))

    def confusions(self) -> list[Confusion]:
        """The pairs of skills that were confused, the commonest first."""
        missed = [result for result in self.results if result.verdict == "miss"]
        pairs = collections.Counter((result.case.expected[0], result.picked) for result in missed if result.picked)
        return [Confusion(expected, picked, times) for (expected, picked), times in pairs.most_common()]
