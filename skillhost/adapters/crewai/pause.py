"""CrewAI cannot pause a tool, so a call that needs approval ends the kickoff, and a new one resumes it."""

import copy
from collections.abc import Mapping
from typing import Any, Self

from crewai.hooks import HookAborted

from skillhost.tools import ToolCall

PAUSE_VERSION = 1


class ApprovalRequired(HookAborted):
    """Ends a kickoff in which tool calls need approval. `SkillsAgent.resume` continues it."""

    calls: list[ToolCall]
    """The calls that wait for a decision."""
    state: dict[str, Any]
    """JSON values to pass to `SkillsAgent.resume`, in any process."""

    def __init__(self, calls: list[ToolCall], state: dict[str, Any]) -> None:
        super().__init__(f"These calls need approval: {', '.join(call.name for call in calls)}.")
        self.calls = calls
        self.state = state


class Resumption(str):
    """A request for `kickoff` that carries the arguments of `resume` to `_prepare_kickoff`."""

    state: Mapping[str, Any]
    decisions: Mapping[str, bool]

    def __new__(cls, state: Mapping[str, Any], decisions: Mapping[str, bool]) -> Self:
        resumption = super().__new__(cls, "Go on with the paused task.")
        resumption.state = copy.deepcopy(state)
        resumption.decisions = decisions
        return resumption
