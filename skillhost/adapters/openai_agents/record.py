"""Values that are kept with a run. They are saved in its `RunState`, and so outlast a pause for approval."""

import json
from typing import Any
from weakref import proxy

from agents import Agent, RunContextWrapper, ToolApprovalItem

BEGUN = "skillhost_begun"
"""Whether the agent has made a request in this run."""
ASKED = "skillhost_asked"
"""For the id of each call of the last reply that paused, the key under which `always_approve` for its tool is kept."""
MODEL = "skillhost_model"
"""Once the run's configuration is known: the name of the model that it sets, or "" if it sets none."""
IS_WATCHED = "skillhost_is_watched"
"""Whether the runner has made each of the run's models a `WatchedModel`."""
ON_SERVER = "skillhost_on_server"
"""Whether the run goes on with a history that OpenAI keeps."""


class RunRecord:
    """One agent's `Store` for the length of a run.

    The SDK restores a paused run's tools before it shows us any input, and at that point the approval records are all
    that it has restored. So each value is stored as the rejection message of a tool that does not exist.
    """

    def __init__(self, context: RunContextWrapper[Any], agent: Agent[Any]) -> None:
        self._context = proxy(context)  # the agent's entry for a run must not keep the run alive
        self._agent = agent

    def get(self, key: str) -> Any:
        text = self._context.get_rejection_message(f"{key}/{self._agent.name}", key)
        return text and json.loads(text)

    def __setitem__(self, key: str, value: Any) -> None:
        item = ToolApprovalItem(agent=self._agent, raw_item={}, tool_name=f"{key}/{self._agent.name}")
        self._context.reject_tool(item, always_reject=True, rejection_message=json.dumps(value))
