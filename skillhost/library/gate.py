"""A library's bundles: each is made once for each content, and dropped when its files or its trust change."""

import re
import threading
import time
from collections.abc import Callable

import attrs

from skillhost._util.text import quoted
from skillhost.activation.activated import ActivatedSkill as ActivatedSkill
from skillhost.activation.activated import Survey, has_code
from skillhost.activation.tool_loading import ToolLoading
from skillhost.activation.trust import Grant, Trust
from skillhost.diagnostics.diagnostic import Diagnostic, report
from skillhost.errors import SkillError
from skillhost.hooks.registry import PluginRegistry
from skillhost.library.freshness import Made, stamp_of
from skillhost.skills.skill import Origin, Skill

Key = tuple[Origin, str]


class Gate:
    def __init__(
        self, host: PluginRegistry, trust: Trust, is_contested: Callable[[str], bool] = lambda name: False
    ) -> None:
        self._host, self._trust, self._is_contested = host, trust, is_contested
        self._made: dict[Key, Made] = {}
        self._failures: dict[Key, tuple[Diagnostic, ...]] = {}
        self._locks: dict[Key, threading.RLock] = {}
        self._replaced: set[str] = set()
        """Skills whose bundle changed between refreshes, so that other sessions still hold the old one."""

    def get(self, skill: Skill) -> ActivatedSkill:
        """Raises `SkillError` if the skill cannot be read."""
        key = _key(skill)
        with self._locks.setdefault(key, threading.RLock()):
            made, grant = self._made.get(key), self._grant(skill)
            if made and made.serves(skill, grant):
                return made.bundle
            try:
                new = self._made[key] = self._make(skill, grant, made)
            except SkillError as error:
                self._failures[key] = error.diagnostics
                raise
            if made and made.bundle is not new.bundle:
                self._replaced.add(skill.name)
            new.bundle.skill = skill
            self._failures.pop(key, None)
            return new.bundle

    def _make(self, skill: Skill, grant: Grant, earlier: Made | None) -> Made:
        stamp, survey = stamp_of(skill), Survey(skill, self._host, self._grant)
        if not earlier or earlier.fingerprint != survey.fingerprint:
            return Made(survey.activate(self._trust), survey.fingerprint, grant, stamp)
        if earlier.retry:
            started = time.monotonic()
            if not (bundle := survey.activate(self._trust)).has_failed:
                return Made(bundle, survey.fingerprint, grant, stamp)
            earlier.failed_again(time.monotonic() - started)
        earlier.grant = grant
        return earlier

    def recheck(self, current: Callable[[Key], Skill | None]) -> list[str]:
        """Forget each bundle whose files, trust or needed packages changed, and name its skill. Runs no skill code."""
        changed = [self._replaced.pop() for _ in range(len(self._replaced))]
        self._failures.clear()
        for key, lock in self._locks.copy().items():
            with lock:
                made, skill = self._made.get(key), current(key)
                if made and not (skill and made.still_holds(skill, self._host, self._grant)):
                    self._made.pop(key, None)
                    changed.append(made.bundle.skill.name)
                elif made and made.notice_edited_files():
                    changed.append(made.bundle.skill.name)
                if skill is None:
                    self._locks.pop(key, None)
        self._host.clean_up_tool_loaders()
        return changed

    def problems(self) -> list[Diagnostic]:
        found = [problem for failure in self._failures.copy().values() for problem in failure]
        return found + [problem for made in self._made.copy().values() for problem in made.bundle.problems]

    def clear(self) -> None:
        self._made.clear()
        self._host.clean_up_tool_loaders()

    def is_trusted(self, skill: Skill) -> bool:
        grant = self._grant(skill)
        try:
            return grant.place or grant.present or (bool(grant) and skill.digest() in grant.digests)
        except SkillError:
            return False

    def withheld(self, skill: Skill) -> Diagnostic | None:
        """A diagnostic if the skill has code that may not run."""
        if skill.origin.vouched_for or (skill.entry.frontmatter is not None and _key(skill) not in self._made):
            return None  # a skill that is fetched on demand is not fetched for this
        try:
            if not has_code(skill, self._host) or self.is_trusted(skill):
                return None
        except Exception:
            return None  # loading the skill reports it
        message = f"The code of {quoted(skill.name)}, from {skill.source}, is withheld until it is trusted."
        problem = report("code-withheld", message + self._trust.why_not(skill), path=skill.location, skill=skill.name)
        can_be_pasted = re.fullmatch(r"\w[\w.-]*", skill.name)
        return attrs.evolve(problem, remedy=problem.remedy.replace("NAME", skill.name)) if can_be_pasted else problem

    def declared_tools(self, skill: Skill) -> list[str]:
        """The names of the skill's tools, as far as they are known without running or fetching anything."""
        if (made := self._made.get(_key(skill))) and made.bundle.tools:
            return list(made.bundle.tools)
        return ToolLoading(self._host, skill).declared_names() if skill.entry.frontmatter is None else []

    def _grant(self, skill: Skill) -> Grant:
        return self._trust.grant(skill, self._is_contested)


def _key(skill: Skill) -> Key:
    return skill.origin, skill.entry.location
