"""An agent that has skills."""

from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any, Self

from crewai import Agent
from crewai.tools import BaseTool
from crewai.utilities.agent_utils import convert_tools_to_openai_schema
from pydantic import Field, InstanceOf

from skillhost.adapters import kit
from skillhost.adapters.crewai.pause import PAUSE_VERSION, Resumption
from skillhost.adapters.crewai.run import PLACEHOLDER, Run, SkillTool
from skillhost.adapters.kit import FrameworkTool
from skillhost.errors import StateError
from skillhost.tools import ToolSpec

_COPIED: ContextVar[dict[str, Any]] = ContextVar("copied")


class Skills(kit.Skills):
    """The skills of one agent, and the options of its sessions. `host_tools` may hold CrewAI's tools."""

    def adopt(self, given: Any) -> FrameworkTool:
        """Describe one of CrewAI's tools."""
        if not isinstance(given, BaseTool):
            return super().adopt(given)
        [definition], _functions, _tools = convert_tools_to_openai_schema([given])
        own = definition["function"]
        return FrameworkTool(
            ToolSpec(name=own["name"], description=own["description"], parameters=own["parameters"]), given
        )


class SkillsAgent(Agent):
    """An `Agent` that has skills: their catalog, the tools of those that are loaded, and pinning."""

    skillhost: InstanceOf[Skills] = Field(exclude=True)
    """The agent's skills, and the options of its sessions."""
    deps: Any = Field(default=None, exclude=True)
    """What a tool gets as `context.deps`."""
    skills_store: Any = Field(default=None, exclude=True)
    """A dictionary that the host keeps with a conversation. Without it, each task or kickoff is a conversation."""

    def copy(self) -> Self:  # type: ignore[override]
        """A copy with the same skills. CrewAI itself copies only the fields that can be serialised."""
        token = _COPIED.set({"skillhost": self.skillhost, "deps": self.deps, "skills_store": self.skills_store})
        try:
            return super().copy()
        finally:
            _COPIED.reset(token)

    def __init__(self, **fields: Any) -> None:
        super().__init__(**_COPIED.get({}) | fields)

    def resume(self, state: Mapping[str, Any], decisions: Mapping[str, bool]) -> Any:
        """Finish the task that `ApprovalRequired` ended, and return what `kickoff` returns.

        Args:
            state: The exception's `state`.
            decisions: True under the id of each call that may run. Any other call is declined.
        """
        if state.get("version") != PAUSE_VERSION:
            raise StateError(f"The paused state has version {state.get('version')!r}, not {PAUSE_VERSION}.")
        return self.kickoff(Resumption(state, decisions))

    def create_agent_executor(self, tools: list[BaseTool] | None = None, task: Any = None) -> None:
        super().create_agent_executor(tools, task)
        assert self.agent_executor
        Run(self, self.agent_executor, typed=task.description if task else "")

    def _supports_native_tool_calling(self, tools: list[BaseTool]) -> bool:
        """CrewAI answers no for an agent without tools, but this one always has ours."""
        return super()._supports_native_tool_calling([SkillTool(name=PLACEHOLDER, description="")])

    def _prepare_kickoff(self, messages: Any, *arguments: Any, **settings: Any) -> Any:
        """A kickoff makes its executor here, and not through `create_agent_executor`."""
        prepared = super()._prepare_kickoff(messages, *arguments, **settings)
        executor, inputs, *_ = prepared
        resumption = messages if isinstance(messages, Resumption) else None
        Run(self, executor, typed="" if inputs.get("trailing") else inputs["input"], resumption=resumption)
        return prepared
