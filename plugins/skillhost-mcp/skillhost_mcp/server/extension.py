"""The Skills extension, and the resources that its entries point to."""

import base64
import functools
import logging
import mimetypes
import posixpath
from typing import Any
from urllib.parse import unquote

from mcp import MCPError, types
from mcp.extensions.skills import types as wire
from mcp.server import Server
from mcp.server.context import ServerRequestContext

from skillhost import Skill
from skillhost_mcp.server.library import Library
from skillhost_mcp.server.paging import page
from skillhost_mcp.server.publishing import Publication, publish, uri_of
from skillhost_mcp.server.refreshing import RefreshingValue
from skillhost_mcp.server.threads import in_thread

logger = logging.getLogger("skillhost.mcp")

Context = ServerRequestContext[Any]

# Python's own table, since the system's may differ between replicas.
_MEDIA_TYPES = {**mimetypes.MimeTypes().types_map[True], ".md": "text/markdown", ".webp": "image/webp"}


class SkillsExtension:
    """The handlers of the Skills extension's requests, and of those for the skills' files as resources."""

    def __init__(self, library: Library) -> None:
        self._library = library
        self._published: dict[str, Publication] = {}
        self._pages: dict[str, RefreshingValue[list[dict[str, Any]]]] = {}
        """The entries of each page of the listing, by its first address."""
        self._paged_skills: object = None

    def add_to(self, server: Server[Any]) -> None:
        server.extensions[wire.EXTENSION_ID] = {"directoryRead": True}
        # Not `add_method`, which would validate every entry again for each request.
        server.add_request_handler(wire.LIST_SKILLS.name, wire.ListSkillsRequestParams, self._list_skills)
        server.add_method(wire.GET_SKILL, self._get_skill)
        server.add_method(wire.READ_RESOURCE_DIRECTORY, self._read_directory)
        server.add_request_handler("resources/list", types.PaginatedRequestParams, self._list_resources)
        server.add_request_handler("resources/templates/list", types.PaginatedRequestParams, self._list_templates)
        server.add_request_handler("resources/read", types.ReadResourceRequestParams, self._read_resource)

    async def _list_skills(self, ctx: Context, params: wire.ListSkillsRequestParams) -> dict[str, Any]:
        """Each request reads only the skills of its own page, so that a large library makes no client time out."""
        skills = self._library.skills
        if self._paged_skills is not skills:
            self._paged_skills = skills
            self._pages = {}
            self._published = {name: known for name, known in self._published.copy().items() if name in skills}
        names, cursor = page(list(skills), params)
        if names and names[0] not in self._pages:
            entries_of_page = functools.partial(self._entries, {name: skills[name] for name in names})
            self._pages[names[0]] = RefreshingValue(entries_of_page, max_rest_seconds=2, parts=len(skills) / len(names))
        entries = await self._pages[names[0]].get() if names else []
        result = {"skills": entries, "ttlMs": 0, "cacheScope": "private"}
        return result | {"nextCursor": cursor} if cursor else result

    async def _get_skill(self, ctx: Context, params: wire.GetSkillRequestParams) -> wire.GetSkillResult:
        publication, _ = await self._find(params.uri, "skill")
        if params.uri != publication.entry["uri"]:
            raise _unknown("skill", params.uri)
        return wire.GetSkillResult(skill=wire.Skill.model_validate(publication.entry))

    async def _list_resources(self, ctx: Context, params: types.PaginatedRequestParams) -> types.ListResourcesResult:
        skills = self._library.skills
        names, cursor = page(list(skills), params)
        resources = [
            types.Resource(uri=uri_of(name), name=name, description=skills[name].description, mime_type="text/markdown")
            for name in names
        ]
        return types.ListResourcesResult(resources=resources, next_cursor=cursor)

    async def _list_templates(self, ctx: Context, params: object) -> types.ListResourceTemplatesResult:
        files = types.ResourceTemplate(uri_template="skill://{name}/{+path}", name="A skill's file")
        return types.ListResourceTemplatesResult(resource_templates=[files])

    async def _read_resource(self, ctx: Context, params: types.ReadResourceRequestParams) -> types.ReadResourceResult:
        publication, path = await self._find(params.uri, "resource")
        if path not in publication.sizes:
            raise _unknown("resource", params.uri)
        try:
            data = await in_thread(publication.read, path)
        except Exception:
            logger.exception("Cannot read %r", params.uri)
            raise MCPError(types.INTERNAL_ERROR, "The file cannot be read.") from None
        return types.ReadResourceResult(contents=[_contents(params.uri, path, data)])

    async def _read_directory(
        self, ctx: Context, params: wire.ReadResourceDirectoryRequestParams
    ) -> wire.ReadResourceDirectoryResult:
        publication, folder = await self._find(params.uri, "directory")
        name = publication.entry["uri"].removeprefix("skill://").removesuffix("/SKILL.md")
        prefix = folder and f"{folder}/"
        children = {path[len(prefix) :].partition("/")[0] for path in publication.sizes if path.startswith(prefix)}
        if not children or params.uri.endswith("/"):
            raise _unknown("directory", params.uri)
        shown, cursor = page(sorted(children), params)
        resources = []
        for child in shown:
            size = publication.sizes.get(prefix + child)
            kind = "inode/directory" if size is None else _media_type(child)
            resources.append(types.Resource(uri=uri_of(name, prefix + child), name=child, mime_type=kind, size=size))
        return wire.ReadResourceDirectoryResult(resources=resources, next_cursor=cursor)

    async def _find(self, uri: str, kind: str) -> tuple[Publication, str]:
        """The current publication of the skill that a URI leads to, and the path within the skill."""
        name, _, path = uri.removeprefix("skill://").partition("/")
        if name not in self._library.skills:  # then it may be the plugin in skill://PLUGIN/NAME/PATH
            after_prefix, _, path = path.partition("/")
            name = f"{name}/{after_prefix}"
        skill = self._library.skills.get(name) if uri.startswith("skill://") else None
        publication = await in_thread(self._publish, name, skill) if skill else None
        if not publication:
            raise _unknown(kind, uri)
        return publication, unquote(path)

    def _publish(self, name: str, skill: Skill) -> Publication | None:
        """The skill as it is served now, or None if it cannot be read."""
        skills = self._library.skills
        earlier = self._published.get(name)
        try:
            if earlier and earlier.is_current(skill, skills):
                return earlier
            publication = self._published[name] = publish(name, skill, self._library.resolver, skills)
        except Exception as error:  # a source may raise anything, and one skill must not take the rest down
            logger.warning("The skill %r is not served: %r", skill.name, error)
            return None
        if earlier and earlier.entry != publication.entry:
            for entries in self._pages.copy().values():
                entries.expire()
        if publication.is_over_portable_size and not (earlier and earlier.is_over_portable_size):
            logger.warning("The skill %r has over 512 files or 16 MiB, so a client may refuse it.", skill.name)
        return publication

    def _entries(self, skills: dict[str, Skill]) -> list[dict[str, Any]]:
        publications = (self._publish(name, skill) for name, skill in skills.items())
        return [publication.entry for publication in publications if publication]


def _unknown(kind: str, uri: str) -> MCPError:
    return MCPError(types.INVALID_PARAMS, f"Unknown {kind}: {uri[:500]}", {"uri": uri[:500]})


def _media_type(path: str) -> str | None:
    return _MEDIA_TYPES.get(posixpath.splitext(path)[1].lower())


def _contents(uri: str, path: str, data: bytes) -> types.TextResourceContents | types.BlobResourceContents:
    try:
        return types.TextResourceContents(uri=uri, mime_type=_media_type(path) or "text/plain", text=data.decode())
    except UnicodeDecodeError:
        kind = _media_type(path) or "application/octet-stream"
        return types.BlobResourceContents(uri=uri, mime_type=kind, blob=base64.b64encode(data).decode())
