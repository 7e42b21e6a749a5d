"""The *model tools*: the tools that skillhost itself gives the model, as opposed to a skill's tools or the host's."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple

from skillhost._util.text import quoted
from skillhost.tools import ToolSpec

StyleName = Literal["default", "timbal", "agentium"]
Action = Literal["load", "read", "list", "search", "dispatch", "script", "command"]

EDITION = 2
"""The edition of these definitions. A conversation whose tool list must not change keeps the one that it began with."""

_TEXT = {"type": "string"}
_SKILL = _TEXT | {"description": "The skill's name."}
_FILE = _TEXT | {"description": "The path of one of the skill's files, relative to the skill."}


class ModelTool(NamedTuple):
    """One model tool: what it does, its name in a style, and the JSON Schemas of its parameters."""

    action: Action
    name: str
    description: str
    required: Mapping[str, Any]
    optional: Mapping[str, Any] = {}
    optional_since_edition_2: Mapping[str, Any] = {}

    def spec(self, edition: int = EDITION) -> ToolSpec:
        """The tool's definition in the given edition."""
        properties = {**self.required, **self.optional, **(self.optional_since_edition_2 if edition >= 2 else {})}
        schema = {"type": "object", "properties": properties, "required": list(self.required)}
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
            {"arguments": _TEXT | {"description": "What to use the skill on, if it takes arguments."}},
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
        {"stdin": _TEXT | {"description": "Text for the script's standard input."}},
    ),
    ModelTool(
        "command",
        "run_skill_command",
        "Run a shell command for a loaded skill, in a sandbox, in the workspace. $SKILL_DIR is the skill's folder, "
        "which is read-only, and python can import from it. Files that it writes in the workspace go to the user.",
        {"skill": _SKILL, "command": _TEXT},
    ),
    ModelTool(
        "search",
        "search_skills",
        "Find skills for a task, among them those that the catalog leaves out.",
        {"query": _TEXT | {"description": "The task, in plain words."}},
    ),
)
STYLE_NAMES = tuple(_STYLES)


class Style:
    """The model tools under the names that one runtime gives them, renamed where the host has reserved a name."""

    def __init__(self, name: str, reserved: Iterable[str]) -> None:
        self.name = name
        taken = set(reserved)
        self.by_action: dict[str, ModelTool] = {}
        for model_tool in (*_STYLES[name], *_SHARED):
            while model_tool.name in taken:
                model_tool = model_tool._replace(name=f"skills_{model_tool.name}")
            self.by_action[model_tool.action] = model_tool
        self.by_name = {model_tool.name: model_tool for model_tool in self.by_action.values()}
        self.own_actions = [model_tool.action for model_tool in _STYLES[name]]
        """The actions that this style always offers. Those in `_SHARED` are offered only when they are needed."""

    def tool(self, action: Action) -> str:
        """The name of the model tool with this action."""
        return self.by_action[action].name

    def load_call(self, skill: str) -> str:
        """The call that loads a skill, written out for the model."""
        return f"{self.tool('load')}(name={quoted(skill)})"

    def read_call(self, skill: str, path: str) -> str:
        """The call that reads one of a skill's files, written out for the model."""
        reader = self.by_action.get("read") or self.by_action["load"]
        path_parameter = next(name for name in (*reader.required, *reader.optional) if name != "name")
        return f"{reader.name}(name={quoted(skill)}, {path_parameter}={quoted(path)})"
