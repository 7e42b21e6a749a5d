from support.docs import blocks, commands
from support.skills import cli, write_files, write_skill

PAGE = "docs/evaluating.md"


def test_the_guides_requests_pass_and_make_a_baseline(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = {
        "SKILL.md": blocks("docs/writing-skills.md", "markdown")[0].lstrip(),
        "evals/evals.json": blocks(PAGE, "json")[0],
    }
    write_files(tmp_path / "skills/order-refunds", files)
    write_skill(tmp_path / "skills", "sql-review", "Reviews SQL. Use when a query is slow.")

    assert "2 of 2 requests passed" in cli("eval", "skills").output
    assert [cli(*command).exit_code for command in commands(PAGE, "--save-baseline")] == [0, 0]
    assert (tmp_path / "evals.xml").exists()
