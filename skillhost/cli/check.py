"""`skillhost check`: findings in the manner of a compiler, as JSON, or as GitHub's annotations."""

import collections
import contextlib
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from skillhost._util.text import one_line, printable, shorten
from skillhost.cli.options import chosen, json_option, source_options, startup_options
from skillhost.cli.output import count, diagnostic_record, echo, echo_json, note, say

if TYPE_CHECKING:
    from skillhost.authoring.checker import Checker, Finding

_COLOURS = {"error": "red", "warning": "yellow", "info": "cyan"}


@click.command()
@click.argument("paths", nargs=-1, metavar="[PATH]...", type=click.Path())
@click.option("--strict", is_flag=True, help="Fail on any departure from the specification.")
@click.option("--fail-on-warning", is_flag=True, help="Fail on any warning, a plugin's too.")
@click.option("--fix", is_flag=True, help="Make the repairs that keep a skill's meaning.")
@click.option("--import-tools", is_flag=True, help="Import each skill's tools, which runs its code.")
@click.option("--github", is_flag=True, help="Print annotations for GitHub Actions.")
@json_option
@source_options
def check(
    paths: tuple[str, ...], strict: bool, fail_on_warning: bool, github: bool, as_json: bool, **options: Any
) -> None:
    """Check skills for faults.

    A PATH is a skill's folder, any file in a skill, a repository or a built wheel. The default is the working folder.
    """
    if github and as_json:
        raise click.UsageError("Give --json or --github, not both.")
    checker = _run([*paths, *chosen("sources")] or ["."], strict, options["fix"], options["import_tools"])
    findings = sorted(set(checker.findings), key=_order)
    if strict:
        findings = list(map(_judged_strictly, findings))
    if as_json:
        echo_json([diagnostic_record(finding.diagnostic) for finding in findings])
    else:
        show = _annotate if github else _show
        for finding in findings:
            show(finding)
    tally = collections.Counter(finding.diagnostic.severity for finding in findings)
    for path in checker.fixed:
        note(f"Fixed {one_line(_relative(path))}")
    verdict = f"{count(tally['error'], 'error')}, {count(tally['warning'], 'warning')}"
    note(f"Checked {count(len(checker.checked), 'skill')}: {verdict}.")
    if tally["error"] or (fail_on_warning and tally["warning"]) or not checker.checked:
        raise click.exceptions.Exit(1)


def _run(paths: list[str], strict: bool, fix: bool, import_tools: bool) -> "Checker":
    """The scopes bring their config, for the plugins' settings, but none of their skills."""
    from skillhost.authoring.checker import Checker
    from skillhost.library.filters import Filter
    from skillhost.startup import Startup

    try:
        filter = Filter.of(chosen("include") or None, chosen("exclude") or None)
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    startup = Startup(**startup_options(), strict=strict)
    with contextlib.closing(startup.registry):
        checker = Checker(startup.registry, filter, fix=fix, import_tools=import_tools)
        checker.add(startup.diagnostics)
        checker.run(paths)
    return checker


def _judged_strictly(finding: "Finding") -> "Finding":
    import attrs

    from skillhost.diagnostics.diagnostic import fails_strict

    if not fails_strict(finding.diagnostic):
        return finding
    return finding._replace(diagnostic=attrs.evolve(finding.diagnostic, severity="error"))


def _order(finding: "Finding") -> tuple[str, int, str, str]:
    found = finding.diagnostic
    return found.path or "", found.line or 0, found.code, found.message


def _show(finding: "Finding") -> None:
    found = finding.diagnostic
    excerpt = finding.excerpt
    place = ":".join(str(part) for part in (_relative(found.path), found.line) if part)
    heading = f"{place}{': ' if place else ''}{found.severity} {found.code} {found.message}"
    say(one_line(heading), fg=_COLOURS[found.severity])
    if excerpt and excerpt.strip():
        echo(f"{found.line:>6} | {shorten(printable(excerpt.rstrip()), 160)}")
    if found.remedy:
        say(one_line(found.remedy), label="       = help: ", dim=True)
    echo()


def _annotate(finding: "Finding") -> None:
    found = finding.diagnostic
    properties = {"file": _relative(found.path).replace(os.sep, "/"), "line": found.line, "title": found.code}
    listed = ",".join(f"{key}={_escaped_property(str(value))}" for key, value in properties.items() if value)
    level = "notice" if found.severity == "info" else found.severity
    echo(f"::{level} {listed}::{_escaped(f'{found.message} {found.remedy}')}")


def _escaped(text: str) -> str:
    return one_line(text).replace("%", "%25")


def _escaped_property(text: str) -> str:
    return _escaped(text).replace(":", "%3A").replace(",", "%2C")


def _relative(path: str | None) -> str:
    return os.path.relpath(path) if path and Path(path).is_relative_to(Path.cwd()) else path or ""
