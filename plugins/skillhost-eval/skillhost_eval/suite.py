"""Gathering the cases of the skills under test, and the problems that show without trying a request."""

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


def gather(resolver: Resolver, tested: Sequence[Skill], diagnostics: Iterable[Diagnostic]) -> Suite:
    """The suite of the `tested` skills.

    `resolver` has those skills and the others that they compete with. `diagnostics` are those of the tested skills'
    sources, and each error among them is a problem.
    """
    errors = [Problem(found.skill or "", found.code, str(found)) for found in diagnostics if found.severity == "error"]
    suite = Suite(cases=[], problems=errors, without_cases=[], user_only=[])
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
            suite.problems.extend(item for item in found if isinstance(item, Problem))
            suite.cases.extend(_with_known_names(item, skill, known) for item in found if isinstance(item, Case))
    suite.problems.extend(_vague_descriptions(to_try))
    return suite


def _with_known_names(case: Case, owner: Skill, known: SkillsByName) -> Case:
    """The case with each expected skill under its name in this library, and without those that the library lacks.

    If none is left, the case passes when any skill but its owner is picked.
    """
    plugin, _, _ = owner.qualified_name.rpartition(":")
    expected = []
    for name in case.expected:
        if name in (owner.name, owner.entry.folder_name):
            expected.append(owner.lookup_name)
        elif skill := known.find(f"{plugin}:{name}") or known.find(name):
            expected.append(skill.lookup_name)
    return case._replace(expected=tuple(dict.fromkeys(expected)))


def _vague_descriptions(skills: Sequence[Skill]) -> Iterator[Problem]:
    """Requests that quote a skill's name would pass with any description, so descriptions are checked directly."""
    copies = [SkillCopy(skill, body="", with_files=False) for skill in skills]
    name_by_location = {copy.manifest_location: copy.original.lookup_name for copy in copies}
    for found in check(Source(name="eval", scan=lambda: copies)):
        if found.code == "vague-description":
            yield Problem(name_by_location[str(found.path)], found.code, found.message)
