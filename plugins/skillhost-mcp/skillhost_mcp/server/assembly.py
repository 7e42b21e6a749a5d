"""Putting the MCP server together, independently of its transport."""

import importlib.metadata
import json
import os
from typing import Any

from mcp import MCPError, types
from mcp.server import Server
from mcp.server.context import CallNext, HandlerResult, ServerRequestContext

from skillhost import Resolver
from skillhost_mcp.server.announcing import announce_changes
from skillhost_mcp.server.extension import SkillsExtension
from skillhost_mcp.server.library import Library
from skillhost_mcp.server.prompts import Prompts
from skillhost_mcp.server.tools import Tools

REQUEST_BYTES = 4 * 1024 * 1024


def create_server(
    resolver: Resolver,
    *,
    deps: Any = None,
    approve: Any = None,
    scripts: Any = False,
    workspace: str | os.PathLike[str] | None = None,
    catalog_chars: int | None = None,
) -> Server[Any]:
    """Make the MCP SDK's `Server` for a resolver's skills, to run on a transport of your own.

    Args:
        resolver: The resolver or view whose skills are served. The server refreshes it.
        deps: What a tool gets as `context.deps`.
        approve: `approve(skill, tool, arguments)`, sync or async, is asked before a tool or script runs. True or False
            is final. With None, a call that needs approval is put to the person at the client.
        scripts: True lets clients run trusted skills' scripts. It takes all that `Resolver.session` takes here.
        workspace: One folder for every client's scripts. By default each run gets a new one, and a handle to it.
        catalog_chars: The most characters that the catalog takes in the description of `load_skill`.
    """
    options = {"deps": deps, "scripts": scripts, "workspace": workspace, "catalog_chars": catalog_chars}
    library = Library(resolver, options)
    tools = Tools(library, approve)
    prompts = Prompts(library)
    server: Server[Any] = Server(
        "skillhost",
        version=importlib.metadata.version("skillhost-mcp"),
        on_list_tools=tools.list,
        on_call_tool=tools.call,
        on_list_prompts=prompts.list,
        on_get_prompt=prompts.get,
        get_tool_input_schema=lambda name: None,  # no parameter travels in a header, so a call need not list the tools
    )
    SkillsExtension(library).add_to(server)
    announce_changes(server, library)

    async def before_each_request(ctx: ServerRequestContext[Any], call_next: CallNext) -> HandlerResult:
        if ctx.request is None and len(json.dumps(ctx.params, ensure_ascii=False)) > REQUEST_BYTES:
            raise MCPError(types.INVALID_PARAMS, f"The request is over the limit of {REQUEST_BYTES:,} bytes.")
        await library.catch_up()
        result = await call_next(ctx)
        if ctx.method in ("initialize", "server/discover") and isinstance(result, dict):
            return result | {"instructions": tools.instructions()}
        return result

    server.middleware.append(before_each_request)
    return server
