"""The MCP servers of Claude, Codex, Cursor and portable plugins."""

import gc
import json
import socket
import sys
from pathlib import Path

import psutil
import pytest

from skillhost import Resolver
from support.skills import tool_names, write_files, write_skill

SCHEMA = "https://agent-plugins.org/schemas/1.0.0/"
CLAUDE = {".claude-plugin/plugin.json": {"name": "kit"}}
PORTABLE = {"plugin.json": {"$schema": SCHEMA + "plugin.schema.json", "name": "kit"}}


def toolbox(root="${CLAUDE_PLUGIN_ROOT}", **more):
    return {"box": {"type": "stdio", "command": sys.executable, "args": [f"{root}/servers/toolbox.py"], **more}}


@pytest.fixture
def plugin(tmp_path):
    def plugin(documents, folder="kit"):
        files = {path: json.dumps(document) for path, document in documents.items()}
        files["servers/toolbox.py"] = Path(__file__).with_name("toolbox.py").read_bytes()
        root = write_files(tmp_path / folder, files)
        for name in ("first", "second"):
            write_skill(root / "skills", name)
        return root

    return plugin


def children():
    return psutil.Process().children()


def about(resolver, name):
    return resolver.session(preload=[name]).call("about").value


@pytest.mark.parametrize(
    "documents",
    [
        CLAUDE | {".mcp.json": {"mcpServers": toolbox()}},
        CLAUDE | {".mcp.json": toolbox()},
        {".claude-plugin/plugin.json": {"name": "kit", "mcpServers": toolbox()}},
        {".codex-plugin/plugin.json": {"name": "kit", "mcpServers": "./conf/s.json"}, "conf/s.json": toolbox()},
        PORTABLE | {"mcp.json": {"$schema": SCHEMA + "mcp.schema.json", "mcpServers": toolbox("${PLUGIN_ROOT}")}},
    ],
    ids=["claude", "bare", "inline", "named", "portable"],
)
def test_a_plugins_skills_share_one_server_that_runs_from_the_trusted_bytes(plugin, documents):
    root = plugin(documents)
    with Resolver(root, scopes=()) as listed:
        digests = [skill.digest() for skill in listed.skills()]
    with Resolver(scopes=(), trust=digests) as resolver:
        view = resolver.view(add=[root])
        first = about(view, "first")
        assert about(view, "second")["pid"] == first["pid"]
        assert (len(children()), view.diagnostics) == (1, [])
        assert first["cwd"] == first["env"]["PLUGIN_ROOT"] != str(root)
    assert children() == []


def test_the_data_folder_is_the_plugins_own_and_outlasts_an_update(plugin):
    def data_folder(root):
        with Resolver(root, scopes=()) as resolver:
            found = about(resolver, "first")
            assert found["cwd"] == str(root)
            assert found["env"]["STORE"] == found["env"]["PLUGIN_DATA"] + "/db"
            return Path(found["env"]["CLAUDE_PLUGIN_DATA"])

    env = {"STORE": "${CLAUDE_PLUGIN_DATA}/db"}
    folder = data_folder(plugin(CLAUDE | {".mcp.json": toolbox(env=env)}))
    assert folder.is_dir()
    assert data_folder(plugin(CLAUDE | {".mcp.json": toolbox(env=env | {"NEW": "1"})})) == folder
    assert data_folder(plugin(CLAUDE | {".mcp.json": toolbox(env=env)}, "namesake")) != folder


def test_the_portable_format_expands_only_its_own_variables(plugin, monkeypatch):
    monkeypatch.setenv("SECRET", "hunter2")
    servers = toolbox("${PLUGIN_ROOT}", env={"A": "${SECRET}"}, cwd="${PLUGIN_DATA}")
    root = plugin(PORTABLE | {"mcp.json": {"$schema": SCHEMA + "mcp.schema.json", "mcpServers": servers}})
    with Resolver(root, scopes=()) as resolver:
        found = about(resolver, "first")
    assert (found["env"]["A"], found["cwd"]) == ("${SECRET}", found["env"]["PLUGIN_DATA"])


def test_nothing_starts_without_trust_or_when_switched_off(plugin):
    root = plugin(CLAUDE | {".mcp.json": toolbox()})
    with Resolver(scopes=()) as resolver:
        assert "withheld" in resolver.view(add=[root]).session().call("load_skill", {"name": "first"}).text
        assert children() == []
    with Resolver(root, scopes=(), config={"plugins": {"mcp": {"plugin_servers": False}}}) as resolver:
        assert (tool_names(resolver.session(preload=["first"])), children()) == (["load_skill"], [])


def test_trust_in_a_digest_ends_when_the_servers_code_changes(plugin):
    root = plugin(CLAUDE | {".mcp.json": toolbox()})
    with Resolver(root, scopes=()) as listed:
        digest = listed.get("first").digest()
    with (root / "servers/toolbox.py").open("a") as file:
        file.write("# edited\n")
    with Resolver(scopes=(), trust=[digest]) as resolver:
        assert "withheld" in resolver.view(add=[root]).session().call("load_skill", {"name": "first"}).text
        assert children() == []


def test_two_tenants_do_not_share_a_server(plugin):
    root = plugin(CLAUDE | {".mcp.json": toolbox()})
    with Resolver(scopes=(), trust=True) as resolver:
        views = [resolver.view(add=[root]) for _ in range(2)]
        assert len({about(view, "first")["pid"] for view in views}) == 2


def test_an_edit_to_the_config_replaces_the_server_and_voids_a_yes(plugin, eventually):
    with Resolver(plugin(CLAUDE | {".mcp.json": toolbox(env={"V": "1"})}), scopes=()) as resolver:
        before = resolver.session(preload=["first"]).call("wipe").code_digest
        plugin(CLAUDE | {".mcp.json": toolbox(env={"V": "22"})})
        resolver.refresh()
        assert about(resolver, "first")["env"]["V"] == "22"
        assert resolver.session(preload=["first"]).call("wipe").code_digest != before
        for _ in eventually():
            gc.collect()
            if len(children()) == 1:
                break


def test_servers_start_together(plugin, tmp_path):
    """Each goes on only once all have begun, so starting them in turn would time out."""
    gate = """
        import pathlib, runpy, sys, time
        folder = pathlib.Path(sys.argv[1])
        (folder / f"{sys.argv[2]}.begun").touch()
        while len(list(folder.glob("*.begun"))) < 2:
            time.sleep(0.02)
        runpy.run_path("servers/toolbox.py", run_name="__main__")
    """
    servers = {name: {"command": sys.executable, "args": ["gate.py", str(tmp_path), name]} for name in "ab"}
    root = write_files(plugin(CLAUDE | {".mcp.json": servers}), {"gate.py": gate})
    with Resolver(root, scopes=()) as resolver:
        assert {"add", "b_add"} <= set(tool_names(resolver.session(preload=["first"])))


def test_silent_servers_are_one_problem_and_the_next_skill_does_not_wait_for_them(plugin):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/mcp"
        root = plugin(CLAUDE | {".mcp.json": {name: {"url": url, "startupSeconds": 0.5} for name in "abc"}})
        with Resolver(root, scopes=()) as resolver:
            session = resolver.session()
            expected = ("The MCP servers 'a', 'b', 'c' failed: the server gave no answer within 0.5 seconds.",)
            assert session.call("load_skill", {"name": "first"}).problems == expected
            silent.close()  # a new attempt would now be refused
            assert session.call("load_skill", {"name": "second"}).problems == expected


def test_what_only_another_host_can_start_is_named_and_not_contacted(plugin):
    servers = {
        "login": {"type": "http", "url": "http://127.0.0.1:1/mcp", "oauth": {"clientId": "1"}},
        "blank": {"type": "http", "url": ""},
        "asked": {"command": "x", "env": {"KEY": "${user_config.key}"}},
    }
    root = plugin(CLAUDE | {".mcp.json": {"mcpServers": servers}})
    with Resolver(root, scopes=()) as resolver:
        assert "The rules of first." in resolver.session().call("load_skill", {"name": "first"}).text
        problems = resolver.diagnostics
    for cause, problem in zip(["OAuth", "url is empty", "user_config.key"], problems, strict=True):
        assert cause in problem.message
        assert problem.path == str(root / ".mcp.json")


def test_two_skills_of_a_plugin_offer_each_of_its_tools_once(plugin):
    with Resolver(plugin(CLAUDE | {".mcp.json": toolbox()}), scopes=()) as resolver:
        session = resolver.session()
        session.call("load_skill", {"name": "first"})
        offered = tool_names(session)
        session.call("load_skill", {"name": "second"})
        assert tool_names(session) == offered and "about" in offered
        session.deactivate("first")
        assert not session.call("about").is_error
