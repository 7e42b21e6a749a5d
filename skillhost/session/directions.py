"""Telling a model that calls a tool which is not on offer how to reach it."""

from skillhost._util.text import quoted
from skillhost.library.visible import VisibleSkills
from skillhost.session.loaded_skills import LoadedSkills

_SKILLS_SEARCHED = 2_000


def way_to(roster: LoadedSkills, tool: str) -> str | None:
    """None if no skill of this session's view is known to have the tool."""
    style, selection = roster.options.style, roster.selection
    for loaded in list(roster.loaded.values()):
        for public, bound in loaded.tools.items():
            if bound.tool.name != tool:
                continue
            skill = quoted(loaded.name)
            if loaded.dispatched:
                return f"Call it as {style.tool('dispatch')}(skill={skill}, tool={quoted(tool)}, arguments)."
            return f"The tool {quoted(tool)} of the skill {skill} is called {quoted(public)} here."
    owner = selection.derived("tool owners", lambda: _owners(selection)).get(tool)
    if owner in roster.loaded:
        return f"The tool {quoted(tool)} of the skill {quoted(owner)} is unavailable; the skill's text says why."
    return owner and f"{quoted(tool)} belongs to the skill {quoted(owner)}. Call {style.load_call(owner)} first."


def _owners(selection: VisibleSkills) -> dict[str, str]:
    """For each tool name, the skill of the highest precedence that has it."""
    skills = reversed(selection.offered[:_SKILLS_SEARCHED])
    return {name: s.name for s in skills for name in selection.declared_tools(s)}
