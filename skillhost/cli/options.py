"""The options that say which skills a command sees. They may come before or after the command's name."""

import contextlib
import functools
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, TypedDict

import click

from skillhost.cli.output import Failure
from skillhost.cli.progress_line import progress

if TYPE_CHECKING:
    from skillhost.resolver import Resolver
    from skillhost.skills.skill import Skill

Command = Callable[..., Any]
Completer = Callable[[click.Context, click.Parameter, str], list[str]]


def _completer(candidates: Callable[["Resolver", click.Context], Iterable[str]]) -> Completer:
    def complete(ctx: click.Context, _: click.Parameter, prefix: str) -> list[str]:
        try:
            found = set(candidates(make_resolver(ctx, include=None, exclude=None), ctx))
        except Exception:
            return []  # a traceback in the middle of a command line helps nobody
        return sorted(text for text in found if text.startswith(prefix) and text.isprintable())

    return complete


def complete_from_skill(candidates: Callable[[click.Context, "Skill"], Iterable[str]]) -> Completer:
    """A shell completer whose candidates come from the skill that the command's `name` argument names."""
    return _completer(lambda resolver, ctx: candidates(ctx, resolver.get(ctx.params["name"])))


_complete_names = _completer(lambda resolver, _: (skill.name for skill in resolver.skills(all=True)))

_OPTIONS = {
    "sources": click.option(
        "-s",
        "--source",
        "sources",
        multiple=True,
        type=click.Path(readable=False),  # so that the shell completes paths
        metavar="SOURCE",
        help="Also read the skills in this folder, pkg:NAME or URL.",
    ),
    "scopes": click.option(
        "--scope",
        "scopes",
        multiple=True,
        type=click.Choice(["installed", "user", "project", "all", "none"]),
        metavar="SCOPE",
        help="Read only this scope: installed, user, project or none.",
    ),
    "include": click.option(
        "--include",
        multiple=True,
        metavar="NAME",
        shell_complete=_complete_names,
        help="Use only this skill. May be repeated.",
    ),
    "exclude": click.option(
        "--exclude",
        multiple=True,
        metavar="NAME",
        shell_complete=_complete_names,
        help="Leave this skill out. May be repeated.",
    ),
    "config": click.option(
        "--config", type=click.Path(dir_okay=False), help="Also read this TOML or JSON config file."
    ),
    "app": click.option("--app", metavar="APP", help="Use ~/.config/APP for the user's skills and config."),
}

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
"""A decorator that gives a command the flag `--json`, as its argument `as_json`."""


def source_options(command: Command) -> Command:
    """Give a click command `--source`, `--scope` and the other shared options, for `make_resolver` to read."""
    for option in reversed(_OPTIONS.values()):
        command = option(command)
    return command


def chosen(name: str, ctx: click.Context | None = None) -> list[str]:
    """The values of one of these options, from before and after the command's name."""
    ctx = ctx or click.get_current_context()
    values: list[str] = []
    for context in filter(None, (ctx.parent, ctx)):
        given = context.params.get(name) or ()
        values += [given] if isinstance(given, str) else given
    return values


class StartupOptions(TypedDict):
    """The arguments of `Resolver` and `Startup` that decide which config and plugins there are."""

    scopes: list[str]
    config: str | None
    app: str


def startup_options(ctx: click.Context | None = None) -> StartupOptions:
    """The startup arguments that the command line gives. If `--config` or `--app` is repeated, the last counts."""
    return StartupOptions(
        scopes=[scope for scope in chosen("scopes", ctx) or ["all"] if scope != "none"],
        config=next(reversed(chosen("config", ctx)), None),
        app=next(reversed(chosen("app", ctx)), "skillhost"),
    )


def make_resolver(ctx: click.Context, *sources: str, **overrides: Any) -> "Resolver":
    """Build the resolver that the shared options describe. It is closed when the command ends.

    Args:
        ctx: The context of a command that has `source_options`.
        *sources: Sources to read besides those of `--source`.
        **overrides: Arguments for `Resolver`, which replace those from the options.
    """
    from skillhost.errors import SkillhostError
    from skillhost.resolver import Resolver

    options: dict[str, Any] = {
        **startup_options(ctx),
        "include": chosen("include", ctx) or None,
        "exclude": chosen("exclude", ctx) or None,
    }
    try:
        with contextlib.nullcontext() if ctx.resilient_parsing else progress("Reading skills"):  # not on Tab
            return ctx.with_resource(Resolver(*sources, *chosen("sources", ctx), **options | overrides))
    except SkillhostError:
        raise
    except ValueError as error:  # a wrong --include or --exclude
        raise Failure(str(error), exit_code=2) from error


def pass_resolver(command: Command) -> Command:
    """Give a click command the shared options, and the resolver that they describe as its first argument."""

    @functools.wraps(command)
    def with_resolver(**params: Any) -> Any:
        from skillhost.errors import UnknownSkillError

        own = {name: value for name, value in params.items() if name not in _OPTIONS}
        try:
            return command(make_resolver(click.get_current_context()), **own)
        except UnknownSkillError as error:
            if chosen("sources"):
                raise
            raise Failure(f"{error} If it is outside the usual folders, name its folder with -s.") from error

    return source_options(with_resolver)


def skill_argument(name: str = "name", **settings: Any) -> Callable[[Command], Command]:
    """Like `click.argument`, for an argument that the shell completes with skill names."""
    return click.argument(name, shell_complete=_complete_names, **settings)
