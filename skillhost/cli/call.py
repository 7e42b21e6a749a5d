"""Calling one of a skill's tools, as the model would."""

import contextlib
import json
import sys
from typing import TYPE_CHECKING, Any

import click

from skillhost.cli.options import json_option, pass_resolver, skill_argument
from skillhost.cli.output import echo, echo_json
from skillhost.text import one_line

if TYPE_CHECKING:
    from skillhost.resolver import Resolver


@click.command()
@skill_argument("skill")
@click.argument("tool")
@click.argument("arguments", nargs=-1)
@click.option("-y", "--yes", is_flag=True, help="Approve a tool that asks for approval.")
@json_option
@pass_resolver
def call(resolver: "Resolver", skill: str, tool: str, arguments: tuple[str, ...], yes: bool, as_json: bool) -> None:
    """Load a skill and call one of its tools.

    ARGUMENTS is one JSON object, or pairs such as order_id=A-17 tags='["a", "b"]'.
    """
    session = resolver.session(expose="dispatch", preload=[skill])
    request = {"skill": skill, "tool": tool, "arguments": _parsed(arguments)}
    result = session.call("call_skill_tool", request, approved=yes)
    if result.needs_approval and sys.stdin.isatty() and click.confirm("This tool needs approval. Run it?", err=True):
        result = session.call("call_skill_tool", request, approved=True)
    if as_json:
        echo_json({"text": result.text, "is_error": result.is_error, "needs_approval": result.needs_approval})
    if result.needs_approval:
        raise click.ClickException("The tool needs approval and has not run. Pass --yes to approve it.")
    if result.is_error:
        about_code = ("code-withheld", "tool-failed") if "has no tool" in result.text else ()
        causes = [str(d) for d in resolver.diagnostics if d.code in about_code and d.skill == resolver.get(skill).name]
        raise click.ClickException(one_line(" ".join([result.text.removeprefix("Error: "), *causes])))
    if not as_json:
        echo(result.text)


def _parsed(arguments: tuple[str, ...]) -> Any:
    if len(arguments) == 1 and arguments[0].lstrip().startswith("{"):
        return arguments[0]
    values = {}
    for pair in arguments:
        key, equals, text = pair.partition("=")
        if not equals:
            raise click.BadParameter(one_line(f"{pair}: give one JSON object, or key=value"), param_hint="ARGUMENTS")
        values[key] = text
        if text.startswith(("[", "{")):
            with contextlib.suppress(ValueError):  # such as title="[draft] Notes"
                values[key] = json.loads(text)
    return values
