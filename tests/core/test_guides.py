"""The commands and examples that open the guides to running and writing skills."""

from support.docs import blocks, commands, run_page
from support.skills import cli, write_files, write_skill


def output_of(command):
    result = cli(*command)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_running_published_skills(project):
    page = "docs/collections.md"
    sales = project / "knowledge-work-plugins/sales"
    write_files(sales, {".claude-plugin/plugin.json": '{"name": "sales"}', "CONNECTORS.md": "Connect a CRM."})
    write_skill(sales / "skills", "forecast", "Makes a sales forecast for the quarter.", "See ../../CONNECTORS.md.")

    listing, _doctor, shown = map(output_of, commands(page, "git clone"))
    assert listing.startswith("forecast\t")
    assert "See ../../CONNECTORS.md." in shown
    assert "Connect a CRM." in run_page(page)["connectors"].text


def test_writing_a_skill(project):
    page = "docs/writing-skills.md"
    [new] = commands(page, "skillhost new")
    output_of(new)
    write_files(project / "skills/order-refunds", {"SKILL.md": blocks(page, "markdown")[0].lstrip()})

    _check, resolved = map(output_of, commands(page, "skillhost resolve"))
    assert "Look the order up first" in resolved
