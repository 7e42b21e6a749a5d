"""Saving an evaluation as a baseline, and comparing a later evaluation with it."""

import json
from pathlib import Path
from typing import NamedTuple

from skillhost import ConfigError, write_atomically
from skillhost_eval.cases import Problem
from skillhost_eval.results import Evaluation, Result

VERSION = 1


class Baseline(NamedTuple):
    """What an earlier evaluation found. A case is identified by its skill and request, since ids get renumbered."""

    passed: dict[tuple[str, str], bool]
    """Whether each case passed, by its skill and request."""
    problems: set[tuple[str, str]]
    """The skill and code of each problem."""


class Judgement(NamedTuple):
    """The results and problems that make the command fail: those that are new since the baseline, or else all."""

    has_baseline: bool
    results: list[Result]
    problems: list[Problem]
    fixed: int = 0
    """How many cases failed in the baseline and pass now."""
    new_cases: int = 0
    """How many cases the baseline does not have."""

    @property
    def fails(self) -> bool:
        return bool(self.results or self.problems)


def judge(evaluation: Evaluation, baseline: Baseline | None) -> Judgement:
    """Compare an evaluation with its baseline, if it has one."""
    failures = [result for result in evaluation.results if not result.passed]
    if baseline is None:
        return Judgement(has_baseline=False, results=failures, problems=evaluation.problems)

    def earlier(result: Result) -> bool | None:
        return baseline.passed.get((result.case.skill, result.case.request))

    return Judgement(
        has_baseline=True,
        results=[result for result in failures if earlier(result) or result.verdict == "error"],
        problems=[found for found in evaluation.problems if (found.skill, found.code) not in baseline.problems],
        fixed=sum(result.passed and earlier(result) is False for result in evaluation.results),
        new_cases=sum(earlier(result) is None for result in evaluation.results),
    )


def save(evaluation: Evaluation, path: Path) -> None:
    """Write the baseline. It has no paths or scores, so that it changes only when a case starts to pass or fail."""
    record = {
        "version": VERSION,
        "model": evaluation.model,
        "results": [
            {"skill": result.case.skill, "request": result.case.request, "passed": result.passed}
            for result in evaluation.results
        ],
        "problems": [{"skill": problem.skill, "code": problem.code} for problem in evaluation.problems],
    }
    write_atomically(path, f"{json.dumps(record, indent=2)}\n".encode())


def load(path: Path, model: str | None) -> Baseline:
    """Raises `ConfigError` if the file is not a baseline, or if only one of the two evaluations uses a model."""
    try:
        record = json.loads(path.read_bytes())
        if record["version"] != VERSION:
            raise ConfigError(f"{path} has version {record['version']!r}, and this release reads {VERSION}.")
        if bool(record["model"]) != bool(model):
            option = "with --model" if record["model"] else "without --model"
            raise ConfigError(f"{path} was saved {option}, so it can only be compared with a run {option}.")
        passed: dict[tuple[str, str], bool] = {}
        for result in record["results"]:
            key = (result["skill"], result["request"])
            passed[key] = passed.get(key, True) and bool(result["passed"])  # two files may have the same request
        return Baseline(passed, {(problem["skill"], problem["code"]) for problem in record["problems"]})
    except ConfigError:
        raise
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise ConfigError(f"{path} is not a baseline ({error!r}). Write one with --save-baseline.") from None
