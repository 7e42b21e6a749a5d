"""What a skill can do beyond giving instructions: the things that a reviewer looks at first."""

import json
import shlex
from collections.abc import Iterator, Sequence
from typing import Any

from skillhost import Skill, SkillError
from skillhost_remote.address import public

Abilities = dict[str, list[str]]
"""The names of each kind, such as "scripts". A kind with none is absent."""

_OWN_MCP_FILE = "mcp.json"


def abilities_of(skill: Skill, scripts: Sequence[str], tools: Sequence[str]) -> Abilities:
    hooks = skill.frontmatter.get("hooks")
    abilities = {
        "scripts": list(scripts),
        "tools": list(tools),
        "MCP servers": list(_servers(skill)),
        "allowed-tools": list(skill.allowed_tools),
        "variables": [*skill.requires.variables, *skill.requires.optional_variables],
        "required skills": list(skill.requires.skills),
        "hooks": list(map(str, hooks)) if isinstance(hooks, dict) else [],  # the agents that get copies run these
    }
    return {kind: names for kind, names in abilities.items() if names}


def gained(before: Abilities, after: Abilities) -> Abilities:
    new = {kind: [name for name in names if name not in before.get(kind, ())] for kind, names in after.items()}
    return {kind: names for kind, names in new.items() if names}


def _servers(skill: Skill) -> Iterator[str]:
    """Each with what it runs or reaches, so that a server that keeps its name and changes its command is new."""
    own = [_OWN_MCP_FILE] if _OWN_MCP_FILE in skill.files() else []
    for path in dict.fromkeys([*own, *skill.mcp_config_files()]):
        try:
            document = json.loads(skill.read_listed(path))
            tables = document.get("mcpServers", document.get("servers", document))
            for table in tables if isinstance(tables, list) else [tables]:
                if not isinstance(table, str):  # a plugin.json may name a file, which is read in its turn
                    yield from (_described(name, server) for name, server in table.items() if name != "$schema")
        except (SkillError, ValueError, TypeError, AttributeError, RecursionError):
            yield f"those in {path}"


def _described(name: str, server: dict[str, Any]) -> str:
    command = shlex.join([server["command"], *server.get("args", ())]) if "command" in server else ""
    target = command or public(server.get("url", ""))
    return f"{name} ({target})" if target else name
