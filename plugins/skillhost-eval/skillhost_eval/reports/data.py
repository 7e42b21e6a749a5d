"""The reports that programs read: JSON and JUnit XML."""

from typing import Any
from xml.etree import ElementTree

from skillhost_eval.baseline import VERSION, Judgement
from skillhost_eval.reports.wording import escape_controls, outcome
from skillhost_eval.results import Evaluation, Rate, Result

_NAME_CHARS = 80
_TAG_BY_TOTAL = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def as_json(evaluation: Evaluation, judgement: Judgement) -> dict[str, Any]:
    """The report as data for JSON."""
    regressed = set(map(id, judgement.results)) if judgement.has_baseline else set()
    return {
        "version": VERSION,
        "model": evaluation.model,
        "proxy": evaluation.model is None,
        "summary": {
            "skills": evaluation.library_size,
            "requests": len(evaluation.results),
            "passed": evaluation.count("pass"),
            "misses": evaluation.count("miss"),
            "false_triggers": evaluation.count("false trigger"),
            "errors": evaluation.count("error"),
            "regressions": len(judgement.results) + len(judgement.problems) if judgement.has_baseline else None,
            **_rate_record(evaluation.rate, evaluation),
        },
        "results": [_result_record(result, id(result) in regressed, evaluation) for result in evaluation.results],
        "confusions": [confusion._asdict() for confusion in evaluation.confusions()],
        "problems": [problem._asdict() for problem in evaluation.problems],
        "without_cases": evaluation.suite.without_cases,
        "user_only": evaluation.suite.user_only,
        "absent_skills": dict(evaluation.suite.absent),
    }


def _result_record(result: Result, has_regressed: bool, evaluation: Evaluation) -> dict[str, Any]:
    return {
        **result.case._asdict(),
        "picked": result.picked,
        "verdict": result.verdict,
        "passed": result.passed,
        "regressed": has_regressed,
        **_rate_record(result.rate, evaluation),
        "runs": [run._asdict() for run in result.runs],
    }


def _rate_record(rate: Rate, evaluation: Evaluation) -> dict[str, Any]:
    interval = [round(bound, 4) for bound in rate.interval] if evaluation.model else None
    return {"rate": round(rate.share, 4), "interval": interval}


def as_junit(evaluation: Evaluation, judgement: Judgement) -> bytes:
    """The report as JUnit XML, with a test suite for each skill.

    A failure that the baseline allows is marked as skipped, so that the file agrees with the exit status.
    """
    root = ElementTree.Element("testsuites", name="skillhost eval")
    suites: dict[str, ElementTree.Element] = {}

    def add_test(skill: str, name: str) -> ElementTree.Element:
        skill = escape_controls(skill)
        if skill not in suites:
            suites[skill] = ElementTree.SubElement(root, "testsuite", name=skill)
        return ElementTree.SubElement(suites[skill], "testcase", classname=skill, name=escape_controls(name))

    failing = set(map(id, judgement.results))
    for result in evaluation.results:
        case = result.case
        test = add_test(case.skill, f"{case.file} {case.id}: {' '.join(case.request.split())[:_NAME_CHARS]}")
        if not result.passed:
            tag = "error" if result.verdict == "error" else "failure" if id(result) in failing else "skipped"
            fault = ElementTree.SubElement(test, tag, message=escape_controls(outcome(result)))
            fault.text = escape_controls(f"{case.request}\n\n{evaluation.method}")
    failing_problems = set(judgement.problems)
    for problem in evaluation.problems:
        tag = "failure" if problem in failing_problems else "skipped"
        ElementTree.SubElement(add_test(problem.skill, problem.code), tag, message=escape_controls(problem.message))
    for element in (root, *suites.values()):
        for attribute, tag in _TAG_BY_TOTAL.items():
            element.set(attribute, str(len(element.findall(f".//{tag}"))))
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)
    return document
