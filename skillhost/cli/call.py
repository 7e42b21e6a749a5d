"""Calling one of a skill's tools or scripts, as the model would."""

import contextlib
import json
import shlex
import sys
from typing import TYPE_CHECKING, Any

import click

from skillhost._util.text import one_line, quoted
from skillhost.cli.options import complete_from_skill, json_option, pass_resolver, skill_argument
from skillhost.cli.output import echo, echo_json, signature

if TYPE_CHECKING:
    from skillhost.resolver import Resolver
    from skillhost.skills.skill import Skill
    from skillhost.tools import Result


def _scripts(skill: "Skill") -> list[str]:
    from skillhost.scripts.runner import scripts_of

    return scripts_of(skill, skill.files())


def _callable_names(resolver: "Resolver", skill: "Skill") -> list[str]:
    """Only what the loaders can tell without running code, since all that was pressed is Tab."""
    from skillhost.hooks.contributions import ToolLoader

    loaders = [item for plugin in resolver.plugins for item in plugin.contributions if isinstance(item, ToolLoader)]
    return [*(name for loader in loaders if loader.declares for name in loader.declares(skill)), *_scripts(skill)]


@click.command()
@skill_argument(metavar="SKILL")
@click.argument("tool", shell_complete=complete_from_skill(_callable_names))
@click.argument("arguments", nargs=-1)
@click.option("-y", "--yes", is_flag=True, help="Approve a tool that asks for approval.")
@json_option
@pass_resolver
def call(resolver: "Resolver", name: str, tool: str, arguments: tuple[str, ...], yes: bool, as_json: bool) -> None:
    """Call one of a skill's tools or scripts.

    A tool's ARGUMENTS are one JSON object, or pairs such as order_id=A-17 tags='["a", "b"]'.

    For a script, TOOL is its path in the skill. Put -- before its options: scripts/report.py -- --out may.txt
    """
    is_script = "/" in tool or tool in _scripts(resolver.get(name))
    session = resolver.session(expose="dispatch", preload=[name], scripts=is_script)
    if is_script:
        request = ("run_skill_script", {"skill": name, "script": tool, "args": list(arguments)})
    else:
        request = ("call_skill_tool", {"skill": name, "tool": tool, "arguments": _parsed(arguments)})
    if not session.handles(request[0]):
        raise click.ClickException(f"The skill {quoted(name)} has no scripts.")
    result = session.call(*request, approved=yes)
    if result.needs_approval and sys.stdin.isatty() and click.confirm("This tool needs approval. Run it?", err=True):
        result = session.call(*request, approved=True)
    if as_json:
        echo_json({"text": result.text, "is_error": result.is_error, "needs_approval": result.needs_approval})
    elif not result.is_error or (is_script and result.value):
        echo(result.text.removesuffix("\n"), err=result.is_error)
    if result.needs_approval:
        raise click.ClickException("The tool needs approval and has not run. Pass --yes to approve it.")
    if result.is_error and is_script and result.value:
        raise click.exceptions.Exit(1)
    if result.is_error:
        raise click.ClickException(one_line(_cause(resolver, name, tool, result)))


def _cause(resolver: "Resolver", name: str, tool: str, result: "Result") -> str:
    """The model's error, with what a person needs in order to try again."""
    skill, text = resolver.get(name), result.text.removeprefix("Error: ")
    if "withheld until" in text and not resolver.is_trusted(skill):
        return (
            f"The code of {quoted(skill.name)} is withheld. Review it with skillhost trust {shlex.quote(skill.name)}."
        )
    if "has no tool" in text:
        failures = [str(d) for d in resolver.diagnostics if d.code == "tool-failed" and d.skill == skill.name]
        offered = ", ".join([*_signatures(resolver, name).values(), *_scripts(skill)])
        return " ".join([text, *failures, f"It has {offered}." if offered else ""])
    if text.startswith("Invalid arguments") and (usage := _signatures(resolver, name).get(tool)):
        return f"{text} The tool is {usage}."
    return text


def _signatures(resolver: "Resolver", name: str) -> dict[str, str]:
    without = {spec.name for spec in resolver.session().tool_specs()}
    specs = resolver.session(preload=[name]).tool_specs()
    return {spec.name: signature(spec) for spec in specs if spec.name not in without}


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
