"""CrewAI: `SkillsAgent(role="...", goal="...", backstory="...", skillhost=Skills(resolver))`, in place of `Agent`.

agent.py      `SkillsAgent`, and the `Skills` that it takes
run.py        the conversation during one task or kickoff
pause.py      ending a kickoff for approval, and resuming it
messages.py   CrewAI's messages
"""

from skillhost.adapters.crewai.agent import Skills, SkillsAgent
from skillhost.adapters.crewai.pause import ApprovalRequired

__all__ = ["ApprovalRequired", "Skills", "SkillsAgent"]
