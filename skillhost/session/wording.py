"""What the model reads about one skill."""

import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from skillhost._util import limits
from skillhost._util.text import inert, quoted, shorten
from skillhost.history.envelopes import Envelope, wrap
from skillhost.library.visible import RequiredSkills
from skillhost.session.model_tools import Style
from skillhost.session.rendering import render_rest, shown_folder
from skillhost.session.settings import SessionSettings
from skillhost.skills import vendors
from skillhost.skills.skill import Skill

if TYPE_CHECKING:
    from skillhost.activation.activated import ActivatedSkill
    from skillhost.activation.binding import BoundTool
    from skillhost.skills.requirements import Requirements

_COMMANDS_NOT_RUN = "The inline commands above, marked with !, were not run, so their output is not here."


def content(
    name: str,
    activated: "ActivatedSkill",
    tools: Mapping[str, "BoundTool"],
    settings: SessionSettings,
    *,
    dispatched: bool,
    arguments: str | None = None,
    rendered: str | None = None,
    remarks: Sequence[str] = (),
) -> Envelope:
    """A skill's text, followed by lines about its files and `tools`, and then by `remarks`.

    `rendered` is the body after the renderers that run only once, or None if they left it as it is.
    """
    skill = activated.skill
    folder = shown_folder(skill, settings)
    lines = [f"This skill comes from {inert(skill.source)}."] if skill.remote else []
    if folder:
        lines.append(f"Skill folder: {inert(folder)} (the skill's relative paths start here)")
    if activated.files:
        listed = [f"- {inert(path)}" for path in activated.files[: limits.LISTED_FILES]]
        lines += [f"Files, to read when needed with {settings.style.read_call(name, 'PATH')}:", *listed]
        if more := len(activated.files) - len(listed):
            lines.append(f"{more} more files are not listed. To list them, read the path of a folder, or '.'.")
    if tools:
        lines += _dispatch_lines(name, tools, settings.style) if dispatched else [_native_tools_line(tools)]
    lines += _code_lines(name, activated, settings)
    text = activated.body if rendered is None else rendered
    if vendors.has_inline_command(text):
        lines.append(_COMMANDS_NOT_RUN)
    return wrap(
        "content", name, "\n".join(["", render_rest(activated, text, arguments, settings), *lines, *remarks, ""])
    )


def requirement_remarks(
    skill: Skill, requires: "Requirements", required: RequiredSkills, settings: SessionSettings
) -> list[str]:
    """Lines that tell the model which of a skill's required skills, tools, programs and variables are available."""
    remarks = []
    if required.found:
        names = ", ".join(quoted(other.lookup_name) for other in required.found)
        remarks.append(f"It requires these skills, which are loaded with it: {names}.")
    if required.missing:
        remarks.append(
            f"It requires these skills, which are not available: {', '.join(map(quoted, required.missing))}."
        )
    host_tools = settings.host_tools.names
    absent = [name for name in requires.host_tools if name not in host_tools and name not in settings.reserved]
    if absent and host_tools:  # without host_tools, we know nothing of the host's tools
        remarks.append(f"It names these tools, which are not available: {', '.join(map(quoted, absent))}.")
    # Only a runner can say what is missing, since the agent's own shell may be on another machine.
    find_unmet = settings.runner.unmet if settings.runner else None
    if find_unmet and (unmet := [item.message for item in find_unmet(skill)]):
        remarks.append(f"Something that it requires is missing where its scripts run. {' '.join(unmet)}")
    return remarks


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


def _code_lines(name: str, activated: "ActivatedSkill", settings: SessionSettings) -> list[str]:
    lines = []
    if activated.scripts and settings.runner and (activated.trusted or settings.confines):
        lines.append(f"Run its scripts with {settings.style.tool('script')}(skill={quoted(name)}, script, args).")
    if settings.confines:
        lines.append(
            f"Run commands and your own code with {settings.style.tool('command')}(skill={quoted(name)}, command)."
        )
        if activated.has_tool_code and not activated.trusted:
            lines.append("Unavailable: this skill's own tools are withheld, as the user has not trusted its code.")
    elif activated.has_code and not activated.trusted:
        lines.append("Unavailable: this skill's tools and scripts are withheld, as the user has not trusted its code.")
    return lines + [f"Unavailable: {passage}" for passage in problems(activated)]


def problems(activated: "ActivatedSkill") -> tuple[str, ...]:
    """The passages of a skill's text that say why some of its tools failed to load."""
    return tuple(shorten(inert(problem.message), 300) for problem in activated.problems[:10])


def already_loaded(name: str) -> Envelope:
    """What the model gets in place of a skill's text that it has already."""
    return wrap("active", name, "This skill is already loaded; its instructions are above and apply.")


def unloaded(name: str, style: Style, *, reloadable: bool) -> Envelope:
    """What the model is told when a skill is unloaded."""
    again = f"To use it again, call {style.load_call(name)}." if reloadable else "It is no longer available."
    return wrap("unloaded", name, f"This skill is unloaded: its instructions and tools no longer apply. {again}")
