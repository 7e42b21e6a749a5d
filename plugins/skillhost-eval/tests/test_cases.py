"""The dialects of eval files, the verdicts of a search, and baselines."""

import json
from pathlib import Path

import pytest

from skillhost import Ranker, hookimpl
from skillhost.builtin import PLUGINS
from support.skills import cli, write_files, write_skill

BILL = "Correct the VAT on this invoice"
PARCEL = "Track my late parcel"
JSONL = f'{{"question": "{BILL}"}}\r\n\r\n{{"question": "{PARCEL}", "expected_skill": null}}\r\n'
WAZA = f"should_trigger_prompts:\n- prompt: {BILL}\nshould_not_trigger_prompts:\n- prompt: {PARCEL}\n"
DOTNET = f"scenarios:\n- name: a\n  prompt: {BILL}\n- prompt: {PARCEL}\n  expect_activation: false\n"
TRIGGERS = [{"query": BILL, "should_trigger": True}, {"query": PARCEL, "should_trigger": "false"}]


def verdicts(report):
    return [(result["verdict"], result["picked"]) for result in report["results"]]


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("eval_queries.json", TRIGGERS),
        ("any-name.json", json.dumps(TRIGGERS).encode("utf-16")),
        ("evals.json", json.dumps(TRIGGERS).encode("utf-8-sig")),
        (
            "evals.json",
            {"skill_name": "x", "evals": [{"id": 1, "prompt": BILL}, {"prompt": PARCEL, "expected_skill": None}]},
        ),
        (
            "evals.json",
            [{"question": BILL, "expected_skill": "invoices"}, {"question": PARCEL, "expected_skill": None}],
        ),
        (
            "evals.json",
            {"skill": "invoices", "cases": [{"question": BILL}, {"question": PARCEL, "expected_skill": "gone"}]},
        ),
        ("evals.jsonl", JSONL.encode()),
        ("trigger_tests.yaml", WAZA.encode()),
        ("eval.yml", DOTNET.encode()),
    ],
)
def test_each_dialect_gives_the_same_cases(library, file, content):
    library.give("invoices", content, file)
    library.give("invoices", {"run_summary": {}}, "benchmark.json")
    code, report = library.evaluate()
    assert [(result["request"], result["expected"]) for result in report["results"]] == [
        (BILL, ["invoices"]),
        (PARCEL, []),
    ]
    assert (code, verdicts(report)) == (0, [("pass", "invoices"), ("pass", "shipping")])
    assert (report["proxy"], report["without_cases"]) == (True, ["recipes", "shipping"])


@pytest.mark.parametrize(
    "case",
    [
        {"expected_skill": "shipping"},
        {"acceptable_skills": ["shipping"]},
        {"acceptable_alternates": "shipping"},
        {"assertions": ["References or defers to shipping skill"]},
    ],
)
def test_a_case_may_accept_another_skill(library, case):
    library.give("invoices", [{"prompt": PARCEL, **case}])
    assert verdicts(library.evaluate()[1]) == [("pass", "shipping")]


def test_misses_false_triggers_and_confusions_are_reported(library):
    wrong = [{"query": PARCEL}, {"query": "Book a courier"}, {"query": "Tell a joke"}]
    library.give("invoices", [*wrong, {"query": BILL, "should_trigger": False}, {"query": f"/invoices {PARCEL}"}])
    code, report = library.evaluate()
    assert code == 1
    assert verdicts(report) == [
        ("miss", "shipping"),
        ("miss", "shipping"),
        ("miss", None),
        ("false trigger", "invoices"),
        ("pass", "invoices"),
    ]
    assert report["confusions"] == [{"expected": "invoices", "picked": "shipping", "times": 2}]
    table = cli("eval", "skills").stdout
    assert f"MISS\tinvoices\tshipping\t{PARCEL}\n" in table
    assert "This is a proxy" in table
    assert "1 of 5 requests passed (20.0%): 3 misses, 1 false trigger." in table
    assert "pass\t" not in cli("eval", "skills", "--failures").stdout


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'[{"query": "x",}]', "line 1"),
        (b"[" * 100_000, "recursion"),
        ({"tests": []}, "no list of cases"),
        ([{"query": BILL}, {"query": 5}], "Case 2"),
        ([{"query": BILL, "should_trigger": "perhaps"}], "neither true nor false"),
    ],
    ids=["comma", "deep", "key", "request", "boolean"],
)
def test_a_broken_file_fails_with_its_cause_and_the_rest_is_tried(library, content, cause):
    library.give("invoices", content)
    library.give("shipping", [{"query": PARCEL}])
    code, report = library.evaluate()
    [problem] = report["problems"]
    assert (code, problem["skill"], verdicts(report)[-1]) == (1, "invoices", ("pass", "shipping"))
    assert cause in problem["message"]


def test_no_cases_is_no_success(library):
    result = cli("eval", "skills")
    assert (result.exit_code, result.stdout) == (1, "")
    assert "evals/evals.json" in result.stderr


def test_rivals_compete_but_are_not_tested(library):
    for name in ("invoices", "shipping"):
        library.give(name, [{"query": PARCEL}])
    report = json.loads(cli("eval", "skills/invoices", "-s", "skills", "--json").stdout)
    assert verdicts(report) == [("miss", "shipping")]


def test_same_named_skills_of_two_plugins_are_told_apart():
    for plugin, request in (("sales", BILL), ("post", PARCEL)):
        files = {"evals/evals.json": json.dumps([{"query": request}])}
        write_skill(f"{plugin}/skills", "report", "Report on VAT, invoices and late parcels", request, files=files)
        Path(plugin, ".claude-plugin").mkdir()
        Path(plugin, ".claude-plugin/plugin.json").write_text(json.dumps({"name": plugin}))
    result = cli("eval", "--json")
    assert (result.exit_code, len({picked for _, picked in verdicts(json.loads(result.stdout))})) == (0, 2)


@pytest.mark.parametrize("description", ["Use when needed.", "Prune roses in autumn.", '""'])
def test_a_baseline_allows_old_misses_but_no_gutted_description(library, description):
    request_text = "Correct the VAT for this customer"
    library.give("invoices", [{"query": request_text}, {"query": PARCEL}])
    assert cli("eval", "skills", "--save-baseline", "ci/baseline.json").exit_code == 0
    library.give("recipes", [{"query": "A new miss about a courier"}])
    assert library.evaluate("--baseline", "ci/baseline.json")[0] == 0

    saved = Path("ci/baseline.json").read_bytes()
    library.write("invoices", description, body=f"{request_text}. " * 9, extra="tags: [VAT, customer, correct]\n")
    code, report = library.evaluate("--baseline", "ci/baseline.json", "--save-baseline", "ci/baseline.json")
    assert (code, Path("ci/baseline.json").read_bytes()) == (1, saved)
    assert report["summary"]["regressions"] > 0


def test_a_gutted_description_fails_even_where_the_requests_name_the_skill(library):
    library.write("invoices", "Use when needed.")
    library.give("invoices", [{"query": "Use the invoices skill"}])
    code, report = library.evaluate()
    assert (code, verdicts(report)) == (1, [("pass", "invoices")])
    assert [problem["code"] for problem in report["problems"]] == ["vague-description"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [("[]", "not a baseline"), ('{"version": 9}', "version 9"), ('{"version": 1, "model": "m"}', "with --model")],
)
def test_a_wrong_baseline_is_named(library, content, cause):
    Path("baseline.json").write_text(content)
    result = cli("eval", "skills", "--baseline", "baseline.json")
    assert result.exit_code == 1
    assert cause in result.stderr


def test_each_vague_description_is_reported_under_its_own_skill(library):
    for plugin in ("legal", "sales"):
        write_files(f"skills/{plugin}", {".claude-plugin/plugin.json": json.dumps({"name": plugin})})
        files = {"evals/evals.json": '[{"prompt": "Write a brief"}]'}
        write_skill(f"skills/{plugin}/skills", "summary", "Use when needed.", body=plugin, files=files)
    _, report = library.evaluate()
    tried = {result["skill"] for result in report["results"]}
    assert len(tried) == 2
    assert {(problem["skill"], problem["code"]) for problem in report["problems"]} == {
        (skill, "vague-description") for skill in tried
    }


@pytest.mark.parametrize(
    ("content", "meant"),
    [
        ([{"query": BILL, "should_triger": False}], "should_trigger"),
        ([{"query": BILL, "shouldTrigger": False}], "should_trigger"),
        ([{"query": BILL, "should_not_trigger": True}], "should_trigger"),
        ([{"query": BILL, "expected_skil": "shipping"}], "expected_skill"),
        ({"should_trigger_prompts": [BILL], "should_not_triger_prompts": [BILL]}, "should_not_trigger_prompts"),
        ([{"query": PARCEL, "expected_skill": "shiping"}], "shipping"),
        ([{"query": PARCEL, "expected_skill": "Invoices"}], "invoices"),
    ],
)
def test_a_typo_is_a_problem_and_does_not_change_what_is_tested(library, content, meant):
    library.give("invoices", content)
    code, report = library.evaluate()
    [problem] = report["problems"]
    assert code == 1
    assert repr(meant) in problem["message"]


def test_other_keys_are_allowed_and_an_absent_skill_is_counted(library):
    case = {"query": PARCEL, "expected_skill": "logistics", "expected_script": None, "expected_output": "A date"}
    library.give("invoices", [case])
    code, report = library.evaluate()
    assert (code, report["absent_skills"]) == (0, {"logistics": 1})
    assert "cannot be picked: logistics" in cli("eval", "skills").stderr


def test_a_ranker_that_fails_does_not_pass_on_the_keyword_matches(library, monkeypatch):
    class Broken:
        @hookimpl
        def skillhost_rankers(self):
            yield Ranker(name="broken", rank=lambda query, matches, skills: 1 / 0)

    monkeypatch.setitem(PLUGINS, "broken", Broken())
    library.give("invoices", [{"query": BILL}])
    result = cli("eval", "skills", "--ranker", "broken", "--save-baseline", "baseline.json")
    assert (result.exit_code, result.stdout, Path("baseline.json").exists()) == (1, "", False)
    assert "ZeroDivisionError" in result.stderr
