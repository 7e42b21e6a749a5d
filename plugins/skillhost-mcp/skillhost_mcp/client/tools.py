"""The tools of the servers that a skill and its plugin declare."""

import base64
import fnmatch
import json
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath
from typing import Any

from mcp import types

from skillhost import Diagnostic, Media, Result, Skill, Tool, ToolError, data_folder
from skillhost_mcp.client.config import ServerConfig, read_plugin_server, read_server
from skillhost_mcp.client.connection import ServerError
from skillhost_mcp.client.pool import ServerPool, ToolServer, digests_of
from skillhost_mcp.declarations import Declaration, Declarations, problem

_SESSION_TIMEOUT = 300
"""A session's default limit for a call, which must not cut short a server that is configured to take longer."""


def load_tools(skill: Skill, declared: Declarations, timeout: float, pool: ServerPool) -> Iterator[Tool | Diagnostic]:
    """Start a skill's servers and yield their tools. They start together, so a load waits only for the slowest."""
    digests = digests_of(skill, declared.files_in_use())
    causes: dict[str, str] = {}
    started: dict[str, ToolServer] = {}
    for name, found in declared.servers.items():
        try:
            started[name] = pool.start(skill, found, _config(skill, found, timeout), digests)
        except ValueError as error:
            causes[name] = f"in {PurePosixPath(found.file).name} cannot be used: {error}"

    taken: set[str] = set()
    for name, server in started.items():
        try:
            listed = server.tools()
        except ServerError as error:
            causes[name] = f"failed: {error}"
            continue
        for tool in listed:
            if _matches(tool.name, server.config.include_tools):
                tool_name = f"{name}_{tool.name}" if tool.name in taken else tool.name
                taken.add(tool_name)
                yield server.wrapped.setdefault(tool_name, _wrap(tool_name, tool, name, server))
    pool.give_up([server for name, server in started.items() if name in causes])
    yield from declared.problems
    yield from _problems(skill, declared, causes)


def _config(skill: Skill, found: Declaration, timeout: float) -> ServerConfig:
    if found.of_plugin and skill.plugin_root:
        data = data_folder(skill.original)
        return read_plugin_server(found.given, timeout, skill.plugin_root, data, is_portable=found.is_portable)
    return read_server(found.given, timeout, skill.path)


def _problems(skill: Skill, declared: Declarations, causes: dict[str, str]) -> Iterator[Diagnostic]:
    """One diagnostic for each cause, since the model reads them, and a dozen servers may all want a login."""
    by_cause: dict[str, list[Declaration]] = {}
    for name, found in declared.servers.items():
        if name in causes:
            by_cause.setdefault(causes[name], []).append(found)
    for cause, servers in by_cause.items():
        names = ", ".join(repr(found.name) for found in servers)
        yield problem(skill, servers[0].file, f"The MCP server{'s' if len(servers) > 1 else ''} {names} {cause}.")


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)


def _may_be_destructive(tool: types.Tool) -> bool:
    """The protocol's defaults: a tool may write, and one that may write may destroy."""
    hints = tool.annotations or types.ToolAnnotations()
    return not hints.read_only_hint and hints.destructive_hint is not False


def _wrap(name: str, tool: types.Tool, server_name: str, server: ToolServer) -> Tool:
    async def call(**arguments: Any) -> Result:
        try:
            return _result(await server.connection.perform(lambda client: client.call_tool(tool.name, arguments)))
        except ServerError as error:
            message = f"The MCP server {server_name!r} failed: {error}. The call may have taken effect."
            raise ToolError(message) from error

    longest_wait = server.config.startup_seconds + server.config.timeout_seconds
    return Tool(
        name=name,
        description=tool.description or tool.title or tool.name,
        parameters=tool.input_schema,
        approval=_may_be_destructive(tool) and not _matches(tool.name, server.config.auto_approve),
        timeout=longest_wait + 1 if longest_wait >= _SESSION_TIMEOUT else None,
        handler=call,
    )


def _result(reply: types.CallToolResult) -> Result:
    texts = []
    parts = []
    for block in reply.content:
        item = block.resource if isinstance(block, types.EmbeddedResource) else block
        if isinstance(item, types.TextContent | types.TextResourceContents):
            texts.append(item.text)
        elif isinstance(item, types.ResourceLink):
            texts.append(f"{item.name}: {item.uri}")
        else:
            data = base64.b64decode(item.blob if isinstance(item, types.BlobResourceContents) else item.data)
            parts.append(Media(data=data, media_type=item.mime_type or "application/octet-stream", name="result"))
    value = reply.structured_content
    if value is not None and not texts:
        texts.append(json.dumps(value, ensure_ascii=False))
    texts += [f"[{part.media_type}, {len(part.data):,} bytes]" for part in parts]
    text = "\n".join(texts) or "[empty]"
    return Result(text=text, parts=tuple(parts), value=text if value is None else value, is_error=reply.is_error)
