"""The source `mcp+https://HOST/PATH`, and `mcp:NAME` for a configured server."""

from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import urlsplit

import pydantic
from mcp import Client, Method, types
from mcp.extensions.skills import types as wire

from skillhost import Diagnostic, Source, SourceError
from skillhost_mcp.client.config import ServerConfig, read_server
from skillhost_mcp.client.connection import Connection, ServerError
from skillhost_mcp.client.entry import MANIFEST, RemoteEntry
from skillhost_mcp.loopback import is_loopback

_MOST_SKILLS = 100_000


class _Page(types.PaginatedResult):
    """One page of a server's list of skills."""

    skills: list[Any]
    """Checked one by one, so that a bad entry is reported and the rest are kept."""


_LIST = Method(wire.LIST_SKILLS.name, wire.ListSkillsRequestParams, _Page)


def open_source(source: str, servers: Mapping[str, Any], timeout: float) -> Source:
    """Open an MCP source. A `#URI` at its end picks one skill, which the server need not list."""
    address, _, uri = source.partition("#")
    if address.startswith("mcp:"):
        label = address
        namespace = address.removeprefix("mcp:")
        config = _configured(namespace, servers, timeout)
    else:
        config = _at_url(address.removeprefix("mcp+"), timeout)
        parts = urlsplit(address)
        label = parts._replace(netloc=parts.netloc.rpartition("@")[2], query="").geturl()
        namespace = parts.hostname or "mcp"
    remote = _Remote(Connection(config), label, namespace, uri)
    return Source(name=label, scan=remote.scan, remote=True, close=remote.connection.close)


def _configured(name: str, servers: Mapping[str, Any], timeout: float) -> ServerConfig:
    if name not in servers:
        raise SourceError(
            f"No MCP server is named {name!r}. Define [plugins.mcp.servers.NAME] in your user config or the host's, "
            "or write mcp+https://HOST/PATH."
        )
    try:
        return read_server(servers[name], timeout)
    except ValueError as error:
        raise SourceError(f"The setting plugins.mcp.servers.{name} is wrong: {error}.") from None


def _at_url(url: str, timeout: float) -> ServerConfig:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise SourceError("An MCP source is mcp+https://HOST/PATH, or mcp:NAME for a configured command.")
    if parts.scheme == "http" and not is_loopback(parts.hostname):
        raise SourceError(
            "mcp+http:// is allowed only for localhost. Use mcp+https://, or configure the server by name."
        )
    return ServerConfig(url=url, startupSeconds=timeout, timeoutSeconds=timeout)


def _namespaces(server: str, uris: Iterable[str]) -> dict[str, str]:
    """Each URI's namespace: the server's name, and if an earlier skill has the same name, the URI's prefix too."""
    namespaces = {}
    seen = set()
    for uri in sorted(uris, key=lambda uri: (uri.count("/"), uri)):  # the order in which they claim the plain name
        prefix, _, name = uri.removeprefix("skill://").removesuffix(f"/{MANIFEST}").rpartition("/")
        namespaces[uri] = f"{server}:{prefix}" if name in seen else server
        seen.add(name)
    return namespaces


class _Remote:
    """An MCP server as a source of skills."""

    def __init__(self, connection: Connection, label: str, namespace: str, only: str) -> None:
        self.connection = connection
        self._label = label
        self._namespace = namespace
        self._only = only
        self._known: dict[str, tuple[object, RemoteEntry]] = {}

    def scan(self) -> list[RemoteEntry | Diagnostic]:
        try:
            listed = self.connection.ask(self._list)
        except ServerError as error:
            raise SourceError(f"{error}.") from error
        known = {}
        problems = []
        items = [(str(item.get("uri") if isinstance(item, dict) else None), item) for item in listed]
        namespaces = _namespaces(self._namespace, {uri for uri, _ in items})
        for uri, item in items:
            try:
                known[uri] = (item, self._entry(uri, item, namespaces[uri]))
            except ValueError as error:
                problems.append(self._problem(uri, error))
        self._known = known
        return [*(entry for _, entry in known.values()), *problems]

    async def _list(self, client: Client) -> list[Any]:
        if wire.EXTENSION_ID not in (client.server_capabilities.extensions or {}):
            raise ServerError("the server does not have the Skills extension")
        if self._only:
            found = await client.request(wire.GET_SKILL, wire.GetSkillRequestParams(uri=self._only))
            return [found.skill.model_dump(by_alias=True)]
        listed: list[Any] = []
        cursors: list[str | None] = [None]
        while len(listed) <= _MOST_SKILLS:
            page = await client.request(_LIST, wire.ListSkillsRequestParams(cursor=cursors[-1]))
            listed += page.skills
            if page.next_cursor is None:
                return listed
            if page.next_cursor in cursors:
                raise ServerError("the server repeats a page of its listing")
            cursors.append(page.next_cursor)
        raise ServerError(f"the server lists more than {_MOST_SKILLS:,} skills")

    def _entry(self, uri: str, item: object, namespace: str) -> RemoteEntry:
        """An unchanged skill keeps its entry, and with it the files that were fetched."""
        earlier, entry = self._known.get(uri, (None, None))
        if entry and earlier == item and entry.namespace == namespace:
            entry.refused = False
            return entry
        return RemoteEntry(wire.Skill.model_validate(item), self.connection, self._label, namespace)

    def _problem(self, uri: str, error: ValueError) -> Diagnostic:
        cause = error.errors()[0]["msg"] if isinstance(error, pydantic.ValidationError) else str(error)
        return Diagnostic(
            code="mcp-bad-entry",
            message=f"The skill at {uri[:200]!r} is left out: {cause.removeprefix('Value error, ')[:500]}.",
            remedy="Report it to whoever runs the server.",
            path=self._label,
            skill=uri.removesuffix("/SKILL.md").rpartition("/")[2][:64],
        )
