"""Calling one of a skill's tools or scripts, as the model would."""

import contextlib
import json
import shlex
import sys
from typing import TYPE_CHECKING, Any

import click

from skillhost._util.text import one_line, quoted
from skillhost.cli.options import complete_from_skill, json_option, pass_resolver, skill_argument, startup_options
from skillhost.cli.output import cause_of, echo, echo_json, signature
from skillhost.cli.progress_line import progress

if TYPE_CHECKING:
    from skillhost.resolver import Resolver
    from skillhost.skills.skill import Skill
    from skillhost.tools import Result


def _scripts(skill: "Skill") -> list[str]:
    from skillhost.scripts.detection import scripts_of

    return scripts_of(skill, skill.files())


def _callable_names(ctx: click.Context, skill: "Skill") -> list[str]:
    """The names of the skill's scripts and tools, as far as they are known without running code: Tab must run none."""
    from skillhost.activation.tool_loading import ToolLoading
    from skillhost.startup import Startup

    with contextlib.closing(Startup(**startup_options(ctx), strict=False).registry) as registry:
        return [*ToolLoading(registry, skill).declared_names(), *_scripts(skill)]


@click.command()
@skill_argument(metavar="SKILL")
@click.argument("tool", shell_complete=complete_from_skill(_callable_names))
@click.argument("arguments", nargs=-1)
@click.option("-y", "--yes", is_flag=True, help="Approve a tool that asks for approval.")
@click.option("--stdin", is_flag=True, help="Pass this command's standard input to the script.")
@click.option("--deps", type=json.loads, metavar="JSON", help="What the tool gets as context.deps.")
@json_option
@pass_resolver
def call(
    resolver: "Resolver",
    name: str,
    tool: str,
    arguments: tuple[str, ...],
    yes: bool,
    stdin: bool,
    deps: Any,
    as_json: bool,
) -> None:
    """Call one of a skill's tools or scripts.

    A tool's ARGUMENTS are one JSON object, or pairs such as order_id=A-17 tags='["a", "b"]'.

    For a script, TOOL is its path in the skill. Put -- before its options: scripts/report.py -- --out may.txt
    """
    from skillhost.session.script_calls import without_file_list

    is_script = "/" in tool or tool in _scripts(resolver.get(name))
    with progress(f"Loading {name}"):
        session = resolver.session(expose="dispatch", preload=[name], scripts=is_script, workspace=".", deps=deps)
    if is_script:
        model_tool = "run_skill_script"
        request = {"skill": name, "script": tool, "args": list(arguments), "stdin": sys.stdin.read() if stdin else None}
    else:
        model_tool = "call_skill_tool"
        request = {"skill": name, "tool": tool, "arguments": _parsed(arguments)}
    if not session.handles(model_tool):
        raise click.ClickException(f"The skill {quoted(name)} has no scripts.")

    def run(*, approved: bool) -> "Result":
        # A tool runs in this process, and may print or ask something itself.
        with progress(f"Running {tool}") if is_script else contextlib.nullcontext():
            return session.call(model_tool, request, approved=approved)

    result = run(approved=yes)
    if result.needs_approval and sys.stdin.isatty() and click.confirm("This tool needs approval. Run it?", err=True):
        result = run(approved=True)
    script_failed = result.is_error and is_script and result.value  # it ran, and its output says why
    text = without_file_list(result)
    if as_json:
        files = {"files": list(map(str, result.files))} if is_script else {}
        echo_json({"text": text, "is_error": result.is_error, "needs_approval": result.needs_approval, **files})
    elif not result.is_error or script_failed:
        echo(text.removesuffix("\n"), err=result.is_error)
    if result.needs_approval:
        raise click.ClickException("The tool needs approval and has not run. Pass --yes to approve it.")
    if script_failed:
        raise click.exceptions.Exit(1)
    if result.is_error:
        raise click.ClickException(_advice(resolver, name, tool, result))


def _advice(resolver: "Resolver", name: str, tool: str, result: "Result") -> str:
    """Why the call failed, with what a person needs in order to try again."""
    from skillhost.authoring.undecorated import undecorated_functions
    from skillhost.errors import InvalidArgumentsError, UnknownToolError, UntrustedCodeError

    skill = resolver.get(name)
    sentences = [cause_of(result)]
    if isinstance(result.exception, UntrustedCodeError):
        return f"The code of {quoted(skill.name)} is withheld. Review it with skillhost trust {shlex.quote(name)}."
    if isinstance(result.exception, UnknownToolError):
        failures = [found for found in resolver.diagnostics if found.code == "tool-failed"]
        sentences += [str(found) for found in failures if found.skill == skill.name]
        if forgotten := undecorated_functions(skill).get(tool):
            sentences.append(forgotten.message)
        if offered := [*_signatures(resolver, name).values(), *_scripts(skill)]:
            sentences.append(f"It has {', '.join(offered)}.")
    if isinstance(result.exception, InvalidArgumentsError) and (usage := _signatures(resolver, name).get(tool)):
        sentences.append(f"The tool is {usage}.")
    return " ".join(sentences)


def _signatures(resolver: "Resolver", name: str) -> dict[str, str]:
    always_offered = {spec.name for spec in resolver.session().tool_specs()}
    specs = resolver.session(preload=[name]).tool_specs()
    return {spec.name: signature(spec) for spec in specs if spec.name not in always_offered}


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
