"""The report for a browser: one file, with no script and nothing to fetch."""

from skillhost_eval.baseline import Judgement
from skillhost_eval.reports import wording
from skillhost_eval.results import Evaluation


def as_html(evaluation: Evaluation, judgement: Judgement) -> bytes:
    """The report as a page of HTML."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("skillhost_eval.reports", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template("page.html").render(evaluation=evaluation, judgement=judgement, wording=wording)
    return wording.escape_controls(page).encode()
