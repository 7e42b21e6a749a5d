"""What a tool writes into its own folder is no edit of its code."""

import shutil

import pytest

from skillhost import Resolver, Skill
from support.skills import skill_text, write_skill

TOOL = """
import itertools, json, pathlib, sqlite3, time
from skillhost import tool

HERE = pathlib.Path(__file__).parent
LOG = HERE.parent / "calls.txt"
RATE = json.loads((HERE / "rate.json").read_text())
CALLS = itertools.count(1)

@tool
def count():
    {write}
    return [next(CALLS), RATE]
"""


@pytest.mark.parametrize(
    "write",
    [
        'with LOG.open("a") as file: file.write("x")',
        'with open(HERE / "history.jsonl", mode="a") as file: file.write("x")',
        '(HERE / f"{time.time_ns()}.log").write_text("x")',
        'sqlite3.connect(HERE / "seen.db").executescript(f"create table t{time.time_ns()} (a)")',
    ],
)
def test_a_tool_that_keeps_a_log_is_not_imported_afresh(tmp_path, write):
    folder = write_skill(tmp_path, "demo", files={"tools/a.py": TOOL.format(write=write), "tools/rate.json": "1"})
    resolver = Resolver(folder, scopes=())
    session = resolver.session(preload=["demo"])
    for calls in (1, 2, 3):
        assert session.call("count").value == [calls, 1]
        resolver.refresh()
    (folder / "tools/rate.json").write_text("22")
    resolver.refresh()
    assert session.call("count").value == [1, 22]


def test_a_tools_private_copy_is_made_again_after_a_temp_cleaner(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    tool = "import skillhost\n@skillhost.tool\ndef terms(context: skillhost.ToolContext):\n"
    tool += "    return (context.skill.path / 'terms.txt').read_text()"
    skill = Skill.from_text(skill_text("demo"), {"tools/a.py": tool, "terms.txt": "30 days"})
    session = Resolver(skill, scopes=()).session(preload=["demo"])
    [copy] = tmp_path.glob("skillhost-*")
    shutil.rmtree(copy)
    assert session.call("terms").text == "30 days"
