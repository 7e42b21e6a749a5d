"""Running the validators on a skill. One that crashes gives a diagnostic, and the others still run."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import attrs

from skillhost._util.log import logger
from skillhost._util.threads import cached_property
from skillhost.diagnostics.diagnostic import Diagnostic, describe, report
from skillhost.errors import ResourceError, SkillError
from skillhost.hooks.contributions import Validator
from skillhost.hooks.registry import PluginRegistry
from skillhost.library.freshness import files_stamp
from skillhost.skills.skill import Skill, SkillKey


class _CachedFindings(NamedTuple):
    """What the blocking validators found, and the state of the skill that they saw."""

    stamp: object
    frontmatter: Mapping[str, Any]
    findings: Sequence[Diagnostic]


class _SkillWithOutsideFiles(Skill):
    """A skill as validators see it at the gate: with its shared files among `files()`, so that none is overlooked."""

    @cached_property
    def _outside(self) -> list[str]:
        return self.outside_files()

    def files(self) -> list[str]:
        return sorted({*super().files(), *self._outside})

    def find(self, path: str | os.PathLike[str]) -> str:
        try:
            return super().find(path)
        except ResourceError:
            if os.fspath(path) not in self._outside:
                raise
        return os.fspath(path)


def _with_outside_files(skill: Skill) -> Skill:
    return _SkillWithOutsideFiles(*attrs.astuple(skill, recurse=False))


class Validation:
    """The installed validators. A *blocking* one can keep a skill out; an *advisory* one only warns."""

    def __init__(self, registry: PluginRegistry) -> None:
        self._registry = registry
        self.every = registry.contributions(Validator)
        self.blocking = [rule for rule in self.every if not (rule.check_only or rule.advisory)]
        self.advisory = [rule for rule in self.every if rule.advisory and not rule.check_only]
        self._cache: dict[SkillKey, _CachedFindings] = {}
        self._cache_with_shared: dict[SkillKey, _CachedFindings] = {}

    def current_findings(self, skill: Skill, *, with_shared: bool = False) -> Sequence[Diagnostic]:
        """The blocking validators' findings. They may read any file, so they run again when any file has changed."""
        if not self.blocking:
            return ()
        outside = skill.outside_files() if with_shared else []
        stamp = files_stamp(skill.entry, outside)
        cache = self._cache_with_shared if outside else self._cache
        known = cache.get(skill.key)
        if known and stamp is not None and known.stamp == stamp and known.frontmatter == skill.frontmatter:
            return known.findings
        findings = self.run(self.blocking, _with_outside_files(skill) if outside else skill)
        if not any(finding.code == "validator-crashed" for finding in findings):  # a crash may not happen again
            cache[skill.key] = _CachedFindings(stamp, skill.frontmatter, findings)
        return findings

    def require_valid(self, skill: Skill) -> None:
        """Raise `SkillError` if a blocking validator refuses the skill or its shared files as they are now."""
        raise_errors(self.current_findings(skill, with_shared=True))

    def forget_unless(self, is_kept: Callable[[SkillKey], bool]) -> None:
        for cache in (self._cache, self._cache_with_shared):
            for key in [key for key in cache.copy() if not is_kept(key)]:
                cache.pop(key, None)

    def run(self, validators: Iterable[Validator], skill: Skill) -> list[Diagnostic]:
        findings: list[Diagnostic] = []
        for validator in validators:
            try:
                findings += [self._attributed(found, validator, skill) for found in validator.check(skill) or ()]
            except (Exception, SystemExit) as error:
                provider = self._registry.provider(validator)
                logger.bind(plugin=provider, skill=skill.name).warning("validator crashed", exc_info=error)
                message = f"The validator {validator.name} of {provider} crashed: {describe(error)}"
                findings.append(self._attributed(report("validator-crashed", message), validator, skill))
        return findings

    def _attributed(self, finding: Diagnostic, validator: Validator, skill: Skill) -> Diagnostic:
        if not isinstance(finding, Diagnostic):
            raise TypeError(f"it gave {type(finding).__name__}, not Diagnostic")
        return attrs.evolve(
            as_warning(finding) if validator.advisory else finding,
            path=finding.path or skill.location,
            skill=skill.name,
            provider=self._registry.provider(validator),
        )


def errors_among(findings: Iterable[Diagnostic]) -> list[Diagnostic]:
    return [finding for finding in findings if finding.severity == "error"]


def raise_errors(findings: Iterable[Diagnostic]) -> None:
    if errors := errors_among(findings):
        raise SkillError(*errors)


def as_warning(finding: Diagnostic) -> Diagnostic:
    return attrs.evolve(finding, severity="warning") if finding.severity == "error" else finding
