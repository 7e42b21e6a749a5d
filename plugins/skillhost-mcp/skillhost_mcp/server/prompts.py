"""User-invocable skills as prompts, which clients show as slash commands."""

from typing import Any

from mcp import MCPError, types
from mcp.server.context import ServerRequestContext

from skillhost import Skill, SkillhostError
from skillhost_mcp.server.library import Library
from skillhost_mcp.server.paging import page
from skillhost_mcp.server.privacy import public_instructions
from skillhost_mcp.server.threads import in_thread


class Prompts:
    """The handlers of the requests to list and get prompts."""

    def __init__(self, library: Library) -> None:
        self._library = library

    async def list(
        self, ctx: ServerRequestContext[Any], params: types.PaginatedRequestParams | None
    ) -> types.ListPromptsResult:
        skills = {_name(address): skill for address, skill in self._library.skills.items() if skill.user_invocable}
        names, cursor = page(sorted(skills), params)
        return types.ListPromptsResult(prompts=[_prompt(name, skills[name]) for name in names], next_cursor=cursor)

    async def get(self, ctx: ServerRequestContext[Any], params: types.GetPromptRequestParams) -> types.GetPromptResult:
        skill = self._library.skills.get(params.name.replace(":", "/"))
        if not (skill and skill.user_invocable):
            raise MCPError(types.INVALID_PARAMS, f"Unknown prompt: {params.name[:500]}")
        arguments = (params.arguments or {}).get("arguments", "")
        try:
            result = await in_thread(lambda: self._library.session().activate(skill.lookup_name, arguments))
        except SkillhostError:
            raise MCPError(types.INTERNAL_ERROR, f"The skill {params.name} cannot be read.") from None
        text = public_instructions(result, skill, self._library.remote_labels)
        message = types.PromptMessage(role="user", content=types.TextContent(text=text))
        return types.GetPromptResult(description=skill.description, messages=[message])


def _name(address: str) -> str:
    """A prompt's name. A skill that shares its name with another is `plugin:name`, as in Claude Code."""
    return address.replace("/", ":")


def _prompt(name: str, skill: Skill) -> types.Prompt:
    hint = skill.frontmatter.get("argument-hint") or "What to use the skill on."
    if isinstance(hint, list):  # YAML reads `[issue]` as a list
        hint = f"[{', '.join(map(str, hint))}]"
    argument = types.PromptArgument(name="arguments", description=str(hint), required=False)
    return types.Prompt(name=name, description=skill.description, arguments=[argument])
