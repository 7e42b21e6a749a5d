"""Two server processes behind nginx, on loopback. The load is a fixed number of calls with a deadline."""

import asyncio
import socket
import subprocess
from urllib.parse import urlsplit

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.extensions.skills.client import SkillsClientExtension

from support.skills import tool_file, write_skill

pytestmark = pytest.mark.anyio

CLIENTS = 50

NGINX = """
user {user};
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path cgi; uwsgi_temp_path wsgi; scgi_temp_path scgi;
    upstream replicas {{ server {first}; server {second}; keepalive 64; }}
    server {{
        listen 127.0.0.1:{port};
        location /mcp {{
            proxy_pass http://replicas;
            proxy_http_version 1.1;
            proxy_set_header Connection "";
            proxy_set_header Host $host;
            proxy_set_header X-Forwarded-For $remote_addr;
            proxy_buffering off;
            proxy_next_upstream off;  # a retry would hide a replica's failure
        }}
    }}
}}
"""


@pytest.fixture
def url(tmp_path, serve, program, eventually, monkeypatch):
    files = {"tools/who.py": "import os\n" + tool_file("who", "os.getpid()"), "guide.md": "Read me."}
    folder = write_skill(tmp_path / "skills", "replica", files=files)
    monkeypatch.setenv("SKILLHOST_MCP_TOKEN", "sesame")
    first, second = (urlsplit(serve(folder)).netloc for _ in range(2))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    user = f"{tmp_path.owner()} {tmp_path.group()}"  # under root, nginx's default group may not exist
    (tmp_path / "nginx.conf").write_text(NGINX.format(user=user, first=first, second=second, port=port))
    with subprocess.Popen([program("nginx"), "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]) as nginx:
        try:
            for _ in eventually():
                assert nginx.poll() is None
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
            yield f"http://127.0.0.1:{port}/mcp"
        finally:
            nginx.terminate()


async def converse(url, mode):
    """The process that served each of four tool calls."""
    async with httpx2.AsyncClient(headers={"Authorization": "Bearer sesame"}, timeout=60) as http:
        transport = streamable_http_client(url, http_client=http)
        async with Client(transport, mode=mode, extensions=[SkillsClientExtension()]) as client:
            await client.list_tools()
            if mode == "auto":
                extension = client.extension(SkillsClientExtension)
                [skill] = (await extension.list_skills()).skills
                assert (await extension.read_file(skill, "guide.md")).text == "Read me."
            assert (
                "The rules of replica." in (await client.call_tool("load_skill", {"name": "replica"})).content[0].text
            )
            calls = [await client.call_tool("call_skill_tool", {"skill": "replica", "tool": "who"}) for _ in range(4)]
            return [int(call.content[0].text) for call in calls]


async def test_replicas_take_turns_and_bear_concurrent_clients(url):
    async with asyncio.timeout(120):
        for mode in ("auto", "legacy"):
            first, second, *rest = await converse(url, mode)
            assert first != second and rest == [first, second]
        served = await asyncio.gather(*(converse(url, "legacy" if n % 5 == 0 else "auto") for n in range(CLIENTS)))
    assert {process for conversation in served for process in conversation} == {first, second}
