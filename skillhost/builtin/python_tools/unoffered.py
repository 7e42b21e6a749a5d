"""Finding the tools that a skill's files define but that were not collected, so that none vanishes in silence."""

from collections.abc import Iterator, Mapping
from types import ModuleType

import attrs

from skillhost._util.text import quoted
from skillhost.builtin.python_tools.foreign import is_tool
from skillhost.diagnostics.diagnostic import Diagnostic, report
from skillhost.skills.skill import Skill
from skillhost.skills.tool_files import TOOL_FILE, ToolFiles, Verdict
from skillhost.tools import Tool


def module_values(module: ModuleType) -> Iterator[object]:
    """Where tools are collected from: a module's globals, and the items of those that are lists or tuples."""
    for value in list(vars(module).values()):
        yield from value if type(value) in (list, tuple) else [value]


def stranded_files(syntax: ToolFiles) -> list[str]:
    """The files in subfolders of `tools/` that define tools, and that no tool file imports."""
    nested = [path for path in syntax.files.paths if path.startswith("tools/") and not TOOL_FILE.fullmatch(path)]
    with_tools = [path for path in nested if syntax.decorated_functions(path)]
    imported = syntax.files.imported_by(syntax.with_verdict(Verdict.YES)) if with_tools else set()
    return [path for path in with_tools if path not in imported]


def unoffered_tools(
    skill: Skill, syntax: ToolFiles, modules: Mapping[str, ModuleType], offered: list[Tool]
) -> Iterator[Diagnostic]:
    """`modules` has each tool file that was imported, by its path."""

    def problem(path: str, message: str, line: int | None = None) -> Diagnostic:
        return report("tool-not-offered", message, path=str(skill.path / path) if skill.path else path, line=line)

    for path in syntax.with_verdict(Verdict.UNSAFE_TO_IMPORT):
        found = problem(path, f"{path} uses tools, but is not imported, since that would run it as a script.")
        yield attrs.evolve(found, remedy='Put its work under if __name__ == "__main__", or move it to scripts/.')
    for path in stranded_files(syntax):
        yield problem(path, f"{path} defines tools, but no file directly in tools/ imports them.")

    names = {tool.name for tool in offered}
    names |= {getattr(tool.handler, "__name__", "") for tool in offered}
    helpers = syntax.files.imported_by(path for path in syntax.files.paths if TOOL_FILE.fullmatch(path))
    for path, module in modules.items():
        lost: dict[str, int | None] = {name: None for name in _names_in_other_containers(module) if name not in names}
        for function in syntax.decorated_functions(path):
            if function.name not in names and not is_tool(vars(module).get(function.name)):
                lost[function.name] = function.lineno
        for name, line in lost.items():
            yield problem(path, f"The tool {quoted(name)} of {path} is in no global, list or tuple.", line)
        gave_tools = any(map(is_tool, module_values(module))) or names.intersection(syntax.declared_names(path))
        if not (lost or gave_tools or path in helpers):
            yield problem(path, f"{path} seems to define a tool, but its globals hold none that skillhost can use.")


def _names_in_other_containers(module: ModuleType) -> Iterator[str]:
    for name, value in list(vars(module).items()):
        if type(value) in (dict, set, frozenset) and not name.startswith("__"):
            items = value.values() if type(value) is dict else value
            yield from (item.name for item in items if is_tool(item))
