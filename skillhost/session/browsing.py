"""The model's tools for finding, loading and reading skills."""

import json
import math
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from skillhost._util import limits
from skillhost.errors import InvalidArgumentsError, SkillError
from skillhost.session import catalog, resources, wording
from skillhost.session.arguments import refuse_unknown, text_argument
from skillhost.session.events import EventEmitter
from skillhost.session.loaded_skills import LoadedSkills
from skillhost.session.settings import SessionSettings
from skillhost.skills.frontmatter import split_tools
from skillhost.skills.skill import Skill
from skillhost.tools import Result

if TYPE_CHECKING:
    from skillhost.library.reading import Target

_SKILLS_PER_PAGE = 50
_SEARCH_RESULTS = 5
_OLD_ARGUMENTS = (
    "\nAny arguments in those instructions belong to an earlier load. Do not reuse them for another request."
)
# Models that were trained on other runtimes use those runtimes' parameter names.
_SKILL_PARAMETERS = ("name", "skill", "skill_name")
_PATH_PARAMETERS = ("path", "resource", "reference", "file")
_ARGUMENTS_PARAMETERS = ("arguments", "args")


class SkillRequest(NamedTuple):
    """What a call of the load or read tool asks for."""

    skill: Skill
    arguments: str | None = None
    """The arguments of a load."""
    file: "Target | None" = None
    """The file to read. It is None for a load, and a call that asks to read a SKILL.md counts as a load."""
    page: int = 1


class Browser:
    """Answers the calls that load, read, list and search skills. Its methods read files, and so may block."""

    def __init__(self, loaded: LoadedSkills, settings: SessionSettings, events: EventEmitter) -> None:
        self._loaded = loaded
        self._settings = settings
        self._style = settings.style
        self._events = events

    def skill_named(self, name: str) -> Skill:
        """The skill of this name. Raises `UnknownSkillError` unless the model may load it."""
        return self._loaded.visible.get(name[: limits.PATH_CHARS], self._loaded.model_may_load)

    def skill_of(self, arguments: Mapping[str, Any]) -> Skill:
        return self.skill_named(skill_name_in(arguments))

    def parse_request(self, arguments: Mapping[str, Any], *, path_required: bool = False) -> SkillRequest:
        """Work out what the arguments of a load or read ask for. Raises `SkillhostError` for a mistake."""
        refuse_unknown(arguments, [_SKILL_PARAMETERS, _PATH_PARAMETERS, _ARGUMENTS_PARAMETERS])
        skill = self.skill_of(arguments)
        given = next((arguments[key] for key in _ARGUMENTS_PARAMETERS if arguments.get(key) not in (None, "")), None)
        written = text_argument(arguments, *_PATH_PARAMETERS, required=path_required)
        if not written:
            return SkillRequest(skill, _as_typed(skill, given))
        path, page = resources.split_page(written)
        try:
            target = resources.resolve(self._loaded, self._settings, skill, path)
        except SkillError as error:
            reason = type(error).__name__
            self._events.emit("read", skill=skill.lookup_name, resource=written, is_error=True, reason=reason)
            raise
        if not target.path:
            return SkillRequest(target.skill, _as_typed(target.skill, given))
        if _as_typed(skill, given):
            raise InvalidArgumentsError("Invalid arguments. Reading a file takes no arguments; only a load does.")
        return SkillRequest(target.skill, file=target, page=page)

    def load(self, skill: Skill, arguments: str | None, sent_in_reply: set[str]) -> Result:
        """Load a skill, and return its text and that of the skills it requires, unless the model has them already.

        `sent_in_reply` has the envelope ids of the texts that earlier calls in the same reply have returned. The ids of
        the texts that this call returns are added to it.
        """
        loaded = self._loaded.load(skill, arguments)
        texts = []
        problems: list[str] = []
        rendered = {}
        for each in [loaded, *self._loaded.required_by(loaded)]:
            content = each.presentation.content
            id_in_context = self._loaded.envelope_in_context(each.name)
            if id_in_context not in each.envelope_ids and content.id not in sent_in_reply:
                sent_in_reply.add(content.id)
                texts.append(content.text)
                problems += wording.problems(each.activated)
            if each.rendering.text is not None:
                rendered[each.name] = each.rendering.text
        if texts:
            return Result(text="\n".join(texts), pinned=True, problems=tuple(problems), rendered=rendered)
        id_in_context = self._loaded.envelope_in_context(loaded.name)
        has_users_arguments = id_in_context not in (None, loaded.presentation.content.id)
        has_old_arguments = arguments is None and (has_users_arguments or loaded.rendering.arguments)
        warning = _OLD_ARGUMENTS if has_old_arguments else ""
        return Result(text=wording.already_loaded(loaded.name).text + warning, rendered=rendered)

    def read(self, file: "Target", page: int) -> Result:
        name = self._loaded.name_of(file.skill)
        try:
            with self._loaded.visible.validated(file.skill):
                result = resources.read(file, page, name, self._style)
        except Exception as error:
            self._events.emit("read", skill=name, resource=file.path, is_error=True, reason=type(error).__name__)
            raise
        self._events.emit("read", skill=name, resource=file.path, size=len(result.text))
        self._loaded.mark_used(name)
        return result

    def list_page(self, arguments: Mapping[str, Any]) -> Result:
        refuse_unknown(arguments, [["page"]])
        visible = self._loaded.visible
        skills = visible.derived("by name", lambda: sorted(visible.offered, key=lambda skill: skill.lookup_name))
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
        refuse_unknown(arguments, [["query"]])
        query = text_argument(arguments, "query")
        started = time.perf_counter()
        found = self._loaded.visible.search(query, _SEARCH_RESULTS, lambda skill: skill.model_invocable)
        heading = f"Best first. Load one with {self._style.tool('load')}:"
        text = "\n".join([heading, *map(catalog.line, found)]) if found else "No skill matches. Try other words."
        self._events.emit(
            "search",
            names=tuple(skill.lookup_name for skill in found),
            size=len(text),
            seconds=time.perf_counter() - started,
            arguments={"query": query},
        )
        return Result(text=text)


def skill_name_in(arguments: Mapping[str, Any]) -> str:
    """The skill's name in a model tool's arguments. Raises `InvalidArgumentsError` if there is none."""
    if arguments.get("skill"):  # in a dispatch call, a `name` beside it is an argument of the tool
        return text_argument(arguments, "skill")
    return text_argument(arguments, *_SKILL_PARAMETERS)


def path_in(arguments: Mapping[str, Any]) -> str:
    """The file's path in the arguments of a load or read, or "" if there is none."""
    return text_argument(arguments, *_PATH_PARAMETERS, required=False)


def _as_typed(skill: Skill, given: Any) -> str | None:
    """A load's arguments as one line, as a user would type them. Models also send a list, an object, or JSON text."""
    if isinstance(given, str) and len(given) > limits.PAGE_CHARS:
        raise InvalidArgumentsError(f"Invalid arguments. arguments may have up to {limits.PAGE_CHARS:,} characters.")
    declared = split_tools(skill.frontmatter.get("arguments"))
    if isinstance(given, str) and given.startswith(("[", "{")):
        try:
            decoded = json.loads(given)
        except (ValueError, RecursionError):
            return given
        is_word_list = isinstance(decoded, list) and all(isinstance(item, str) for item in decoded)
        given = decoded if is_word_list or _names_only(decoded, declared) else given
    if _names_only(given, declared):
        given = [given.get(name, "") for name in declared]
    if isinstance(given, list | tuple):
        return " ".join(map(_as_word, given)) or None
    if given is None or given == {}:
        return None
    return given if isinstance(given, str) else json.dumps(given, ensure_ascii=False, default=str)


def _names_only(given: Any, declared: tuple[str, ...]) -> bool:
    """Whether `given` is a mapping whose keys are all among the skill's declared arguments."""
    return isinstance(given, Mapping) and bool(given) and given.keys() <= set(declared)


def _as_word(value: Any) -> str:
    """One argument, in quotes if it would otherwise be split into several."""
    word = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    if word and not any(map(str.isspace, word)):
        return word
    return f"'{word}'" if '"' in word else f'"{word}"'
