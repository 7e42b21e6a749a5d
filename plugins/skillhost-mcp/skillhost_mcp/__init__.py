"""MCP in both directions: serve a resolver's skills, and take skills and tools from other servers."""

import importlib
from typing import TYPE_CHECKING

__all__ = ["create_app", "create_server"]

if TYPE_CHECKING:
    from skillhost_mcp.server.assembly import create_server
    from skillhost_mcp.server.http import create_app
else:
    # Every Resolver imports this package for its hooks, and should not have to import the SDK.
    def __getattr__(name: str) -> object:
        modules = {"create_app": "http", "create_server": "assembly"}
        if name not in modules:
            raise AttributeError(f"module 'skillhost_mcp' has no attribute {name!r}")
        return getattr(importlib.import_module(f"skillhost_mcp.server.{modules[name]}"), name)
