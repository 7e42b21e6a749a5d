"""Tools from a skill's `tools/*.py`, and from the `get_tools()` of a skill.json's main file."""

import re
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import attrs

from skillhost._util.sync_async import BLOCKING, run_blocking
from skillhost.diagnostics.diagnostic import Diagnostic, describe, report
from skillhost.hooks.contributions import ToolLoader
from skillhost.hooks.specs import hookimpl
from skillhost.skills.skill import Skill
from skillhost.tools import Tool

_TOOL_FILE = re.compile(r"tools/[^/]+\.py")
_PORTS = {"timbal": "from skillhost import Tool", "langchain": "from skillhost import tool"}


@hookimpl
def skillhost_tool_loaders() -> Iterator[ToolLoader]:
    yield ToolLoader(name="python", load=_load, applies=_applies, declares=_declares, clean_up=_clean_up)


def _clean_up() -> None:
    from skillhost.builtin.python_tools.importer import remove_dropped_packages

    remove_dropped_packages()


def _applies(skill: Skill) -> bool:
    if skill.entry.frontmatter is not None:  # fetched on demand, and not for this
        return any(map(_TOOL_FILE.fullmatch, skill.files()))
    return skill.packaged or bool(_tool_files(skill))


def _declares(skill: Skill) -> list[str]:
    return [name for names in _tool_files(skill).values() for name in names]


def _tool_files(skill: Skill) -> dict[str, list[str]]:
    """Each file whose syntax defines a tool, with the tool names that it spells out."""
    from skillhost.skills.python_syntax import defined_tools

    candidates = filter(_TOOL_FILE.fullmatch, skill.files())
    found = {path: defined_tools(skill.entry.read(path, sys.maxsize)) for path in candidates}
    return {path: names for path, names in found.items() if names is not None}


def _load(skill: Skill) -> Iterator[Tool | Diagnostic]:
    from skillhost.builtin.python_tools.foreign import as_tool
    from skillhost.builtin.python_tools.importer import PrivatePackage

    package = PrivatePackage(skill)
    seen: dict[int, object] = {}  # one file may import another's tool
    for path in [skill.frontmatter["main"]] if skill.packaged else _tool_files(skill):
        try:
            module = package.import_file(skill.find(path) if skill.packaged else path)
            values = _from_get_tools(module) if skill.packaged else _module_values(module)
            new = {id(value): value for value in values if id(value) not in seen}
            tools = [tool for value in new.values() if (tool := as_tool(value, functions_too=skill.packaged))]
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            yield _failure(skill, path, error, package.name)
        else:
            seen |= new
            yield from tools


def _module_values(module: ModuleType) -> Iterator[object]:
    """The module's globals, and the items of those that are lists, as in `TOOLS = [Tool(...)]`."""
    for value in list(vars(module).values()):
        yield from value if type(value) in (list, tuple) else [value]


def _from_get_tools(module: Any) -> list[Any]:
    if not callable(getattr(module, "get_tools", None)):
        raise TypeError("it defines no get_tools()")
    return list(run_blocking(BLOCKING.run(module.get_tools)))


def _failure(skill: Skill, path: str, error: BaseException, private_name: str) -> Diagnostic:
    import traceback

    file = str(skill.path / path) if skill.path else path
    lines = [line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == file]
    if isinstance(error, SyntaxError) and error.filename == file and error.lineno:
        lines.append(error.lineno)
    message = f"{path} failed to import: {describe(error).replace(f'{private_name}.', '')}."
    failure = report("tool-failed", message, path=file, line=lines[-1] if lines else None)
    if isinstance(error, ModuleNotFoundError) and error.name and not error.name.startswith(private_name):
        failure = attrs.evolve(failure, remedy=_how_to_get(error.name.partition(".")[0]))
    return attrs.evolve(failure, exception=error)


def _how_to_get(package: str) -> str:
    if port := _PORTS.get(package.partition("_")[0]):
        return f"Install {package}, or port the file by changing that import to: {port}"
    return f"Install the package that provides {package}."
