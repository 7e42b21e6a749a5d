"""The folders in which other agents look for skills."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from skillhost import SourceError


class Agent(NamedTuple):
    """The folder in which an agent looks for skills, from a project's root and from the user's home."""

    project: str
    user: str


AGENTS = {
    "claude-code": Agent(".claude/skills", ".claude/skills"),
    "codex": Agent(".agents/skills", ".agents/skills"),
    "cursor": Agent(".cursor/skills", ".cursor/skills"),
    "gemini-cli": Agent(".gemini/skills", ".gemini/skills"),
    "github-copilot": Agent(".github/skills", ".copilot/skills"),
    "opencode": Agent(".opencode/skills", ".config/opencode/skills"),
    "windsurf": Agent(".windsurf/skills", ".codeium/windsurf/skills"),
}

READ_BY_RESOLVER = ("claude-code", "codex")
"""The agents whose folders a resolver reads too. Once one has copies, it is a target even if no config names it."""

RECORD_NAME = ".skillhost.json"
"""The file in a target that records which of its contents are copies."""

_NAME = re.compile(r"\w[\w-]*")


def folder_of(target: str, config_folder: Path, *, is_global: bool) -> Path:
    """Return a target's folder. A bare word must name an agent, so that a typing mistake makes no new folder."""
    if agent := AGENTS.get(target):
        return Path.home() / agent.user if is_global else config_folder / agent.project
    if _NAME.fullmatch(target):
        raise SourceError(
            f"The target {target!r} is not an agent. Write one of {', '.join(AGENTS)}, or ./{target} for a folder."
        )
    return config_folder / os.path.expanduser(target)


def as_target(path: str) -> str:
    """Write a folder's path so that it cannot be taken for an agent's name."""
    return f"./{path}" if _NAME.fullmatch(path) else path
