"""A library's bundles: each is made once for each content, and dropped when its files or its trust change."""

import re
import threading
import time
from collections.abc import Callable

import attrs

from skillhost.code.importer import remove_dropped_packages
from skillhost.code.loading import ToolLoading, missing_modules
from skillhost.diagnostics import Diagnostic, report
from skillhost.errors import SkillError
from skillhost.host import Host
from skillhost.library.activation import Bundle as Bundle
from skillhost.library.activation import Survey, has_code
from skillhost.skill import Origin, Skill
from skillhost.text import quoted
from skillhost.trust import Grant, Trust

Key = tuple[Origin, str]


@attrs.define
class _Made:
    """A bundle, and what held when it was last found to be current."""

    bundle: Bundle
    fingerprint: object
    grant: Grant
    stamp: object
    missing: list[str]
    """The modules that its tools need, and that were not installed."""
    retry: bool = False
    """All its tools failed, so nothing is lost by trying again. A refresh sets this, and the next load acts on it."""
    retry_after: float = 0


class Bundles:
    def __init__(self, host: Host, trust: Trust, is_contested: Callable[[str], bool] = lambda name: False) -> None:
        self._host, self._trust, self._is_contested = host, trust, is_contested
        self._made: dict[Key, _Made] = {}
        self._failures: dict[Key, tuple[Diagnostic, ...]] = {}
        self._locks: dict[Key, threading.RLock] = {}
        self._replaced: set[str] = set()
        """Skills whose bundle changed between refreshes, so that other sessions still hold the old one."""

    def get(self, skill: Skill) -> Bundle:
        """Raises `SkillError` if the skill cannot be read."""
        key = _key(skill)
        with self._locks.setdefault(key, threading.RLock()):
            made, grant = self._made.get(key), self._grant(skill)
            if made and not made.retry and made.grant == grant and made.bundle.skill.entry is skill.entry:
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

    def _make(self, skill: Skill, grant: Grant, earlier: _Made | None) -> _Made:
        stamp, survey = _stamp(skill), Survey(skill, self._host, self._grant)
        same = earlier if earlier and earlier.fingerprint == survey.fingerprint else None
        if same and not same.retry:
            return attrs.evolve(same, grant=grant, stamp=stamp)
        started = time.monotonic()
        bundle = survey.activate(self._trust)
        if same and bundle.has_failed:
            # That is no change. A slow failure, such as a server's timeout, must not hold up every load.
            seconds = time.monotonic() - started
            pause = 20 * seconds if seconds > 1 else 0
            return attrs.evolve(same, grant=grant, stamp=stamp, retry=False, retry_after=started + pause)
        return _Made(bundle, survey.fingerprint, grant, stamp, missing_modules(bundle.problems))

    def recheck(self, current: Callable[[Key], Skill | None]) -> list[str]:
        """Forget each bundle whose files, trust or needed packages changed, and name its skill. Runs no skill code."""
        changed = [self._replaced.pop() for _ in range(len(self._replaced))]
        self._failures.clear()
        for key, lock in self._locks.copy().items():
            with lock:
                made, skill = self._made.get(key), current(key)
                if made and not (skill and self._still_holds(made, skill)):
                    self._made.pop(key, None)
                    changed.append(made.bundle.skill.name)
                if skill is None:
                    self._locks.pop(key, None)
        remove_dropped_packages()
        return changed

    def problems(self) -> list[Diagnostic]:
        found = [problem for failure in self._failures.copy().values() for problem in failure]
        return found + [problem for made in self._made.copy().values() for problem in made.bundle.problems]

    def clear(self) -> None:
        self._made.clear()
        remove_dropped_packages()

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

    def _still_holds(self, made: _Made, skill: Skill) -> bool:
        if made.missing != missing_modules(made.bundle.problems):
            return False
        grant, stamp = self._grant(skill), _stamp(skill)
        try:
            untouched = grant == made.grant and stamp is not None and stamp == made.stamp
            if not untouched and Survey(skill, self._host, self._grant).fingerprint != made.fingerprint:
                return False
        except SkillError:
            return False
        made.bundle.skill, made.grant, made.stamp = skill, grant, stamp
        made.retry = made.bundle.has_failed and time.monotonic() >= made.retry_after
        return True


def _key(skill: Skill) -> Key:
    return skill.origin, skill.entry.location


def _stamp(skill: Skill) -> object:
    try:
        return skill.entry.stamp()
    except OSError:
        return None
