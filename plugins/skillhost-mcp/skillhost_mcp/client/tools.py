"""The tools of the servers that a skill's `mcp.json` names."""

import base64
import fnmatch
import json
import weakref
from collections.abc import Iterator
from typing import Any

from mcp import Client, types

from skillhost import Diagnostic, Media, Result, Skill, Tool, ToolError
from skillhost_mcp.client.config import read_server
from skillhost_mcp.client.connection import Connection, ServerError
from skillhost_mcp.tools_file import TOOLS_FILE


def load_tools(skill: Skill, timeout: float, running: set[Connection]) -> Iterator[Tool | Diagnostic]:
    """Each connection is in `running` for as long as this version of the skill is in use."""
    try:
        servers = _servers(skill)
    except ValueError as error:
        yield _problem(skill, f"{TOOLS_FILE} cannot be read: {error}.", getattr(error, "lineno", None))
        return
    taken: set[str] = set()
    for server, given in servers.items():
        if isinstance(given, dict) and given.get("disabled") is True:
            continue
        try:
            config = read_server(given, timeout, skill.path)
        except ValueError as error:
            yield _problem(skill, f"The server {server!r} in {TOOLS_FILE} is wrong: {error}.")
            continue
        connection = Connection(config)
        running.add(connection)
        release = weakref.finalize(skill, _release, connection, running)
        try:
            listed = connection.ask(_list_tools)
        except ServerError as error:
            connection.close()
            release()
            yield _problem(skill, f"The MCP server {server!r} failed: {error}.")
            continue
        for tool in listed:
            if any(fnmatch.fnmatchcase(tool.name, pattern) for pattern in config.include_tools):
                name = f"{server}_{tool.name}" if tool.name in taken else tool.name
                taken.add(name)
                yield _wrap(name, tool, server, connection)


def _servers(skill: Skill) -> dict[str, Any]:
    document = json.loads(skill.read_bytes(TOOLS_FILE))
    if isinstance(document, dict):
        if isinstance(document.get("command") or document.get("url"), str):
            return {skill.name: document}
        document = document.get("mcpServers", document.get("servers", document))
    if not isinstance(document, dict):
        raise ValueError('it must hold {"mcpServers": {"NAME": {...}}}')
    return {name: server for name, server in document.items() if name != "$schema"}


def _release(connection: Connection, running: set[Connection]) -> None:
    connection.stop()
    running.discard(connection)


def _problem(skill: Skill, message: str, line: int | None = None) -> Diagnostic:
    return Diagnostic(
        code="tool-failed",
        severity="warning",
        message=message,
        remedy=f"Mend {TOOLS_FILE} or the server, which writes its own messages to stderr.",
        path=str(skill.path / TOOLS_FILE) if skill.path else None,
        line=line,
    )


async def _list_tools(client: Client) -> list[types.Tool]:
    page = await client.list_tools()
    tools = list(page.tools)
    while page.next_cursor is not None:  # the connection's timeout ends an endless listing
        page = await client.list_tools(cursor=page.next_cursor)
        tools += page.tools
    return tools


def _wrap(name: str, tool: types.Tool, server: str, connection: Connection) -> Tool:
    async def call(**arguments: Any) -> Result:
        try:
            return _result(await connection.perform(lambda client: client.call_tool(tool.name, arguments)))
        except ServerError as error:
            raise ToolError(f"The MCP server {server!r} failed: {error}. The call may have taken effect.") from error

    return Tool(
        name=name,
        description=tool.description or tool.title or tool.name,
        parameters=tool.input_schema,
        approval=bool(tool.annotations and tool.annotations.destructive_hint),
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
