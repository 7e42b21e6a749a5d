"""The cases of the skills under test, and the copies of all the skills that those cases are tried on."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import yaml

from skillhost import ConfigError, Diagnostic, Resolver, Skill, SkillEntry, SkillError, Source, check
from skillhost_eval.cases import Case, Problem, read_cases

_UNSEEN_KEYS = ("tags", "keywords", "triggers")
"""Search reads these, but a model is never shown them."""


class Suite(NamedTuple):
    """All that there is to try, and what was found wrong before trying."""

    cases: list[Case]
    problems: list[Problem]
    without_cases: list[str]
    user_only: list[str]
    """Skills with cases that no model may pick."""


def gather(resolver: Resolver, tested: Sequence[Skill], diagnostics: Iterable[Diagnostic]) -> Suite:
    """`resolver` has the `tested` skills and their rivals. `diagnostics` are those of the tested skills' sources."""
    refusals = [found for found in diagnostics if found.severity == "error"]
    suite = Suite([], [Problem(found.skill or "", found.code, str(found)) for found in refusals], [], [])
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
            suite.problems.extend(item for item in found if isinstance(item, Problem))
            suite.cases.extend(_resolved(item, skill, resolver) for item in found if isinstance(item, Case))
            suite.problems.extend(_vague_description(skill))
    return suite


def _resolved(case: Case, owner: Skill, resolver: Resolver) -> Case:
    """A skill that is not there cannot be picked. A case that expects only such skills still rules out its owner."""
    plugin, _, _ = owner.qualified_name.rpartition(":")
    expected = []
    for name in case.expected:
        if name in (owner.name, owner.entry.folder_name):
            expected.append(owner.lookup_name)
        elif skill := find(resolver, f"{plugin}:{name}") or find(resolver, name):
            expected.append(skill.lookup_name)
    return case._replace(expected=tuple(dict.fromkeys(expected)))


def find(resolver: Resolver, name: str) -> Skill | None:
    try:
        return resolver.get(name)
    except LookupError:
        return None


def _vague_description(skill: Skill) -> Iterator[Problem]:
    """Requests that quote the skill's name would pass without any description."""
    bare = _Copy(skill, body="", with_files=False)
    for found in check(Source(name="eval", scan=lambda: [bare])):
        if found.code == "vague-description":
            yield Problem(skill.lookup_name, found.code, found.message)


class _Copy(SkillEntry):
    """A skill with its SKILL.md written anew. No trust or signature covers that, so none of its code can run."""

    def __init__(self, skill: Skill, *, body: str, with_files: bool = True) -> None:
        super().__init__(skill.entry.id, location=f"<copy of {skill.location}>")
        self.original = skill
        self.namespace = skill.entry.namespace
        self._with_files = with_files
        fields = {**skill.frontmatter, "name": skill.name}
        if not body:
            fields = {key: value for key, value in fields.items() if key not in _UNSEEN_KEYS}
            fields["metadata"] = {key: value for key, value in skill.metadata.items() if key not in _UNSEEN_KEYS}
        # The comment keeps the copy apart from its original, and from another skill's that differs only in its body.
        self._text = f"---\n# {skill.location!a}\n{yaml.safe_dump(fields)}---\n{body}"

    def files(self) -> Iterable[str]:
        """The other files are there for validators that ask for them."""
        return ["SKILL.md", *(self.original.files() if self._with_files else ())]

    def read(self, path: str, limit: int) -> bytes:
        return self._text.encode() if path == "SKILL.md" else self.original.read_bytes(path)


def copies(resolver: Resolver, *, with_bodies: bool) -> Resolver:
    """A view of the skills that a model may pick. Without bodies, a search sees only what a catalog would show."""
    skills = [skill for skill in resolver.skills() if skill.model_invocable]
    entries = [_Copy(skill, body=skill.body if with_bodies else "") for skill in skills]
    view = resolver.view(include=[], add=[Source(name="eval", scan=lambda: entries)])
    offered = {skill.entry for skill in view.skills()}
    if lost := next((entry for entry in entries if entry not in offered), None):
        cause = " ".join(view.why(lost.original.name))
        raise ConfigError(f"Requests are tried on a copy of each skill, and one is not on offer. {cause}")
    return view


def original_name(copy: Skill) -> str:
    assert isinstance(copy.entry, _Copy)
    return copy.entry.original.lookup_name
