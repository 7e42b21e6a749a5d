"""Whole jobs as a newcomer does them: from built wheels, outside the checkout, by the manual."""

import functools
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support.environments import Environment, uv
from support.skills import REPOSITORY


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    """Builds the core's wheel, or a plugin's, once."""
    root = tmp_path_factory.mktemp("wheels")

    def wheel(plugin=None):
        folder = root / (plugin or "core")
        if not folder.exists():
            uv("build", "--wheel", "--out-dir", folder, REPOSITORY / "plugins" / plugin if plugin else REPOSITORY)
        return next(folder.glob("*.whl"))

    return wheel


@pytest.fixture
def environment(wheel, tmp_path):
    """Makes an environment that has the core and these further requirements."""
    return lambda *requirements: Environment(tmp_path, [wheel(), *requirements])


@pytest.fixture
def serve():
    """Serves a folder on loopback, and gives its URL."""
    servers = []

    def serve(folder):
        server = ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=folder))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.append(server)
        return f"http://127.0.0.1:{server.server_port}"

    yield serve
    for server in servers:
        server.shutdown()
        server.server_close()
