"""OpenAI Agents SDK: `SkillsRunner.run(SkillsAgent(name="...", skills=Skills(resolver)), ...)`.

agent.py          `SkillsAgent`, which adds the skills to each step
runner.py         `SkillsRunner`, which tells the agent what only a run knows, and keeps its skills between runs
tools.py          the session's tools in the SDK's type, with their approval
record.py         values that are kept with a run, also while it is paused
items.py          the SDK's input items
watched_model.py  what has to happen between the SDK and the model
stamps.py         finding a conversation's workspace again from its history
"""

from skillhost.adapters.openai_agents.agent import Skills, SkillsAgent
from skillhost.adapters.openai_agents.runner import SkillsRunner

__all__ = ["Skills", "SkillsAgent", "SkillsRunner"]
