"""The model's tools for finding, loading and reading skills."""

from collections.abc import Mapping
from typing import Any

from skillhost.errors import InvalidArgumentsError
from skillhost.session import catalog, resources, wording
from skillhost.session.loaded_skills import LoadedSkills
from skillhost.skills.skill import Skill
from skillhost.tools import Result

_SKILLS_PER_PAGE = 50
_OLD_ARGUMENTS = "\nAny arguments filled in there were for the request that gave them. Do not reuse them for another."


def text_argument(arguments: Mapping[str, Any], *spellings: str, required: bool = True) -> str:
    """Models that learnt another runtime use its parameter names, so each parameter has several."""
    value = next((arguments[key] for key in spellings if arguments.get(key)), "")
    if not isinstance(value, str) or (required and not value.strip()):
        raise InvalidArgumentsError(f"Invalid arguments. {spellings[0]} is required, and must be text.")
    return value.strip()


def skill_named(roster: LoadedSkills, name: str) -> Skill:
    """A skill that only the user may invoke does not exist for the model, until the user has done so."""
    known = roster.loaded.keys() | roster.evicted.keys()
    return roster.selection.get(name, lambda skill: skill.model_invocable or skill.lookup_name in known)


def requested(roster: LoadedSkills, arguments: Mapping[str, Any], *, file_required: bool = False) -> tuple[Skill, str]:
    """The skill that a call names, and the file that it asks for. Asking for SKILL.md is a load, so that is no file."""
    skill = skill_named(roster, text_argument(arguments, "name", "skill", "skill_name"))
    path = text_argument(arguments, "path", "resource", "reference", "file", required=file_required)
    return skill, "" if path.lower() in ("skill.md", "./skill.md") else path


def load_or_read(
    roster: LoadedSkills, arguments: Mapping[str, Any], delivered: set[str], *, file_required: bool
) -> Result:
    """`delivered` holds the texts that other calls of the same reply have brought."""
    skill, path = requested(roster, arguments, file_required=file_required)
    name = skill.lookup_name
    if path:
        failed = True
        try:
            result = resources.read(skill, name, path, roster.options.style)
            failed = False
        finally:
            roster.emit("read", skill=name, resource=path, is_error=failed)
        roster.touch(name)
        return result
    loaded = roster.load(skill)
    if roster.in_context.get(name) in loaded.accepted or loaded.content.id in delivered:
        filled_in = roster.in_context.get(name, loaded.content.id) != loaded.content.id
        return Result(text=wording.already_loaded(name).text + (_OLD_ARGUMENTS if filled_in else ""))
    delivered.add(loaded.content.id)
    return Result(text=loaded.content.text, pinned=True, problems=wording.problems(loaded.bundle))


def list_page(roster: LoadedSkills, arguments: Mapping[str, Any]) -> Result:
    selection = roster.selection
    skills = selection.derived("by name", lambda: sorted(selection.offered, key=lambda skill: skill.name))
    pages, page = max(1, -(-len(skills) // _SKILLS_PER_PAGE)), str(arguments.get("page") or 1).removesuffix(".0")
    if not (page.isdecimal() and len(page) < 9 and 1 <= (number := int(page)) <= pages):
        raise InvalidArgumentsError(f"page must be a number from 1 to {pages}.")
    lines = [catalog.line(skill) for skill in skills[(number - 1) * _SKILLS_PER_PAGE : number * _SKILLS_PER_PAGE]]
    if number < pages:
        lines.append(
            f"[Page {number} of {pages}. Continue with {roster.options.style.tool('list')}(page={number + 1}).]"
        )
    return Result(text="\n".join(lines) or "There are no skills.")


def search(roster: LoadedSkills, arguments: Mapping[str, Any]) -> Result:
    found = roster.selection.search(text_argument(arguments, "query"), 5, lambda skill: skill.model_invocable)
    if not found:
        return Result(text="No skill matches. Try other words.")
    return Result(
        text="\n".join([f"Best first; load one with {roster.options.style.tool('load')}:", *map(catalog.line, found)])
    )
