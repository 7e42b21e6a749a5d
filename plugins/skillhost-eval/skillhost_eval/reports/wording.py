"""Sentences and text handling that the reports share."""

import re

from skillhost_eval.baseline import Judgement
from skillhost_eval.results import Evaluation, Result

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


def against_baseline(judgement: Judgement) -> str:
    """One sentence on what has changed since the baseline."""
    regressions = count(len(judgement.results) + len(judgement.problems), "regression")
    return f"Against the baseline: {regressions}, {judgement.fixed:,} fixed, {judgement.new_cases:,} new."
