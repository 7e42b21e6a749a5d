"""Results go to stdout and the rest to stderr.

No skill's text can drive the terminal, and no name can start a line: anyone can name a folder, and a CI runner obeys
a line such as `::error::`.
"""

import json
import os
import sys
from collections.abc import Sequence
from typing import IO, TYPE_CHECKING, Any

import click

from skillhost._util.text import one_line, printable
from skillhost.cli import progress_line

if TYPE_CHECKING:
    from skillhost.diagnostics.diagnostic import Diagnostic
    from skillhost.skills.skill import Skill
    from skillhost.tools import Result, ToolSpec

_NARROWEST_COLUMN = 24
_NAMES_SHOWN = 5
_CI_COMMAND = "::"
_LINE_BREAKS = {ord("\n"): "\\n", 0x2028: "\\u2028", 0x2029: "\\u2029"}  # `printable` spells out the others


def echo(text: str = "", *, err: bool = False, **style: Any) -> None:
    """Print a text with its own line breaks, such as a skill's body. For a name or a path, use `echo_line`."""
    lines = text.replace("\r\n", "\n").split("\n")
    text = "\n".join(map(_spelt_out, lines))
    _write(click.style(text, **style) if style and not os.environ.get("NO_COLOR") else text, err=err)


def _write(text: str, *, err: bool = False) -> None:
    with progress_line.hidden():
        click.echo(text, err=err)


def echo_line(text: str, *, err: bool = False, **style: Any) -> None:
    """Print exactly one line, whatever the names in it hold."""
    echo(single_line(text), err=err, **style)


def say(text: str, *, label: str = "", err: bool = False, **style: Any) -> None:
    """Print one line of prose, which a terminal gets wrapped."""
    echo(wrapped(text, label, err=err), err=err, **style)


def note(text: str) -> None:
    """Print a remark that is no part of the result."""
    say(text, err=True, dim=True)


def single_line(text: str) -> str:
    """The text with its line breaks spelt out, and with a start that no CI runner takes for a command."""
    line = _spelt_out(text)
    return line.replace(_CI_COMMAND, "\\" + _CI_COMMAND, 1) if line.lstrip().startswith(_CI_COMMAND) else line


def _spelt_out(text: str) -> str:
    return printable(text).translate(_LINE_BREAKS)


class Failure(click.ClickException):
    """An error that is shown as one line of prose, with no usage line."""

    def __init__(self, message: str, exit_code: int = 1) -> None:
        super().__init__(message)
        self.exit_code = exit_code  # type: ignore[misc]

    def show(self, file: IO[Any] | None = None) -> None:
        click.echo(wrapped(self.message, "Error: ", err=True), file=file, err=True)


def wrapped(text: str, label: str = "", *, err: bool = False) -> str:
    """In a terminal, broken between words and hanging from the label; in a pipe, on one line. Paths stay whole."""
    text = _spelt_out(text) if label.strip() else single_line(text)
    if not (sys.stderr if err else sys.stdout).isatty():
        return label + text
    import textwrap

    lines = textwrap.wrap(
        text,
        _columns(),
        break_long_words=False,
        break_on_hyphens=False,
        initial_indent=label,
        subsequent_indent=" " * len(label),
    )
    return "\n".join(map(single_line, lines))


def _columns() -> int:
    import shutil

    return shutil.get_terminal_size().columns


def echo_json(value: object) -> None:
    _write(json.dumps(value, indent=2, default=str))


def table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Fitted to a terminal by cutting the last column; whole and tab-separated in a pipe."""
    cells = [[one_line(cell) for cell in row] for row in rows]
    if not cells:
        return
    if sys.stdout.isatty():
        _fit(headings, cells)
    else:
        _write("\n".join(single_line("\t".join(row)) for row in cells))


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
            echo_line(cut(f"  {last}"))
        return
    for number, (*first, last) in enumerate([headings, *rows]):
        line = "  ".join([*map(set_cell_size, first, widths), last])
        echo_line(cut(line.rstrip()), bold=number == 0)


def cause_of(result: "Result") -> str:
    """Why a call failed, for a person. The result's own text is worded for a model."""
    from skillhost.diagnostics.diagnostic import describe
    from skillhost.errors import SkillhostError

    if result.exception is None:
        return result.text
    return str(result.exception) if isinstance(result.exception, SkillhostError) else describe(result.exception)


def signature(spec: "ToolSpec") -> str:
    """Such as `refund(order_id, [reason])`."""
    required = spec.parameters.get("required", ())
    names = [name if name in required else f"[{name}]" for name in spec.parameters.get("properties", ())]
    return one_line(f"{spec.name}({', '.join(names)})")


def first_few(names: Sequence[str]) -> str:
    """Such as "a, b, c, d, e and 7 more"."""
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
