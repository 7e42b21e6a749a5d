"""Reading the files in which a skill and its plugin declare MCP servers. This module does not import the SDK."""

import json
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from skillhost import Diagnostic, Skill, SkillError

TOOLS_FILE = "mcp.json"

_PORTABLE_SCHEMA = "https://agent-plugins.org/schemas/"
_EXPECTED = 'it must hold {"mcpServers": {"NAME": {...}}}'


class Declaration(NamedTuple):
    """One server as a file declares it."""

    name: str
    given: Any
    """Its settings as they are written."""
    file: str
    """The path from the skill's folder to the file that declares it."""
    of_plugin: bool
    """Whether the plugin declares it, and not the skill itself."""
    is_portable: bool
    """Whether the file is in the Agent Plugins format, which expands only its own two variables."""


class Declarations:
    """A skill's own servers, and then its plugin's. Of two with one name, the first counts."""

    def __init__(self, skill: Skill, *, with_plugin: bool) -> None:
        self._skill = skill
        self._plugin_files = skill.mcp_config_files() if with_plugin else []
        self._own_files = skill.files()
        self.servers: dict[str, Declaration] = {}
        self.problems: list[Diagnostic] = []
        self.has_own_file = TOOLS_FILE in self._own_files
        own = [TOOLS_FILE] if self.has_own_file else []
        self._files = list(dict.fromkeys([*own, *self._plugin_files]))
        for file in self._files:
            try:
                self._read(file)
            except (ValueError, RecursionError, SkillError) as error:
                cause = error.diagnostics[0].message.rstrip(".") if isinstance(error, SkillError) else error
                message = f"{PurePosixPath(file).name} cannot be read: {cause}."
                self.problems.append(problem(skill, file, message, getattr(error, "lineno", None)))

    def _read(self, file: str) -> None:
        document = json.loads(self._skill.read_listed(file))
        of_plugin = file in self._plugin_files
        is_portable = isinstance(document, dict) and str(document.get("$schema")).startswith(_PORTABLE_SCHEMA)
        name_if_alone = (of_plugin and self._skill.original.entry.namespace) or self._skill.name
        for name, given in _servers_in(document, name_if_alone).items():
            if not (isinstance(given, dict) and given.get("disabled") is True):
                self.servers.setdefault(name, Declaration(name, given, file, of_plugin, of_plugin and is_portable))

    def files_in_use(self) -> list[str]:
        """The files whose change restarts the servers. A server's command may use any file that is not Markdown."""
        commands = [
            found for found in self.servers.values() if isinstance(found.given, dict) and "command" in found.given
        ]
        used = self._own_files if commands or self.has_own_file else []
        if any(found.of_plugin for found in commands):
            used = [*used, *self._skill.outside_files()]
        return [*self._files, *(path for path in used if not path.lower().endswith((".md", ".markdown")))]


def _servers_in(document: Any, name_if_alone: str) -> dict[str, Any]:
    if not isinstance(document, dict):
        raise ValueError(_EXPECTED)
    if "mcpServers" not in document and isinstance(document.get("command") or document.get("url"), str):
        return {name_if_alone: document}
    tables = document.get("mcpServers", document.get("servers", document))
    servers: dict[str, Any] = {}
    for table in tables if isinstance(tables, list) else [tables]:
        if isinstance(table, dict):
            servers |= {name: server for name, server in table.items() if name != "$schema"}
        elif not isinstance(table, str):  # a plugin.json may name further files, which are read separately
            raise ValueError(_EXPECTED)
    return servers


def problem(skill: Skill, file: str, message: str, line: int | None = None) -> Diagnostic:
    """A diagnostic about one of these files. It names the author's file, not that of a private copy."""
    folder = skill.original.path or skill.path
    return Diagnostic(
        code="tool-failed",
        severity="warning",
        message=message,
        remedy=f"Fix {PurePosixPath(file).name} or the server, which writes its own messages to stderr.",
        path=str(Path(folder, file).resolve()) if folder else None,
        line=line,
    )
