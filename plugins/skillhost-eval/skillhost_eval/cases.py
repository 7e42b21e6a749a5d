"""Reading the requests in a skill's `evals/` folder, in each of the formats that authors use."""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import yaml

from skillhost import Skill, SkillError
from skillhost_eval.names import meant_by

_SUFFIXES = (".json", ".jsonl", ".yaml", ".yml")
_NAMED_FOR_CASES = re.compile(r"evals?|eval[-_](queries|set)|trigger[-_](evals?|tests?|set)|triggers", re.IGNORECASE)
_LIST_KEYS = ("evals", "cases", "scenarios", "queries")
_REQUEST_KEYS = ("prompt", "question", "query")
_TRIGGER_KEYS = ("should_trigger", "expect_activation")
_ALTERNATIVE_KEYS = ("acceptable_skills", "acceptable_alternates")
_CHECK_KEYS = ("assertions", "expectations", "expected_behavior")
_SPLIT_LISTS = {"should_trigger_prompts": True, "should_not_trigger_prompts": False}
_EXPECTATION_KEYS = ("expected_skill", *_TRIGGER_KEYS, *_ALTERNATIVE_KEYS)
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_DEFERRAL = re.compile(r"\bdefers? to (?:the )?`?([\w:-]+)", re.IGNORECASE)


class Case(NamedTuple):
    """One request, and what should be picked for it."""

    skill: str
    """The skill in whose folder the case is."""
    request: str
    expected: tuple[str, ...]
    """Any one of these skills is right. If there is none, anything but `skill` is right."""
    file: str
    """The file that has the case, as a path from the skill's folder."""
    id: str
    """The case's own id or name, or else its number in the file."""


class Problem(NamedTuple):
    """A fault that keeps requests from being tried, or that shows without trying one, such as a vague description."""

    skill: str
    code: str
    message: str


class _MalformedError(ValueError):
    """A file or a case is in none of the known formats."""


def read_cases(skill: Skill) -> Iterator[Case | Problem]:
    """A skill's cases, and a problem for each that cannot be read. Expected skills are named as their author wrote."""
    for path in filter(_may_hold_cases, skill.files()):
        try:
            document = _parsed(skill.read_bytes(path), path)
            if typo := _misspelt_key(document, _SPLIT_LISTS):
                yield Problem(skill.lookup_name, "bad-evals", f"{path} {typo}.")
            entries = _entries(document)
            if not any(isinstance(entry, Mapping) and entry.keys() & _REQUEST_KEYS for entry in entries or ()):
                if entries == []:
                    continue
                raise _MalformedError("it holds no list of cases with a prompt, question or query")
        except (ValueError, yaml.YAMLError, RecursionError, SkillError) as error:
            # The folder also holds settings and results, so another shape is a fault only in a file named for cases.
            if not isinstance(error, _MalformedError) or _NAMED_FOR_CASES.fullmatch(PurePosixPath(path).stem):
                yield Problem(skill.lookup_name, "bad-evals", f"{path} cannot be read: {error}.")
            continue
        for number, entry in enumerate(entries or (), start=1):
            try:
                yield _case(skill, entry, path, number)
            except _MalformedError as error:
                yield Problem(skill.lookup_name, "bad-evals", f"Case {number} of {path} {error}.")


def _may_hold_cases(path: str) -> bool:
    file = PurePosixPath(path)
    return path == "eval_queries.json" or (str(file.parent) == "evals" and file.suffix.lower() in _SUFFIXES)


def _parsed(data: bytes, path: str) -> Any:
    suffix = PurePosixPath(path).suffix.lower()
    if suffix == ".json":
        return json.loads(data)
    if suffix == ".jsonl":
        return [json.loads(line) for line in data.splitlines() if line.strip()]
    return yaml.safe_load(data)


def _entries(document: Any) -> list[Any] | None:
    """The list of cases in a parsed file, or None if it has none."""
    if not isinstance(document, Mapping):
        return document if isinstance(document, list) else None
    if split := [key for key in _SPLIT_LISTS if isinstance(document.get(key), list)]:
        return [
            {**(entry if isinstance(entry, Mapping) else {"prompt": entry}), "should_trigger": _SPLIT_LISTS[key]}
            for key in split
            for entry in document[key]
        ]
    return next((document[key] for key in _LIST_KEYS if isinstance(document.get(key), list)), None)


def _case(skill: Skill, entry: Any, path: str, number: int) -> Case:
    if not isinstance(entry, Mapping):
        raise _MalformedError("is not a mapping")
    if typo := _misspelt_key(entry, _EXPECTATION_KEYS):
        raise _MalformedError(typo)
    request = next((entry[key] for key in _REQUEST_KEYS if key in entry), None)
    if not isinstance(request, str) or not request.strip():
        raise _MalformedError("has no text as its prompt, question or query")
    label = entry.get("id", entry.get("name"))
    id = str(label if isinstance(label, str | int) else number)
    return Case(skill.lookup_name, request.strip(), _expected(skill, entry), path, id)


def _misspelt_key(fields: Any, known: Collection[str]) -> str | None:
    """Unknown keys are allowed, but ignoring a misspelt `should_trigger` would turn a test into its opposite."""
    for key in fields if isinstance(fields, Mapping) else ():
        if key not in known and (meant := meant_by(str(key), known)):
            return f"has the unknown key {key!r}, which looks like a misspelling of {meant!r}"
    return None


def _expected(skill: Skill, entry: Mapping[str, Any]) -> tuple[str, ...]:
    """The skills that would be right for a case. It is empty if any skill but the case's own would be."""
    named = entry.get("expected_skill", skill.name)
    if not isinstance(named, str | None):
        raise _MalformedError("has an expected_skill that is neither a name nor null")
    if not _should_trigger(entry):
        return (named,) if named and named != skill.name else ()
    if not named:
        return ()
    alternatives = _texts(entry, _ALTERNATIVE_KEYS)
    # If a case expects the skill to defer to another, then picking that other skill directly is right too.
    deferred_to = [name for check in _texts(entry, _CHECK_KEYS) for name in _DEFERRAL.findall(check)]
    return (named, *alternatives, *deferred_to)


def _should_trigger(entry: Mapping[str, Any]) -> bool:
    key = next((key for key in _TRIGGER_KEYS if key in entry), None)
    if key is None:
        return True
    value = entry[key]
    answer = _BOOLEANS.get(str(value).lower()) if isinstance(value, str | int) else None
    if answer is None:
        raise _MalformedError(f"has a {key} that is neither true nor false")
    return answer


def _texts(entry: Mapping[str, Any], keys: tuple[str, ...]) -> list[str]:
    texts = []
    for key in keys:
        value = entry.get(key)
        texts += [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, str)]
    return texts
