"""Telling the model what to do after it has called a tool that is not on offer."""

from collections.abc import Callable, Iterable

from skillhost._util.text import quoted, suggestion
from skillhost.errors import UnknownToolError
from skillhost.library.visible import VisibleSkills
from skillhost.session.loaded_skills import LoadedSkills
from skillhost.session.settings import SessionSettings
from skillhost.session.tool_list import ToolList
from skillhost.skills.skill import Skill

_SKILLS_SEARCHED = 2_000


class UnknownTools:
    """Explains calls of unknown tools. Its methods may read the skills' files, and so may block."""

    def __init__(self, loaded: LoadedSkills, tool_list: ToolList, settings: SessionSettings) -> None:
        self._loaded = loaded
        self._tool_list = tool_list
        self._settings = settings

    def error_for(self, tool: str) -> UnknownToolError:
        """An error that says how to reach the tool, or else names the tools with similar names."""
        if directions := self._directions_to(tool):
            return UnknownToolError(directions)
        model_tools = filter(self._tool_list.can_route, self._settings.style.by_name)
        known = [*model_tools, *self._loaded.tool_owners, *self._settings.reserved]
        return UnknownToolError(f"There is no tool {quoted(tool)}.{suggestion(tool, known)}")

    def raise_if_a_skill_has(self, tool: str) -> None:
        """Raise `UnknownToolError`, which says how to reach the tool, if a visible skill has a tool of this name."""
        if directions := self._directions_to(tool):
            raise UnknownToolError(directions)

    def _directions_to(self, tool: str) -> str | None:
        return self._how_to_call(tool) or self._what_to_load(tool)

    def _how_to_call(self, tool: str) -> str | None:
        """Directions to a loaded skill's tool that was renamed, or that is called through the dispatch tool."""
        dispatcher = self._settings.style.tool("dispatch")
        for skill in self._loaded.skills.values():
            for public_name, bound in skill.presentation.tools.items():
                if bound.tool.name != tool:
                    continue
                name = quoted(skill.name)
                if skill.presentation.dispatched:
                    return f"Call it as {dispatcher}(skill={name}, tool={quoted(tool)}, arguments)."
                return f"The tool {quoted(tool)} of the skill {name} is called {quoted(public_name)} here."
        return None

    def _what_to_load(self, tool: str) -> str | None:
        """Directions to the skill that declares the tool."""
        visible = self._loaded.visible
        if tool in self._settings.host_tools.names:
            owners = visible.derived("by host tool", lambda: _owners(visible, lambda skill: skill.requires.host_tools))
        else:
            owners = visible.derived("by tool", lambda: _owners(visible, visible.declared_tools))
        owner = owners.get(tool)
        if owner is None:
            return None
        if owner in self._loaded.skills:
            return f"The tool {quoted(tool)} of the skill {quoted(owner)} is unavailable; the skill's text says why."
        load_call = self._settings.style.load_call(owner)
        return f"{quoted(tool)} belongs to the skill {quoted(owner)}. Call {load_call} first."


def _owners(visible: VisibleSkills, tools_of: Callable[[Skill], Iterable[str]]) -> dict[str, str]:
    """For each tool name, the name of the skill with the highest precedence that has such a tool."""
    skills = reversed(visible.offered[:_SKILLS_SEARCHED])
    return {tool: skill.lookup_name for skill in skills for tool in tools_of(skill)}
