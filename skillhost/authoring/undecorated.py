"""Functions in a skill's `tools/` folder that look as if their author forgot `@tool`. Only syntax is read."""

import ast
from collections.abc import Iterator

import attrs

from skillhost._util.text import quoted
from skillhost.diagnostics.diagnostic import Diagnostic, report
from skillhost.skills.python_syntax import Function, PythonFile
from skillhost.skills.skill import Skill
from skillhost.skills.tool_files import TOOL_FILE, ToolFiles, acts_when_run

_REMEDY = "Put @tool, from skillhost, above it. If it is only a helper, begin its name with an underscore."


def undecorated_functions(skill: Skill) -> dict[str, Diagnostic]:
    """A diagnostic for each public function in a tool file that has no decorator and that no code uses, by its name."""
    if skill.packaged or skill.entry.fetched_on_demand:
        return {}
    syntax = ToolFiles(skill, skill.files()).files
    try:
        tool_files = [syntax.get(path) for path in syntax.paths if TOOL_FILE.fullmatch(path)]
        used = {name for path in syntax.paths for name in _names_used(syntax.get(path))} if tool_files else set()
    except (OSError, OverflowError):
        return {}  # a file that cannot be read may use any of them
    return {
        node.name: _diagnostic(skill, file, node)
        for file in tool_files
        if not acts_when_run(file.source)
        for node in file.tree.body
        if isinstance(node, Function) and not (node.decorator_list or node.name.startswith("_") or node.name in used)
    }


def _names_used(file: PythonFile) -> Iterator[str]:
    for node in file.nodes:
        match node:
            case ast.Name(id=name) | ast.Attribute(attr=name) | ast.alias(name=name):
                yield name


def _diagnostic(skill: Skill, file: PythonFile, function: Function) -> Diagnostic:
    message = f"The function {quoted(function.name)} in {file.path} is not a tool, since it lacks @tool."
    path = str(skill.path / file.path) if skill.path else file.path
    found = report("tool-not-offered", message, path=path, line=function.lineno, skill=skill.name)
    return attrs.evolve(found, remedy=_REMEDY)
