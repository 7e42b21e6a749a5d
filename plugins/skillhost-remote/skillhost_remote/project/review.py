"""Showing the user what a command is about to lock, and getting approval for exactly that."""

import sys
from collections.abc import Sequence
from typing import NamedTuple

import click

from skillhost import SourceError
from skillhost.cli import echo_json, echo_line, note, progress
from skillhost_remote.files import short_hash
from skillhost_remote.project.changes import SkillChange
from skillhost_remote.project.checks import Abilities
from skillhost_remote.project.config import Project

_COLOURS = {"+": "green", "-": "red", "@": "cyan"}
_NAMES_SHOWN = 6
# A long list of these could hide the one that matters, so they are never cut.
_SHOWN_WHOLE = ("allowed-tools", "MCP servers", "variables", "hooks", "findings")


class Review(NamedTuple):
    """The command-line options that say how changes are shown and approved."""

    dry_run: bool = False
    diff: bool = False
    yes: bool = False
    expect: str | None = None
    as_json: bool = False

    def approve(self, project: Project, changes: Sequence[SkillChange], refused: Sequence[SkillChange] = ()) -> bool:
        """Show the project's unsaved changes. Returns False for a dry run, and raises if they are turned down."""
        version = _project_version(project)
        if self.as_json:
            with progress("Comparing files"):
                echo_json([change.as_json() | {"version": version} for change in [*changes, *refused]])
        else:
            _show([*changes, *refused], diff=self.diff)
            if changes:
                echo_line(f"Version: {version}")
        if self.expect is not None and self.expect.strip() != version:
            raise SourceError(
                f"The sources now give version {version}, not the one that was reviewed. Nothing was changed."
            )
        if self.dry_run:
            if changes:
                note(f"Nothing was changed. To apply exactly this, run it again with --expect {version}")
            return False
        if changes and not (self.yes or self.expect or self.as_json) and _is_interactive():
            _ask(changes)
        return True


def _project_version(project: Project) -> str:
    """Hash the content of all locked skills. Commits do not count, so an unrelated push does not void a review."""
    skills = [skill for address in project.lockable_sources().values() for skill in project.locked_versions(address)]
    return short_hash(*sorted(f"{skill.qualified_name}\0{skill.digest}" for skill in skills))


def _is_interactive() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def _ask(changes: Sequence[SkillChange]) -> None:
    while True:
        typed = click.prompt("Apply this? [y]es, [N]o, show the [d]iff", default="n", show_default=False)
        answer = typed.strip().lower()
        if answer in ("y", "yes"):
            return
        if answer not in ("d", "diff"):
            raise click.ClickException("Nothing was changed.")
        _show(changes, diff=True)


def _show(changes: Sequence[SkillChange], *, diff: bool) -> None:
    first_with_servers: dict[tuple[str, ...], str] = {}
    for change in changes:
        # Every skill of a plugin has the plugin's servers, and those may be a dozen.
        servers = tuple(change.abilities.get("MCP servers", ()))
        first = first_with_servers.setdefault(servers, change.name)
        is_repeated = len(servers) > 1 and first != change.name
        _summarise(change, change.abilities | ({"MCP servers": [f"the same as {first}"]} if is_repeated else {}))
        if diff:
            _show_details(change)


def _summarise(change: SkillChange, abilities: Abilities) -> None:
    versions = " -> ".join(_abbreviate(revision) for revision in (change.before, change.after) if revision)
    is_changed = change.status == "changed"
    kinds = " and ".join(sorted({file.kind for file in change.files}, reverse=True)) if is_changed else ""
    echo_line(f"{change.name}: {change.status}{f' {kinds}' if kinds else ''} ({versions})", bold=True)
    if not change.compared:
        note("  The locked version can no longer be fetched, so the whole of the new one is shown.")
    codes = list(dict.fromkeys(finding.code for finding in change.findings))
    for kind, names in {**abilities, "findings": codes}.items():
        if names:
            listed = ", ".join(names) if kind in _SHOWN_WHOLE else _first_few(names)
            echo_line(f"  {'new ' if is_changed else ''}{kind}: {listed}", fg="yellow" if kind == "findings" else None)
    if is_changed:
        code_first = sorted(change.files, key=lambda file: file.kind)
        echo_line(f"  files: {_first_few([f'{file.path} ({file.status})' for file in code_first])}")


def _abbreviate(revision: str) -> str:
    return revision.removeprefix("sha256:")[:12]


def _first_few(names: Sequence[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")


def _show_details(change: SkillChange) -> None:
    for finding in change.findings:
        location = ":".join(str(part) for part in (finding.path, finding.line) if part)
        echo_line(f"  {location}: {finding.code}: {finding.message}", fg="yellow")
    for file in change.files:
        echo_line(f"  {file.kind} {file.status}: {file.path}")
        for line in file.diff():
            echo_line(f"    {line}", fg=_COLOURS.get(line[:1]))
