"""Commands that show skills as the model would get them."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from skillhost._util.text import estimate_tokens, one_line, quoted
from skillhost.cli.options import (
    complete_from_skill,
    json_option,
    make_resolver,
    pass_resolver,
    skill_argument,
    source_options,
)
from skillhost.cli.output import (
    cause_of,
    count,
    diagnostic_record,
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
from skillhost.cli.progress_line import progress

if TYPE_CHECKING:
    from skillhost.authoring.costs import Cost
    from skillhost.diagnostics.diagnostic import Diagnostic
    from skillhost.library.reading import Target
    from skillhost.resolver import Resolver
    from skillhost.skills.match import Match
    from skillhost.skills.skill import Skill

_PROBLEMS_SHOWN = 10
_NO_SKILLS = "No skills were found. Name a folder with -s, or put skills in .agents/skills."

_ranker_option = click.option("--ranker", default="keywords", metavar="NAME", help="Search with this plugin's ranker.")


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
    with progress("Looking for problems"):
        _summarise(resolver.diagnostics)


def _summarise(diagnostics: list["Diagnostic"]) -> None:
    """Describe each problem that kept something out of the list. For listed skills with warnings, give only names."""
    warnings = [found for found in diagnostics if found.severity == "warning"]
    serious = [
        found for found in diagnostics if found.severity == "error" or (found.severity == "warning" and not found.skill)
    ]
    # One file may have the same fault for many skills, as a lock file does before the first sync.
    alike: dict[object, list[Diagnostic]] = {}
    for problem in serious:
        alike.setdefault((problem.code, problem.path, problem.remedy) if problem.path else problem, []).append(problem)
    for problem, *others in list(alike.values())[:_PROBLEMS_SHOWN]:
        more = f" The same goes for {len(others):,} more." if others else ""
        say(f"{problem.severity}: {problem}{more}", err=True)
    if len(alike) > _PROBLEMS_SHOWN:
        note(f"And {len(alike) - _PROBLEMS_SHOWN:,} more; see skillhost check.")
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
    """Show a skill, or one of its files.

    FILE is a path as the skill's text gives it, and may lead to a shared file. No skill code runs.
    """
    disabled = (skill for skill in resolver.skills(all=True) if skill.name == name and skill.status == "disabled")
    skill = next(disabled, None) or resolver.get(name)
    if file:
        return _show_file(resolver.find_file(skill, file))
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


def _show_file(target: "Target") -> None:
    """A pipe gets the exact bytes, so that the output can be saved as a copy. For a folder, its files are listed."""
    if target.listing:
        for path in target.listing:
            echo_line(path)
        return
    data = target.skill.read_listed(target.path or target.skill.entry.manifest)
    if sys.stdout.isatty():
        echo(data.decode(errors="backslashreplace"))
    else:
        click.echo(data, nl=False)


@click.command()
@click.argument("query", nargs=-1, required=True)
@click.option(
    "-n", "--limit", default=5, type=click.IntRange(1), metavar="N", show_default=True, help="The most skills to show."
)
@_ranker_option
@json_option
@source_options
def search(query: tuple[str, ...], limit: int, ranker: str, as_json: bool, **_: Any) -> None:
    """Find the skills that fit a request, best first."""
    resolver = make_resolver(click.get_current_context(), ranker=ranker)
    with progress("Searching"):
        matches = resolver.rank(" ".join(query), limit)
    if as_json:
        echo_json([skill_record(match.skill) | {"score": match.score, "fits": match.fits} for match in matches])
    else:
        _show_matches(matches)
    if not matches:
        raise _no_match(resolver, query)
    if not any(match.fits for match in matches):
        note("None of these fits the request well.")


def _show_matches(matches: list["Match"]) -> None:
    """Scripts read the columns of a pipe by position, so only a terminal gets the scores."""
    rows = [[match.skill.lookup_name, match.skill.source, match.skill.description] for match in matches]
    if not sys.stdout.isatty():
        return table(("NAME", "SOURCE", "DESCRIPTION"), rows)
    scored = [[f"{match.score:.1f}", *row] for match, row in zip(matches, rows, strict=True)]
    return table(("SCORE", "NAME", "SOURCE", "DESCRIPTION"), scored)


def _no_match(resolver: "Resolver", query: tuple[str, ...], weak: Sequence["Match"] = ()) -> click.ClickException:
    request = quoted(" ".join(query))
    if weak:
        return click.ClickException(f"No skill fits {request}. skillhost search shows those that share a word with it.")
    return click.ClickException(f"No skill matches {request}." if resolver.skills() else _NO_SKILLS)


@click.command()
@click.option(
    "--chars",
    type=click.IntRange(0),
    metavar="N",
    default=20_000,
    show_default=True,
    help="The most characters that the catalog may take.",
)
@click.option(
    "--style", type=click.Choice(["default", "timbal", "agentium"]), help="The style of tools that the model gets."
)
@click.option("--costs", "show_costs", is_flag=True, help="List each skill's tokens, and what the budget cuts from it.")
@json_option
@pass_resolver
def catalog(resolver: "Resolver", chars: int, style: Any, show_costs: bool, as_json: bool) -> None:
    """Print the text for the system prompt, and what it costs."""
    from skillhost.authoring.costs import costs
    from skillhost.authoring.descriptions import description_problems

    session = resolver.session(catalog_chars=chars, style=style)
    text = session.instructions()
    tokens = estimate_tokens(text)
    listing = session.catalog()
    with progress("Measuring skills"):
        by_skill = list(costs(resolver.skills(), listing)) if as_json or show_costs else []
        problems = list(description_problems(resolver.skills() if by_skill else listing.listed))
    if as_json:
        return echo_json(
            {
                "instructions": text,
                "characters": len(text),
                "tokens": tokens,
                "listed": sorted(skill.lookup_name for skill in listing.listed),
                "shortened": listing.shortened,
                "unlisted": [cost.skill.lookup_name for cost in by_skill if cost.listing == "unlisted"],
                "skills": list(map(_cost_record, by_skill)),
                "findings": list(map(diagnostic_record, problems)),
            }
        )
    if show_costs:
        table(("NAME", "IN CATALOG", "WHEN LOADED", "LISTING", "CUT"), list(map(_cost_row, by_skill)))
    elif text:
        echo(text)
    for code, fault in (("vague-description", "says nothing"), ("similar-description", "is nearly another's")):
        if names := [found.skill for found in problems if found.skill and found.code == code]:
            note(f"The description {fault}: {first_few(names)}; see skillhost check.")
    cut = f"{count(listing.shortened, 'description')} shortened, {count(listing.unlisted, 'skill')} not listed"
    return note(
        f"{count(len(listing.listed), 'skill')} in {len(text):,} characters, about {count(tokens, 'token')}; "
        f"{'nothing was cut' if listing.fits else cut}.{'' if listing.fits or show_costs else ' --costs says which.'}"
    )


def _cost_record(cost: "Cost") -> dict[str, Any]:
    tokens = {"catalog_tokens": cost.catalog_tokens, "load_tokens": cost.load_tokens}
    return {"name": cost.skill.lookup_name, **tokens, "listing": cost.listing, "cut": cost.cut}


def _cost_row(cost: "Cost") -> list[str]:
    tokens = [str(cost.catalog_tokens), "?" if cost.load_tokens is None else str(cost.load_tokens)]
    return [cost.skill.lookup_name, *tokens, cost.listing, cost.cut]


@click.command()
@click.argument("task", nargs=-1, required=True)
@_ranker_option
@json_option
@source_options
def resolve(task: tuple[str, ...], ranker: str, as_json: bool, **_: Any) -> None:
    """Load the best skill for a task, and show what the model gets.

    As in any load, a trusted skill's tools are imported, and its MCP servers are started.
    """
    resolver = make_resolver(click.get_current_context(), ranker=ranker)
    with progress("Searching"):
        matches = [match for match in resolver.rank(" ".join(task), 20) if match.skill.model_invocable]
    skill = next((match.skill for match in matches if match.fits), None)
    if skill is None:
        raise _no_match(resolver, task, matches)
    others = [match.skill.lookup_name for match in matches if match.skill is not skill][:3]
    session = resolver.session()
    before = {spec.name for spec in session.tool_specs()}
    with progress(f"Loading {skill.lookup_name}"):
        result = session.call("load_skill", {"name": skill.lookup_name})
    if result.is_error:
        raise click.ClickException(cause_of(result))
    tools = [spec for spec in session.tool_specs() if spec.name not in before]
    text = result.text if result.pinned else session.instructions()
    tokens = {"catalog": estimate_tokens(session.instructions()), "skill": estimate_tokens(result.text)}
    tokens |= {"spent": sum(tokens.values()), "everything": _tokens_of_loading_all(resolver, skill, tokens["skill"])}
    if as_json:
        unlocked = [
            {"name": spec.name, "description": spec.description, "parameters": spec.parameters} for spec in tools
        ]
        loaded = {"instructions": text, "files": skill.files(), "tools": unlocked}
        return echo_json({"skill": skill_record(skill), **loaded, "tokens": tokens, "runners_up": others})
    echo_line(f"{skill.lookup_name} ({skill.source})", bold=True, fg="green")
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


def _tokens_of_loading_all(resolver: "Resolver", loaded: "Skill", loaded_tokens: int) -> int:
    """Each other skill is taken to need the same tags around its text as the one that was loaded."""
    around_text = max(loaded_tokens - estimate_tokens(loaded.body), 0)
    others = [skill for skill in resolver.skills() if skill.key != loaded.key]
    return loaded_tokens + sum(around_text + _text_tokens(skill) for skill in others)


def _text_tokens(skill: "Skill") -> int:
    """An estimate from the file's size where that is known, so that a large library need not be read."""
    from skillhost.authoring.costs import load_tokens

    return skill.entry.size // 4 or load_tokens(skill) or estimate_tokens(skill.description)
