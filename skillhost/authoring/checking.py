"""The function `skillhost.check`, and the part of it that the command `skillhost check` also uses."""

import collections
import contextlib
import os
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import attrs

from skillhost.authoring import projects
from skillhost.authoring.checker import Checker, Options
from skillhost.authoring.findings import Finding, in_order, without_secrets
from skillhost.authoring.ignoring import IgnoreRule, ignore_rules
from skillhost.config.loading import ConfigInput
from skillhost.diagnostics.diagnostic import Diagnostic, fails_strict
from skillhost.library.sources import SourceInput
from skillhost.startup import Startup


class Outcome(NamedTuple):
    """What one run of the check found and did."""

    findings: list[Finding]
    """The findings that are not ignored, sorted by file and line."""
    checked: int
    """The number of skills that were read."""
    fixed: list[str]
    """The files that were rewritten."""
    ignored: collections.Counter[IgnoreRule]
    """How many findings each rule left out."""


def check(
    *targets: SourceInput,
    strict: bool = False,
    ignore: Iterable[str] = (),
    config: ConfigInput | None = None,
    plugins: Iterable[object] = (),
) -> list[Diagnostic]:
    """Check skills for faults, and return what `skillhost check` would report.

    It changes no file and runs no skill code. Of the config, it reads only `config`.

    Args:
        *targets: `Skill` or `Source` objects, or anything that the command takes as a path.
        strict: Make each departure from the specification an error.
        ignore: The codes of the diagnostics to leave out.
        config: Settings, as a mapping or the path of a TOML or JSON file.
        plugins: Plugin objects to use beside the installed ones.
    """
    startup = Startup(scopes=(), app="skillhost", config=config, strict=strict, plugins=plugins)
    options = Options(strict=strict, ignore=[ignore] if isinstance(ignore, str) else list(ignore))
    return [finding.diagnostic for finding in run(targets, startup, options).findings]


def run(targets: Sequence[SourceInput], startup: Startup, options: Options) -> Outcome:
    """Check the targets with the config and plugins of `startup`, and close those. Its scopes add no skills."""
    with contextlib.closing(startup.registry):
        paths = [os.fspath(target) for target in targets if isinstance(target, str | os.PathLike)]
        project = projects.config_of(paths) if "project" in startup.scopes else []
        rules = ignore_rules(options.ignore, [*startup.config.layers, *project])
        checker = Checker(startup.registry, rules, options)
        checker.add(startup.diagnostics)
        checker.run(targets, project)
    findings = []
    ignored: collections.Counter[IgnoreRule] = collections.Counter()
    for finding in in_order(without_secrets(checker.findings)):
        if rule := next((rule for rule in rules if rule.covers(finding.diagnostic)), None):
            ignored[rule] += 1
        elif options.strict and fails_strict(finding.diagnostic):
            findings.append(finding._replace(diagnostic=attrs.evolve(finding.diagnostic, severity="error")))
        else:
            findings.append(finding)
    return Outcome(findings, len(checker.checked), list(dict.fromkeys(checker.skill_checker.fixed)), ignored)


def merged(outcomes: Sequence[Outcome]) -> Outcome:
    """One outcome from those of several runs."""
    return Outcome(
        findings=in_order(finding for outcome in outcomes for finding in outcome.findings),
        checked=sum(outcome.checked for outcome in outcomes),
        fixed=[path for outcome in outcomes for path in outcome.fixed],
        ignored=sum((outcome.ignored for outcome in outcomes), collections.Counter()),
    )
