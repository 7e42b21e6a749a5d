"""Skills for a client without the extension: a fixed set of tools, with the catalog in the first."""

import base64
import re
from typing import Any
from urllib.parse import quote

from mcp import MCPError, types
from mcp.server.context import ServerRequestContext

from skillhost import (
    InvalidArgumentsError,
    Media,
    Result,
    Session,
    Skill,
    SkillError,
    SkillhostError,
    ToolCall,
    ToolError,
    ToolSpec,
)
from skillhost_mcp.server import privacy, workspaces
from skillhost_mcp.server.approval import Approval
from skillhost_mcp.server.library import Library
from skillhost_mcp.server.threads import in_thread

LOAD = "load_skill"
SEARCH = "search_skills"
CALL = "call_skill_tool"
SCRIPT = "run_skill_script"
COMMAND = "run_skill_command"

# Claude Code cuts instructions and descriptions at 2 KB, so how to find the other skills comes before their names.
_INSTRUCTIONS = (
    f"This server has skills: instructions and tools for particular tasks. Before a task that one may cover, call "
    f"{LOAD}, whose description lists them, and follow what it returns. {SEARCH} finds a skill for a task."
)
_NAMES_CHARS = 1500
_PAGE_SUFFIX = re.compile(r"#page=\d{1,6}$")
_IN_WORKSPACE = "workspace:"
_LOAD_PARAMETERS = ("name", "resource", "arguments")


class Tools:
    """The handlers of the requests to list and call tools."""

    def __init__(self, library: Library, approve: Any) -> None:
        self._library = library
        self._approve = approve

    def instructions(self) -> str:
        names = ", ".join(skill.lookup_name for skill in self._library.skills.values() if skill.model_invocable)
        if len(names) > _NAMES_CHARS:
            names = names[:_NAMES_CHARS].rpartition(", ")[0] + " and more"
        return f"{_INSTRUCTIONS} Skills: {names}." if names else _INSTRUCTIONS

    async def list(self, ctx: ServerRequestContext[Any], params: object) -> types.ListToolsResult:
        return await in_thread(self._list)

    def _list(self) -> types.ListToolsResult:
        catalog = privacy.public_listing(self._library.session().catalog().text, self._library.remote_labels)
        tools = []
        for spec in self._library.tool_specs():
            more = f" {SEARCH} finds a skill that is not listed here.\n\n{catalog}" if spec.name == LOAD else ""
            tools.append(
                types.Tool(
                    name=spec.name,
                    description=spec.description + more,
                    input_schema=self._schema(spec),
                    annotations=types.ToolAnnotations(read_only_hint=spec.name in (LOAD, SEARCH)),
                )
            )
        return types.ListToolsResult(tools=tools)

    def _schema(self, spec: ToolSpec) -> dict[str, Any]:
        schema = dict(spec.parameters)
        if self._takes_handle(spec.name):
            schema["properties"] = {**schema["properties"], workspaces.PARAMETER: workspaces.SCHEMA}
        return schema

    def _takes_handle(self, tool: str) -> bool:
        return self._library.hands_out_workspaces and tool in (LOAD, SCRIPT, COMMAND)

    async def call(
        self, ctx: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        tool = params.name
        is_run = tool in (SCRIPT, COMMAND)
        if tool not in (LOAD, SEARCH, CALL) and not (is_run and self._library.runs_scripts):
            raise MCPError(types.INVALID_PARAMS, f"Unknown tool: {tool[:500]}")
        approval = Approval(ctx, params, self._approve)
        arguments = dict(params.arguments or {})
        handle = (arguments.pop(workspaces.PARAMETER, None) or None) if self._takes_handle(tool) else None
        skill = None
        try:
            skill = self._skill_named(tool, arguments)
            if tool == LOAD:
                skill, arguments = await in_thread(self._checked_load, skill, arguments)
            state = await in_thread(self._state, tool, handle) if self._takes_handle(tool) else None
            session = await in_thread(self._prepare, tool, arguments, skill, approval, state)
            result = await session.acall(tool, arguments)
            if is_run and state:
                result = await in_thread(workspaces.with_handle, result, session, state, handle)
        except SkillhostError as error:
            cause = error.diagnostics[0].message if isinstance(error, SkillError) else error
            result = Result(text=f"Error: {cause}", is_error=True)
        text = self._public_text(tool, result, skill)
        content = [types.TextContent(text=text), *map(_attachment, result.parts)]
        return approval.question or types.CallToolResult(content=content, is_error=result.is_error)

    def _state(self, tool: str, handle: object) -> dict[str, Any] | None:
        """The session state for a call, which decides its workspace.

        None stands for the server's common state. No script runs in that, so a read without a handle finds no files.
        """
        if handle:
            return workspaces.saved_state(handle)
        return None if tool == LOAD else self._library.new_state()

    def _skill_named(self, tool: str, arguments: dict[str, Any]) -> Skill | None:
        name = arguments.get("name" if tool == LOAD else "skill")
        try:
            return self._library.resolver.get(name.strip()) if isinstance(name, str) else None
        except LookupError:
            return None  # the session writes the error, and suggests no user-only skill in it

    def _prepare(
        self,
        tool: str,
        arguments: dict[str, Any],
        skill: Skill | None,
        approval: Approval,
        state: dict[str, Any] | None,
    ) -> Session:
        """A session in which the call can run although it has seen no earlier one."""
        if tool == COMMAND and skill and privacy.Privacy(skill, self._library.resolver).keeps_any_back():
            raise ToolError(f"A command could read files of this skill that stay on the server. Use {SCRIPT}.")
        session = self._library.session(state, approve=approval.decide)
        reads_user_only_skill = tool == LOAD and "resource" in arguments and skill and not skill.model_invocable
        if skill and (tool in (CALL, SCRIPT, COMMAND) or reads_user_only_skill):
            name = skill.lookup_name
            # The client has loaded the skill in an earlier request, so observers must not hear of a new load.
            if skill.user_invocable:
                session.recall_command(name)
            else:
                session.recall([ToolCall(name=LOAD, arguments={"name": name})])
        return session

    def _checked_load(self, skill: Skill | None, arguments: dict[str, Any]) -> tuple[Skill | None, dict[str, Any]]:
        """Check that a requested file may leave the server.

        Returns the skill that has the file, and arguments that give its exact path, so that the checked file is read.
        """
        # The session accepts other names for the parameter `resource`, which would bypass this check.
        if unknown := [key[:100] for key, value in arguments.items() if value and key not in _LOAD_PARAMETERS]:
            known = ", ".join(_LOAD_PARAMETERS)
            raise InvalidArgumentsError(f"Invalid arguments. There is no {unknown[0]!r}; {LOAD} takes {known}.")
        resource = arguments.get("resource") or ""
        if not isinstance(resource, str):
            raise InvalidArgumentsError("Invalid arguments. resource must be text.")
        checked = {"name": arguments.get("name"), "arguments": arguments.get("arguments")}
        if not (skill and resource.strip()):
            return skill, checked
        if self._library.runs_scripts and resource.startswith(_IN_WORKSPACE):
            return skill, checked | {"resource": resource}

        resolver = self._library.resolver
        page = _PAGE_SUFFIX.search(resource.strip())
        target = resolver.find_file(skill, _PAGE_SUFFIX.sub("", resource.strip()))
        checked["name"] = target.skill.lookup_name
        if target.path:
            exact = target.path if target.path.startswith("../") else f"./{target.path}"
            privacy_of_skill = privacy.Privacy(target.skill, resolver)
            for path in (target.path, resolver.find_file(target.skill, exact).path):  # the second is what is read
                if not path.endswith("/") and (refusal := privacy_of_skill.refusal(path)):
                    raise ToolError(refusal)
            checked["resource"] = exact + (page[0] if page else "#page=1")
        return target.skill, checked

    def _public_text(self, tool: str, result: Result, skill: Skill | None) -> str:
        if result.is_error:
            return privacy.without_paths(result.text, skill)
        if tool == SEARCH:
            return privacy.public_listing(result.text, self._library.remote_labels)
        if skill and result.pinned:
            return privacy.public_instructions(result, skill, self._library.remote_labels)
        return result.text


def _attachment(media: Media) -> types.ContentBlock:
    data = base64.b64encode(media.data).decode()
    if media.media_type.startswith("image/"):
        return types.ImageContent(data=data, mime_type=media.media_type)
    if media.media_type.startswith("audio/"):
        return types.AudioContent(data=data, mime_type=media.media_type)
    name = quote(re.split(r"[\\/]", media.name)[-1])
    blob = types.BlobResourceContents(uri=f"attachment:{name}", mime_type=media.media_type, blob=data)
    return types.EmbeddedResource(resource=blob)
