"""Running validators on a skill, each under a guard."""

from collections.abc import Iterable

import attrs

from skillhost._util.log import WARNING, log
from skillhost.diagnostics.diagnostic import Diagnostic, describe, report
from skillhost.hooks.contributions import Validator
from skillhost.hooks.registry import PluginRegistry
from skillhost.skills.skill import Skill


class Validation:
    def __init__(self, host: PluginRegistry) -> None:
        self._host = host
        self.every = every = host.contributions(Validator)
        self.deciding = [rule for rule in every if not (rule.check_only or rule.advisory)]
        self.advisory = [rule for rule in every if rule.advisory and not rule.check_only]

    def run(self, validators: Iterable[Validator], skill: Skill) -> list[Diagnostic]:
        findings: list[Diagnostic] = []
        for validator in validators:
            try:
                findings += [self._placed(found, validator, skill) for found in validator.check(skill) or ()]
            except (Exception, SystemExit) as error:
                provider = self._host.provider(validator)
                log(WARNING, "validator crashed", plugin=provider, skill=skill.name, exc_info=error)
                message = f"The validator {validator.name} of {provider} crashed: {describe(error)}"
                findings.append(self._placed(report("validator-crashed", message), validator, skill))
        return findings

    def _placed(self, finding: Diagnostic, validator: Validator, skill: Skill) -> Diagnostic:
        if not isinstance(finding, Diagnostic):
            raise TypeError(f"it gave {type(finding).__name__}, not Diagnostic")
        return attrs.evolve(
            as_warning(finding) if validator.advisory else finding,
            path=finding.path or skill.location,
            skill=skill.name,
            provider=self._host.provider(validator),
        )


def as_warning(finding: Diagnostic) -> Diagnostic:
    return attrs.evolve(finding, severity="warning") if finding.severity == "error" else finding
