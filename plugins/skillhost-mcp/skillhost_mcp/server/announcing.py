"""Telling a client that listens when the lists that it has cached are out of date."""

from collections.abc import AsyncIterator
from typing import Any

import anyio
from mcp import types
from mcp.server import Server
from mcp.server.context import ServerRequestContext
from mcp.server.subscriptions import (
    InMemorySubscriptionBus,
    ListenHandler,
    PromptsListChanged,
    ResourcesListChanged,
    ToolsListChanged,
)

from skillhost_mcp.server.library import Library

_POLL_SECONDS = 2


def announce_changes(server: Server[Any], library: Library) -> None:
    async def changes() -> AsyncIterator[None]:
        seen = library.list_contents()
        while True:
            await anyio.sleep(_POLL_SECONDS)
            await library.catch_up()
            if (now := library.list_contents()) != seen:
                seen = now
                yield

    async def publish(bus: InMemorySubscriptionBus) -> None:
        async for _ in changes():
            for event in (ToolsListChanged(), PromptsListChanged(), ResourcesListChanged()):
                await bus.publish(event)

    async def on_listen(
        ctx: ServerRequestContext[Any], params: types.SubscriptionsListenRequestParams
    ) -> types.SubscriptionsListenResult:
        bus = InMemorySubscriptionBus()
        async with anyio.create_task_group() as group:
            group.start_soon(publish, bus)
            result = await ListenHandler(bus)(ctx, params)
            group.cancel_scope.cancel()
        return result

    async def on_initialized(ctx: ServerRequestContext[Any], params: types.NotificationParams) -> None:
        """A client of the older protocol listens without asking, on any transport but stateless HTTP."""
        if ctx.request is None:
            async for _ in changes():
                await ctx.session.send_tool_list_changed()
                await ctx.session.send_prompt_list_changed()
                await ctx.session.send_resource_list_changed()

    server.add_request_handler("subscriptions/listen", types.SubscriptionsListenRequestParams, on_listen)
    server.add_notification_handler("notifications/initialized", types.NotificationParams, on_initialized)
