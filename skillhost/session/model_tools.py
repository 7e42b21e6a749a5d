"""The tools that the model gets, as data over one implementation."""

from collections.abc import Iterable
from typing import Any, Literal

import attrs

from skillhost._util.text import quoted
from skillhost.tools import ToolSpec

StyleName = Literal["default", "timbal", "agentium"]
Action = Literal["load", "read", "list", "search", "dispatch", "script"]

_TEXT = {"type": "string"}
_SKILL = _TEXT | {"description": "The skill's name."}
_FILE = _TEXT | {"description": "The path of one of the skill's files, relative to the skill."}


@attrs.frozen
class ModelTool:
    action: Action
    name: str
    description: str
    required: dict[str, Any] = attrs.field(factory=dict)
    optional: dict[str, Any] = attrs.field(factory=dict)

    def spec(self) -> ToolSpec:
        schema = {"type": "object", "properties": self.required | self.optional, "required": list(self.required)}
        return ToolSpec(name=self.name, description=self.description, parameters=schema)


_LOAD = "Load a skill's instructions and tools before doing a task that it covers."
_STYLES = {
    "default": (
        ModelTool(
            "load",
            "load_skill",
            f"{_LOAD} With resource, read one of its files.",
            {"name": _SKILL},
            {"resource": _FILE},
        ),
    ),
    "timbal": (
        ModelTool(
            "load",
            "read_skill",
            f"{_LOAD} With reference, read one of its files.",
            {"name": _SKILL},
            {"reference": _FILE},
        ),
    ),
    "agentium": (
        ModelTool("list", "list_skills", "List each skill's name and description.", {}, {"page": {"type": "integer"}}),
        ModelTool("load", "get_skill_instructions", _LOAD, {"name": _SKILL}),
        ModelTool("read", "get_skill_reference", "Read one of a skill's files.", {"name": _SKILL, "path": _FILE}),
    ),
}
_SHARED = (
    ModelTool(
        "dispatch",
        "call_skill_tool",
        "Call a tool of a loaded skill. The skill's instructions list its tools and their parameters.",
        {"skill": _SKILL, "tool": _TEXT},
        {"arguments": {"type": "object", "additionalProperties": True}},
    ),
    ModelTool(
        "script",
        "run_skill_script",
        "Run a script of a loaded skill in the workspace. There is no shell: give each argument as its own item.",
        {"skill": _SKILL, "script": _FILE},
        {"args": {"type": "array", "items": _TEXT}},
    ),
    ModelTool(
        "search",
        "search_skills",
        "Find skills for a task, among them those that the catalog leaves out.",
        {"query": _TEXT | {"description": "The task, in plain words."}},
    ),
)
NAMES = tuple(_STYLES)


class Style:
    """A style's tools, renamed where the host has reserved a name."""

    def __init__(self, name: str, reserved: Iterable[str]) -> None:
        taken = set(reserved)
        self.by_action: dict[str, ModelTool] = {}
        for builtin in (*_STYLES[name], *_SHARED):
            while builtin.name in taken:
                builtin = attrs.evolve(builtin, name=f"skills_{builtin.name}")
            self.by_action[builtin.action] = builtin
        self.by_name = {builtin.name: builtin for builtin in self.by_action.values()}
        self.always = [builtin.action for builtin in _STYLES[name]]

    def tool(self, action: Action) -> str:
        return self.by_action[action].name

    def load_call(self, skill: str) -> str:
        return f"{self.tool('load')}(name={quoted(skill)})"

    def read_call(self, skill: str, path: str) -> str:
        reader = self.by_action.get("read") or self.by_action["load"]
        return f"{reader.name}(name={quoted(skill)}, {[*reader.required, *reader.optional][1]}={quoted(path)})"
