"""Finding the modules that a skill's scripts import and would not find. None of its code runs."""

import ast
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from skillhost.errors import SkillError, ToolError
from skillhost.scripts.detection import scripts_of
from skillhost.skills.python_syntax import parse
from skillhost.skills.skill import Skill

_CATCH_A_FAILED_IMPORT = {"ImportError", "ModuleNotFoundError", "Exception", "BaseException"}


class MissingModule(NamedTuple):
    """A module that scripts need."""

    name: str
    scripts: tuple[str, ...]
    """The scripts that import it."""
    hint: str
    """How to supply it."""


def how_to_supply(*, trusted: bool) -> str:
    """Advice on how to make a missing module available to a skill's scripts."""
    by_host = "The host can install its package, or name that in packages= of its script runner."
    if trusted:
        return f"{by_host} Or the skill can declare it, in requirements.txt or in the script's inline metadata."
    return f"{by_host} What an untrusted skill declares is not installed."


def missing_modules(skill: Skill, *, trusted: bool = True, packages: Sequence[str] = ()) -> list[MissingModule]:
    """The modules that the skill's Python scripts could not import, with a runner that has these `packages`.

    Only an installer knows which modules a package has. So nothing is reported while declared packages have yet to be
    installed. Nothing is reported for a skill that is not on disk either.
    """
    if skill.path is None:
        return []
    files = skill.files()
    python_scripts = [path for path in scripts_of(skill, files) if path.endswith(".py")]
    if not python_scripts:
        return []
    own = _own_modules([*files, *skill.shared_files()])
    found: dict[str, MissingModule] = {}
    for script in python_scripts:
        imported = _imported_by(skill, script) - own - sys.stdlib_module_names
        if not imported:
            continue
        lacking = _lacking(skill, script, sorted(imported), trusted, packages)
        for name in lacking.names:
            earlier = found[name].scripts if name in found else ()
            found[name] = MissingModule(name, (*earlier, script), lacking.hint)
    return sorted(found.values())


class _Lacking(NamedTuple):
    """The modules that one script would not find."""

    names: list[str]
    hint: str


def _lacking(skill: Skill, script: str, modules: list[str], trusted: bool, host_packages: Sequence[str]) -> _Lacking:
    from skillhost.scripts.environments import Environment, find_uv
    from skillhost.scripts.packages import packages_for

    assert skill.path
    hint = how_to_supply(trusted=trusted)
    not_in_host = [name for name in modules if not _is_in_the_hosts_python(name)]
    try:
        packages = packages_for(skill.path, Path(skill.path, script), host_packages, trusted=trusted)
    except ToolError as error:
        return _Lacking(not_in_host, str(error))
    if not packages or packages.are_in_the_hosts_python():
        return _Lacking(not_in_host, hint)
    environment = Environment(packages, {})
    if environment.is_built:
        candidates = modules if packages.script else not_in_host
        installed = [str(environment.site_folder)]
        return _Lacking([name for name in candidates if not PathFinder.find_spec(name, installed)], hint)
    if not find_uv(os.environ.get("PATH")):
        return _Lacking(not_in_host, "The packages that the skill declares are installed only by uv: pip install uv")
    return _Lacking([], hint)


def _is_in_the_hosts_python(name: str) -> bool:
    try:
        return find_spec(name) is not None  # of a top-level name, it imports nothing
    except (ImportError, ValueError):
        return name in sys.modules


def _own_modules(files: Iterable[str]) -> set[str]:
    """The names of the skill's own modules and folders.

    Any may be importable, since scripts often extend `sys.path`.
    """
    paths = [PurePosixPath(path) for path in files if path.endswith(".py")]
    return {name for path in paths for name in (*path.parent.parts, path.stem)}


def _imported_by(skill: Skill, script: str) -> set[str]:
    try:
        tree = parse(skill.read_listed(script))
    except (SkillError, SyntaxError, ValueError, RecursionError, MemoryError):
        return set()
    return {name.partition(".")[0] for name in _required_imports(tree)}


def _required_imports(node: ast.AST) -> Iterator[str]:
    """The modules that the code imports, except optional ones and those for a type checker or another system."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        if node.module and not node.level:
            yield node.module
    elif not isinstance(node, ast.expr) and not _is_optional(node):
        for child in ast.iter_child_nodes(node):
            yield from _required_imports(child)


def _is_optional(node: ast.AST) -> bool:
    if isinstance(node, ast.If):
        return not _names_in(node.test).isdisjoint({"TYPE_CHECKING", "platform", "version_info", "os"})
    if not isinstance(node, ast.Try):
        return False
    for handler in node.handlers:
        catches = handler.type is None or not _names_in(handler.type).isdisjoint(_CATCH_A_FAILED_IMPORT)
        gives_up = any(isinstance(inner, ast.Raise) for inner in ast.walk(handler)) or "exit" in _names_in(handler)
        if catches and not gives_up:
            return True
    return False


def _names_in(node: ast.AST) -> set[str]:
    names = {inner.id for inner in ast.walk(node) if isinstance(inner, ast.Name)}
    return names | {inner.attr for inner in ast.walk(node) if isinstance(inner, ast.Attribute)}
