"""Printing for commands. Results go to stdout, and everything else to stderr.

Anyone can write a skill or name a folder, so all text is escaped here. It can neither send control sequences to a
terminal nor give commands to a CI runner, which obeys a line such as `::error::` in a job's output.
"""

import json
import os
import re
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
# GitHub Actions obeys ::name:: at the start of a line and ##[name] anywhere. Azure Pipelines obeys ##vso[name].
_COMMAND_AT_LINE_START = re.compile(r"\s*(?=::[\w-]+(?: .*)?::)")
_COMMAND_BRACKET = re.compile(r"(##(?:vso)?)\[")


def echo(text: str = "", *, err: bool = False, **style: Any) -> None:
    """Print a text that may have several lines, such as a skill's body. For a name or a path, use `echo_line`.

    Args:
        text: What to print. Control characters and CI commands in it are escaped.
        err: Print to stderr.
        **style: Arguments for `click.style`, such as `bold=True`. They apply only at a terminal.
    """
    lines = text.replace("\r\n", "\n").split("\n")
    write(_styled("\n".join(map(single_line, lines)), **style), err=err)


def echo_line(text: str, *, err: bool = False, **style: Any) -> None:
    """Print exactly one line, with any line breaks in the text escaped. The arguments are those of `echo`."""
    write(_styled(single_line(text), **style), err=err)


def say(text: str, *, label: str = "", err: bool = False, **style: Any) -> None:
    """Print a sentence after an optional label. At a terminal it is wrapped to fit."""
    write(prose(text, label=label, err=err, **style), err=err)


def note(text: str) -> None:
    """Print a remark that is not part of the result. It goes to stderr, and at a terminal it is wrapped to fit."""
    say(text, err=True, dim=True)


def write(escaped: str, *, err: bool = False) -> None:
    """Print text that is already escaped."""
    with progress_line.hidden():
        click.echo(escaped, err=err)


def _styled(text: str, **style: Any) -> str:
    """The text with a style's escape sequences, which `write` removes again in a pipe."""
    return click.style(text, **style) if style and not os.environ.get("NO_COLOR") else text


def single_line(text: str) -> str:
    """The text with its line breaks, control characters and CI commands escaped by backslashes."""
    if not text.replace("\t", "").isprintable():  # a quick test, since a listing has a line for each skill
        text = printable(text).replace("\n", "\\n").replace("\u2028", "\\u2028").replace("\u2029", "\\u2029")
    if indent := _COMMAND_AT_LINE_START.match(text):
        text = f"{indent[0]}\\{text[indent.end() :]}"
    return _COMMAND_BRACKET.sub(r"\1\\[", text) if "##" in text else text


class Failure(click.ClickException):
    """An error that is shown as one line of prose, with no usage line."""

    def __init__(self, message: str, exit_code: int = 1) -> None:
        super().__init__(message)
        self.exit_code = exit_code  # type: ignore[misc]

    def show(self, file: IO[Any] | None = None) -> None:
        click.echo(prose(self.message, label="Error: ", err=True), file=file, err=True)


def prose(text: str, *, label: str = "", err: bool = False, **style: Any) -> str:
    """The label and the escaped text. At a terminal it is styled, wrapped and indented past the label."""
    if not (sys.stderr if err else sys.stdout).isatty():
        return single_line(label + text)
    import textwrap

    lines = textwrap.wrap(
        single_line(text),
        _columns(),
        break_long_words=False,
        break_on_hyphens=False,
        initial_indent=label,
        subsequent_indent=" " * len(label),
    )
    return _styled("\n".join(map(single_line, lines)), **style)


def _columns() -> int:
    import shutil

    return shutil.get_terminal_size().columns


def echo_json(value: object) -> None:
    """Print a value as JSON. Whatever JSON has no type for, such as a path, is printed as its text."""
    write(_COMMAND_BRACKET.sub(r"\1\\u005b", json.dumps(value, indent=2, default=str)))


def table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Print rows of text as a table.

    At a terminal, the last column is cut to fit. In a pipe, each row is whole and tab-separated, with no headings.
    """
    cells = [[one_line(cell) for cell in row] for row in rows]
    if not cells:
        return
    if sys.stdout.isatty():
        _fit(headings, cells)
    else:
        write("\n".join(single_line("\t".join(row)) for row in cells))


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
    """Why a call failed, worded for a person. The result's own text is worded for a model."""
    from skillhost.diagnostics.diagnostic import describe
    from skillhost.errors import SkillhostError

    if result.exception is None:
        return result.text
    return str(result.exception) if isinstance(result.exception, SkillhostError) else describe(result.exception)


def signature(spec: "ToolSpec") -> str:
    """A tool's name and parameters, such as `refund(order_id, [reason])`."""
    required = spec.parameters.get("required", ())
    names = [name if name in required else f"[{name}]" for name in spec.parameters.get("properties", ())]
    return one_line(f"{spec.name}({', '.join(names)})")


def first_few(names: Sequence[str]) -> str:
    """A list that is cut short, such as "a, b, c, d, e and 7 more"."""
    more = len(names) - _NAMES_SHOWN
    return one_line(", ".join(names[:_NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else ""))


def skill_record(skill: "Skill") -> dict[str, Any]:
    """A skill as the commands' JSON shows it."""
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
    """A diagnostic as the commands' JSON shows it."""
    fields = ("code", "severity", "path", "line", "message", "remedy", "skill", "provider")
    return {field: getattr(diagnostic, field) for field in fields}


def count(number: int, noun: str) -> str:
    """A number with its noun, such as "1 skill" or "1,200 skills"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
