import contextlib
import re
import shutil
import socket
import subprocess
import sys
import threading
import time

import pytest
import uvicorn
from mcp import Client
from mcp.extensions.skills.client import SkillsClientExtension
from skillhost_mcp import create_server

from skillhost import Resolver
from support.skills import write_skill

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256))

ORDERS = '''
    import os, pathlib
    from skillhost import ToolContext, tool

    print("noise at import")

    @tool
    def status(order: int):
        """Looks an order up."""
        print("noise from a tool")
        os.write(1, b"noise on the descriptor\\n")
        return f"order {order} has shipped"

    @tool(approval=True)
    def refund(order: int, context: ToolContext):
        """Refunds an order."""
        context.deps.append(order)
        return "refunded"

    @tool
    def crash(path: str = ""):
        """Reads a file that is not there."""
        return pathlib.Path(path or pathlib.Path(__file__).with_name("missing.csv")).read_text()
'''


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    home = tmp_path_factory.mktemp("home")
    places = {"HOME": "", "USERPROFILE": "", "XDG_CONFIG_HOME": ".config", "XDG_CACHE_HOME": ".cache"}
    places["XDG_DATA_HOME"] = ".local/share"
    for name, place in places.items():
        monkeypatch.setenv(name, str(home / place))
    monkeypatch.delenv("SKILLHOST_MCP_TOKEN", raising=False)
    return home


@pytest.fixture
def skills(tmp_path):
    root = tmp_path / "my skills"
    files = {"tools/orders.py": ORDERS, "references/rules.md": "Be kind.\n", "logo.png": PNG, ".env": "KEY=hunter2"}
    write_skill(root, "orders", body="Work in ${CLAUDE_SKILL_DIR}.", files=files)
    write_skill(root, "notes", body="Write notes on $ARGUMENTS.", extra="argument-hint: [topic]\n")
    return root


@pytest.fixture
def connect():
    """The official client, on a server in this process."""

    @contextlib.asynccontextmanager
    async def connect(source, client=None, **options):
        with source if isinstance(source, Resolver) else Resolver(source, scopes=()) as resolver:
            server = create_server(resolver, **options)
            async with Client(server, extensions=[SkillsClientExtension()], **client or {}) as connected:
                yield connected

    return connect


@pytest.fixture
def host():
    """Runs an ASGI app on loopback, and gives its address."""
    with contextlib.ExitStack() as stack:

        def host(app, **settings):
            listener = stack.enter_context(socket.socket(proto=socket.IPPROTO_TCP))
            listener.bind(("127.0.0.1", 0))
            listener.listen()
            server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1, **settings))
            thread = threading.Thread(target=server.run, args=([listener],))
            thread.start()
            stack.callback(thread.join)
            stack.callback(setattr, server, "should_exit", True)
            return f"http://127.0.0.1:{listener.getsockname()[1]}"

        yield host


@pytest.fixture
def serve():
    """Runs `skillhost serve` over HTTP, and gives its URL."""
    with contextlib.ExitStack() as stack:

        def serve(folder, *options):
            command = [sys.executable, "-m", "skillhost", "serve", "--scope", "none", "-s", folder, "--port", "0"]
            process = stack.enter_context(subprocess.Popen([*command, *options], stderr=subprocess.PIPE, text=True))
            stack.callback(process.terminate)
            line = process.stderr.readline()
            found = re.fullmatch(r"Serving at (\S+)\n", line)
            assert found, line
            return found[1]

        yield serve


@pytest.fixture(scope="session")
def program():
    def program(name):
        path = shutil.which(name)
        assert path, f"These tests need {name} on PATH."
        return path

    return program


@pytest.fixture
def eventually():
    """A server looks at the disk again only after a short rest."""

    def attempts():
        deadline = time.monotonic() + 20
        while time.monotonic() < deadline:
            yield
            time.sleep(0.05)
        pytest.fail("It never happened.")

    return attempts
