"""The model's tools for finding, loading and reading skills."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from skillhost.errors import InvalidArgumentsError
from skillhost.session import catalog, resources, wording
from skillhost.session.arguments import text_argument
from skillhost.session.events import EventEmitter
from skillhost.session.loaded_skills import LoadedSkills
from skillhost.session.model_tools import Style
from skillhost.skills.skill import Skill
from skillhost.tools import Result

_SKILLS_PER_PAGE = 50
_SEARCH_RESULTS = 5
_OLD_ARGUMENTS = "\nAny arguments filled in there were for the request that gave them. Do not reuse them for another."


class Requested(NamedTuple):
    """What a call of the load or read tool asks for."""

    skill: Skill
    path: str
    """One of the skill's files. Empty for the skill's text, also when the call names SKILL.md."""


class Browser:
    """Answers the model tools that run none of a skill's tools. Its methods read files, and so may block."""

    def __init__(self, loaded: LoadedSkills, style: Style, events: EventEmitter) -> None:
        self._loaded = loaded
        self._style = style
        self._events = events

    def skill_named(self, name: str) -> Skill:
        """Raises `UnknownSkillError` unless the model may load it."""
        return self._loaded.visible.get(name, self._loaded.model_may_load)

    def requested(self, arguments: Mapping[str, Any], *, path_required: bool = False) -> Requested:
        skill = self.skill_named(text_argument(arguments, "name", "skill", "skill_name"))
        path = text_argument(arguments, "path", "resource", "reference", "file", required=path_required)
        return Requested(skill, "" if path.lower() in ("skill.md", "./skill.md") else path)

    def load(self, skill: Skill, sent_in_reply: set[str]) -> Result:
        """`sent_in_reply` has the ids of the texts that other calls of the same reply have brought, and gains ours."""
        loaded = self._loaded.load(skill)
        content = loaded.presentation.content
        id_in_context = self._loaded.envelope_in_context(loaded.name)
        if id_in_context in loaded.envelope_ids or content.id in sent_in_reply:
            has_arguments = id_in_context not in (None, content.id)
            return Result(text=wording.already_loaded(loaded.name).text + (_OLD_ARGUMENTS if has_arguments else ""))
        sent_in_reply.add(content.id)
        return Result(text=content.text, pinned=True, problems=wording.problems(loaded.activated))

    def read(self, skill: Skill, path: str) -> Result:
        name = skill.lookup_name
        failed = True
        try:
            with self._loaded.visible.validated(skill):
                result = resources.read(skill, name, path, self._style)
            failed = False
        finally:
            self._events.emit("read", skill=name, resource=path, is_error=failed)
        self._loaded.mark_used(name)
        return result

    def list_page(self, arguments: Mapping[str, Any]) -> Result:
        visible = self._loaded.visible
        skills = visible.derived("by name", lambda: sorted(visible.offered, key=lambda skill: skill.name))
        pages = max(1, math.ceil(len(skills) / _SKILLS_PER_PAGE))
        given = str(arguments.get("page") or 1).removesuffix(".0")
        page = int(given) if given.isdecimal() and len(given) < 9 else 0
        if not 1 <= page <= pages:
            raise InvalidArgumentsError(f"page must be a number from 1 to {pages}.")
        lines = [catalog.line(skill) for skill in skills[(page - 1) * _SKILLS_PER_PAGE : page * _SKILLS_PER_PAGE]]
        if page < pages:
            lines.append(f"[Page {page} of {pages}. Continue with {self._style.tool('list')}(page={page + 1}).]")
        return Result(text="\n".join(lines) or "There are no skills.")

    def search(self, arguments: Mapping[str, Any]) -> Result:
        query = text_argument(arguments, "query")
        found = self._loaded.visible.search(query, _SEARCH_RESULTS, lambda skill: skill.model_invocable)
        if not found:
            return Result(text="No skill matches. Try other words.")
        heading = f"Best first; load one with {self._style.tool('load')}:"
        return Result(text="\n".join([heading, *map(catalog.line, found)]))
