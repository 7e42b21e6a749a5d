"""The resolver as the server sees it: kept current, and with a new session for each request."""

import logging
import re
import zlib
from collections.abc import Mapping
from typing import Any

from mcp.extensions.skills.types import is_skill_name

from skillhost import Resolver, Session, Skill, SkillhostError, ToolSpec
from skillhost_mcp.server.recent import Recent

logger = logging.getLogger("skillhost.mcp")


class Library:
    """The skills that the server offers: a resolver that is kept current, and the options of its sessions."""

    def __init__(self, resolver: Resolver, options: Mapping[str, Any]) -> None:
        self.resolver = resolver
        self._options = options
        self.runs_scripts = bool(options.get("scripts"))
        self.skills: dict[str, Skill] = {}
        """By the name in their URIs, sorted. It is replaced when any of them changes."""
        self.remote_labels: set[str] = set()
        self._listed: list[Skill] = []
        # A client has seen no system prompt of ours, so no skill may count as loaded from the start.
        self._blank_state = resolver.view(include=[]).session(expose="dispatch").state()
        self._refreshed = Recent(self._refresh, longest=60)

    async def catch_up(self) -> None:
        await self._refreshed.get()

    def outline(self) -> object:
        """What the lists of tools, prompts and resources are made from."""
        return [(s.name, s.description, s.model_invocable, s.user_invocable) for s in self.skills.values()]

    def session(self, **options: Any) -> Session:
        """It knows nothing of earlier requests, so any replica can serve any call."""
        return self.resolver.session(state=self._blank_state, locate=lambda skill: None, **{**self._options, **options})

    def tool_specs(self) -> list[ToolSpec]:
        """Those of a conversation that begins now. With no room for a catalog, search is always among them."""
        return self.resolver.session(expose="dispatch", **{**self._options, "catalog_chars": 0}).tool_specs()

    def _refresh(self) -> list[Skill]:
        try:
            self.resolver.refresh()
        except SkillhostError as error:
            logger.warning("The skills stay as they were last seen: %s", error)
        if (listed := self.resolver.skills()) != self._listed:
            self._listed = listed
            self.skills = _by_uri_name(listed)
            self.remote_labels = {skill.source for skill in self.resolver.skills(all=True) if skill.remote}
        return listed


def _by_uri_name(skills: list[Skill]) -> dict[str, Skill]:
    """Clients drop a skill whose name breaks the specification, so such a one gets the nearest valid name."""
    named = {skill.name: skill for skill in skills if is_skill_name(skill.name)}
    for skill in skills:
        if named.get(skill.name) is not skill:
            name = "-".join(re.findall(r"[a-z0-9]+", skill.name.lower()))[:55].rstrip("-")
            if not name or name in named:
                name = f"{name or 'skill'}-{zlib.crc32(skill.name.encode()):08x}"
            named[name] = skill
    return dict(sorted(named.items()))
