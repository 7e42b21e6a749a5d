"""Tools from a skill's `tools/*.py`, and from the `get_tools()` of a skill.json's main file."""

import ast
import re
import traceback
from collections.abc import Iterator
from typing import Any

import attrs

from skillhost.bridge import BLOCKING, finish
from skillhost.contributions import ToolLoader
from skillhost.diagnostics import Diagnostic, describe, report
from skillhost.hookspecs import hookimpl
from skillhost.skill import Skill
from skillhost.tools import Tool

_TOOL_FILE = re.compile(r"tools/[^/]+\.py")
_FRAMEWORK = re.compile(r"(skillhost|timbal|langchain\w*)(\.|$)")
_PORTS = {"timbal": "from skillhost import Tool", "langchain": "from skillhost import tool"}


@hookimpl
def skillhost_tool_loaders() -> Iterator[ToolLoader]:
    yield ToolLoader(name="python", load=_load, applies=_applies, declares=_declares)


def _applies(skill: Skill) -> bool:
    return skill.packaged or any(_tool_files(skill))


def _declares(skill: Skill) -> Iterator[str]:
    for _, names in _tool_files(skill):
        yield from names


def _load(skill: Skill) -> Iterator[Tool | Diagnostic]:
    from skillhost.code.foreign import as_tool
    from skillhost.code.importer import PrivatePackage

    package = PrivatePackage(skill)
    seen: set[int] = set()
    for path in [skill.frontmatter["main"]] if skill.packaged else [path for path, _ in _tool_files(skill)]:
        try:
            module = package.import_file(skill.find(path))
            values = _from_get_tools(module) if skill.packaged else list(vars(module).values())
            tools = [tool for value in values if id(value) not in seen and (tool := as_tool(value, skill.packaged))]
            seen.update(map(id, values))
        except (Exception, SystemExit) as error:
            yield _failure(skill, path, error)
        else:
            yield from tools


def _from_get_tools(module: Any) -> list[Any]:
    if not callable(getattr(module, "get_tools", None)):
        raise TypeError("it defines no get_tools()")
    return list(finish(BLOCKING.run(module.get_tools)))


def _failure(skill: Skill, path: str, error: BaseException) -> Diagnostic:
    file = str(skill.path / path) if skill.path else path
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
    message = f"{path} failed to import: {describe(error)}."
    remedy = "Mend the file; skillhost check --import-tools shows the result."
    if isinstance(error, ModuleNotFoundError) and error.name:
        package = error.name.partition(".")[0]
        remedy = f"Install the package that provides {package}."
        if port := _PORTS.get(package.partition("_")[0]):
            remedy = f"Install {package}, or port the file by changing that import to: {port}"
    line = error.lineno if isinstance(error, SyntaxError) else (lines or [None])[-1]
    failure = report("tool-failed", message, path=file, line=line)
    return attrs.evolve(failure, remedy=remedy, exception=error)


def _tool_files(skill: Skill) -> Iterator[tuple[str, list[str]]]:
    """Each file whose syntax defines a tool, with the tool names that it spells out. Other files are scripts."""
    for path in skill.files():
        if _TOOL_FILE.fullmatch(path):
            source = skill.read_bytes(path)
            try:
                names = _defined_tools(ast.parse(source))
            except (SyntaxError, ValueError, RecursionError, MemoryError):
                # Importing it reports the error, with its line.
                names = [] if re.search(rb"(?m)^\s*(from|import) +(skillhost|timbal|langchain)", source) else None
            if names is not None:
                yield path, names


def _defined_tools(tree: ast.Module) -> list[str] | None:
    """None unless the file uses a `Tool` or `tool` from a framework that we know or from a sibling."""
    roots: dict[str, str] = {}
    nodes = list(ast.walk(tree))
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and (node.level or _FRAMEWORK.match(node.module or "")):
            roots |= {alias.asname or alias.name: alias.name for alias in node.names}
            roots |= {"Tool": "Tool", "tool": "tool"} if "*" in roots else {}
        elif isinstance(node, ast.Import):
            roots |= {a.asname or a.name.partition(".")[0]: a.name for a in node.names if _FRAMEWORK.match(a.name)}

    def makes_tool(expression: ast.expr) -> bool:
        first, *rest = ast.unparse(expression.func if isinstance(expression, ast.Call) else expression).split(".")
        return first in roots and any(part == "tool" or part.endswith("Tool") for part in (roots[first], *rest))

    names: list[str | None] = []
    for node in nodes:
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name | ast.Attribute) and makes_tool(node):
            names.append(_given_name(node))
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            names += [_given_name(use) or node.name for use in node.decorator_list if makes_tool(use)]
        elif isinstance(node, ast.ClassDef):
            names += [None for base in node.bases if makes_tool(base)]
    return list(dict.fromkeys(filter(None, names))) if names else None


def _given_name(use: ast.expr) -> str | None:
    if not isinstance(use, ast.Call):
        return None
    keywords = {keyword.arg: keyword.value for keyword in use.keywords}
    value = keywords.get("name") or keywords.get("handler") or next(iter(use.args), None)
    if isinstance(value, ast.Name):
        return None if "name" in keywords else value.id
    return value.value if isinstance(value, ast.Constant) and isinstance(value.value, str) else None
