"""Sentences and text handling that the reports share."""

import re
from collections.abc import Iterator, Sequence

from skillhost_eval.baseline import Judgement
from skillhost_eval.results import Evaluation, Result

_NAMES_SHOWN = 5
# What XML forbids or UTF-8 cannot hold, and the controls that reverse text.
_UNSAFE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def escape_controls(text: object) -> str:
    """The text with each character that is unsafe in a report written as an escape, such as `\\x1b`."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def count(number: int, singular: str, plural: str = "") -> str:
    """A number with its noun, such as "2 misses"."""
    return f"{number:,} {singular if number == 1 else plural or singular + 's'}"


def outcome(result: Result) -> str:
    """One sentence on what happened for a case."""
    if result.verdict == "error":
        return f"The model failed: {result.error}"
    return f"Expected {result.expectation}, and {result.picked or 'nothing'} was picked."


def totals(evaluation: Evaluation) -> str:
    """One sentence on how many cases passed."""
    rate = evaluation.rate
    interval = f", 95% interval {rate.describe_interval()}" if evaluation.model else ""
    faults = [
        count(evaluation.count("miss"), "miss", "misses"),
        count(evaluation.count("false trigger"), "false trigger"),
    ]
    if failed_runs := sum(run.error is not None for result in evaluation.results for run in result.runs):
        faults.append(f"{count(failed_runs, 'run')} without an answer")
    if evaluation.problems:
        faults.append(count(len(evaluation.problems), "problem"))
    return f"{rate.right:,} of {count(rate.total, 'request')} passed ({rate.share:.1%}{interval}): {', '.join(faults)}."


def remarks(evaluation: Evaluation) -> Iterator[str]:
    """A sentence on each kind of thing that could not be tried."""
    suite = evaluation.suite
    if suite.without_cases:
        yield f"These skills have no requests to try: {_first_few(suite.without_cases)}."
    if suite.user_only:
        yield f"These skills were not tried, since only a user may invoke them: {_first_few(suite.user_only)}."
    if suite.absent:
        yield (
            f"These skills are expected by {count(suite.absent.total(), 'request')}, but are not here and so cannot "
            f"be picked: {_first_few(list(suite.absent))}. Add their folders with --source."
        )


def _first_few(names: Sequence[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")


def against_baseline(judgement: Judgement) -> str:
    """One sentence on what has changed since the baseline."""
    regressions = count(len(judgement.results) + len(judgement.problems), "regression")
    return f"Against the baseline: {regressions}, {judgement.fixed:,} fixed, {judgement.new_cases:,} new."
