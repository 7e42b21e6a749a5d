"""Where a client's scripts run, and who can reach what they made."""

import re
import subprocess
import sys

import pytest
from mcp import Client, StdioServerParameters

from skillhost import Resolver, Runner, ScriptRunner, hookimpl
from support.skills import write_skill

pytestmark = pytest.mark.anyio

NOTE = """
    import pathlib, sys
    if sys.argv[1:]:
        pathlib.Path("note.txt").write_text(sys.argv[1])
    print(sorted(path.name for path in pathlib.Path().glob("*.txt")))
"""


@pytest.fixture
def notes(tmp_path):
    return write_skill(tmp_path / "skills", "notes", files={"scripts/note.py": NOTE})


async def run(client, *args, **more):
    arguments = {"skill": "notes", "script": "scripts/note.py", "args": list(args), **more}
    return (await client.call_tool("run_skill_script", arguments)).content[0].text


async def read_note(client, **more):
    arguments = {"name": "notes", "resource": "workspace:note.txt", **more}
    return (await client.call_tool("load_skill", arguments)).content[0].text


async def test_only_its_handle_reaches_a_runs_files_also_after_a_restart(notes, connect, home):
    async with connect(notes, scripts=True) as client:
        schemas = {tool.name: tool.input_schema["properties"] for tool in (await client.list_tools()).tools}
        assert "workspace" in schemas["load_skill"] and "workspace" in schemas["run_skill_script"]
        made = await run(client, "mine")
        handle = re.search(r'workspace="(\w+)"', made)[1]
        assert str(home) not in made
        assert (await run(client)).strip() == "[]"
        assert "mine" not in await read_note(client)
        assert "no such workspace" in await run(client, workspace="../" + handle)
    async with connect(notes, scripts=True) as client:
        assert await read_note(client, workspace=handle) == "mine"
        assert (await run(client, workspace=handle)).startswith("['note.txt']")
    assert len(list(home.glob("**/workspaces/*"))) == 1


@pytest.mark.parametrize("option", ["workspace", "cwd"])
async def test_a_folder_that_the_host_chose_serves_every_call(notes, connect, tmp_path, option):
    options = (
        {"scripts": True, "workspace": tmp_path} if option == "workspace" else {"scripts": ScriptRunner(cwd=tmp_path)}
    )
    async with connect(notes, **options) as client:
        assert "workspace=" not in await run(client, "ours")
        assert await read_note(client) == (tmp_path / "note.txt").read_text() == "ours"


async def test_on_stdio_scripts_run_where_the_client_started_the_server(notes, tmp_path, home):
    (tmp_path / "input.txt").touch()
    arguments = ["-m", "skillhost", "serve", "--scope", "none", "-s", str(notes), "--scripts"]
    async with Client(StdioServerParameters(command=sys.executable, args=arguments, cwd=tmp_path)) as client:
        assert (await run(client, "here")).startswith("['input.txt', 'note.txt']")
        assert await read_note(client) == "here"


async def test_a_command_runs_only_where_it_can_read_nothing_private(notes, connect):
    def shell(run):
        return subprocess.check_output(run.command, shell=True, cwd=run.skill.path, text=True)

    class Plugin:
        @hookimpl
        def skillhost_script_runners(self):
            yield Runner(name="shell", run=shell, confines=True)

    write_skill(notes.parent, "keyed", files={".env": "hunter2"})
    write_skill(notes.parent, "served", files={"mcp.json": "{}"})
    async with connect(Resolver(notes.parent, scopes=(), plugins=[Plugin()]), scripts="shell") as client:
        results = {
            name: (await client.call_tool("run_skill_command", {"skill": name, "command": "echo ran"})).content[0].text
            for name in ("notes", "keyed", "served")
        }
    assert results["notes"].strip() == "ran"
    assert "stay on the server" in results["keyed"] and "stay on the server" in results["served"]
