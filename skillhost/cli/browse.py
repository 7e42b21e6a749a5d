"""Commands that show skills as the model would get them."""

import sys
from typing import TYPE_CHECKING, Any

import click

from skillhost._util.text import estimate_tokens, one_line, quoted
from skillhost.cli.options import complete_from_skill, json_option, pass_resolver, skill_argument
from skillhost.cli.output import (
    cause_of,
    count,
    echo,
    echo_json,
    echo_line,
    first_few,
    note,
    say,
    signature,
    skill_record,
    table,
)

if TYPE_CHECKING:
    from skillhost.diagnostics.diagnostic import Diagnostic
    from skillhost.resolver import Resolver
    from skillhost.skills.skill import Skill

_PROBLEMS_SHOWN = 10
_NO_SKILLS = "No skills were found. Name a folder with -s, or put skills in .agents/skills."


@click.command("list")
@json_option
@pass_resolver
def list_skills(resolver: "Resolver", as_json: bool) -> None:
    """List every skill with its status and source."""
    skills = resolver.skills(all=True)
    if as_json:
        echo_json([skill_record(skill) for skill in skills])
    else:
        rows = [(skill.lookup_name, skill.status, skill.source, skill.description) for skill in skills]
        table(("NAME", "STATUS", "SOURCE", "DESCRIPTION"), rows)
    if not skills:
        note(_NO_SKILLS)
    _summarise(resolver.diagnostics)


def _summarise(diagnostics: list["Diagnostic"]) -> None:
    """What is missing from the list is spelt out; of the skills that are in it, the names will do."""
    pressing = [d for d in diagnostics if d.severity == "error" or (d.severity == "warning" and d.skill is None)]
    for problem in pressing[:_PROBLEMS_SHOWN]:
        say(f"{problem.severity}: {problem}", err=True)
    if len(pressing) > _PROBLEMS_SHOWN:
        note(f"And {len(pressing) - _PROBLEMS_SHOWN:,} more; see skillhost check.")
    warnings = [found for found in diagnostics if found.severity == "warning"]
    if faulty := sorted({found.skill for found in warnings if found.skill and found.code != "code-withheld"}):
        note(f"Warnings for {first_few(faulty)}; see skillhost why NAME.")
    if withheld := sorted({found.skill for found in warnings if found.skill and found.code == "code-withheld"}):
        note(f"Code is withheld for {first_few(withheld)}; see skillhost trust NAME.")


@click.command()
@skill_argument()
@click.argument("file", required=False, shell_complete=complete_from_skill(lambda _, skill: skill.files()))
@json_option
@pass_resolver
def show(resolver: "Resolver", name: str, file: str | None, as_json: bool) -> None:
    """Show a skill, or one of its files. No skill code runs."""
    disabled = (skill for skill in resolver.skills(all=True) if skill.name == name and skill.status == "disabled")
    skill = next(disabled, None) or resolver.get(name)
    if file:
        return _show_file(skill.read_bytes(file))
    record = skill_record(skill) | {
        "license": skill.license,
        "compatibility": skill.compatibility,
        "allowed_tools": list(skill.allowed_tools),
        "metadata": skill.metadata,
        "files": skill.files(),
    }
    if as_json:
        return echo_json(record | {"frontmatter": skill.frontmatter, "body": skill.body})
    for key, value in record.items():
        if value and key not in ("qualified_name", "scope"):
            say(one_line(_field_text(value)), label=f"{key}:".ljust(15))
    return echo("\n" + skill.body.strip("\n"))


def _field_text(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key}={item}" for key, item in value.items())
    return ", ".join(value) if isinstance(value, list) else str(value)


def _show_file(data: bytes) -> None:
    if sys.stdout.isatty():
        echo(data.decode(errors="backslashreplace"))
    else:
        click.echo(data, nl=False)


@click.command()
@click.argument("query", nargs=-1, required=True)
@click.option(
    "-n", "--limit", default=5, type=click.IntRange(1), metavar="N", show_default=True, help="How many to show."
)
@json_option
@pass_resolver
def search(resolver: "Resolver", query: tuple[str, ...], limit: int, as_json: bool) -> None:
    """Find the skills that fit a request, best first."""
    skills = resolver.search(" ".join(query), limit)
    if as_json:
        echo_json([skill_record(skill) for skill in skills])
    else:
        table(("NAME", "SOURCE", "DESCRIPTION"), [(skill.name, skill.source, skill.description) for skill in skills])
    if not skills:
        raise _no_match(resolver, query)


def _no_match(resolver: "Resolver", query: tuple[str, ...]) -> click.ClickException:
    return click.ClickException(f"No skill matches {quoted(' '.join(query))}." if resolver.skills() else _NO_SKILLS)


@click.command()
@click.option(
    "--chars", type=click.IntRange(0), metavar="N", default=20_000, show_default=True, help="The catalog's budget."
)
@click.option("--style", type=click.Choice(["default", "timbal", "agentium"]), help="The model's set of tools.")
@json_option
@pass_resolver
def catalog(resolver: "Resolver", chars: int, style: Any, as_json: bool) -> None:
    """Print the text for the system prompt, and what it costs."""
    session = resolver.session(catalog_chars=chars, style=style)
    text = session.instructions()
    tokens = estimate_tokens(text)
    listing = session.catalog()
    listed = {skill.name for skill in listing.listed}
    if as_json:
        unlisted = [skill.name for skill in resolver.skills() if skill.model_invocable and skill.name not in listed]
        cuts = {"listed": sorted(listed), "shortened": listing.shortened, "unlisted": unlisted}
        return echo_json({"instructions": text, "characters": len(text), "tokens": tokens, **cuts})
    if text:
        echo(text)
    cut = f"{count(listing.shortened, 'description')} shortened, {count(listing.unlisted, 'skill')} not listed"
    return note(
        f"{count(len(listed), 'skill')} in {len(text):,} characters, about {count(tokens, 'token')}; "
        f"{'nothing was cut' if listing.fits else cut}."
    )


@click.command()
@click.argument("task", nargs=-1, required=True)
@json_option
@pass_resolver
def resolve(resolver: "Resolver", task: tuple[str, ...], as_json: bool) -> None:
    """Load the best skill for a task, and show what the model gets."""
    ranked = [skill for skill in resolver.search(" ".join(task), 20) if skill.model_invocable]
    if not ranked:
        raise _no_match(resolver, task)
    skill = ranked[0]
    others = [runner_up.name for runner_up in ranked[1:4]]
    session = resolver.session()
    before = {spec.name for spec in session.tool_specs()}
    result = session.call("load_skill", {"name": skill.lookup_name})
    if result.is_error:
        raise click.ClickException(cause_of(result))
    tools = [spec for spec in session.tool_specs() if spec.name not in before]
    text = result.text if result.pinned else session.instructions()
    tokens = {"catalog": estimate_tokens(session.instructions()), "skill": estimate_tokens(result.text)}
    tokens |= {"spent": sum(tokens.values()), "everything": sum(map(_tokens_of, resolver.skills()))}
    if as_json:
        unlocked = [{"name": t.name, "description": t.description, "parameters": t.parameters} for t in tools]
        loaded = {"instructions": text, "files": skill.files(), "tools": unlocked}
        return echo_json({"skill": skill_record(skill), **loaded, "tokens": tokens, "runners_up": others})
    echo_line(f"{skill.name} ({skill.source})", bold=True, fg="green")
    echo(f"\n{text}")
    if tools:
        echo("\nTools unlocked", bold=True)
    for spec in tools:
        say(signature(spec), label="  ", fg="cyan")
        say(one_line(spec.description), label="    ")
    echo()
    say(
        f"About {tokens['spent']:,} tokens (catalog {tokens['catalog']:,}, skill {tokens['skill']:,}), "
        f"against {tokens['everything']:,} for loading everything.",
        bold=True,
    )
    if others:
        note(f"Runners-up: {', '.join(others)}")
    return None


def _tokens_of(skill: "Skill") -> int:
    """By file size, so that a large library need not be read."""
    return skill.entry.size // 4 or estimate_tokens(skill.description)
