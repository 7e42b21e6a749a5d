"""The hooks. The SDK is imported only once a server is needed."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from skillhost import Diagnostic, HookContext, Skill, Source, SourceOpener, Tool, ToolLoader, hookimpl
from skillhost_mcp.tools_file import TOOLS_FILE

if TYPE_CHECKING:
    from skillhost_mcp.client.connection import Connection


def _settings(context: HookContext) -> dict[str, Any]:
    return context.settings(servers={}, timeout=30.0)


@hookimpl
def skillhost_sources(context: HookContext) -> Iterator[SourceOpener]:
    settings = _settings(context)

    def open(spelling: str) -> Source | None:
        if not spelling.startswith(("mcp:", "mcp+")):
            return None
        from skillhost_mcp.client.source import open_source

        return open_source(spelling, settings["servers"], settings["timeout"])

    yield SourceOpener(name="mcp", open=open)


@hookimpl
def skillhost_tool_loaders(context: HookContext) -> Iterator[ToolLoader]:
    timeout = _settings(context)["timeout"]
    running: set[Connection] = set()

    def load(skill: Skill) -> Iterable[Tool | Diagnostic]:
        from skillhost_mcp.client.tools import load_tools

        return load_tools(skill, timeout, running)

    def close() -> None:
        connections = running.copy()
        for connection in connections:
            connection.stop()  # all at once, since each may take seconds
        for connection in connections:
            connection.close()

    yield ToolLoader(name="mcp", load=load, applies=lambda skill: TOOLS_FILE in skill.files(), close=close)
