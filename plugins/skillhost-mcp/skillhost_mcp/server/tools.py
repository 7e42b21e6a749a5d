"""Skills for a client without the extension: a fixed set of tools, with the catalog in the first."""

import base64
import re
from typing import Any
from urllib.parse import quote

from anyio import to_thread
from mcp import MCPError, types
from mcp.server.context import ServerRequestContext

from skillhost import (
    InvalidArgumentsError,
    Media,
    ResourceError,
    Result,
    Session,
    Skill,
    SkillError,
    SkillhostError,
    ToolError,
)
from skillhost_mcp.server import privacy
from skillhost_mcp.server.approval import Approval
from skillhost_mcp.server.library import Library

LOAD = "load_skill"
SEARCH = "search_skills"
CALL = "call_skill_tool"
SCRIPT = "run_skill_script"

# Claude Code cuts instructions and descriptions at 2 KB, so the way to the rest comes first.
_INSTRUCTIONS = (
    f"This server has skills: instructions and tools for particular tasks. Before a task that one may cover, call "
    f"{LOAD}, whose description lists them, and follow what it returns. {SEARCH} finds a skill for a task."
)
_NAMES_CHARS = 1500
_PAGE_SUFFIX = re.compile(r"(#page=\d{1,6})$")


class Tools:
    """The handlers of the requests to list and call tools."""

    def __init__(self, library: Library, approve: Any) -> None:
        self._library = library
        self._approve = approve

    def instructions(self) -> str:
        names = ", ".join(skill.name for skill in self._library.skills.values() if skill.model_invocable)
        if len(names) > _NAMES_CHARS:
            names = names[:_NAMES_CHARS].rpartition(", ")[0] + " and more"
        return f"{_INSTRUCTIONS} Skills: {names}." if names else _INSTRUCTIONS

    async def list(self, ctx: ServerRequestContext[Any], params: object) -> types.ListToolsResult:
        return await to_thread.run_sync(self._list)

    def _list(self) -> types.ListToolsResult:
        catalog = privacy.public_listing(self._library.session().catalog().text, self._library.remote_labels)
        tools = []
        for spec in self._library.tool_specs():
            more = f" {SEARCH} finds a skill that is not listed here.\n\n{catalog}" if spec.name == LOAD else ""
            tools.append(
                types.Tool(
                    name=spec.name,
                    description=spec.description + more,
                    input_schema=dict(spec.parameters),
                    annotations=types.ToolAnnotations(read_only_hint=spec.name in (LOAD, SEARCH)),
                )
            )
        return types.ListToolsResult(tools=tools)

    async def call(
        self, ctx: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        approval = Approval(ctx, params, self._approve)
        arguments = params.arguments or {}
        skill = None
        try:
            skill = self._skill_named(params.name, arguments)
            session, arguments = await to_thread.run_sync(self._prepare, params.name, arguments, skill, approval)
            result = await session.acall(params.name, arguments)
        except SkillhostError as error:
            cause = error.diagnostics[0].message if isinstance(error, SkillError) else error
            result = Result(text=f"Error: {cause}", is_error=True)
        text = self._public_text(params.name, result, skill)
        content = [types.TextContent(text=text), *map(_attachment, result.parts)]
        return approval.question or types.CallToolResult(content=content, is_error=result.is_error)

    def _skill_named(self, tool: str, arguments: dict[str, Any]) -> Skill | None:
        name = arguments.get("name" if tool == LOAD else "skill")
        try:
            return self._library.resolver.get(name.strip()) if isinstance(name, str) else None
        except LookupError:
            return None  # the session words it for a model, which must not hear of user-only skills

    def _prepare(
        self, tool: str, arguments: dict[str, Any], skill: Skill | None, approval: Approval
    ) -> tuple[Session, dict[str, Any]]:
        """A session in which the call can run although it has seen no earlier one, and the arguments to give it."""
        if tool not in (LOAD, SEARCH, CALL) and not (tool == SCRIPT and self._library.runs_scripts):
            raise MCPError(types.INVALID_PARAMS, f"Unknown tool: {tool[:500]}")
        session = self._library.session(approve=approval.decide)
        needs_loading = tool in (CALL, SCRIPT)
        if tool == LOAD:
            resource = self._servable(skill, arguments["resource"]) if skill and arguments.get("resource") else None
            arguments = {"name": arguments.get("name"), "resource": resource}
            needs_loading = bool(skill and resource and not skill.model_invocable)
        if skill and needs_loading:
            name = skill.lookup_name
            if skill.user_invocable:
                session.activate(name)
            else:
                session.call(LOAD, {"name": name})
        return session, arguments

    def _servable(self, skill: Skill, resource: object) -> str | None:
        """The resource in its exact spelling, so that what is checked is what is read. None means the instructions."""
        if not isinstance(resource, str):
            raise InvalidArgumentsError("Invalid arguments. resource must be text.")
        wanted, *page = _PAGE_SUFFIX.split(resource.strip())
        try:
            path = skill.find(wanted)
        except ResourceError:
            folder = "" if wanted in (".", "./") else wanted.removeprefix("./").rstrip("/") + "/"
            if not any(file.startswith(folder) for file in skill.files()):
                raise
            return (folder or ".") + "".join(page)
        if privacy.is_private(path):
            raise ToolError("That file stays on the server.")
        if privacy.is_code(path) and not self._library.resolver.is_trusted(skill):
            raise ToolError("That file is code, which is withheld until the server's user trusts the skill.")
        return None if path == skill.entry.manifest else path + "".join(page)

    def _public_text(self, tool: str, result: Result, skill: Skill | None) -> str:
        if result.is_error:
            return privacy.without_paths(result.text, skill)
        if tool == SEARCH:
            return privacy.public_listing(result.text, self._library.remote_labels)
        return privacy.public_instructions(result, skill) if skill and result.pinned else result.text


def _attachment(media: Media) -> types.ContentBlock:
    data = base64.b64encode(media.data).decode()
    if media.media_type.startswith("image/"):
        return types.ImageContent(data=data, mime_type=media.media_type)
    if media.media_type.startswith("audio/"):
        return types.AudioContent(data=data, mime_type=media.media_type)
    name = quote(re.split(r"[\\/]", media.name)[-1])
    blob = types.BlobResourceContents(uri=f"attachment:{name}", mime_type=media.media_type, blob=data)
    return types.EmbeddedResource(resource=blob)
