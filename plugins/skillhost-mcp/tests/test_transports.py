"""The official client against the real command."""

import json
import os
import signal
import subprocess
import sys

import anyio
import pytest
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.extensions.skills.client import SkillsClientExtension

from support.skills import cli, write_skill

pytestmark = pytest.mark.anyio


def command(skills):
    return [sys.executable, "-m", "skillhost", "serve", "--scope", "none", "-s", str(skills)]


def stdio(skills):
    program, *arguments = command(skills)
    return StdioServerParameters(command=program, args=arguments, env=dict(os.environ))


async def use_everything(server, mode, skills):
    async with Client(server, mode=mode, extensions=[SkillsClientExtension()]) as client:
        assert "notes, orders" in client.instructions
        tools = (await client.list_tools()).tools
        assert {tool.name for tool in tools} == {"load_skill", "call_skill_tool", "search_skills"}
        assert "- orders: Helps with orders." in tools[0].description
        assert '"tool": "status"' in (await client.call_tool("load_skill", {"name": "orders"})).content[0].text
        call = {"skill": "orders", "tool": "status", "arguments": {"order": 7}}
        assert (await client.call_tool("call_skill_tool", call)).content[0].text == "order 7 has shipped"
        assert (await client.list_tools()).tools == tools
        prompt = await client.get_prompt("notes", {"arguments": "the launch"})
        assert "Write notes on the launch." in prompt.messages[0].content.text
        assert (await client.read_resource("skill://orders/references/rules.md")).contents[0].text == "Be kind.\n"
        with pytest.raises(MCPError):
            await client.call_tool("search_skills", {"query": "x" * 5_000_000})
        if mode == "auto":
            extension = client.extension(SkillsClientExtension)
            notes, orders = (await extension.list_skills()).skills
            assert (await extension.get_skill(notes.uri)).skill == notes
            for path in ("SKILL.md", "logo.png", "tools/orders.py"):
                assert (await extension.read_file(orders, path)).content == (skills / "orders" / path).read_bytes()


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_stdio(skills, mode):
    await use_everything(stdio(skills), mode, skills)


async def test_http(skills, serve):
    url = serve(skills)
    assert url.startswith("http://127.0.0.1:")
    for mode in ("auto", "legacy"):
        await use_everything(url, mode, skills)


def test_stdout_holds_only_the_protocol(skills):
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    call = {"name": "call_skill_tool", "arguments": {"skill": "orders", "tool": "status", "arguments": {"order": 1}}}
    messages = [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": call},
    ]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command(skills), text=True, **pipes) as process:
        process.stdin.writelines(json.dumps({"jsonrpc": "2.0", **message}) + "\n" for message in messages)
        process.stdin.flush()
        replies = [json.loads(process.stdout.readline()) for _ in range(2)]
        rest, errors = process.communicate(timeout=30)
    assert replies[1]["result"]["content"][0]["text"] == "order 1 has shipped"
    assert (rest, process.returncode) == ("", 0)
    assert errors.count("noise") == 3


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot send one process a Ctrl-C")
def test_ctrl_c_ends_a_server_that_waits_for_input(skills):
    with subprocess.Popen(command(skills), stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        process.stdin.write(b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n')
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert process.wait(20) == 130


async def test_an_older_client_hears_of_a_new_skill(skills):
    changed = anyio.Event()

    async def hear(message):
        if isinstance(message, types.ToolListChangedNotification):
            changed.set()

    async with Client(stdio(skills), mode="legacy", message_handler=hear) as client:
        await client.list_tools()
        write_skill(skills, "fresh")
        with anyio.fail_after(20):
            await changed.wait()
        assert "- fresh:" in (await client.list_tools()).tools[0].description


@pytest.mark.parametrize("options", [("--host", "192.0.2.7"), ("--allow-host", "skills.example")])
def test_another_address_needs_a_token(skills, options):
    result = cli("serve", "--scope", "none", "-s", skills, *options)
    assert result.exit_code == 2
    assert "SKILLHOST_MCP_TOKEN" in result.stderr


def test_a_resolver_and_help_do_not_import_the_sdk():
    check = """if True:
        import sys
        from skillhost import Resolver
        from skillhost.cli import main
        assert [plugin for plugin in Resolver().plugins if plugin.name == "mcp"]
        main(["--help"], standalone_mode=False)
        assert not {"mcp", "pydantic", "anyio", "starlette"} & sys.modules.keys()
    """
    assert "Serve the skills over MCP" in subprocess.check_output([sys.executable, "-c", check], text=True)
