"""Opening the SDK's client on a command or a URL, and saying why that failed."""

import contextlib
import sys
from collections.abc import AsyncIterator

import httpx2
from mcp import Client, MCPError, StdioServerParameters, stdio_client
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.extensions.skills.client import SkillsClientExtension
from mcp.shared.exceptions import ConnectionClosedError

from skillhost_mcp.client.config import ServerConfig

# Room for the largest file that skillhost reads, in base64.
REPLY_BYTES = 64 * 1024 * 1024


@contextlib.asynccontextmanager
async def open_client(config: ServerConfig) -> AsyncIterator[Client]:
    headers = {**config.headers, "Accept-Encoding": "identity"}  # so that the limit counts real bytes
    async with contextlib.AsyncExitStack() as stack:
        if config.command:
            command = StdioServerParameters(command=config.command, args=config.args, env=config.env, cwd=config.cwd)
            transport = stdio_client(command, errlog=sys.__stderr__ or sys.stderr)
        elif config.type == "sse":  # all replies share one stream, so the limit is on each event
            http = httpx2.AsyncClient(headers=headers, timeout=None, event_hooks={"response": [_check_headers]})
            transport = sse_client(
                config.url or "", httpx_client_factory=lambda *_, **__: http, max_sse_event_size=REPLY_BYTES
            )
        else:
            http = httpx2.AsyncClient(headers=headers, timeout=None, event_hooks={"response": [_check_reply]})
            transport = streamable_http_client(
                config.url or "",
                http_client=await stack.enter_async_context(http),
                max_sse_event_size=REPLY_BYTES,
                keep_open_on_network_error=True,
            )
        client = Client(transport, extensions=[SkillsClientExtension()], cache=None, validate_tool_results=False)
        yield await stack.enter_async_context(client)


async def _check_headers(response: httpx2.Response) -> None:
    if response.status_code in (401, 403):
        raise httpx2.RequestError(f"access was refused (HTTP {response.status_code}); check the token in its headers")
    if response.headers.get("content-encoding", "identity") != "identity":
        raise httpx2.RequestError("the reply is compressed, which was not asked for")


async def _check_reply(response: httpx2.Response) -> None:
    await _check_headers(response)
    assert isinstance(response.stream, httpx2.AsyncByteStream)
    response.stream = _Limited(response.stream)


class _Limited(httpx2.AsyncByteStream):
    """A response's body that fails once it is over the size limit."""

    def __init__(self, stream: httpx2.AsyncByteStream) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            if (size := size + len(chunk)) > REPLY_BYTES:
                raise httpx2.ReadError(f"the reply is over the limit of {REPLY_BYTES:,} bytes")
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


def cause(error: BaseException) -> str:
    """Why a request failed, as a phrase for a message. It leaves out the command's path and the URL."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, ConnectionClosedError):
        return cause(error.__cause__) if isinstance(error.__cause__, httpx2.HTTPError) else "the server has stopped"
    if isinstance(error, OSError) and error.strerror:
        return f"the command cannot be started ({error.strerror})"
    if isinstance(error, httpx2.LocalProtocolError):
        return "a header is not valid"  # its message quotes the header
    if isinstance(error, httpx2.HTTPStatusError):
        return f"the server answered HTTP {error.response.status_code}"
    if isinstance(error, MCPError):
        return f"the server answered {error.message[:500]!r}"
    return str(error)[:500] or type(error).__name__
