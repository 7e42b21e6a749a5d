"""Serving one client over stdin and stdout."""

import contextlib
import os
import signal
import sys
from typing import Any

import anyio
from mcp.server import NotificationOptions
from mcp.server.stdio import stdio_server

from skillhost import Resolver
from skillhost_mcp.server.assembly import create_server


def serve_stdio(resolver: Resolver, **options: Any) -> None:
    server = create_server(resolver, **options)
    announced = NotificationOptions(prompts_changed=True, resources_changed=True, tools_changed=True)

    async def run() -> None:
        async with contextlib.AsyncExitStack() as stack:
            # The SDK takes the real stdout for itself, and sends what child processes write there to stderr.
            with contextlib.redirect_stdout(sys.__stdout__):
                reader, writer = await stack.enter_async_context(stdio_server())
            await server.run(reader, writer, server.create_initialization_options(announced))

    def stop(number: int, frame: object) -> None:
        resolver.close()
        os._exit(128 + number)  # an orderly exit would wait for the SDK's thread, which is blocked on stdin

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    anyio.run(run)
