"""The command group: it loads a command only when asked for, and turns our errors into one line."""

import functools
import importlib
import sys
import warnings
from typing import Any

import click

from skillhost._util.text import one_line, suggestion
from skillhost.cli.options import source_options
from skillhost.cli.output import Failure, echo_line, single_line

COMMANDS = {
    "resolve": "browse:resolve",
    "list": "browse:list_skills",
    "show": "browse:show",
    "search": "browse:search",
    "catalog": "browse:catalog",
    "call": "call:call",
    "check": "check:check",
    "doctor": "doctor:doctor",
    "why": "explain:why",
    "plugins": "explain:plugins",
    "enable": "switch:enable",
    "disable": "switch:disable",
    "trust": "trust:trust",
    "new": "new:new",
}
_PLUGIN_FOR_COMMAND = {
    **dict.fromkeys(("add", "remove", "update", "sync", "export"), "skillhost-remote"),
    "serve": "skillhost-mcp",
    "sign": "skillhost-signing",
    "eval": "skillhost-eval",
}


class _Group(click.Group):
    """Our own commands, and those that installed distributions contribute through entry points."""

    @functools.cached_property
    def _contributed(self) -> dict[str, list[Any]]:
        from skillhost.hooks import entry_points

        found = [item for item in entry_points.registrations().found if item.entry_point.group == entry_points.COMMANDS]
        commands: dict[str, list[Any]] = {}
        for item in found:
            commands.setdefault(item.entry_point.name, []).append(item)
        return commands

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*COMMANDS, *sorted(self._contributed.keys() - COMMANDS.keys())]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in COMMANDS:
            module, _, attribute = COMMANDS[cmd_name].partition(":")
            own: click.Command = getattr(importlib.import_module(f"skillhost.cli.{module}"), attribute)
            return own
        if cmd_name not in self._contributed:
            return None
        found, *rivals = self._contributed[cmd_name]
        if rivals:
            return _broken(
                cmd_name, f"{found.distribution} and {rivals[0].distribution} both provide the command {cmd_name}."
            )
        try:
            command = found.entry_point.load()
            if not isinstance(command, click.Command):
                raise TypeError("it is not a click command")
        except (Exception, SystemExit) as error:
            return _broken(cmd_name, f"The command {cmd_name} of {found.distribution} failed to load: {error!r}")
        return command

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        name = args[0]
        if not (ctx.resilient_parsing or name.startswith("-") or name in COMMANDS or name in self._contributed):
            plugin = f" It comes with the plugin {_PLUGIN_FOR_COMMAND[name]}." if name in _PLUGIN_FOR_COMMAND else ""
            ctx.fail(f"No such command {name!r}.{plugin or suggestion(name, self.list_commands(ctx))}")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """List the plugins' commands in a section of their own, and wrap the summaries that click would cut."""
        sections: dict[str, list[tuple[str, str]]] = {}
        for name in self.list_commands(ctx):
            if (command := self.get_command(ctx, name)) and not command.hidden:
                heading = "Commands" if name in COMMANDS else "Commands from plugins"
                sections.setdefault(heading, []).append((name, command.get_short_help_str(limit=120)))
        for heading, rows in sections.items():
            with formatter.section(heading):
                formatter.write_dl(rows)

    def invoke(self, ctx: click.Context) -> Any:
        from skillhost.cli import logged_warnings
        from skillhost.errors import MissingSourceError, SkillhostError

        for stream in (sys.stdout, sys.stderr):
            if hasattr(stream, "reconfigure"):
                stream.reconfigure(errors="backslashreplace")  # a legacy console must not end in a traceback
        try:
            with warnings.catch_warnings(), logged_warnings.shown():
                warnings.showwarning = _show_warning
                return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except click.exceptions.NoArgsIsHelpError:  # its message is a page of help
            raise
        except click.UsageError as error:
            raise click.UsageError(single_line(error.format_message()), error.ctx) from error
        except click.ClickException as error:
            if type(error) is not click.ClickException:  # a subclass has its own way to show itself
                raise
            raise Failure(one_line(error.message), error.exit_code) from error
        except (SkillhostError, OSError) as error:
            raise Failure(one_line(str(error)), 2 if isinstance(error, MissingSourceError) else 1) from error


def _show_warning(
    message: Warning | str,
    category: type[Warning],
    filename: str,
    lineno: int,
    file: object = None,
    line: object = None,
) -> None:
    """Print a warning escaped. Python would print the path of a skill's file as it is."""
    echo_line(f"{filename}:{lineno}: {category.__name__}: {message}", err=True)


def _broken(name: str, message: str) -> click.Command:
    """A command that takes the place of one that cannot be loaded, and fails with the message."""

    def fail() -> None:
        raise click.ClickException(message)

    settings = {"ignore_unknown_options": True, "allow_extra_args": True}
    return click.Command(name, callback=fail, help="Unavailable: its plugin failed to load.", context_settings=settings)


@click.group(cls=_Group, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="skillhost-runtime", prog_name="skillhost")
@source_options
def main(**options: Any) -> None:
    """Find, inspect, check and run Agent Skills.

    Skills come from installed packs, your user folders, the project and each --source.
    """
