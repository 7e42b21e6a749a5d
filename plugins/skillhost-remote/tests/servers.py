"""Real things to fetch from, all on this machine: git repositories, an HTTP server and an S3 server."""

import contextlib
import hashlib
import http.client
import io
import json
import os
import shutil
import socket
import subprocess
import sys
import tarfile
import tempfile
import threading
import time
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

from support.skills import skill_text, write_files

INDEX = "/.well-known/agent-skills/index.json"
SCHEMA = "https://schemas.agentskills.io/discovery/0.2.0/schema.json"
SKILLHOST = [sys.executable, "-m", "skillhost"]


def skill(name, body=None, files=None):
    extra = {path: data.encode() if isinstance(data, str) else data for path, data in (files or {}).items()}
    return {"SKILL.md": skill_text(name, body=body).encode(), **extra}


def library(*names, **bodies):
    return {name: skill(name, body) for name, body in (dict.fromkeys(names) | bodies).items()}


def flat(skills, prefix=""):
    return {f"{prefix}{name}/{path}": data for name, files in skills.items() for path, data in files.items()}


def zipped(files):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for path, content in files.items():
            archive.writestr(zipfile.ZipInfo(path) if isinstance(path, str) else path, content, zipfile.ZIP_DEFLATED)
    return data.getvalue()


def tarred(files):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as archive:
        for path, content in files.items():
            member = tarfile.TarInfo(path) if isinstance(path, str) else path
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return data.getvalue()


def snapshot(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def wait_until(condition, seconds=40):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)


class Repository:
    def __init__(self, folder, *options):
        self.folder = folder
        folder.mkdir(parents=True)
        self.git("init", "--initial-branch=main", *options)
        self.url = f"git+{folder.as_uri()}"

    def git(self, *arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "core.autocrlf=false"]
        done = subprocess.run(["git", *identity, *arguments], cwd=self.folder, check=True, capture_output=True)
        return done.stdout.decode().strip()

    def commit(self, files=None):
        write_files(self.folder, files or {})
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message=Change")
        return self.git("rev-parse", "HEAD")

    def publish(self, skills):
        shutil.rmtree(self.folder / "skills", ignore_errors=True)
        return self.commit(flat(skills, "skills/"))


class Request(NamedTuple):
    method: str
    path: str
    headers: dict


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        site, path = self.server, self.path.partition("?")[0]
        site.requests.append(Request(self.command, self.path, dict(self.headers)))
        answer = site.once[path].pop(0) if site.once.get(path) else site.pages.get(path, site.otherwise)
        with contextlib.suppress(ConnectionError):
            if callable(answer):
                return answer(self)
            tag = f'"{hashlib.sha256(answer).hexdigest()}"'
            unchanged = self.headers["If-None-Match"] == tag
            return self.reply(304 if unchanged else 200, b"" if unchanged else answer, {"ETag": tag, **site.headers})

    do_POST = do_HEAD = do_GET

    def reply(self, status, body=b"", headers=None):
        self.send_response(status)
        for key, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(key, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


def status(code, **headers):
    return lambda request: request.reply(code, headers={key.replace("_", "-"): value for key, value in headers.items()})


def cut(data):
    return lambda request: request.reply(200, data[: len(data) // 2], {"Content-Length": len(data)})


def stall(data=None):
    """Sends half of `data`, or else nothing at all, and keeps the connection open."""

    def answer(request):
        if data:
            cut(data)(request)
        request.server.stopping.wait()

    return answer


def git_server(root):
    def answer(request):
        path, _, query = request.path.partition("?")
        variables = {
            "GIT_PROJECT_ROOT": str(root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": request.headers["Git-Protocol"] or "",
            "REQUEST_METHOD": request.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": request.headers["Content-Type"] or "",
        }
        body = request.rfile.read(int(request.headers["Content-Length"] or 0))
        output = subprocess.run(["git", "http-backend"], input=body, env=os.environ | variables, capture_output=True)
        head, _, content = output.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        request.reply(int(headers.pop("Status", "200")[:3]), content, headers)

    return answer


def relay(port):
    def answer(request):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            connection.request(request.command, request.path, headers=dict(request.headers))
            response = connection.getresponse()
            headers = {key: value for key, value in response.getheaders() if key != "Transfer-Encoding"}
            request.reply(response.status, response.read(), headers)

    return answer


class Site(ThreadingHTTPServer):
    """An answer is bytes or a function of the request. Those in `once` are each used up before `pages` is tried."""

    request_queue_size = 64

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.pages, self.once, self.headers, self.requests = {}, {}, {}, []
        self.otherwise = status(404)
        self.stopping = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self.stopping.set()
        self.shutdown()
        self.server_close()

    def publish(self, skills, **overrides):
        entries = []
        for name, files in skills.items():
            single = list(files) == ["SKILL.md"]
            url, data = (f"/{name}.md", files["SKILL.md"]) if single else (f"/{name}.zip", zipped(files))
            self.pages[url] = data
            digest = f"sha256:{hashlib.sha256(data).hexdigest()}"
            entry = {"name": name, "type": "skill-md" if single else "archive", "url": url, "digest": digest}
            entries.append(entry | {"description": "Any."} | overrides.get(name, {}))
        self.pages[INDEX] = json.dumps({"$schema": SCHEMA, "skills": entries}).encode()
        return self.url

    def asked(self):
        """The paths requested since the last call."""
        requests, self.requests = self.requests, []
        return [request.path for request in requests]


class Bucket:
    def __init__(self, system, gateway):
        self.name = f"skills-{os.urandom(4).hex()}"
        self.url = f"s3://{self.name}/library"
        self.system, self.gateway = system, gateway
        system.mkdir(self.name)

    def publish(self, skills):
        files = flat(skills, f"{self.name}/library/")
        for path in set(self.system.find(self.name)) - files.keys():
            self.system.rm_file(path)
        for path, data in files.items():
            self.system.pipe_file(path, data)
        return self.url

    def downloads(self):
        """The objects fetched since the last call."""
        requests, self.gateway.requests = self.gateway.requests, []
        paths = [request.path for request in requests if request.method == "GET" and "list-type" not in request.path]
        return sorted(path.removeprefix(f"/{self.name}/library/") for path in paths)


@contextlib.contextmanager
def seaweedfs():
    """Yields the port of its S3 interface, whose key and secret are both "dummy"."""
    assert shutil.which("weed"), "SeaweedFS's weed must be on PATH; conda-forge has it as seaweedfs"
    parts = [f"-{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    with contextlib.ExitStack() as stack:
        ports = {part: stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for part in parts}
    with tempfile.TemporaryDirectory() as folder:
        identity = {
            "name": "tests",
            "credentials": [{"accessKey": "dummy", "secretKey": "dummy"}],
            "actions": ["Admin"],
        }
        Path(folder, "s3.json").write_text(json.dumps({"identities": [identity]}))
        command = [
            *("weed", "server", "-s3", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"),
            *(f"-dir={folder}", "-s3.config=s3.json", "-s3.port.iceberg=0", "-master.electionTimeout=200ms"),
            *(f"-filer.localSocket={folder}/filer.sock", f"-s3.localSocket={folder}/s3.sock"),
            *("-volume.max=1000", "-master.volumeSizeLimitMB=8", "-volume.minFreeSpace=0"),
            *(f"{part}={port}" for part, port in ports.items()),
        ]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, cwd=folder, env=os.environ | {"TMPDIR": folder}, **quiet) as server:
            try:
                wait_until(lambda: server.poll() is not None or _is_listening(ports["-s3.port"]))
                assert server.poll() is None, "weed stopped"
                yield ports["-s3.port"]
            finally:
                server.kill()
                for part in ("master", "volume", "filer", "s3"):  # no option moves these
                    Path(f"/tmp/seaweedfs-{part}-grpc-{ports[f'-{part}.port.grpc']}.sock").unlink(missing_ok=True)


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
