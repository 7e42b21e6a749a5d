import asyncio
import gc
import json
import sys
import threading
from pathlib import Path

import psutil
import pytest
from mcp.server import MCPServer
from mcp.types import ToolAnnotations

from skillhost import Resolver
from support.skills import tool_names, write_skill

TOOLBOX = {"command": sys.executable, "args": ["${SKILL_DIR}/toolbox.py"]}


@pytest.fixture
def skill(tmp_path):
    def skill(servers):
        config = servers if isinstance(servers, bytes) else json.dumps({"mcpServers": servers})
        toolbox = Path(__file__).with_name("toolbox.py").read_bytes()
        return write_skill(tmp_path, "box", files={"mcp.json": config, "toolbox.py": toolbox})

    return skill


@pytest.fixture
def slow_server(host):
    server = MCPServer("slow", log_level="ERROR")

    @server.tool(annotations=ToolAnnotations(read_only_hint=True))
    async def wait(seconds: float) -> str:
        await asyncio.sleep(seconds)
        return "waited"

    return host(server.streamable_http_app()) + "/mcp"


def children():
    return psutil.Process().children()


def test_a_server_starts_on_activation_and_stops_with_the_resolver(skill, monkeypatch):
    monkeypatch.setenv("GIVEN", "yes")
    monkeypatch.setenv("HOST_SECRET", "hunter2")
    folder = skill({"box": TOOLBOX | {"env": {"A": "${GIVEN}", "B": "${UNSET:-fallback}", "C": 3}}})
    with Resolver(folder, scopes=()) as resolver:
        session = resolver.session()
        assert (resolver.diagnostics, tool_names(session), children()) == ([], ["load_skill"], [])
        session.call("load_skill", {"name": "box"})
        assert session.call("add", {"a": 2, "b": 3}).text == "5"
        assert asyncio.run(session.acall("add", {"a": 1, "b": 1})).text == "2"
        assert session.call("add", {"a": "two"}).is_error
        assert session.call("picture").parts[0].media_type == "image/png"
        assert session.call("wipe").needs_approval
        about = resolver.session(preload=["box"]).call("about").value
        assert [about["env"].get(name) for name in ("A", "B", "C", "HOST_SECRET")] == ["yes", "fallback", "3", None]
        assert (Path(about["cwd"]), len(children())) == (folder, 1)
    assert children() == []
    assert "skillhost-mcp" not in [thread.name for thread in threading.enumerate()]
    assert session.call("add", {"a": 2, "b": 3}).is_error


@pytest.mark.parametrize(
    ("hints", "config", "asks"),
    [
        (None, {}, True),
        ({"read_only_hint": False}, {}, True),
        ({"destructive_hint": True}, {}, True),
        ({"destructive_hint": False}, {}, False),
        ({"read_only_hint": True, "destructive_hint": True}, {}, False),
        (None, {"autoApprove": ["a*"]}, False),
        (None, {"autoApprove": ["other"]}, True),
    ],
)
def test_a_tool_that_may_be_destructive_needs_approval(skill, host, hints, config, asks):
    server = MCPServer("one", log_level="ERROR")
    server.tool(name="act", annotations=hints and ToolAnnotations(**hints))(lambda: "acted")
    with Resolver(
        skill({"one": {"url": host(server.streamable_http_app()) + "/mcp", **config}}), scopes=()
    ) as resolver:
        result = resolver.session(preload=["box"]).call("act")
    assert (result.needs_approval, result.text == "acted") == (asks, not asks)


def test_the_older_sse_transport(skill, host):
    server = MCPServer("old", log_level="ERROR")
    server.tool(name="act")(lambda: "acted")
    address = host(server.sse_app())
    servers = {"old": {"type": "sse", "url": f"{address}/sse"}, "wrong": {"type": "sse", "url": f"{address}/?key=s3"}}
    with Resolver(skill(servers), scopes=()) as resolver:
        assert resolver.session(preload=["box"], approve=lambda *_: True).call("act").text == "acted"
        [problem] = resolver.diagnostics
    assert problem.message == "The MCP server 'wrong' failed: the server answered HTTP 404."


def test_an_untrusted_skill_starts_nothing(skill):
    with Resolver(scopes=()) as resolver:
        session = resolver.view(add=[skill({"box": TOOLBOX})]).session()
        assert "withheld" in session.call("load_skill", {"name": "box"}).text
        assert (tool_names(session), children()) == (["load_skill"], [])


def test_a_server_that_dies_or_hangs_is_an_error_and_then_starts_again(skill):
    with Resolver(skill({"box": TOOLBOX | {"timeoutSeconds": 2}}), scopes=()) as resolver:
        session = resolver.session(preload=["box"])
        for tool, cause in (("die", "has stopped"), ("hang", "no answer within 2 seconds")):
            result = session.call(tool)
            assert result.is_error and cause in result.text
            assert session.call("add", {"a": 2, "b": 3}).text == "5"
    assert children() == []


def test_a_timeout_spares_the_other_calls(skill, slow_server):
    async def calls(session):
        stuck = asyncio.create_task(session.acall("wait", {"seconds": 60}))
        await asyncio.sleep(2.5)
        return await session.acall("wait", {"seconds": 1}), await stuck

    with Resolver(skill({"slow": {"url": slow_server, "timeoutSeconds": 3}}), scopes=()) as resolver:
        other, stuck = asyncio.run(calls(resolver.session(preload=["box"])))
    assert (other.text, stuck.is_error) == ("waited", True)


def test_an_edit_stops_the_old_server(skill, eventually):
    with Resolver(skill({"box": TOOLBOX}), scopes=()) as resolver:
        resolver.session(preload=["box"])
        assert len(children()) == 1
        skill({})
        resolver.refresh()
        for _ in eventually():
            gc.collect()
            if not children():
                break


def test_one_bad_server_leaves_the_rest(skill, slow_server):
    servers = {
        "missing": {"command": "no-such-program"},
        "exits": {"command": sys.executable, "args": ["-c", ""]},
        "silent": {"command": sys.executable, "args": ["-c", "import sys; sys.stdin.read()"], "startupSeconds": 0.3},
        "both": {"command": "x", "url": slow_server},
        "off": {"command": "no-such-program", "disabled": True},
        "first": {"type": "http", "url": slow_server},
        "second": {"url": slow_server},
        "filtered": {"url": slow_server, "includeTools": ["other_*"]},
    }
    with Resolver(skill(servers), scopes=()) as resolver:
        assert tool_names(resolver.session(preload=["box"])) == ["load_skill", "wait", "second_wait"]
        causes = ["cannot be started", "has stopped", "no answer", "either command or url"]
        assert all(cause in problem.message for cause, problem in zip(causes, resolver.diagnostics, strict=True))
    assert children() == []


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_the_file_as_windows_saves_it_and_without_the_outer_key(skill, slow_server, encoding):
    with Resolver(skill(json.dumps({"slow": {"url": slow_server}}).encode(encoding)), scopes=()) as resolver:
        assert "wait" in tool_names(resolver.session(preload=["box"]))


def test_broken_json_names_its_line(skill):
    with Resolver(skill(b'{\n"mcpServers": {,}}'), scopes=()) as resolver:
        assert "The rules of box." in resolver.session().call("load_skill", {"name": "box"}).text
        [problem] = resolver.diagnostics
    assert (Path(problem.path).name, problem.line) == ("mcp.json", 2)
