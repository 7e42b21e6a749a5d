"""The tables and the summary in a terminal."""

from skillhost.cli import echo, echo_line, note, table
from skillhost_eval.baseline import Judgement
from skillhost_eval.reports import wording
from skillhost_eval.results import Evaluation, Result

_CONFUSIONS_SHOWN = 10
_REQUEST_CHARS = 200


def print_tables(evaluation: Evaluation, judgement: Judgement, *, only_failures: bool) -> None:
    """Print the results. Failures come last, so that they are still on the screen at the end."""
    regressed = set(map(id, judgement.results)) if judgement.has_baseline else set()
    shown = [result for result in evaluation.results if not (only_failures and result.passed)]
    shown.sort(key=lambda result: (id(result) in regressed, not result.passed))
    headings = ["RESULT", "EXPECTED", "PICKED", *(["RIGHT (95%)"] if evaluation.model else []), "REQUEST"]
    table(headings, [_row(result, id(result) in regressed, with_rate=bool(evaluation.model)) for result in shown])
    if confusions := evaluation.confusions()[:_CONFUSIONS_SHOWN]:
        echo("\nMost often confused", bold=True)
        table(("TIMES", "EXPECTED", "PICKED"), [(str(pair.times), pair.expected, pair.picked) for pair in confusions])
    echo()


def _row(result: Result, has_regressed: bool, *, with_rate: bool) -> list[str]:
    verdict = "pass" if result.passed else result.verdict.upper()
    expected = next(iter(result.case.expected), result.expectation)
    if result.passed and result.picked in result.case.expected:
        expected = result.picked or expected
    rate = [f"{result.rate.right}/{result.rate.total} ({result.rate.describe_interval()})"] if with_rate else []
    request = result.case.request[:_REQUEST_CHARS]
    return [f"REGRESSED: {verdict}" if has_regressed else verdict, expected, result.picked or "-", *rate, request]


def print_summary(evaluation: Evaluation, judgement: Judgement, *, to_stderr: bool) -> None:
    """Print the problems and totals. `to_stderr` leaves stdout to the JSON report."""
    for problem in evaluation.problems:
        echo_line(f"{problem.skill}: {problem.message}", err=to_stderr, fg="red")
    if error := next((result.error for result in evaluation.results if result.error), None):
        echo_line(f"The model did not answer every request. The first error was: {error}", err=to_stderr, fg="red")
    for remark in wording.remarks(evaluation):
        note(remark)
    echo_line(evaluation.method, err=to_stderr)
    echo_line(wording.totals(evaluation), err=to_stderr, bold=True)
    if judgement.has_baseline:
        colour = "red" if judgement.fails else "green"
        echo_line(wording.against_baseline(judgement), err=to_stderr, bold=True, fg=colour)
