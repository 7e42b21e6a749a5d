"""Results go to stdout and the rest to stderr. No skill's text can drive the terminal."""

import json
import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from skillhost._util.text import one_line, printable

if TYPE_CHECKING:
    from skillhost.diagnostics.diagnostic import Diagnostic
    from skillhost.skills.skill import Skill
    from skillhost.tools import ToolSpec

_NARROWEST_COLUMN = 24
_NAMES_SHOWN = 5


def echo(text: str = "", *, err: bool = False, **style: Any) -> None:
    text = printable(text.replace("\r\n", "\n"))
    click.echo(click.style(text, **style) if style and not os.environ.get("NO_COLOR") else text, err=err)


def say(text: str, *, label: str = "", err: bool = False, **style: Any) -> None:
    """Prose, as opposed to a skill's own text."""
    echo(wrapped(text, label, err=err), err=err, **style)


def note(text: str) -> None:
    say(text, err=True, dim=True)


def failure(message: str, exit_code: int) -> click.ClickException:
    """An error with no usage line. click prints the label."""
    error = click.ClickException(wrapped(message, "Error: ", err=True).removeprefix("Error: "))
    error.exit_code = exit_code  # type: ignore[misc]
    return error


def wrapped(text: str, label: str = "", *, err: bool = False) -> str:
    """In a terminal, broken between words and hanging from the label; in a pipe, on one line. Paths stay whole."""
    if not (sys.stderr if err else sys.stdout).isatty():
        return label + text
    import textwrap

    indents: dict[str, Any] = {"initial_indent": label, "subsequent_indent": " " * len(label)}
    return textwrap.fill(text, _columns(), break_long_words=False, break_on_hyphens=False, **indents)


def _columns() -> int:
    import shutil

    return shutil.get_terminal_size().columns


def echo_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2, default=str))


def table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Fitted to a terminal by cutting the last column; whole and tab-separated in a pipe."""
    cells = [[one_line(cell) for cell in row] for row in rows]
    if not sys.stdout.isatty():
        click.echo("".join("\t".join(row) + "\n" for row in cells), nl=False)
    elif cells:
        _fit(headings, cells)


def _fit(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Where the last column would be too narrow to read, it goes on a line of its own."""
    from rich.cells import cell_len, set_cell_size

    def cut(line: str) -> str:
        return set_cell_size(line, room - 1) + "…" if cell_len(line) > room else line

    room = _columns()
    *widths, last_width = (max(map(cell_len, column)) for column in zip(headings, *rows, strict=True))
    if sum(widths) + 2 * len(widths) + min(last_width, _NARROWEST_COLUMN) > room:
        for *first, last in rows:
            say("  ".join(first), bold=True)
            echo(cut(f"  {last}"))
        return
    for number, (*first, last) in enumerate([headings, *rows]):
        echo(cut("  ".join([*map(set_cell_size, first, widths), last]).rstrip()), bold=not number)


def signature(spec: "ToolSpec") -> str:
    """Such as `refund(order_id, [reason])`."""
    required = spec.parameters.get("required", ())
    names = [name if name in required else f"[{name}]" for name in spec.parameters.get("properties", ())]
    return one_line(f"{spec.name}({', '.join(names)})")


def some(names: Sequence[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return one_line(", ".join(names[:_NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else ""))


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
