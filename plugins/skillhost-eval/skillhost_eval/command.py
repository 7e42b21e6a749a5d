"""The command `skillhost eval`. `skillhost --help` imports this module, so it imports the others only when run."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from skillhost.cli import echo_json, json_option, note, progress

if TYPE_CHECKING:
    from skillhost_eval.results import Evaluation

_OUTPUT_FILE = click.Path(dir_okay=False, writable=True, path_type=Path)


@click.command("eval")
@click.argument("paths", nargs=-1, metavar="[PATH]...", type=click.Path(readable=False))
@click.option(
    "-s",
    "--source",
    "competitors",
    multiple=True,
    metavar="SOURCE",
    help="More skills to choose among, whose own requests are not tried.",
)
@click.option(
    "--model",
    metavar="PROVIDER:NAME",
    help="Let this model pick the skills, instead of a search. Name it as in Pydantic AI.",
)
@click.option(
    "--runs",
    default=3,
    type=click.IntRange(1),
    show_default=True,
    help="How many times to send each request to the model.",
)
@click.option(
    "--concurrency",
    default=4,
    type=click.IntRange(1),
    show_default=True,
    help="How many requests to send to the model at once.",
)
@click.option("--ranker", default="keywords", metavar="NAME", help="Search with this ranker, which a plugin provides.")
@click.option("--config", type=click.Path(dir_okay=False), help="A TOML or JSON config file.")
@click.option(
    "--baseline",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Fail only on what has got worse since this file was saved.",
)
@click.option(
    "--save-baseline", type=_OUTPUT_FILE, help="Accept the current results, and save them in this file for --baseline."
)
@click.option("--failures", "only_failures", is_flag=True, help="Show only the requests that fail.")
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

    A PATH is a skill's folder or a folder of skills, and the default is the working folder. For each request, the
    skill is picked among all of them. No skill code runs.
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
    reports.print_summary(evaluation, judgement, to_stderr=as_json)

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
    competitors: tuple[str, ...],
    model: str | None,
    runs: int,
    concurrency: int,
    ranker: str,
    config: str | None,
) -> "Evaluation":
    from skillhost import Resolver
    from skillhost_eval import picking, suite
    from skillhost_eval.copies import view_of_copies
    from skillhost_eval.ranker_failures import ranker_must_work
    from skillhost_eval.results import Evaluation

    context = click.get_current_context()
    global_options = context.parent.params if context.parent else {}
    competitors = (*global_options.get("sources", ()), *competitors)
    paths = paths or (".",)

    def resolver_of(*sources: str) -> Resolver:
        """It has no scopes, so that the results do not depend on the skills that this machine has installed."""
        settings = config or global_options.get("config")
        return context.with_resource(Resolver(*sources, scopes=(), config=settings, ranker=ranker))

    with progress("Reading skills"):
        own = resolver_of(*paths)
        resolver = resolver_of(*competitors, *paths) if competitors else own
        locations = {skill.location for skill in own.skills()}
        tested = [skill for skill in resolver.skills() if skill.location in locations]
        gathered = suite.gather(resolver, tested, own.diagnostics)
        if not (gathered.cases or gathered.problems):
            raise click.ClickException("No skill here has requests to try. Put them in a skill's evals/evals.json.")
        library = view_of_copies(resolver, with_bodies=model is not None)
    with ranker_must_work(ranker):
        if model:
            from skillhost_eval.asking import by_model

            results = by_model(library, gathered.cases, model, runs=runs, concurrency=concurrency)
        else:
            results = picking.by_search(resolver, library, gathered.cases)
    return Evaluation(gathered, results, model, len(library.skills()))
