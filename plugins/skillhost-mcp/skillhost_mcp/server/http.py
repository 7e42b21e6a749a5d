"""Stateless streamable HTTP, and who may use it."""

import hmac
import signal
import socket
import sys
from collections.abc import Iterable
from typing import Any

import attrs
from mcp.server import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecuritySettings
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from skillhost import ConfigError, Resolver
from skillhost_mcp.loopback import is_loopback
from skillhost_mcp.server.assembly import REQUEST_BYTES, create_server

_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-real-ip")


def create_app(
    resolver: Resolver,
    *,
    token: str | None = None,
    host_authenticates: bool = False,
    allowed_hosts: Iterable[str] = (),
    allowed_origins: Iterable[str] = (),
    **options: Any,
) -> Starlette:
    """Make an ASGI app that serves a resolver's skills at `/mcp`. It needs no lifespan, so it can be mounted anywhere.

    Without `token` or `host_authenticates`, it answers only callers on this machine.

    Args:
        resolver: The resolver or view whose skills are served. The server refreshes it.
        token: A bearer token that each request must have.
        host_authenticates: True if the app around this one checks each caller, so that no token is needed.
        allowed_hosts: The Host headers to accept, besides loopback names. `"*"` accepts any.
        allowed_origins: The Origin headers to accept, besides `http://` on loopback.
        **options: The options of `create_server`.
    """
    hosts = _listed(allowed_hosts)
    origins = _listed(allowed_origins)
    if token is not None and not token.strip():
        raise ConfigError("The token is empty.")
    if not (token or host_authenticates or all(map(is_loopback, hosts))):
        raise ConfigError("allowed_hosts opens the server to other machines, so it needs token or host_authenticates.")
    security = TransportSecuritySettings(
        validate_host="*" not in hosts,
        allowed_hosts=_with_any_port([*_LOOPBACK, *hosts]),
        allowed_origins=[*_with_any_port(f"http://{host}" for host in _LOOPBACK), *(o.rstrip("/") for o in origins)],
    )
    endpoint = _Endpoint(create_server(resolver, **options), security, token and token.strip(), host_authenticates)
    return Starlette(routes=[Route("/mcp", endpoint)])


@attrs.frozen(repr=False)
class _Endpoint:
    """The ASGI application that checks who is asking, and then hands the request to the MCP server."""

    server: Server[Any]
    security: TransportSecuritySettings
    token: str | None
    host_authenticates: bool

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if refusal := self._refusal(Request(scope)):
            await refusal(scope, receive, send)
            return
        # A manager for each request, since a mounted app gets no lifespan events in which to start one.
        manager = StreamableHTTPSessionManager(
            self.server,
            stateless=True,
            json_response=True,
            json_cancel_on_disconnect=True,
            security_settings=self.security,
            max_request_body_size=REQUEST_BYTES,
        )
        async with manager.run():
            await manager.handle_request(scope, receive, send)

    def _refusal(self, request: Request) -> Response | None:
        if self.token:
            scheme, _, given = request.headers.get("authorization", "").partition(" ")
            if scheme.lower() == "bearer" and hmac.compare_digest(given.strip().encode("latin-1"), self.token.encode()):
                return None
            return PlainTextResponse("A valid bearer token is required.", 401, {"WWW-Authenticate": "Bearer"})
        proxied = any(header in request.headers for header in _PROXY_HEADERS)
        if self.host_authenticates or (request.client and is_loopback(request.client.host) and not proxied):
            return None
        return PlainTextResponse("Without a token, this server answers only its own machine.", 403)


def _listed(values: Iterable[str]) -> list[str]:
    return [values] if isinstance(values, str) else list(values)


def _with_any_port(names: Iterable[str]) -> list[str]:
    return [pattern for name in names for pattern in (name, f"{name}:*")]


def listen(host: str, port: int) -> socket.socket:
    listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    # Connections inherit it. Without it, each reply on a kept connection waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def serve_http(app: Starlette, listener: socket.socket) -> None:
    import uvicorn

    # uvicorn raises the signal again once it has stopped, and the default action would leave the resolver open.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(0))
    # Idle connections outlast a proxy's (60 s in nginx), which would otherwise send a request into a closing one.
    config = uvicorn.Config(app, log_level="warning", timeout_keep_alive=75, timeout_graceful_shutdown=5)
    uvicorn.Server(config).run([listener])
