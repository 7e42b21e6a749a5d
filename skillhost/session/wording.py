"""What the model reads about one skill."""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING

from skillhost._util import limits
from skillhost._util.text import inert, quoted, shorten
from skillhost.activation.activated import ActivatedSkill
from skillhost.history.envelopes import Envelope, wrap
from skillhost.session.model_tools import Style
from skillhost.session.placeholders import fill
from skillhost.session.settings import SessionSettings

if TYPE_CHECKING:
    from skillhost.activation.binding import BoundTool

RESTORED = wrap(
    "notice",
    "",
    "Earlier material: the skill instructions below were loaded before, and still apply. This is not a new request.",
)
UPDATED = wrap("notice", "", "The skill instructions below replace any earlier version. This is not a new request.")


def content(
    name: str,
    activated: ActivatedSkill,
    tools: Mapping[str, "BoundTool"],
    settings: SessionSettings,
    *,
    dispatched: bool,
    arguments: str | None = None,
) -> Envelope:
    """A skill's text, followed by lines on its files and `tools`. `arguments` are those of the user's `/name`."""
    skill = activated.skill
    location = settings.locate(skill) if settings.locate else skill.path
    folder = None if location is None else str(location)
    lines = [f"This skill comes from {inert(skill.source)}."] if skill.remote else []
    if folder:
        lines.append(f"Skill folder: {inert(folder)} (the skill's relative paths start here)")
    if activated.files:
        listed = [f"- {inert(path)}" for path in activated.files[: limits.LISTED_FILES]]
        lines += [f"Files, to read when needed with {settings.style.read_call(name, 'PATH')}:", *listed]
        if more := len(activated.files) - len(listed):
            lines.append(f"{more} more files; the path of a folder, or '.', lists them.")
    if tools:
        lines += _dispatch_lines(name, tools, settings.style) if dispatched else [_native_tools_line(tools)]
    lines += _code_lines(name, activated, settings)
    body = fill(skill, activated.body, folder, arguments)
    return wrap("content", name, "\n".join(["", body, *lines, ""]))


def _dispatch_lines(name: str, tools: Mapping[str, "BoundTool"], style: Style) -> list[str]:
    lines = [f"Tools, to call through {style.tool('dispatch')}(skill={quoted(name)}, tool, arguments):"]
    for tool_name, bound in tools.items():
        schema = {"tool": tool_name, "description": bound.description, "parameters": bound.parameters}
        lines.append(json.dumps(schema, ensure_ascii=False))
    return lines


def _native_tools_line(tools: Mapping[str, "BoundTool"]) -> str:
    names = []
    for public_name, bound in tools.items():
        renamed = public_name != bound.tool.name
        names.append(f"{public_name} (called {inert(bound.tool.name)} above)" if renamed else public_name)
    return f"Tools now available: {', '.join(names)}"


def _code_lines(name: str, activated: ActivatedSkill, settings: SessionSettings) -> list[str]:
    lines = []
    if activated.scripts and activated.trusted and settings.run_script:
        lines.append(f"Run its scripts with {settings.style.tool('script')}(skill={quoted(name)}, script, args).")
    if activated.has_code and not activated.trusted:
        lines.append("Unavailable: this skill's tools and scripts are withheld, as the user has not trusted its code.")
    return lines + [f"Unavailable: {passage}" for passage in problems(activated)]


def problems(activated: ActivatedSkill) -> tuple[str, ...]:
    """The passages of a skill's text that quote why its tools failed to load."""
    return tuple(shorten(inert(problem.message), 300) for problem in activated.problems[:10])


def already_loaded(name: str) -> Envelope:
    return wrap("active", name, "This skill is already loaded; its instructions are above and apply.")


def unloaded(name: str, style: Style, *, reloadable: bool) -> Envelope:
    again = f"To use it again, call {style.load_call(name)}." if reloadable else "It is no longer available."
    return wrap("unloaded", name, f"This skill is unloaded: its instructions and tools no longer apply. {again}")
