"""Finding the tools that a skill's files define but that were not collected, so that none vanishes in silence."""

import ast
import posixpath
import sys
from collections.abc import Iterator, Mapping
from types import ModuleType

import attrs

from skillhost._util.text import quoted
from skillhost.builtin.python_tools.foreign import is_tool
from skillhost.diagnostics.diagnostic import Diagnostic, report
from skillhost.skills.python_syntax import FRAMEWORK, Function, PythonFile
from skillhost.skills.skill import Skill
from skillhost.skills.tool_files import TOOL_FILE, ToolFiles, Verdict, acts_when_run
from skillhost.tools import Tool

_ANNOTATE = (
    "Import Tool from skillhost and annotate the global that holds the tool, as in: search: Tool = make_search()"
)


def module_values(module: ModuleType) -> Iterator[object]:
    """The values that tools are collected from: a module's globals, and the items of those that are lists or tuples."""
    for value in list(vars(module).values()):
        yield from value if type(value) in (list, tuple) else [value]


def stranded_files(syntax: ToolFiles) -> list[str]:
    """The files in subfolders of `tools/` that define tools, and that no tool file imports."""
    nested = [path for path in syntax.files.paths if path.startswith("tools/") and not TOOL_FILE.fullmatch(path)]
    with_tools = [path for path in nested if syntax.decorated_functions(path)]
    imported = syntax.files.imported_by(syntax.with_verdict(Verdict.YES)) if with_tools else set()
    return [path for path in with_tools if path not in imported]


def doubtful_files(skill: Skill, syntax: ToolFiles) -> list[str]:
    """The files in `tools/` that may get a tool from an installed package, and that nothing would import or run.

    Their syntax cannot show whether that package makes tools. Importing them to find out could run a script unasked.
    """
    candidates = [path for path in syntax.with_verdict(Verdict.NO) if _may_hold_a_packages_tool(syntax.files.get(path))]
    imported = syntax.files.imported_by(syntax.files.paths) if candidates else set()
    return [path for path in candidates if path not in imported and posixpath.basename(path) not in skill.body]


def _may_hold_a_packages_tool(file: PythonFile) -> bool:
    """Whether the file binds a global to something that another package made, or imports a name only to pass it on."""
    from_packages = {
        name
        for name, targets in file.imports.items()
        for target in targets
        if not (target.is_own or target.parts[0] in sys.stdlib_module_names or FRAMEWORK.fullmatch(target.parts[0]))
    }
    makers: list[ast.expr] = []
    for statement in file.statements:
        if isinstance(statement, Function):
            makers += statement.decorator_list
        elif isinstance(statement, ast.Assign | ast.AnnAssign):
            makers += [node.func for node in ast.walk(statement) if isinstance(node, ast.Call)]
    unused = from_packages - {node.id for node in file.nodes if isinstance(node, ast.Name)}
    suspects = unused | {ast.unparse(maker) for maker in makers if _first_name(maker) in from_packages}
    if acts_when_run(file.source):  # scripts use packages all the time, so here it takes a name that speaks of tools
        return any("tool" in suspect.partition("(")[0].lower() for suspect in suspects)
    return bool(suspects)


def _first_name(expression: ast.expr) -> str | None:
    while isinstance(expression, ast.Call | ast.Attribute):
        expression = expression.func if isinstance(expression, ast.Call) else expression.value
    return expression.id if isinstance(expression, ast.Name) else None


def unoffered_tools(
    skill: Skill, syntax: ToolFiles, modules: Mapping[str, ModuleType], offered: list[Tool]
) -> Iterator[Diagnostic]:
    """A diagnostic for each tool that is not among those `offered`. `modules` has each imported file by its path."""

    def problem(path: str, message: str, line: int | None = None) -> Diagnostic:
        return report("tool-not-offered", message, path=str(skill.path / path) if skill.path else path, line=line)

    for path in syntax.with_verdict(Verdict.UNSAFE_TO_IMPORT):
        found = problem(path, f"{path} uses tools, but is not imported, since that would run it as a script.")
        yield attrs.evolve(found, remedy='Put its work under if __name__ == "__main__", or move it to scripts/.')
    for path in stranded_files(syntax):
        yield problem(path, f"{path} defines tools, but no file directly in tools/ imports them.")
    for path in doubtful_files(skill, syntax):
        found = problem(path, f"{path} may get a tool from another package, but shows none, so it is not imported.")
        yield attrs.evolve(found, remedy=_ANNOTATE)

    names = {tool.name for tool in offered}
    names |= {getattr(tool.handler, "__name__", "") for tool in offered}
    helpers = syntax.files.imported_by(path for path in syntax.files.paths if TOOL_FILE.fullmatch(path))
    for path, module in modules.items():
        if syntax.verdict(path) is Verdict.NO:  # a helper, which one of the tool files has imported
            if any(is_tool(value) and getattr(value, "name", "") not in names for value in module_values(module)):
                found = problem(path, f"{path} gets a tool from another package, but no tool is taken from this file.")
                yield attrs.evolve(found, remedy=_ANNOTATE)
            continue
        lost: dict[str, int | None] = {name: None for name in _names_in_other_containers(module) if name not in names}
        for function in syntax.decorated_functions(path):
            if function.name not in names and not is_tool(vars(module).get(function.name)):
                lost[function.name] = function.lineno
        for name, line in lost.items():
            yield problem(path, f"The tool {quoted(name)} of {path} is not held by a global, list or tuple.", line)
        gave_tools = any(map(is_tool, module_values(module))) or names.intersection(syntax.declared_names(path))
        if not (lost or gave_tools or path in helpers):
            yield problem(path, f"{path} seems to define a tool, but its globals hold none that skillhost can use.")


def _names_in_other_containers(module: ModuleType) -> Iterator[str]:
    for name, value in list(vars(module).items()):
        if type(value) in (dict, set, frozenset) and not name.startswith("__"):
            items = value.values() if type(value) is dict else value
            yield from (item.name for item in items if is_tool(item))
