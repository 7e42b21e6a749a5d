"""The plugin's hooks. Every resolver imports this module, so all else is imported when it is first needed."""

import threading
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from skillhost import HookContext, SourceOpener, ToolLoader, hookimpl

if TYPE_CHECKING:
    from skillhost import Diagnostic, Skill, Source, Tool
    from skillhost_mcp.client.pool import ServerPool
    from skillhost_mcp.declarations import Declarations


def _settings(context: HookContext) -> dict[str, Any]:
    return context.settings(servers={}, timeout=30.0, plugin_servers=True)


@hookimpl
def skillhost_sources(context: HookContext) -> Iterator[SourceOpener]:
    settings = _settings(context)

    def open(address: str) -> "Source | None":
        if not address.startswith(("mcp:", "mcp+")):
            return None
        from skillhost_mcp.client.source import open_source

        return open_source(address, settings["servers"], settings["timeout"])

    yield SourceOpener(name="mcp", open=open)


class _Loader:
    """The functions of one resolver's `ToolLoader`, and the servers that it has started."""

    def __init__(self, timeout: float, with_plugin: bool) -> None:
        self._timeout = timeout
        self._with_plugin = with_plugin
        self._lock = threading.Lock()
        self._pool: ServerPool | None = None

    def applies(self, skill: "Skill") -> bool:
        declared = self._declared(skill)
        return bool(declared.has_own_file or declared.servers or declared.problems)

    def depends_on(self, skill: "Skill") -> list[str]:
        return self._declared(skill).files_in_use()

    def load(self, skill: "Skill") -> "Iterable[Tool | Diagnostic]":
        from skillhost_mcp.client.pool import ServerPool
        from skillhost_mcp.client.tools import load_tools

        with self._lock:
            pool = self._pool = self._pool or ServerPool()
        return load_tools(skill, self._declared(skill), self._timeout, pool)

    def close(self) -> None:
        if self._pool:
            self._pool.close()

    def _declared(self, skill: "Skill") -> "Declarations":
        from skillhost_mcp.declarations import Declarations

        return Declarations(skill, with_plugin=self._with_plugin)


@hookimpl
def skillhost_tool_loaders(context: HookContext) -> Iterator[ToolLoader]:
    settings = _settings(context)
    loader = _Loader(settings["timeout"], settings["plugin_servers"])
    yield ToolLoader(
        name="mcp", load=loader.load, applies=loader.applies, depends_on=loader.depends_on, close=loader.close
    )
