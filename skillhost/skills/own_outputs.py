"""The files that a skill's Python writes, such as its log. A change to one is no edit of the skill."""

import ast
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from skillhost.errors import SkillError
from skillhost.skills.python_syntax import parse
from skillhost.skills.skill import Skill

_LOG = re.compile(r".+\.log(\.[\d_-]+)?")
_MAY_WRITE = re.compile(rb"open\(|write_text|write_bytes|FileHandler|basicConfig|sqlite3")
_DATABASE_COMPANIONS = re.compile(r"-(wal|shm|journal)$")


def own_outputs(skill: Skill, files: Sequence[str]) -> set[str]:
    """Logs, and the files whose names its code gives to something that writes. No code runs, and none is among them."""
    names: set[str] = set()
    for path in files:
        if path.endswith(".py"):
            names.update(_names_written_by(skill, path))

    def is_output(path: str) -> bool:
        name = _DATABASE_COMPANIONS.sub("", posixpath.basename(path))
        return name in names or bool(_LOG.fullmatch(name))

    return {path for path in files if not path.endswith(".py") and is_output(path)}


def _names_written_by(skill: Skill, path: str) -> Iterator[str]:
    if path.startswith("scripts/"):  # a script may well generate the data that the tools read
        return
    try:
        source = skill.read_listed(path)
        nodes = list(ast.walk(parse(source))) if _MAY_WRITE.search(source) else []
    except (SkillError, SyntaxError, ValueError, RecursionError, MemoryError):
        return
    values: dict[str, list[ast.expr]] = defaultdict(list)
    for node in nodes:
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                if isinstance(target, ast.Name):
                    values[target.id].append(node.value)
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    for destination in filter(None, map(_destination, calls)):
        yield from map(posixpath.basename, _texts_in(destination, values, set()))


def _destination(call: ast.Call) -> ast.expr | None:
    """What names the file, if this call writes one."""
    function = call.func
    owner = function.value if isinstance(function, ast.Attribute) else None
    name = getattr(function, "attr", None) or getattr(function, "id", "")
    keywords = {keyword.arg: keyword.value for keyword in call.keywords}
    first = call.args[0] if call.args else keywords.get("filename") or keywords.get("file")
    if name in ("write_text", "write_bytes"):
        return owner
    if name.endswith("FileHandler") or name == "basicConfig":
        return first
    if name == "connect" and getattr(owner, "id", "") == "sqlite3":
        return first
    if name == "open":
        if owner and _is_a_writing_mode(call.args[0] if call.args else keywords.get("mode")):
            return owner
        if _is_a_writing_mode(call.args[1] if len(call.args) > 1 else keywords.get("mode")):
            return first
    return None


def _is_a_writing_mode(mode: ast.expr | None) -> bool:
    return isinstance(mode, ast.Constant) and bool(re.fullmatch(r"[bt]?([awx][bt+]*|r[bt]?\+[bt]?)", str(mode.value)))


def _texts_in(expression: ast.expr, values: dict[str, list[ast.expr]], followed: set[str]) -> Iterator[str]:
    """Its string constants, and those of the variables in it. One that is set in several places could be any file."""
    for node in ast.walk(expression):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value
        elif isinstance(node, ast.Name) and node.id not in followed and len(values.get(node.id, ())) == 1:
            followed.add(node.id)
            yield from _texts_in(values[node.id][0], values, followed)
