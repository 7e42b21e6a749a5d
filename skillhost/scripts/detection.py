"""Telling which of a skill's files are scripts."""

import posixpath
import sys
from collections.abc import Iterable

from skillhost.skills.skill import Skill

INTERPRETERS = {
    ".py": (sys.executable,),
    ".sh": ("bash",),
    ".bash": ("bash",),
    ".js": ("node",),
    ".mjs": ("node",),
    ".cjs": ("node",),
    ".ts": ("node",),
    ".rb": ("ruby",),
    ".pl": ("perl",),
    ".ps1": ("pwsh", "-NonInteractive", "-File"),
}
# These run by their `#!` line, or by an interpreter that the host names.
_OTHER_SUFFIXES = ("", ".zsh", ".fish", ".mts", ".tsx", ".php", ".lua", ".r", ".R", ".jl", ".go", ".swift", ".awk")
NOT_CODE = ("assets/", "references/", "templates/", "examples/", "tests/")


def scripts_of(skill: Skill, files: Iterable[str]) -> list[str]:
    """Those of the skill's files that the model may run."""
    files = list(files)
    candidates = [path for path in files if is_script_path(path)]
    if skill.entry.fetched_on_demand:
        return candidates  # its files are not fetched for this; its private copy is checked later
    if not any(_is_among_tools(skill, path) for path in candidates):
        return candidates
    tool_code = _tool_code(skill, files, candidates)
    return [path for path in candidates if path not in tool_code]


def is_script_path(path: str) -> bool:
    """Whether a file with this path can be a script, judging by its folder and suffix."""
    _, suffix = posixpath.splitext(path)
    if path.startswith("scripts/"):
        return (suffix in INTERPRETERS or suffix in _OTHER_SUFFIXES) and not path.endswith("/__init__.py")
    return suffix in INTERPRETERS and not path.startswith(NOT_CODE)


def is_shared_script(path: str) -> bool:
    """Whether a path leads out of the skill's folder, to a file that can be a script."""
    if not path.startswith("../"):
        return False
    *folders, name = path.split("/")
    if path.endswith(".py") and "tools" in folders:
        return False  # it may define tools, and running it would bypass their approval
    return is_script_path(f"scripts/{name}" if "scripts" in folders or "bin" in folders else name)


def _is_among_tools(skill: Skill, path: str) -> bool:
    return path.endswith(".py") and (path.startswith("tools/") or (skill.packaged and not path.startswith("scripts/")))


def _tool_code(skill: Skill, files: list[str], candidates: list[str]) -> set[str]:
    """The files that define tools, and their helpers. Running one as a script would bypass the tools' approval."""
    from skillhost.skills.tool_files import ToolFiles, Verdict, acts_when_run

    syntax = ToolFiles(skill, files)
    among_tools = {path for path in candidates if _is_among_tools(skill, path)}
    with_tools = {path for path in among_tools if syntax.verdict(path) is Verdict.YES}
    helpers = {path for path in among_tools if not acts_when_run(syntax.files.get(path).source)}
    for path in syntax.files.imported_by(with_tools):
        is_helper = not path.startswith("scripts/") and not acts_when_run(syntax.files.get(path).source)
        if is_helper or syntax.verdict(path) is Verdict.YES:
            helpers.add(path)
    return with_tools | helpers
