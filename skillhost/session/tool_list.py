"""Which tools a session offers to the model, and which tool names it answers."""

import json
from typing import TYPE_CHECKING

from skillhost.session.loaded_skills import LoadedSkills
from skillhost.session.model_tools import Action
from skillhost.session.settings import SessionSettings
from skillhost.session.system_prompt import SystemPrompt
from skillhost.tools import ToolSpec

if TYPE_CHECKING:
    from skillhost.activation.binding import BoundTool


class ToolList:
    """The tools of one session: the model tools, and the tools of the loaded skills."""

    def __init__(self, loaded: LoadedSkills, prompt: SystemPrompt, settings: SessionSettings) -> None:
        self._loaded = loaded
        self._prompt = prompt
        self._settings = settings

    def specs(self, *, include_outdated: bool) -> list[ToolSpec]:
        """The tools for the next request. `include_outdated` adds those of skills whose new text is yet to be sent."""
        specs = [*self._model_tool_specs(), *self._skill_tool_specs(include_outdated)]
        dispatcher = self._settings.style.by_action["dispatch"]
        list_is_full = self._loaded.any_dispatched and not self._settings.always_dispatches
        if list_is_full and all(spec.name != dispatcher.name for spec in specs):
            specs.append(dispatcher.spec(self._prompt.tools_edition))
        return [_copy(spec) for spec in specs]

    def _model_tool_specs(self) -> list[ToolSpec]:
        by_action = self._settings.style.by_action
        actions = self._prompt.actions(self._loaded.follow_refresh())
        offered = [by_action[action] for action in actions if action in by_action]
        return [tool.spec(self._prompt.tools_edition) for tool in offered if self.action_of(tool.name)]

    def _skill_tool_specs(self, include_outdated: bool) -> list[ToolSpec]:
        by_name: dict[str, BoundTool] = {}  # several skills may name the same host tool
        for skill in self._loaded.skills.values():
            if not skill.presentation.dispatched and (include_outdated or not skill.outdated):
                by_name.update(skill.presentation.tools)
        return [
            ToolSpec(name=name, description=bound.description, parameters=bound.parameters)
            for name, bound in by_name.items()
        ]

    def action_of(self, name: str) -> Action | None:
        """What the model tool of this name does, or None if the session has no such model tool."""
        model_tool = self._settings.style.by_name.get(name)
        if model_tool is None:
            return None
        if model_tool.action == "dispatch" and not (self._settings.always_dispatches or self._loaded.any_dispatched):
            return None
        if model_tool.action == "script" and not self._settings.runner:
            return None
        if model_tool.action == "command" and not self._settings.confines:
            return None
        return model_tool.action

    def loads_or_reads(self, name: str) -> bool:
        """Whether this is the model tool that loads a skill or reads one of its files."""
        return self.action_of(name) in ("load", "read")

    def can_route(self, name: str) -> bool:
        """Whether the session knows a tool of this name, even if the tool is not on offer now."""
        is_skill_tool = name in self._loaded.tool_owners or self._settings.host_tools.runs(name)
        return is_skill_tool or self.action_of(name) is not None

    def handles(self, name: str) -> bool:
        """Whether the session should answer a call of this name, and not the host."""
        action = self.action_of(name)
        if action is None or action == "dispatch":
            return self.can_route(name)
        # While a model tool is not on offer, the host may have a tool of the same name.
        return action in self._prompt.actions(self._loaded.visible)

    def may_need_approval(self, name: str) -> bool:
        """Whether some call of this tool could need approval, with the skills that are loaded now."""
        style = self._settings.style
        runner = self._settings.runner
        if runner and runner.approval and name in (style.tool("script"), style.tool("command")):
            return True
        is_dispatcher = name == style.tool("dispatch")
        for skill in self._loaded.skills.values():
            for public_name, bound in skill.presentation.tools.items():
                is_reached = is_dispatcher or (name == public_name and not skill.presentation.dispatched)
                if is_reached and bound.tool.approval:
                    return True
        return False


def _copy(spec: ToolSpec) -> ToolSpec:
    """A deep copy. SDKs and hosts edit schemas in place, and all sessions share the originals."""
    return ToolSpec(name=spec.name, description=spec.description, parameters=json.loads(json.dumps(spec.parameters)))
