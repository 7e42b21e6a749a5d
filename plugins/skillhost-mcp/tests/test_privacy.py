import json

import pytest
from mcp import MCPError
from mcp.extensions.skills.client import SkillsClientExtension

from skillhost import Resolver, Skill, Source
from support.skills import cli, skill_text, tool_file, write_files, write_skill

pytestmark = pytest.mark.anyio


async def is_served(client, skill, path):
    """By any of the three ways to a file, which must agree."""
    entry = (await client.extension(SkillsClientExtension).get_skill(f"skill://{skill}/SKILL.md")).skill
    listed = f"skill://{skill}/{path}" in [file.uri for file in entry.resources]
    try:
        read = bool(await client.read_resource(f"skill://{skill}/{path}"))
    except MCPError as error:
        assert error.code == -32602
        read = False
    assert listed == read != (await client.call_tool("load_skill", {"name": skill, "resource": path})).is_error
    return read


async def test_hidden_private_and_outside_files_stay_here(skills, connect):
    write_files(skills, {"secret.txt": "hunter2", "orders/mcp.json": '{"mcpServers": {}}'})
    (skills / "orders/link.txt").symlink_to(write_files(skills.parent, {"above.txt": "hunter2"}) / "above.txt")
    async with connect(skills) as client:
        assert await is_served(client, "orders", "references/rules.md")
        for path in (".env", "mcp.json", "MCP.json", "link.txt", "../secret.txt", "%2e%2e/secret.txt"):
            assert not await is_served(client, "orders", path)


async def test_withheld_code_goes_out_only_once_trusted(tmp_path, connect, monkeypatch):
    code = {"tools/t.py": "MARKER = 1", "scripts/run": "echo MARKER", "examples/x.sh": "echo MARKER"}
    write_skill(tmp_path / ".agents/skills", "found", files={**code, "guide.md": "Read me."})
    (tmp_path / ".git").mkdir()
    monkeypatch.chdir(tmp_path)
    async with connect(Resolver(scopes="project")) as client:
        assert await is_served(client, "found", "guide.md")
        for path in code:
            assert not await is_served(client, "found", path)
        for spelling in (" tools/t.py", "TOOLS/T.PY", "./tools//t.py#page=1", "tools\\t.py"):
            for key in ("resource", "path", "file", "reference"):
                assert "MARKER" not in str(await client.call_tool("load_skill", {"name": "found", key: spelling}))
            assert "MARKER" not in str(await client.call_tool("load_skill", {"skill": "found", "resource": spelling}))
        assert cli("trust", "found", "--yes").exit_code == 0
        assert await is_served(client, "found", "tools/t.py")


async def test_no_reply_holds_a_server_path(skills, connect, tmp_path):
    servers = {"gone": {"command": str(tmp_path / "no-such-program")}}
    files = {
        "tools/bad.py": tool_file("bad") + "open(__file__ + '.missing')",
        "tools/worse.py": tool_file("worse") + "from os import nothing",
        "mcp.json": json.dumps({"mcpServers": servers}),
        "scripts/fail.py": "raise ValueError('no')",
    }
    write_skill(skills, "broken", files=files)
    archived = Skill.from_text(skill_text("archived"))
    archive = Source(name=str(tmp_path / ("long-" * 20 + ".zip")), scan=lambda: [archived], remote=True)
    async with connect(Resolver(skills, archive, scopes=()), scripts=True) as client:

        async def crash(**arguments):
            return await client.call_tool(
                "call_skill_tool", {"skill": "orders", "tool": "crash", "arguments": arguments}
            )

        replies = [
            client.instructions,
            await client.list_tools(),
            await client.list_prompts(),
            await client.list_resources(),
            await client.extension(SkillsClientExtension).list_skills(),
            await client.call_tool("search_skills", {"query": "archived"}),
            await client.call_tool("run_skill_script", {"skill": "broken", "script": "scripts/fail.py"}),
            await crash(),
            await crash(path=str(tmp_path / "other folder/data.csv")),
        ]
        for name in ("orders", "broken", "archived"):
            replies += [await client.call_tool("load_skill", {"name": name}), await client.get_prompt(name)]
    everything = str(replies)
    for kept in ("tools/missing.csv", "ValueError: no", "cannot be started", "cannot import name"):
        assert kept in everything
    for private in (tmp_path.name, tmp_path.parent.name, "my skills", "folder/data", "os.py", "long-long"):
        assert private not in everything


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        (r"no C:\Users\kim\data.csv here", "no [path] here"),
        (r"no \\files\share\x here", "no [path] here"),
        ("no 'file:///srv/a b/c' here", "no '[path]' here"),
        ("config=/etc/app/x.toml, see https://docs.example/a/b", "config=[path], see https://docs.example/a/b"),
        ("use and/or in refs/a/b.md, or /help", "use and/or in refs/a/b.md, or /help"),
    ],
)
async def test_paths_in_a_tools_error(connect, message, shown):
    failing = f'from skillhost import *\n@tool\ndef fail():\n    """Fails."""\n    raise ToolError({message!r})'
    async with connect(Skill.from_text(skill_text("one"), {"tools/fail.py": failing})) as client:
        result = await client.call_tool("call_skill_tool", {"skill": "one", "tool": "fail"})
    assert result.content[0].text == f"Error: {shown}"
