"""Tools from a skill's `tools/*.py`, and from the `get_tools()` of a skill.json's main file."""

import os
import posixpath
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import attrs

from skillhost.diagnostics.diagnostic import Diagnostic, describe, report
from skillhost.hooks.contributions import ToolLoader
from skillhost.hooks.specs import hookimpl
from skillhost.skills.skill import Skill

if TYPE_CHECKING:
    from skillhost.tools import Tool

_PORTS = {"timbal": "from skillhost import Tool", "langchain": "from skillhost import tool"}


@hookimpl
def skillhost_tool_loaders() -> Iterator[ToolLoader]:
    yield ToolLoader(
        name="python", load=_load, applies=_applies, declares=_declares, depends_on=_depends_on, clean_up=_clean_up
    )


def _clean_up() -> None:
    from skillhost.builtin.python_tools.importer import remove_dropped_packages

    remove_dropped_packages()


def _applies(skill: Skill) -> bool:
    if skill.entry.fetched_on_demand:  # its files are not fetched for this
        return any(posixpath.dirname(path) == "tools" and path.endswith(".py") for path in skill.files())
    if skill.packaged:
        return True
    files = skill.files()
    if not any(path.startswith("tools/") and path.endswith(".py") for path in files):
        return False

    from skillhost.builtin.python_tools.unoffered import doubtful_files, stranded_files
    from skillhost.skills.tool_files import ToolFiles, Verdict

    syntax = ToolFiles(skill, files)
    if syntax.with_verdict(Verdict.YES):
        return True
    # In these cases the loader has only a diagnostic to give.
    return bool(
        syntax.with_verdict(Verdict.UNSAFE_TO_IMPORT) or stranded_files(syntax) or doubtful_files(skill, syntax)
    )


def _declares(skill: Skill) -> list[str]:
    from skillhost.skills.tool_files import ToolFiles, Verdict

    syntax = ToolFiles(skill, skill.files())
    return [name for path in syntax.with_verdict(Verdict.YES) for name in syntax.declared_names(path)]


def _depends_on(skill: Skill) -> list[str]:
    """The Python files, and the data that they may read on import: files in `tools/`, and files that they name."""
    from skillhost.skills.own_outputs import own_outputs

    listed = skill.files()
    outputs = own_outputs(skill, listed)
    files = [path for path in listed if path not in outputs]
    code = b"".join(skill.read_listed(path) for path in files if path.endswith(".py"))
    return [
        path
        for path in files
        if path.endswith(".py") or path.startswith("tools/") or os.fsencode(posixpath.basename(path)) in code
    ]


def _load(skill: Skill) -> "Iterator[Tool | Diagnostic]":
    return _load_packaged(skill) if skill.packaged else _load_tool_files(skill)


def _load_packaged(skill: Skill) -> "Iterator[Tool | Diagnostic]":
    from skillhost.builtin.python_tools.importer import PrivatePackage

    package = PrivatePackage(skill)
    main = skill.frontmatter["main"]
    try:
        tools = _as_tools(_from_get_tools(package.import_file(skill.find(main))), functions_too=True)
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        yield _failure(skill, main, error, package.name)
    else:
        yield from tools


def _load_tool_files(skill: Skill) -> "Iterator[Tool | Diagnostic]":
    from skillhost.builtin.python_tools.importer import PrivatePackage
    from skillhost.builtin.python_tools.unoffered import module_values, unoffered_tools
    from skillhost.skills.tool_files import ToolFiles, Verdict

    package = PrivatePackage(skill)
    syntax = ToolFiles(skill, skill.files())
    modules = {}
    for path in syntax.with_verdict(Verdict.YES):
        try:
            modules[path] = package.import_file(path)
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            yield _failure(skill, path, error, package.name)

    # Tools are collected only now, since one file may add its tools to a list in another.
    offered: list[Tool] = []
    seen: dict[int, object] = {}  # one file may import another's tool
    for path, module in modules.items():
        values = [value for value in module_values(module) if id(value) not in seen]
        try:
            offered += _as_tools(values, functions_too=False)
        except Exception as error:
            yield _failure(skill, path, error, package.name)
        else:
            seen |= {id(value): value for value in values}
    yield from offered
    helpers = {path: helper for path in syntax.with_verdict(Verdict.NO) if (helper := package.imported_module(path))}
    yield from unoffered_tools(skill, syntax, modules | helpers, offered)


def _as_tools(values: list[Any], *, functions_too: bool) -> "list[Tool]":
    from skillhost.builtin.python_tools.foreign import as_tool

    distinct = {id(value): value for value in values}.values()
    return [tool for value in distinct if (tool := as_tool(value, functions_too))]


def _from_get_tools(module: Any) -> list[Any]:
    from skillhost._util.sync_async import BLOCKING, run_blocking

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
