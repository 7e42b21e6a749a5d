"""Gathering the cases of the skills under test, and the problems that show without trying a request."""

import collections
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from skillhost import Diagnostic, Resolver, Skill, SkillError, Source, check
from skillhost_eval.cases import Case, Problem, read_cases
from skillhost_eval.copies import SkillCopy
from skillhost_eval.names import SkillsByName


class Suite(NamedTuple):
    """The cases to try, and what was found wrong before trying them."""

    cases: list[Case]
    problems: list[Problem]
    without_cases: list[str]
    """The names of the skills that have no cases."""
    user_only: list[str]
    """The names of the skills that have cases, but that no model may pick."""
    absent: collections.Counter[str]
    """For each skill that is expected but is not in the library, the number of cases that expect it."""


def gather(resolver: Resolver, tested: Sequence[Skill], diagnostics: Iterable[Diagnostic]) -> Suite:
    """The suite of the `tested` skills.

    `resolver` has those skills and the others that they compete with. `diagnostics` are those of the tested skills'
    sources, and each error among them is a problem.
    """
    errors = [Problem(found.skill or "", found.code, str(found)) for found in diagnostics if found.severity == "error"]
    suite = Suite(cases=[], problems=errors, without_cases=[], user_only=[], absent=collections.Counter())
    known = SkillsByName(resolver.skills())
    to_try = []
    for skill in tested:
        try:
            found = list(read_cases(skill))
        except SkillError as error:
            found = [Problem(skill.lookup_name, "unreadable", str(error))]
        if not found:
            suite.without_cases.append(skill.lookup_name)
        elif not skill.model_invocable:
            suite.user_only.append(skill.lookup_name)
        else:
            to_try.append(skill)
            for item in found:
                if isinstance(item, Case):
                    _add_case(suite, item, skill, known)
                else:
                    suite.problems.append(item)
    suite.problems.extend(_vague_descriptions(to_try))
    return suite


def _add_case(suite: Suite, case: Case, owner: Skill, known: SkillsByName) -> None:
    """Add the case with each expected skill under its name in this library, and without those that the library lacks.

    If none is left, the case passes when any skill but its owner is picked. So a misspelt name is a problem instead.
    """
    plugin, _, _ = owner.qualified_name.rpartition(":")
    found = {}
    for name in case.expected:
        if name in (owner.name, owner.entry.folder_name):
            found[name] = owner.lookup_name
        elif skill := known.find(f"{plugin}:{name}") or known.find(name):
            found[name] = skill.lookup_name
    if case.expected and (first := case.expected[0]) not in found:
        if first not in suite.absent and (meant := known.name_meant_by(first)):
            message = (
                f"Case {case.id} of {case.file} expects the skill {first!r}, which is not here. "
                f"Did you mean {meant!r}? If it is another skill, add its folder with --source."
            )
            suite.problems.append(Problem(case.skill, "bad-evals", message))
            return
        suite.absent[first] += 1
    suite.cases.append(case._replace(expected=tuple(dict.fromkeys(found.values()))))


def _vague_descriptions(skills: Sequence[Skill]) -> Iterator[Problem]:
    """Requests that quote a skill's name would pass with any description, so descriptions are checked directly."""
    copies = [SkillCopy(skill, body="", with_files=False) for skill in skills]
    name_by_location = {copy.manifest_location: copy.original.lookup_name for copy in copies}
    for found in check(Source(name="eval", scan=lambda: copies)):
        if found.code == "vague-description":
            yield Problem(name_by_location[str(found.path)], found.code, found.message)
