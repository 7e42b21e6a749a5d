"""A saved evaluation, and which of today's failures count against it."""

import json
from pathlib import Path
from typing import NamedTuple

from skillhost import ConfigError, write_atomically
from skillhost_eval.cases import Problem
from skillhost_eval.results import Evaluation, Result

VERSION = 1


class Baseline(NamedTuple):
    """What an earlier evaluation found. A case is known by its skill and request, since ids get renumbered."""

    passed: dict[tuple[str, str], bool]
    problems: set[tuple[str, str]]
    """Each as its skill and code."""


class Judgement(NamedTuple):
    """What fails the command: with no baseline, every failure."""

    has_baseline: bool
    results: list[Result]
    problems: list[Problem]
    mended: int = 0
    """How many cases failed in the baseline and pass now."""
    unseen: int = 0
    """How many cases the baseline does not have."""

    @property
    def fails(self) -> bool:
        return bool(self.results or self.problems)


def judge(evaluation: Evaluation, baseline: Baseline | None) -> Judgement:
    failures = [result for result in evaluation.results if not result.passed]
    if baseline is None:
        return Judgement(has_baseline=False, results=failures, problems=evaluation.problems)

    def earlier(result: Result) -> bool | None:
        return baseline.passed.get((result.case.skill, result.case.request))

    return Judgement(
        has_baseline=True,
        results=[result for result in failures if earlier(result) or result.verdict == "error"],
        problems=[found for found in evaluation.problems if (found.skill, found.code) not in baseline.problems],
        mended=sum(result.passed and earlier(result) is False for result in evaluation.results),
        unseen=sum(earlier(result) is None for result in evaluation.results),
    )


def save(evaluation: Evaluation, path: Path) -> None:
    """A part of the JSON report, with no path and no score, so that it changes only when a verdict does."""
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
    """Raises `ConfigError` for a file that is no baseline, or that of another way of picking."""
    try:
        record = json.loads(path.read_bytes())
        if record["version"] != VERSION:
            raise ConfigError(f"{path} has version {record['version']!r}, and this release reads {VERSION}.")
        if bool(record["model"]) != bool(model):
            raise ConfigError(f"{path} was saved {'with' if record['model'] else 'without'} --model. Run it likewise.")
        passed: dict[tuple[str, str], bool] = {}
        for result in record["results"]:
            key = (result["skill"], result["request"])
            passed[key] = passed.get(key, True) and bool(result["passed"])  # two files may have one request
        return Baseline(passed, {(problem["skill"], problem["code"]) for problem in record["problems"]})
    except ConfigError:
        raise
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise ConfigError(f"{path} is not a baseline ({error!r}). Write one with --save-baseline.") from None
