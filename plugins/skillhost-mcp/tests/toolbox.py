"""An MCP server for the tests of mcp.json."""

import os
import time

from mcp.server.mcpserver import Image, MCPServer
from mcp.types import ToolAnnotations

server = MCPServer("toolbox", log_level="ERROR")
READ_ONLY = ToolAnnotations(read_only_hint=True)


@server.tool(annotations=READ_ONLY)
def add(a: int, b: int) -> int:
    """Adds two numbers."""
    return a + b


@server.tool(annotations=READ_ONLY)
def about() -> dict[str, object]:
    return {"pid": os.getpid(), "cwd": os.getcwd(), "env": dict(os.environ)}


@server.tool(annotations=READ_ONLY)
def picture() -> Image:
    return Image(data=b"\x89PNG\r\n\x1a\n", format="png")


@server.tool(annotations=ToolAnnotations(destructive_hint=True))
def wipe() -> str:
    return "wiped"


@server.tool(annotations=READ_ONLY)
def die() -> None:
    os._exit(1)


@server.tool(annotations=READ_ONLY)
async def hang() -> None:
    time.sleep(120)  # on the event loop, so that the whole server hangs


if __name__ == "__main__":
    server.run()
