"""The servers that give skills their tools. A plugin's skills share each of its servers."""

import hashlib
import json
import os
import threading
import time
import weakref
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from mcp import Client, types

from skillhost import Skill, SkillError, Tool
from skillhost_mcp.client.config import ServerConfig
from skillhost_mcp.client.connection import Connection, ServerError, ServerTimeoutError
from skillhost_mcp.declarations import Declaration

_SILENCE_REMEMBERED_SECONDS = 120


class _Key(NamedTuple):
    """What identifies a server that a plugin declares."""

    source: object
    plugin_root: str
    name: str
    config: str


class ToolServer:
    """One declared server. It starts when this is made, and stops when the last of its tools is dropped."""

    def __init__(self, config: ServerConfig, skill: Skill, digests: Mapping[str, bytes]) -> None:
        self.config = config
        self.connection = Connection(config)
        self._listing = self.connection.begin(_list_tools)
        self._digests = digests
        self._skill = skill  # the server may run in a private copy, which is deleted when its skill is dropped
        self.wrapped: weakref.WeakValueDictionary[str, Tool] = weakref.WeakValueDictionary()
        """Its tools by name. A plugin's skills get the same objects, so that a session offers each tool once."""

    def tools(self) -> list[types.Tool]:
        """The tools that the server lists. This waits for it to start, and raises `ServerError` if it does not."""
        error = self._listing.exception()
        if error is not None:
            raise ServerError(str(error))  # a new one, as the stored one would gather each caller's frames
        return self._listing.result()

    @property
    def failure(self) -> BaseException | None:
        return self._listing.exception() if self._listing.done() else None

    def runs_from(self, digests: Mapping[str, bytes]) -> bool:
        """Whether the server was started from the same bytes, in all the files that both sets of digests have."""
        return all(self._digests.get(path, digest) == digest for path, digest in digests.items())


class ServerPool:
    """One resolver's tool servers."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._shared: weakref.WeakValueDictionary[_Key, ToolServer] = weakref.WeakValueDictionary()
        self._silent: dict[ToolServer, float] = {}
        """The servers that timed out, and when to try each again. Until then, a plugin's other skills do not wait."""
        self._connections: list[Connection] = []
        """With those that are still stopping, since `close` has to wait for them too."""

    def start(self, skill: Skill, found: Declaration, config: ServerConfig, digests: Mapping[str, bytes]) -> ToolServer:
        """Return the declared server if it is running, and otherwise start it, without waiting."""
        if not found.of_plugin:
            return self._new(skill, config, digests)
        key = _Key(skill.key.source, str(skill.original.plugin_root), found.name, json.dumps(found.given))
        used = digests if config.command else {}
        with self._lock:
            self._silent = {server: until for server, until in self._silent.items() if until > time.monotonic()}
            server = self._shared.get(key)
            if server is None or not server.runs_from(used) or (server.failure and server not in self._silent):
                server = self._shared[key] = self._new(skill, config, used)
            return server

    def _new(self, skill: Skill, config: ServerConfig, digests: Mapping[str, bytes]) -> ToolServer:
        server = ToolServer(config, skill, digests)
        with self._lock:
            self._connections = [*(other for other in self._connections if other.is_running), server.connection]
        weakref.finalize(server, server.connection.stop)
        return server

    def give_up(self, failed: list[ToolServer]) -> None:
        """Stop servers that have failed to start."""
        with self._lock:
            for server in failed:
                if isinstance(server.failure, ServerTimeoutError):
                    self._silent.setdefault(server, time.monotonic() + _SILENCE_REMEMBERED_SECONDS)
        _close_all([server.connection for server in failed])

    def close(self) -> None:
        self._silent.clear()
        _close_all(self._connections)


def digests_of(skill: Skill, paths: Iterable[str]) -> dict[str, bytes]:
    """The files' digests, by their paths from the plugin's root, which are the same for all of its skills."""
    if skill.path is None or skill.plugin_root is None:
        return {}
    digests = {}
    for path in paths:
        try:
            data = skill.read_listed(path)
        except SkillError:
            continue  # the server may still use a file that is too large for us to read
        digests[os.path.relpath(skill.path / path, skill.plugin_root)] = hashlib.sha256(data).digest()
    return digests


def _close_all(connections: list[Connection]) -> None:
    for connection in connections:
        connection.stop()  # all at once, since each may take seconds
    for connection in connections:
        connection.close()


async def _list_tools(client: Client) -> list[types.Tool]:
    page = await client.list_tools()
    tools = list(page.tools)
    while page.next_cursor is not None:  # the connection's timeout ends an endless listing
        page = await client.list_tools(cursor=page.next_cursor)
        tools += page.tools
    return tools
