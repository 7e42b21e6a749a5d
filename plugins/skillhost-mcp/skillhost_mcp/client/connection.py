"""A server that any thread or event loop can ask. It starts on first use, and again after it has died or hung."""

import asyncio
import atexit
import concurrent.futures
import os
import threading
from collections.abc import Awaitable, Callable
from typing import TypeVar

import anyio
from mcp import Client
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from skillhost_mcp.client.config import ServerConfig
from skillhost_mcp.client.transport import cause, open_client

T = TypeVar("T")
Request = Callable[[Client], Awaitable[T]]

_CLOSING_SECONDS = 10


class ServerError(OSError):
    """A request to a server that failed. The message is a phrase such as "the server has stopped"."""


class ServerTimeoutError(ServerError):
    """A request that got no answer in time."""


class _ServerRun:
    """One run of the server. The SDK's client must be opened and closed by one task, which is `_keep_open`."""

    def __init__(self, config: ServerConfig) -> None:
        self.open_requests = 0
        self.retired = False
        """Whether it gets no new requests, and is to end when the open ones have."""
        self._opened = asyncio.Event()
        self._client: Client | None = None
        self._failure = "the connection was closed"
        self._scope = anyio.CancelScope()
        self.task = asyncio.create_task(self._keep_open(config))

    async def _keep_open(self, config: ServerConfig) -> None:
        try:
            with self._scope:
                async with open_client(config) as self._client:
                    self._opened.set()
                    await anyio.sleep_forever()
        except Exception as error:
            self._failure = cause(error)
        finally:
            self._client = None
            self.retired = True
            self._opened.set()

    async def client(self) -> Client:
        await self._opened.wait()
        if self._client is None:
            raise ServerError(self._failure)
        return self._client

    def end(self) -> None:
        self._scope.cancel()


class Connection:
    """A connection to one MCP server.

    Its event loop has a thread of its own, since the server outlives each caller's loop.
    """

    def __init__(self, config: ServerConfig) -> None:
        self._config = config
        self._lock = threading.RLock()
        self._stopped = False
        self._process: int | None = None

    def ask(self, request: Request[T]) -> T:
        """Send a request that is safe to repeat, and wait for its result. Raises `ServerError`."""
        return self.begin(request).result()

    def begin(self, request: Request[T]) -> concurrent.futures.Future[T]:
        """As `ask`, but return at once with a future."""
        return self._submit(request, repeatable=True)

    async def perform(self, request: Request[T]) -> T:
        """Send a request that has effects, and so is never repeated. Raises `ServerError`."""
        return await asyncio.wrap_future(self._submit(request, repeatable=False))

    @property
    def is_running(self) -> bool:
        """False once it has closed. In a forked worker it may yet start again, unless it was stopped."""
        return not self._stopped or (self._process == os.getpid() and self._thread.is_alive())

    def stop(self) -> None:
        """Begin to close, without waiting."""
        with self._lock:
            if not self._stopped and self._process == os.getpid():
                self._loop.call_soon_threadsafe(self._stopping.set)
            self._stopped = True

    def close(self) -> None:
        self.stop()
        if self._process == os.getpid():
            self._thread.join()

    def _submit(self, request: Request[T], *, repeatable: bool) -> concurrent.futures.Future[T]:
        with self._lock:
            if self._stopped:
                raise ServerError("the connection was closed")
            if self._process != os.getpid():  # a forked worker inherits no threads
                self._start()
            return asyncio.run_coroutine_threadsafe(self._send(request, repeatable), self._loop)

    def _start(self) -> None:
        self._process = os.getpid()
        self._loop = asyncio.new_event_loop()
        self._stopping = asyncio.Event()
        self._runs: list[_ServerRun] = []
        self._thread = threading.Thread(target=self._run_loop, name="skillhost-mcp", daemon=True)
        self._thread.start()
        atexit.register(self.close)

    def _run_loop(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._until_stopped())
        atexit.unregister(self.close)

    async def _until_stopped(self) -> None:
        await self._stopping.wait()
        for run in self._runs:
            run.end()
        if unfinished := asyncio.all_tasks() - {asyncio.current_task()}:
            await asyncio.wait(unfinished, timeout=_CLOSING_SECONDS)

    async def _send(self, request: Request[T], repeatable: bool) -> T:
        if self._stopping.is_set():
            raise ServerError("the connection was closed")
        reused = bool(self._runs) and not self._runs[-1].retired
        if not reused:
            self._runs = [*(run for run in self._runs if not run.task.done()), _ServerRun(self._config)]
        run = self._runs[-1]
        run.open_requests += 1
        try:
            with anyio.fail_after(seconds := self._config.startup_seconds):
                client = await run.client()
            with anyio.fail_after(seconds := self._config.timeout_seconds):
                return await request(client)
        except TimeoutError:
            run.retired = True
            raise ServerTimeoutError(f"the server gave no answer within {seconds:g} seconds") from None
        except (ConnectionClosedError, SessionNotFoundError) as error:
            run.retired = True
            if not (repeatable and reused):
                raise ServerError(cause(error)) from error
        except ServerError:
            raise
        except Exception as error:
            raise ServerError(cause(error)) from error
        finally:
            run.open_requests -= 1
            if run.retired and not run.open_requests:
                run.end()
        return await self._send(request, repeatable=False)
