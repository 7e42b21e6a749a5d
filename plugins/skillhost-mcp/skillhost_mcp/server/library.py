"""The resolver as the server sees it: kept current, and with a new session for each request."""

import logging
import re
import zlib
from collections.abc import Container, Mapping
from typing import Any

from mcp.extensions.skills.types import is_skill_name

from skillhost import Resolver, Session, Skill, SkillhostError, ToolSpec
from skillhost_mcp.server.refreshing import RefreshingValue

logger = logging.getLogger("skillhost.mcp")


class Library:
    """The skills that the server offers: a resolver that is kept current, and the options of its sessions."""

    def __init__(self, resolver: Resolver, options: Mapping[str, Any]) -> None:
        self.resolver = resolver
        self._options = options
        self.runs_scripts = bool(options.get("scripts"))
        has_one_folder = options.get("workspace") or getattr(options.get("scripts"), "cwd", None)
        self.hands_out_workspaces = self.runs_scripts and not has_one_folder
        self.skills: dict[str, Skill] = {}
        """The skills, sorted by their address in a URI: `name` or `prefix/name`. A change replaces the whole dict."""
        self.remote_labels: set[str] = set()
        self._listed: list[Skill] = []
        self._no_skills = resolver.view(include=[])
        self._blank_state = self.new_state()
        self._refreshed = RefreshingValue(self._refresh, max_rest_seconds=60)

    async def catch_up(self) -> None:
        """Refresh the resolver, unless that was done a moment ago."""
        await self._refreshed.get()

    def list_contents(self) -> object:
        """A value that changes whenever the lists of tools, prompts and resources do."""
        return [(s.lookup_name, s.description, s.model_invocable, s.user_invocable) for s in self.skills.values()]

    def new_state(self) -> dict[str, Any]:
        """The state of a new conversation. No skill is preloaded, since a client has seen no system prompt of ours."""
        return self._no_skills.session(expose="dispatch").state()

    def session(self, state: Mapping[str, Any] | None = None, **options: Any) -> Session:
        """A session for one request. It knows nothing of earlier ones, so any replica can serve any call."""
        # Results go out whole: the client manages its context, and no session would be left to give it the rest.
        options = {**self._options, "result_chars": None, **options}
        return self.resolver.session(state=state or self._blank_state, locate=lambda skill: None, **options)

    def tool_specs(self) -> list[ToolSpec]:
        """The tools of a new conversation. With `catalog_chars=0`, the search tool is always among them."""
        return self.resolver.session(expose="dispatch", **{**self._options, "catalog_chars": 0}).tool_specs()

    def _refresh(self) -> list[Skill]:
        try:
            self.resolver.refresh()
        except SkillhostError as error:
            logger.warning("The refresh failed, so the skills are served as they were: %s", error)
        if (listed := self.resolver.skills()) != self._listed:
            self._listed = listed
            self.skills = _by_address(listed)
            self.remote_labels = {skill.source for skill in self.resolver.skills(all=True) if skill.remote}
        return listed


def _by_address(skills: list[Skill]) -> dict[str, Skill]:
    """Give each skill an address. One with a qualified name gets a prefix, which no other skill has as its name."""
    plain = [skill for skill in skills if skill.lookup_name == skill.name]
    addressed = {skill.name: skill for skill in plain if is_skill_name(skill.name)}
    for skill in plain:
        if addressed.get(skill.name) is not skill:
            addressed[_valid_name(skill.name, addressed)] = skill
    for skill in skills:
        if skill.lookup_name != skill.name:
            prefix = _valid_name(skill.lookup_name.removesuffix(f":{skill.name}"), addressed)
            name = skill.name if is_skill_name(skill.name) else _valid_name(skill.name, ())
            if f"{prefix}/{name}" in addressed:
                prefix = _valid_name(skill.lookup_name, addressed, tell_apart=True)
            addressed[f"{prefix}/{name}"] = skill
    return dict(sorted(addressed.items()))


def _valid_name(text: str, taken: Container[str], *, tell_apart: bool = False) -> str:
    """Clients drop a skill whose name breaks the specification, so it gets the nearest valid name."""
    name = "-".join(re.findall(r"[a-z0-9]+", text.lower()))[:55].rstrip("-")
    if tell_apart or not name or name in taken:
        return f"{name or 'skill'}-{zlib.crc32(text.encode()):08x}"
    return name
