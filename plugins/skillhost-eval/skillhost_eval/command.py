"""The command `skillhost eval`. Every run of `skillhost --help` imports this, so the rest waits."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from skillhost.cli import echo_json, json_option, note

if TYPE_CHECKING:
    from skillhost_eval.results import Evaluation

_OUTPUT_FILE = click.Path(dir_okay=False, writable=True, path_type=Path)


@click.command("eval")
@click.argument("paths", nargs=-1, metavar="[PATH]...", type=click.Path(readable=False))
@click.option("-s", "--source", "rivals", multiple=True, metavar="SOURCE", help="Further skills to compete with.")
@click.option(
    "--model", metavar="PROVIDER:NAME", help="Ask this model, as Pydantic AI names it, in place of searching."
)
@click.option("--runs", default=3, type=click.IntRange(1), show_default=True, help="How often to ask each request.")
@click.option("--concurrency", default=4, type=click.IntRange(1), show_default=True, help="Requests at a time.")
@click.option("--ranker", default="keywords", metavar="NAME", help="Search with this plugin's ranker.")
@click.option("--config", type=click.Path(dir_okay=False), help="A TOML or JSON config file.")
@click.option(
    "--baseline",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Fail only on what has got worse since this file was saved.",
)
@click.option("--save-baseline", type=_OUTPUT_FILE, help="Accept today's verdicts, and save them in this file.")
@click.option("--failures", "only_failures", is_flag=True, help="Leave the requests that pass out of the table.")
@click.option("--junit", type=_OUTPUT_FILE, help="Write JUnit XML to this file.")
@click.option("--html", type=_OUTPUT_FILE, help="Write a report for a browser to this file.")
@json_option
def evaluate(
    *,
    baseline: Path | None,
    save_baseline: Path | None,
    only_failures: bool,
    junit: Path | None,
    html: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Test whether the right skill is picked for each request in evals/.

    A PATH is a skill's folder or a folder of skills; all of them compete. The default is the working folder.
    No skill code runs.
    """
    from skillhost import write_atomically
    from skillhost_eval import baseline as baselines
    from skillhost_eval import reports

    earlier = baselines.load(baseline, options["model"]) if baseline else None
    for output in filter(None, (save_baseline, junit, html)):
        output.parent.mkdir(parents=True, exist_ok=True)  # before a model is paid for
    evaluation = _evaluation(**options)
    judgement = baselines.judge(evaluation, earlier)
    if junit:
        write_atomically(junit, reports.as_junit(evaluation, judgement))
    if html:
        write_atomically(html, reports.as_html(evaluation, judgement))
    if as_json:
        echo_json(reports.as_json(evaluation, judgement))
    else:
        reports.print_tables(evaluation, judgement, only_failures=only_failures)
    reports.print_summary(evaluation, judgement, as_remarks=as_json)

    is_accepted = not judgement.fails or (save_baseline is not None and earlier is None)
    if not is_accepted or evaluation.count("error") or not evaluation.results:
        if save_baseline:
            note("The baseline was not saved.")
        raise click.exceptions.Exit(1)
    if save_baseline:
        baselines.save(evaluation, save_baseline)
        note(f"Saved the baseline in {save_baseline}.")


def _evaluation(
    *,
    paths: tuple[str, ...],
    rivals: tuple[str, ...],
    model: str | None,
    runs: int,
    concurrency: int,
    ranker: str,
    config: str | None,
) -> "Evaluation":
    from skillhost import Resolver
    from skillhost_eval import picking, suite
    from skillhost_eval.results import Evaluation

    context = click.get_current_context()
    before_command = context.parent.params if context.parent else {}
    rivals = (*before_command.get("sources", ()), *rivals)
    paths = paths or (".",)

    def resolver_of(*sources: str) -> Resolver:
        """With no scope, so that the verdicts do not depend on what this machine has installed."""
        settings = config or before_command.get("config")
        return context.with_resource(Resolver(*sources, scopes=(), config=settings, ranker=ranker))

    own = resolver_of(*paths)
    resolver = resolver_of(*rivals, *paths) if rivals else own
    locations = {skill.location for skill in own.skills()}
    gathered = suite.gather(
        resolver, [skill for skill in resolver.skills() if skill.location in locations], own.diagnostics
    )
    if not (gathered.cases or gathered.problems):
        raise click.ClickException("No skill here has requests to try. Put them in a skill's evals/evals.json.")
    library = suite.copies(resolver, with_bodies=model is not None)
    if model:
        from skillhost_eval.asking import by_model

        results = by_model(library, gathered.cases, model, runs=runs, concurrency=concurrency)
    else:
        results = picking.by_search(resolver, library, gathered.cases)
    return Evaluation(gathered, results, model, len(library.skills()))
