import json
import tomllib

import pytest
from mcp import Client
from skillhost_mcp.client.config import read_server

from support.docs import blocks, run_page

PAGE = "docs/mcp.md"


@pytest.mark.anyio
async def test_the_python_examples(skills, monkeypatch):
    monkeypatch.chdir(skills.rename(skills.with_name("skills")).parent)
    monkeypatch.setenv("SKILLS_TOKEN", "sesame")
    names = run_page(PAGE)
    assert names["options"].mcp_servers["skills"]["command"] == "skillhost"
    async with Client(names["server"]) as client:
        assert len((await client.list_prompts()).prompts) == 2
    assert [route.path for route in names["app"].routes] == ["/skills"]


def test_the_config_examples(tmp_path, monkeypatch):
    for name in ("TEAM_TOKEN", "DATABASE_URL"):
        monkeypatch.setenv(name, "sesame")
    tables = [json.loads(block)["mcpServers"] for block in blocks(PAGE, "json")]
    tables += [
        tomllib.loads(block)["plugins"]["mcp"]["servers"] for block in blocks(PAGE, "toml") if "servers" in block
    ]
    servers = [read_server(server, 30, tmp_path) for table in tables for server in table.values()]
    assert [bool(server.command) for server in servers] == [True, True, False, False, True]
