"""What the model reads about one skill."""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING

from skillhost._util import limits
from skillhost._util.text import inert, quoted, shorten
from skillhost.activation.activated import ActivatedSkill
from skillhost.history.envelopes import Envelope, wrap
from skillhost.session.options import Options
from skillhost.session.placeholders import fill

if TYPE_CHECKING:
    from skillhost.activation.binding import BoundTool

RESTORED = wrap(
    "notice",
    "",
    "Earlier material: the skill instructions below were loaded before, and still apply. This is not a new request.",
)
UPDATED = wrap("notice", "", "The skill instructions below replace any earlier version. This is not a new request.")


def content(
    name: str, bundle: ActivatedSkill, tools: Mapping[str, "BoundTool"], options: Options, arguments: str | None = None
) -> Envelope:
    skill = bundle.skill
    place = options.locate(skill) if options.locate else skill.path
    folder = None if place is None else str(place)
    notes = [f"This skill comes from {inert(skill.source)}."] if skill.origin.remote else []
    if folder:
        notes.append(f"Skill folder: {inert(folder)} (the skill's relative paths start here)")
    if bundle.files:
        listed = [f"- {inert(path)}" for path in bundle.files[: limits.LISTED_FILES]]
        notes += [f"Files, to read when needed with {options.style.read_call(name, 'PATH')}:", *listed]
        if more := len(bundle.files) - len(listed):
            notes.append(f"{more} more files; the path of a folder, or '.', lists them.")
    notes += _code_notes(name, bundle, tools, options)
    body = fill(skill, bundle.body, folder, arguments)
    return wrap("content", name, "\n".join(["", body, *notes, ""]))


def _code_notes(name: str, bundle: ActivatedSkill, tools: Mapping[str, "BoundTool"], options: Options) -> list[str]:
    notes = []
    if tools and options.dispatch:
        notes.append(f"Tools, to call through {options.style.tool('dispatch')}(skill={quoted(name)}, tool, arguments):")
        for public, bound in tools.items():
            schema = {"tool": public, "description": bound.description, "parameters": bound.parameters}
            notes.append(json.dumps(schema, ensure_ascii=False))
    elif tools:
        names = (p if p == b.tool.name else f"{p} (called {inert(b.tool.name)} above)" for p, b in tools.items())
        notes.append(f"Tools now available: {', '.join(names)}")
    if bundle.scripts and bundle.trusted and options.scripts:
        notes.append(f"Run its scripts with {options.style.tool('script')}(skill={quoted(name)}, script, args).")
    if bundle.has_code and not bundle.trusted:
        notes.append("Unavailable: this skill's tools and scripts are withheld, as the user has not trusted its code.")
    return notes + [f"Unavailable: {passage}" for passage in problems(bundle)]


def problems(activated: ActivatedSkill) -> tuple[str, ...]:
    """The passages of a skill's text that quote why its tools failed to load."""
    return tuple(shorten(inert(problem.message), 300) for problem in activated.problems[:10])


def already_loaded(name: str) -> Envelope:
    return wrap("active", name, "This skill is already loaded; its instructions are above and apply.")


def invocation(name: str, arguments: str) -> Envelope:
    request = f"\nARGUMENTS: {arguments}\n" if arguments else ""
    return wrap("invocation", name, f"The user invoked this skill. Follow its instructions now.{request}")


def unloaded(name: str, options: Options, *, reloadable: bool) -> Envelope:
    again = f"To use it again, call {options.style.load_call(name)}." if reloadable else "It is no longer available."
    return wrap("unloaded", name, f"This skill is unloaded: its instructions and tools no longer apply. {again}")
