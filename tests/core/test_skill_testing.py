import asyncio
import json

import pytest

from skillhost import SkillError, ToolError
from skillhost.testing import load_skill
from support.skills import cli, tool_file, write_skill

TOOLS = """
    from skillhost import ToolContext, tool

    @tool(approval=True)
    async def share(total: int, context: ToolContext, tags: list[str] = [], note: str = ""):
        return [total // (2 if context.deps is None else context.deps), *tags, *note.split()]
"""


@pytest.fixture
def folder(tmp_path):
    return write_skill(
        tmp_path, "demo", files={"tools/a.py": TOOLS, "scripts/a.py": "import sys; sys.exit(sys.argv[1])"}
    )


def test_a_test_gets_values_and_schemas(folder):
    skill = load_skill(folder, deps=3)
    assert skill.call("share", total="9") == asyncio.run(skill.acall("share", total=9)) == [3]
    assert {name: spec.parameters["required"] for name, spec in skill.tools.items()} == {"share": ["total"]}


def test_a_test_gets_real_tracebacks(folder):
    with load_skill(folder, deps=0) as skill:
        with pytest.raises(ZeroDivisionError) as raised:
            skill.call("share", total=1)
        assert raised.traceback[-1].path.name == "a.py"
        with pytest.raises(ToolError, match="total"):
            skill.call("share")
        with pytest.raises(ToolError, match="bad input"):
            skill.run_script("scripts/a.py", "bad input")


@pytest.mark.parametrize(("fault", "raised"), [("import absent_one", ModuleNotFoundError), ("exit()", SkillError)])
def test_a_failing_import_fails_the_test(tmp_path, fault, raised):
    with pytest.raises(raised):
        load_skill(write_skill(tmp_path, "demo", files={"tools/a.py": f"{fault}\n{tool_file('x')}"}))


def test_the_command_line_calls_a_tool(folder):
    call = ("call", "-s", folder, "demo", "share")
    assert "--yes" in cli(*call, "total=4").stderr
    assert json.loads(cli(*call, "total=4", 'tags=["a"]', "note=[b] c", "--yes").stdout) == [2, "a", "[b]", "c"]
    assert json.loads(cli(*call, '{"total": 6}', "--yes").stdout) == [3]
    assert (cli(*call, "total=x", "--yes").exit_code, cli(*call, "total").exit_code) == (1, 2)


def test_the_command_line_says_why_a_tool_is_withheld(project):
    write_skill(project / ".agents/skills", "demo", files={"tools/a.py": TOOLS})
    assert "skillhost trust" in cli("call", "demo", "share").stderr
