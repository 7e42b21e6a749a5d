"""`skillhost serve` against FastMCP's skills provider, over loopback HTTP in one run.

Needs plugins/skillhost-mcp and fastmcp. A listing is the whole of `skills/list`, all pages included. FastMCP has no
tools that load or search skills, so those rows are skillhost's alone.
"""

import argparse
import asyncio
import contextlib
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx2
from mcp import Client
from mcp.extensions.skills.client import SkillsClientExtension

DEADLINE_SECONDS = 600
VERSION = "2026-07-28"
HEADERS = {
    "MCP-Protocol-Version": VERSION,
    "Mcp-Method": "skills/list",
    "Accept": "application/json, text/event-stream",
}
META = {"io.modelcontextprotocol/protocolVersion": VERSION, "io.modelcontextprotocol/clientCapabilities": {}}

FASTMCP = """
import sys, uvicorn
from fastmcp import FastMCP
from fastmcp.skills.provider import SkillsDirectoryProvider
server = FastMCP("skills")
server.add_provider(SkillsDirectoryProvider(sys.argv[2], reload=sys.argv[1] == "reload"))
app = server.http_app(stateless_http=True, json_response=True)
uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[3]), log_level="warning", timeout_keep_alive=75)
"""


def write_library(root, count):
    for number in range(count):
        folder = root / f"skill-{number:05}"
        (folder / "references").mkdir(parents=True)
        description = f"Handles task {number}. Use when someone asks about subject {number} or its reports."
        (folder / "SKILL.md").write_text(
            f"---\nname: {folder.name}\ndescription: {description}\n---\n" + "Step.\n" * 500
        )
        (folder / "references/guide.md").write_text("Detail.\n" * 500)


@contextlib.contextmanager
def running(arguments, home):
    """Starts a server whose last argument is its port, and gives its URL once it listens."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    env = os.environ | {"XDG_CACHE_HOME": home, "XDG_CONFIG_HOME": home, "FASTMCP_CHECK_FOR_UPDATES": "off"}
    env.pop("SKILLHOST_MCP_TOKEN", None)
    with subprocess.Popen([sys.executable, *arguments, str(port)], env=env) as process:
        try:
            deadline = time.monotonic() + 120
            while not is_listening(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    sys.exit("A server did not start.")
                time.sleep(0.02)
            yield f"http://127.0.0.1:{port}/mcp"
        finally:
            process.terminate()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


async def plain_listing(http, url):
    skills, cursor = [], {}
    while True:
        request = {"jsonrpc": "2.0", "id": 1, "method": "skills/list", "params": {"_meta": META, **cursor}}
        page = (await http.post(url, json=request)).raise_for_status().json()["result"]
        skills += page["skills"]
        if not page.get("nextCursor"):
            return skills
        cursor = {"cursor": page["nextCursor"]}


def print_rows(rows, skill_count):
    print(f"{f'{skill_count:,} skills':<38}{'skillhost':>12}{'FastMCP':>12}{'ratio':>8}")
    for name, (ours, *theirs) in rows.items():
        peer = "".join(f"{seconds * 1000:>9.1f} ms{seconds / ours:>7.1f}x" for seconds in theirs)
        print(f"{name:<38}{ours * 1000:>9.1f} ms{peer}")


async def compare(commands, home, options):
    """For each row, the seconds of each server. They take turns, so that noise hits both."""

    async def timed(listing):
        started = time.perf_counter()
        skills = await listing
        assert len(skills) == options.skills
        return time.perf_counter() - started

    async def plain(url):
        return await timed(plain_listing(http, url))

    async def after_pause(url):
        await asyncio.sleep(2.5)  # long enough that skillhost checks every file again
        return await plain(url)

    async def official_listing(client):
        return (await client.extension(SkillsClientExtension).list_skills()).skills

    async def together(url):
        return max(await asyncio.gather(*(plain(url) for _ in range(options.clients))))

    async def seconds_of(request):
        started = time.perf_counter()
        assert not getattr(await request, "is_error", False)
        return time.perf_counter() - started

    def read_file(client):
        return seconds_of(client.read_resource("skill://skill-00001/references/guide.md"))

    def load(client):
        return seconds_of(client.call_tool("load_skill", {"name": "skill-00001"}))

    def search(client):
        return seconds_of(client.call_tool("search_skills", {"query": "reports on subject 7"}))

    async def in_turns(measure, servers, rounds):
        # Means, so that skillhost's occasional look at the disk counts.
        samples = [[await measure(server) for server in servers] for _ in range(rounds)]
        return [statistics.mean(column) for column in zip(*samples, strict=True)]

    async with contextlib.AsyncExitStack() as stack:
        urls, launches = [], []
        http = await stack.enter_async_context(httpx2.AsyncClient(headers=HEADERS, timeout=DEADLINE_SECONDS))
        for command in commands:
            started = time.perf_counter()
            urls.append(stack.enter_context(running(command, home)))
            await plain(urls[-1])
            launches.append(time.perf_counter() - started)
        clients = [
            await stack.enter_async_context(Client(url, extensions=[SkillsClientExtension()], cache=None))
            for url in urls
        ]
        return {
            "launch to first listing": launches,
            "listing, plain HTTP": await in_turns(plain, urls, options.rounds),
            "listing, plain HTTP, after a pause": await in_turns(after_pause, urls, 3),
            "listing, official client": await in_turns(
                lambda client: timed(official_listing(client)), clients, options.rounds
            ),
            f"listing, {options.clients} clients at once": await in_turns(together, urls, 1),
            "reading a file": await in_turns(read_file, clients, 20 * options.rounds),
            "first load": await in_turns(load, clients[:1], 1),
            "later load": await in_turns(load, clients[:1], 20 * options.rounds),
            "first search": await in_turns(search, clients[:1], 1),
            "later search": await in_turns(search, clients[:1], 20 * options.rounds),
        }


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--skills", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--clients", type=int, default=50)
    parser.add_argument("--reload", action="store_true", help="have FastMCP follow edits too, as skillhost always does")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        root = Path(home, "skills")
        write_library(root, options.skills)
        commands = [
            ["-m", "skillhost", "serve", "--scope", "none", "-s", root, "--port"],
            ["-c", FASTMCP, "reload" if options.reload else "fixed", root],
        ]
        async with asyncio.timeout(DEADLINE_SECONDS):
            rows = await compare(commands, home, options)
    print_rows(rows, options.skills)


if __name__ == "__main__":
    asyncio.run(main())
