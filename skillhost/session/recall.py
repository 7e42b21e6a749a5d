"""Bringing a session up to date with calls that another session has answered."""

import contextlib
from collections.abc import Collection, Iterable, Mapping

from skillhost.errors import SkillhostError
from skillhost.session.arguments import parse_arguments
from skillhost.session.browsing import Browser
from skillhost.session.loaded_skills import LoadedSkills
from skillhost.session.subagents import Subagents
from skillhost.session.tool_list import ToolList
from skillhost.tools import ToolCall


class Recall:
    """Repeats what earlier calls did to the loaded skills, without running any tool again."""

    def __init__(self, loaded: LoadedSkills, tool_list: ToolList, browser: Browser, subagents: Subagents) -> None:
        self._loaded = loaded
        self._tool_list = tool_list
        self._browser = browser
        self._subagents = subagents

    def apply(self, calls: Iterable[ToolCall], in_context: Collection[str] | None, rendered: Mapping[str, str]) -> None:
        """Load the skills that the calls loaded, and mark the skills that they used.

        `in_context`, if given, names the only skills that may be loaded. `rendered` is as for `Session.recall`.
        """
        for call in calls:
            with contextlib.suppress(SkillhostError):  # a mistaken call changed nothing the first time either
                if owner := self._loaded.tool_owners.get(call.name):
                    self._loaded.mark_used(owner.skill)
                elif self._tool_list.loads_or_reads(call.name):
                    self._load_or_read(call, in_context, rendered)
                elif self._tool_list.action_of(call.name) in ("dispatch", "script", "command"):
                    skill = self._browser.skill_of(parse_arguments(call.arguments))
                    self._loaded.mark_used(self._loaded.name_of(skill))

    def _load_or_read(self, call: ToolCall, in_context: Collection[str] | None, rendered: Mapping[str, str]) -> None:
        request = self._browser.parse_request(parse_arguments(call.arguments))
        if self._subagents.would_run(request.skill):
            return
        name = self._loaded.name_of(request.skill)
        if not request.file and (in_context is None or name in in_context):
            self._loaded.load(request.skill, request.arguments, recalled=rendered)
        else:
            self._loaded.mark_used(name)
