"""The `skillhost` command, and what a plugin's own command needs in order to behave like ours."""

from skillhost.cli.group import main
from skillhost.cli.options import json_option, pass_resolver, skill_argument
from skillhost.cli.output import echo, echo_json, echo_line, note, table

__all__ = ["echo", "echo_json", "echo_line", "json_option", "main", "note", "pass_resolver", "skill_argument", "table"]
