"""Checking a cached skill before it is locked: what the validators find, and what the skill is able to do."""

import contextlib
import json
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from skillhost import Diagnostic, Resolver, Skill, SkillError, Source
from skillhost_remote.address import without_secrets
from skillhost_remote.cache import SourceCache
from skillhost_remote.project.config import Project
from skillhost_remote.versions import SkillVersion

Abilities = dict[str, list[str]]
"""What a skill can do beyond giving instructions: names by their kind, such as "scripts". Empty kinds are absent."""

_OWN_MCP_FILE = "mcp.json"


class CheckResult(NamedTuple):
    """What one version of a skill is able to do, and what `skillhost check` finds in it."""

    abilities: Abilities
    findings: list[Diagnostic]

    @property
    def first_error(self) -> Diagnostic | None:
        return next((finding for finding in self.findings if finding.severity == "error"), None)


class Checker:
    """Checks each version once, with a resolver that has every installed validator and none of the config's sources."""

    def __init__(self, resolver: Resolver, ignored_codes: Sequence[str]) -> None:
        self._resolver = resolver
        self._ignored_codes = ignored_codes
        self._results: dict[tuple[Path, SkillVersion], CheckResult] = {}

    def check(self, cache: SourceCache, version: SkillVersion) -> CheckResult:
        key = (cache.folder, version)
        if key not in self._results:
            with self._resolver.view(add=[cached_source(cache, [version])]) as view:
                self._results[key] = self._check_only_skill(view)
        return self._results[key]

    def _check_only_skill(self, view: Resolver) -> CheckResult:
        skill = next(iter(view.skills(all=True)), None)
        if skill is None:
            return CheckResult({}, skill_errors(view))
        inspection = view.inspect(skill)
        findings = [finding for finding in inspection.findings if finding.code not in self._ignored_codes]
        abilities = _abilities_of(skill, inspection.scripts, inspection.tools)
        return CheckResult(abilities, list(dict.fromkeys([*inspection.refusals, *findings])))


@contextlib.contextmanager
def open_checker(project: Project) -> Iterator[Checker]:
    settings = project.settings()
    with Resolver(scopes=(), app=project.options.app, config=settings) as resolver:
        yield Checker(resolver, ignored_codes=settings["check"]["ignore"])


def cached_source(cache: SourceCache, versions: Sequence[SkillVersion]) -> Source:
    """Make a source that has exactly these cached versions."""
    entries = [cache.entry(version) for version in versions]
    return Source(name=cache.address.label, scan=lambda: entries, remote=True)


def skill_errors(resolver: Resolver) -> list[Diagnostic]:
    """Return the errors that keep skills out of the resolver."""
    return [problem for problem in resolver.diagnostics if problem.severity == "error" and problem.skill]


def _abilities_of(skill: Skill, scripts: Sequence[str], tools: Sequence[str]) -> Abilities:
    hooks = skill.frontmatter.get("hooks")
    requires = skill.requires
    abilities = {
        "scripts": list(scripts),
        "tools": list(tools),
        "MCP servers": list(_mcp_servers(skill)),
        "allowed-tools": list(skill.allowed_tools),
        "variables": [*requires.variables, *requires.optional_variables],
        "required skills": list(requires.skills),
        "hooks": list(map(str, hooks)) if isinstance(hooks, dict) else [],  # the agents that get copies run these
    }
    return {kind: names for kind, names in abilities.items() if names}


def _mcp_servers(skill: Skill) -> Iterator[str]:
    """Name each server with its command or URL, so that one which keeps its name but changes those shows as new."""
    own = [_OWN_MCP_FILE] if _OWN_MCP_FILE in skill.files() else []
    for path in dict.fromkeys([*own, *skill.mcp_config_files()]):
        try:
            document = json.loads(skill.read_listed(path))
            tables = document.get("mcpServers", document.get("servers", document))
            for table in tables if isinstance(tables, list) else [tables]:
                if not isinstance(table, str):  # a plugin.json may name a file, which is read in its turn
                    yield from (_describe_server(name, server) for name, server in table.items() if name != "$schema")
        except (SkillError, ValueError, TypeError, AttributeError, RecursionError):
            yield f"those in {path}"


def _describe_server(name: str, server: dict[str, Any]) -> str:
    command = shlex.join([server["command"], *server.get("args", ())]) if "command" in server else ""
    command_or_url = command or without_secrets(server.get("url", ""))
    return f"{name} ({command_or_url})" if command_or_url else name
