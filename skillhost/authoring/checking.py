"""`skillhost.check`, and the whole run that it shares with the command."""

import collections
import contextlib
import os
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import attrs

from skillhost.authoring import projects
from skillhost.authoring.checker import Checker, Finding
from skillhost.authoring.ignoring import Ignored, ignored_codes
from skillhost.config.loading import ConfigInput
from skillhost.diagnostics.diagnostic import Diagnostic, fails_strict
from skillhost.library.filters import Filter
from skillhost.library.sources import SourceInput
from skillhost.startup import Startup


class Outcome(NamedTuple):
    """What one run found and did."""

    findings: list[Finding]
    """By file and line, without the ignored."""
    checked: int
    fixed: list[str]
    ignored: collections.Counter[Ignored]


def check(
    *targets: SourceInput,
    strict: bool = False,
    ignore: Iterable[str] = (),
    config: ConfigInput | None = None,
    plugins: Iterable[object] = (),
) -> list[Diagnostic]:
    """What `skillhost check` would report. It changes no file, runs no skill code, and reads no config but `config`.

    Args:
        *targets: `Skill` or `Source` objects, or anything that the command takes as a path.
        strict: Make each departure from the specification an error.
        ignore: The codes to leave out.
        config: Settings, as a mapping or the path of a TOML or JSON file.
        plugins: Plugin objects to use beside the installed ones.
    """
    startup = Startup(scopes=(), app="skillhost", config=config, strict=strict, plugins=plugins)
    outcome = run(targets, startup, strict=strict, ignore=[ignore] if isinstance(ignore, str) else ignore)
    return [finding.diagnostic for finding in outcome.findings]


def run(
    targets: Sequence[SourceInput],
    startup: Startup,
    *,
    strict: bool,
    ignore: Iterable[str],
    filter: Filter | None = None,
    fix: bool = False,
    import_tools: bool = False,
) -> Outcome:
    """The scopes of `startup` bring their config, but none of their skills. Its registry is closed afterwards."""
    with contextlib.closing(startup.registry):
        paths = [os.fspath(target) for target in targets if isinstance(target, str | os.PathLike)]
        project = projects.config_of(paths) if "project" in startup.scopes else []
        rules = ignored_codes(ignore, [*startup.config.layers, *project])
        checker = Checker(startup.registry, filter or Filter(), rules, fix=fix, import_tools=import_tools)
        checker.add(startup.diagnostics)
        checker.run(targets, project)
    findings = []
    ignored: collections.Counter[Ignored] = collections.Counter()
    for finding in sorted(set(checker.findings), key=_order):
        if rule := next((rule for rule in rules if rule.covers(finding.diagnostic)), None):
            ignored[rule] += 1
        else:
            findings.append(_judged_strictly(finding) if strict else finding)
    return Outcome(findings, len(checker.checked), list(dict.fromkeys(checker.fixed)), ignored)


def merged(outcomes: Sequence[Outcome]) -> Outcome:
    return Outcome(
        findings=sorted({finding for outcome in outcomes for finding in outcome.findings}, key=_order),
        checked=sum(outcome.checked for outcome in outcomes),
        fixed=[path for outcome in outcomes for path in outcome.fixed],
        ignored=sum((outcome.ignored for outcome in outcomes), collections.Counter()),
    )


def _judged_strictly(finding: Finding) -> Finding:
    if not fails_strict(finding.diagnostic):
        return finding
    return finding._replace(diagnostic=attrs.evolve(finding.diagnostic, severity="error"))


def _order(finding: Finding) -> tuple[str, int, str, str]:
    found = finding.diagnostic
    return found.path or "", found.line or 0, found.code, found.message
