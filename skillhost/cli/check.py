"""`skillhost check`: it prints its findings as text, JSON, SARIF or annotations for GitHub Actions."""

import collections
import contextlib
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import click

from skillhost._util.text import one_line, printable, shorten
from skillhost.cli.options import StartupOptions, chosen, json_option, source_options, startup_options
from skillhost.cli.output import count, diagnostic_record, echo_json, note, prose, single_line, write
from skillhost.cli.progress_line import progress

if TYPE_CHECKING:
    from skillhost.authoring.checker import Options
    from skillhost.authoring.checking import Outcome
    from skillhost.authoring.findings import Finding

_COLOURS = {"error": "red", "warning": "yellow", "info": "cyan"}


@click.command()
@click.argument("paths", nargs=-1, metavar="[PATH]...", type=click.Path())
@click.option("--strict", is_flag=True, help="Fail on any departure from the specification.")
@click.option("--fail-on-warning", is_flag=True, help="Fail on any warning, including a plugin's.")
@click.option("--fix", is_flag=True, help="Repair what can be repaired without changing its meaning.")
@click.option("--import-tools", is_flag=True, help="Import each skill's tools, which runs its code.")
@click.option("--ignore", multiple=True, metavar="CODE", help="Leave out the findings with this code.")
@click.option("--github", is_flag=True, help="Print annotations for GitHub Actions.")
@click.option("--sarif", is_flag=True, help="Print SARIF, for code scanning.")
@json_option
@source_options
def check(
    paths: tuple[str, ...], fail_on_warning: bool, github: bool, sarif: bool, as_json: bool, **options: Any
) -> None:
    """Check skills for faults.

    A PATH is a skill's folder, any file in a skill, a repository, an archive or a built wheel. The default is the
    working folder.
    """
    if github + sarif + as_json > 1:
        raise click.UsageError("Give only one of --json, --github and --sarif.")
    outcome = _run([*paths, *chosen("sources")] or ["."], options)
    diagnostics = [finding.diagnostic for finding in outcome.findings]
    if as_json:
        echo_json(list(map(diagnostic_record, diagnostics)))
    elif sarif:
        from skillhost.cli.sarif import sarif_log

        echo_json(sarif_log(diagnostics))
    elif outcome.findings:
        formatted = _as_annotation if github else _as_text
        write("\n".join(formatted(finding, _relative(finding.diagnostic.path)) for finding in outcome.findings))
    for path in outcome.fixed:
        note(f"Fixed {one_line(_relative(path))}")
    for rule, number in outcome.ignored.items():
        note(one_line(f"Ignored {count(number, 'finding')} of {rule.code}, as {_relative(rule.asked_by)} asks."))
    tally = collections.Counter(found.severity for found in diagnostics)
    totals = f"{count(tally['error'], 'error')}, {count(tally['warning'], 'warning')}"
    note(f"Checked {count(outcome.checked, 'skill')}: {totals}.")
    if tally["error"] or (fail_on_warning and tally["warning"]) or not outcome.checked:
        raise click.exceptions.Exit(1)


def _run(paths: list[str], given: Mapping[str, Any]) -> "Outcome":
    from skillhost.authoring.checker import Options
    from skillhost.library.filters import Filter

    try:
        filter = Filter.of(chosen("include") or None, chosen("exclude") or None)
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    settings = startup_options()
    settings["config"] = settings["config"] and os.path.abspath(os.path.expanduser(settings["config"]))

    ignore = [code.strip() for codes in given["ignore"] for code in codes.split(",")]
    with progress("Finding skills") as state:
        options = Options(
            strict=given["strict"],
            ignore=ignore,
            filter=filter,
            fix=given["fix"],
            import_tools=given["import_tools"],
            on_progress=state.update,
        )
        return _run_in_projects(paths, settings, options)


def _run_in_projects(paths: list[str], settings: StartupOptions, options: "Options") -> "Outcome":
    """Plugins look for a project's lock file from the working folder, so another project is checked from within it."""
    from skillhost.authoring import checking, projects
    from skillhost.startup import Startup

    def outcome_of(targets: list[str]) -> "Outcome":
        return checking.run(targets, Startup(**settings, strict=options.strict), options)

    elsewhere = [path for path in dict.fromkeys(paths) if projects.is_another_project(path)]
    here = [path for path in paths if path not in elsewhere]
    outcomes = [outcome_of(here)] if here else []
    for folder in map(os.path.abspath, elsewhere):
        with contextlib.chdir(folder):
            outcomes.append(outcome_of([folder]))
    return checking.merged(outcomes)


def _as_text(finding: "Finding", path: str) -> str:
    """The finding as a compiler would show it: where and what, the line itself, and how to fix it."""
    found = finding.diagnostic
    location = ":".join(str(part) for part in (path, found.line) if part)
    heading = f"{location}{': ' if location else ''}{found.severity} {found.code} {found.message}"
    lines = [prose(one_line(heading), fg=_COLOURS[found.severity])]
    if excerpt := (finding.excerpt or "").rstrip():
        lines.append(single_line(f"{found.line:>6} | {shorten(printable(excerpt), 160)}"))
    if found.remedy:
        lines.append(prose(one_line(found.remedy), label="       = help: ", dim=True))
    return "\n".join(lines) + "\n"


def _as_annotation(finding: "Finding", path: str) -> str:
    """The finding as a command for GitHub Actions."""
    found = finding.diagnostic
    properties = {"file": path.replace(os.sep, "/"), "line": found.line, "title": found.code}
    listed = ",".join(f"{key}={_escaped_property(str(value))}" for key, value in properties.items() if value)
    level = "notice" if found.severity == "info" else found.severity
    return f"::{level} {listed}::{_escaped(f'{found.message} {found.remedy}')}"


def _escaped(text: str) -> str:
    return one_line(text).replace("%", "%25")


def _escaped_property(text: str) -> str:
    return _escaped(text).replace(":", "%3A").replace(",", "%2C")


def _relative(path: str | None) -> str:
    """The path from the working folder, if it lies within that."""
    working_folder = os.getcwd()
    return "." if path == working_folder else (path or "").removeprefix(os.path.join(working_folder, ""))
