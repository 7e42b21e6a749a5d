"""The folders in which other agents look for skills."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from skillhost import SourceError


class Agent(NamedTuple):
    """Where one agent reads skills: within a project, and within the user's home."""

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
"""Once one of these folders has copies, it counts as a target without being named."""

_NAME = re.compile(r"\w[\w-]*")


def folder_of(target: str, config_folder: Path, *, is_global: bool) -> Path:
    """A bare word is an agent's name, so that a mistyped one is an error and not a new folder."""
    if agent := AGENTS.get(target):
        return Path.home() / agent.user if is_global else config_folder / agent.project
    if _NAME.fullmatch(target):
        raise SourceError(
            f"The target {target!r} is no agent's name. Write one of {', '.join(AGENTS)}, or ./{target} for a folder."
        )
    return config_folder / os.path.expanduser(target)


def as_target(path: str) -> str:
    return f"./{path}" if _NAME.fullmatch(path) else path
