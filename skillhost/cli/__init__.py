"""The `skillhost` command, and what a plugin's own command needs in order to behave like ours."""

from skillhost.cli.group import main
from skillhost.cli.options import json_option, make_resolver, pass_resolver, skill_argument, source_options
from skillhost.cli.output import echo, echo_json, echo_line, note, table
from skillhost.cli.progress_line import Progress, progress

__all__ = [
    "Progress",
    "echo",
    "echo_json",
    "echo_line",
    "json_option",
    "main",
    "make_resolver",
    "note",
    "pass_resolver",
    "progress",
    "skill_argument",
    "source_options",
    "table",
]
