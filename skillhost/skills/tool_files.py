"""Telling from syntax alone which of a skill's Python files define tools.

Importing a file to find out would run any script that lies among the tools. So each name that a file uses is followed
through the skill's other files, to see whether it leads to a framework's `tool` or `Tool`.
"""

import ast
import enum
import re
import sys
from collections.abc import Iterable, Iterator

from skillhost.skills.python_syntax import FRAMEWORK, DottedName, Function, PythonFile, PythonFiles
from skillhost.skills.skill import Skill

TOOL_FILE = re.compile(r"tools/[^/]+\.py")

# Timbal takes its agents and workflows for tools, and both frameworks keep ready-made tool classes under `tools`.
_MAKES_TOOL = re.compile(
    r".*(\.tool|Tool)(\.from_function)?|timbal\.(.*\.)?(Agent|Workflow)|(timbal|langchain\w*)\.tools\.(.*\.)?[A-Z]\w*"
)
_NOT_A_TOOL = re.compile(r".*(Exception|Error|Runtime|Arg|Id|State|Store)")
_DOES_WORK = re.compile(rb"(?m)sys\.argv|argparse|^(print|main)\(")


class _Role(enum.IntEnum):
    """What a name has to do with tools. Of several meanings of one name, the highest counts."""

    NONE = 0
    OUTSIDE = 1
    """`tool` from a package that we do not know, which may pass ours on."""
    VALUE = 2
    """Something that was made with a factory or a framework. It may be a tool, hold tools, or make them."""
    FACTORY = 3
    """A function or class of the skill's that makes tools."""
    FRAMEWORK = 4
    """A framework's own `tool` or `Tool`, under whatever name."""


class Verdict(enum.Enum):
    """Whether a file defines tools."""

    NO = enum.auto()
    YES = enum.auto()
    UNSAFE_TO_IMPORT = enum.auto()
    """It may, but it is also a script that an import would run."""


def acts_when_run(source: bytes) -> bool:
    return source.startswith(b"#!") or b"__main__" in source or bool(_DOES_WORK.search(source))


class ToolFiles:
    """What the syntax of one skill's Python files says about its tools."""

    def __init__(self, skill: Skill, paths: Iterable[str]) -> None:
        self.files = PythonFiles(paths, lambda path: skill.entry.read(path, sys.maxsize))
        self._roles: dict[tuple[str, tuple[str, ...]], _Role] = {}
        self._being_followed: set[tuple[str, str]] = set()

    def with_verdict(self, verdict: Verdict) -> list[str]:
        """The files directly in `tools/` that get this answer. Tools are collected only from there."""
        return [path for path in self.files.paths if TOOL_FILE.fullmatch(path) and self.verdict(path) is verdict]

    def verdict(self, path: str) -> Verdict:
        try:
            return self._verdict(self.files.get(path))
        except RecursionError:
            return Verdict.UNSAFE_TO_IMPORT

    def declared_names(self, path: str) -> list[str]:
        """The tool names that are written literally in the file."""
        file = self.files.get(path)
        names: list[str | None] = []
        for node in file.nodes:
            if isinstance(node, ast.Call) and self._role(file, node.func) is _Role.FRAMEWORK:
                names.append(_given_name(node))
            elif isinstance(node, Function):
                names += [_given_name(use) or node.name for use in node.decorator_list if self._role(file, use)]
        return list(dict.fromkeys(filter(None, names)))

    def decorated_functions(self, path: str) -> list[Function]:
        """The functions and methods that an import is sure to hand to a framework's `tool`."""
        file = self.files.get(path)
        classes = [node for node in file.tree.body if isinstance(node, ast.ClassDef)]
        candidates = [*file.tree.body, *(member for node in classes for member in node.body)]
        return [
            node
            for node in candidates
            if isinstance(node, Function)
            and any(self._role(file, _callee(use)) is _Role.FRAMEWORK for use in node.decorator_list)
        ]

    def _verdict(self, file: PythonFile) -> Verdict:
        if file.is_broken:  # importing it runs nothing, and reports the error with its line
            names = [name for bound in file.imports.values() for name in bound]
            return Verdict.YES if any(_is_framework(name) or self._role_of_name(name) for name in names) else Verdict.NO
        decorates = max((self._role(file, use) for use in _decorators_and_bases(file.nodes)), default=_Role.NONE)
        calls = (node.func for node in file.nodes if isinstance(node, ast.Call))
        if decorates > _Role.OUTSIDE or any(self._role(file, callee) is _Role.FRAMEWORK for callee in calls):
            return Verdict.YES
        annotations = (node.annotation for node in file.statements if isinstance(node, ast.AnnAssign) and node.value)
        if any(self._role(file, name) is _Role.FRAMEWORK for hint in annotations for name in _names_used(hint)):
            return Verdict.YES  # such as `search: Tool = kit.make(...)`, whose factory lies outside the skill
        if self._gets_tools_from_siblings(file):
            is_unguarded = _DOES_WORK.search(file.source) and b"__main__" not in file.source
            return Verdict.UNSAFE_TO_IMPORT if is_unguarded else Verdict.YES
        return Verdict.YES if decorates is _Role.OUTSIDE and not acts_when_run(file.source) else Verdict.NO

    def _gets_tools_from_siblings(self, file: PythonFile) -> bool:
        """Whether an import leaves it with something that a factory made, or that another file made."""
        for statement in file.statements:
            if not isinstance(statement, Function | ast.ClassDef) and self._uses_tools(file, statement):
                return True
        for local, targets in file.imports.items():
            for target in targets:
                names = self._public_names(target) if local == "*" else [target]
                if any(self._role_of_name(name) is _Role.VALUE for name in names):
                    return True
        return False

    def _public_names(self, module: DottedName) -> list[DottedName]:
        files = [self.files.get(member.path) for member in self.files.members(module) if not member.attributes]
        return [module.plus(name) for file in files for name in (*file.definitions, *file.imports) if name[0] != "_"]

    def _uses_tools(self, file: PythonFile, node: ast.AST) -> bool:
        return any(self._role(file, use) > _Role.OUTSIDE for use in _names_used(node))

    def _role(self, file: PythonFile, expression: ast.expr) -> _Role:
        """The role of a name with its attributes, or of the result of calling it."""
        attributes: list[str] = []
        callee = _callee(expression)
        while isinstance(callee, ast.Attribute):
            attributes.insert(0, callee.attr)
            callee = callee.value
        if not isinstance(callee, ast.Name):
            return _Role.NONE
        return self._role_of_global(file, (callee.id, *attributes))

    def _role_of_name(self, name: DottedName) -> _Role:
        if name.is_own:
            members = [member for member in self.files.members(name) if member.attributes]
            roles = (self._role_of_global(self.files.get(member.path), member.attributes) for member in members)
            return max(roles, default=_Role.NONE)
        if _is_framework(name):
            dotted = ".".join(name.parts)
            return (
                _Role.FRAMEWORK if _MAKES_TOOL.fullmatch(dotted) and not _NOT_A_TOOL.fullmatch(dotted) else _Role.NONE
            )
        return _Role.OUTSIDE if name.parts[-1] == "tool" else _Role.NONE

    def _role_of_global(self, file: PythonFile, parts: tuple[str, ...]) -> _Role:
        """`parts` are the global's name and the attributes that are taken from it."""
        name, *attributes = parts
        if (file.path, parts) in self._roles:
            return self._roles[file.path, parts]
        if (file.path, name) in self._being_followed:
            return _Role.NONE
        self._being_followed.add((file.path, name))
        try:
            imported = [target.plus(*attributes) for target in file.imports.get(name, ())]
            # What a framework's star import binds is not known, beyond its two usual names.
            imported += [
                star.plus(*parts) for star in file.imports.get("*", ()) if star.is_own or name.lower() == "tool"
            ]
            roles = [self._role_of_name(target) for target in imported]
            roles += [self._role_of_definition(file, node, attributes) for node in file.definitions.get(name, ())]
            if file.is_broken and any(map(_is_framework, file.imported_modules)):
                roles.append(_Role.FACTORY)
        finally:
            self._being_followed.remove((file.path, name))
        self._roles[file.path, parts] = max(roles, default=_Role.NONE)
        return self._roles[file.path, parts]

    def _role_of_definition(self, file: PythonFile, node: ast.stmt, attributes: list[str]) -> _Role:
        if isinstance(node, Function) and any(self._role(file, use) > _Role.OUTSIDE for use in node.decorator_list):
            # A tool in a tool file is on offer already, so a script that imports it stays a script.
            return _Role.NONE if TOOL_FILE.fullmatch(file.path) else _Role.VALUE
        if isinstance(node, Function | ast.ClassDef):
            return _Role.FACTORY if self._uses_tools(file, node) else _Role.NONE
        if isinstance(node, ast.Assign | ast.AnnAssign) and isinstance(node.value, ast.Name | ast.Attribute):
            alias: ast.expr = node.value
            for attribute in attributes:
                alias = ast.Attribute(alias, attribute)
            return self._role(file, alias)
        return _Role.VALUE if self._uses_tools(file, node) else _Role.NONE


def _is_framework(name: DottedName) -> bool:
    return not name.is_own and bool(FRAMEWORK.fullmatch(name.parts[0]))


def _callee(expression: ast.expr) -> ast.expr:
    return expression.func if isinstance(expression, ast.Call) else expression


def _decorators_and_bases(nodes: list[ast.AST]) -> Iterator[ast.expr]:
    for node in nodes:
        if isinstance(node, Function):
            yield from node.decorator_list
        elif isinstance(node, ast.ClassDef):
            yield from node.bases


def _names_used(root: ast.AST) -> Iterator[ast.expr]:
    """The names that are read under a node. A type hint or an `isinstance` makes no tool."""
    pending = [root]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
            yield node
        if isinstance(node, ast.Call) and getattr(node.func, "id", None) in ("isinstance", "issubclass"):
            continue
        hints = (getattr(node, "annotation", None), getattr(node, "returns", None))
        pending += [child for child in ast.iter_child_nodes(node) if child not in hints]


def _given_name(use: ast.expr) -> str | None:
    if not isinstance(use, ast.Call):
        return None
    keywords = {keyword.arg: keyword.value for keyword in use.keywords}
    value = keywords.get("name") or keywords.get("handler") or keywords.get("func") or next(iter(use.args), None)
    if isinstance(value, ast.Name):
        return None if "name" in keywords else value.id
    return value.value if isinstance(value, ast.Constant) and isinstance(value.value, str) else None
