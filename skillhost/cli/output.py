"""Results go to stdout and the rest to stderr. No skill's text can drive the terminal."""

import json
import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from skillhost.text import one_line, printable

if TYPE_CHECKING:
    from skillhost.diagnostics import Diagnostic
    from skillhost.skill import Skill


def echo(text: str = "", *, err: bool = False, **style: Any) -> None:
    text = printable(text.replace("\r\n", "\n"))
    click.echo(click.style(text, **style) if style and not os.environ.get("NO_COLOR") else text, err=err)


def note(text: str) -> None:
    echo(text, err=True, dim=True)


def echo_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2, default=str))


def table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Fitted to a terminal by cutting the last column; whole and tab-separated in a pipe."""
    cells = [[one_line(cell) for cell in row] for row in rows]
    if not sys.stdout.isatty():
        click.echo("".join("\t".join(row) + "\n" for row in cells), nl=False)
    elif cells:
        from rich.cells import cell_len, set_cell_size

        widths = [max(map(cell_len, column)) for column in zip(headings, *cells, strict=True)][:-1]
        room = os.get_terminal_size().columns or 80
        for number, (*first, last) in enumerate([headings, *cells]):
            line = "  ".join([*map(set_cell_size, first, widths), last]).rstrip()
            echo(set_cell_size(line, room - 1) + "…" if cell_len(line) > room else line, bold=not number)


def skill_record(skill: "Skill") -> dict[str, Any]:
    return {
        "name": skill.name,
        "description": skill.description,
        "status": skill.status,
        "source": skill.source,
        "scope": skill.scope,
        "qualified_name": skill.qualified_name,
        "path": skill.entry.folder,
    }


def diagnostic_record(diagnostic: "Diagnostic") -> dict[str, Any]:
    fields = ("code", "severity", "path", "line", "message", "remedy", "skill", "provider")
    return {field: getattr(diagnostic, field) for field in fields}


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
