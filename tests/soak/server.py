"""A real server in a process of its own, on loopback."""

import contextlib
import http.client
import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import psutil

PATIENCE = 120
"""Only a deadlock takes this long."""


class Server:
    """A running server, and the requests that it gets."""

    def __init__(self, pid, port, log):
        self.process = psutil.Process(pid)
        self._port = port
        self._log = log

    def post(self, path, body=None):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self._port, timeout=PATIENCE)) as connection:
            connection.request("POST", path, json.dumps(body, ensure_ascii=False).encode())
            response = connection.getresponse()
            assert response.status == 200, self.output()
            return response.read().decode()

    def output(self):
        return self._log.read_text()


@contextlib.contextmanager
def serving(folder, *command):
    """Run `python -m COMMAND`, in which `{fd}` is a listening socket. Requests wait there until it has started."""
    log = folder / "server.log"
    search_path = [str(Path(__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = os.environ | {"SOAK_FOLDER": str(folder), "PYTHONPATH": os.pathsep.join(search_path)}
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener, log.open("w") as output:
        _, port = listener.getsockname()
        process = subprocess.Popen(
            [sys.executable, "-m", *(part.format(fd=listener.fileno()) for part in command)],
            pass_fds=[listener.fileno()],
            env=environment,
            cwd=folder,
            stdout=output,
            stderr=output,
            process_group=0,
        )
    try:
        yield Server(process.pid, port, log)
        process.terminate()
        process.wait(PATIENCE)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def uvicorn(folder):
    return serving(folder, "uvicorn", "soak.service:app", "--fd", "{fd}", "--log-level", "warning")
