"""A skill's Python files as syntax: the names that each binds, and which file an import means. Nothing is run."""

import ast
import collections
import contextlib
import posixpath
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

FRAMEWORK = re.compile(r"skillhost|timbal|langchain\w*")
"""The packages whose tools the Python loader takes."""

Function = ast.FunctionDef | ast.AsyncFunctionDef

_IMPORT_LINE = re.compile(rb"(?m)^[ \t]*((?:from +[\w.]+ +import +(?:\([^()]*\)|.*))|import +.*)")
_PARSE_RETRIES = 50
_UNPARSABLE = (SyntaxError, ValueError, RecursionError, MemoryError)


def parse(source: bytes, file: str = "<unknown>") -> ast.Module:
    """Early releases of Python 3.11 and 3.12 raise SystemError if another thread parses at the same time."""
    for _ in range(_PARSE_RETRIES):
        with contextlib.suppress(SystemError):
            return ast.parse(source, file)
    return ast.parse(source, file)


class DottedName(NamedTuple):
    """What an import refers to, such as `lib.orders.refund`."""

    parts: tuple[str, ...]
    is_own: bool
    """Whether it lies in the skill. Its parts then begin at the skill's root."""

    def plus(self, *parts: str) -> "DottedName":
        return DottedName((*self.parts, *parts), self.is_own)


class Member(NamedTuple):
    """One of the skill's own files, and the attributes that are taken from it in turn."""

    path: str
    attributes: tuple[str, ...]


class PythonFile:
    """One parsed file. Of a file with a syntax error, only the imports are known."""

    def __init__(self, path: str, source: bytes) -> None:
        self.path = path
        self.source = source
        self.is_broken = False
        try:
            self.tree = parse(source)
        except _UNPARSABLE:
            self.is_broken = True
            self.tree = ast.Module(list(_import_statements(source)), [])
        self.nodes = list(ast.walk(self.tree))
        self.imports: dict[str, list[DottedName]] = collections.defaultdict(list)
        """By the name that they bind. `*` has the modules of the star imports."""
        self.imported_modules: list[DottedName] = []
        self.statements = list(_run_on_import(self.tree.body))
        """The simple statements and definitions that an import runs."""
        self.definitions: dict[str, list[ast.stmt]] = collections.defaultdict(list)
        for statement in self.statements:
            for name in _names_bound_by(statement):
                self.definitions[name].append(statement)


class PythonFiles:
    """The Python files of one skill, each parsed when it is first asked for."""

    def __init__(self, paths: Iterable[str], read: Callable[[str], bytes]) -> None:
        self.paths = [path for path in paths if path.endswith(".py")]
        self._read = read
        self._parsed: dict[str, PythonFile] = {}
        self._by_module = {_module_of(path): path for path in sorted(self.paths, key=_is_package)}
        self._importable = {module[:length] for module in self._by_module for length in range(1, len(module) + 1)}

    def get(self, path: str) -> PythonFile:
        if path not in self._parsed:
            file = PythonFile(path, self._read(path))
            self._record_imports(file)
            self._parsed[path] = file
        return self._parsed[path]

    def members(self, name: DottedName) -> Iterator[Member]:
        """The files on the way to a name, from the outermost package inwards."""
        for length in range(len(name.parts) + 1) if name.is_own else ():
            if path := self._by_module.get(name.parts[:length]):
                yield Member(path, name.parts[length:])

    def imported_by(self, paths: Iterable[str]) -> set[str]:
        """The files that these import, directly or not."""
        found: set[str] = set()
        pending = list(paths)
        while pending:
            file = self.get(pending.pop())
            direct = {member.path for name in file.imported_modules for member in self.members(name)}
            new = direct - found - {file.path}
            found |= new
            pending += new
        return found

    def _record_imports(self, file: PythonFile) -> None:
        for node in file.nodes:
            if isinstance(node, ast.ImportFrom):
                module = self._resolve(file.path, node.module or "", node.level)
                for alias in node.names:
                    target = module if alias.name == "*" else module.plus(alias.name)
                    file.imports[alias.asname or alias.name].append(target)
                    file.imported_modules.append(target)
            elif isinstance(node, ast.Import):
                for alias in node.names:
                    module = self._resolve(file.path, alias.name, level=0)
                    top = alias.name.partition(".")[0]
                    bound = module if alias.asname else self._resolve(file.path, top, level=0)
                    file.imports[alias.asname or top].append(bound)
                    file.imported_modules.append(module)

    def _resolve(self, importer: str, module: str, level: int) -> DottedName:
        """As the importer does: beside the importing file, then in `tools/`, then at the skill's root."""
        parts = tuple(filter(None, module.split(".")))
        package = tuple(importer.split("/")[:-1])
        if level:
            return DottedName(package[: max(0, len(package) - level + 1)] + parts, is_own=True)
        top = parts[0]
        if top not in sys.stdlib_module_names and not FRAMEWORK.fullmatch(top):
            for holder in (package, ("tools",), ()):
                if (*holder, top) in self._importable and self._by_module.get((*holder, top)) != importer:
                    return DottedName(holder + parts, is_own=True)
        return DottedName(parts, is_own=False)


def _is_package(path: str) -> bool:
    return posixpath.basename(path) == "__init__.py"


def _module_of(path: str) -> tuple[str, ...]:
    parts = tuple(path.removesuffix(".py").split("/"))
    return parts[:-1] if _is_package(path) else parts


def _import_statements(source: bytes) -> Iterator[ast.stmt]:
    for line in _IMPORT_LINE.findall(source.removeprefix(b"\xef\xbb\xbf")):
        with contextlib.suppress(*_UNPARSABLE):
            yield from parse(line).body


def _run_on_import(nodes: Iterable[ast.AST]) -> Iterator[ast.stmt]:
    """Looks into `if`, `try`, `with` and loops, but not under `if __name__ == "__main__"`."""
    pending = list(nodes)[::-1]
    while pending:
        node = pending.pop()
        if isinstance(node, Function | ast.ClassDef | ast.Assign | ast.AnnAssign | ast.AugAssign | ast.Expr):
            yield node
        elif isinstance(node, ast.If) and _is_main_guard(node.test):
            pending += reversed(node.orelse)
        elif not isinstance(node, ast.expr):
            pending += reversed(list(ast.iter_child_nodes(node)))


def _is_main_guard(test: ast.expr) -> bool:
    if not (isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.Eq)):
        return False
    return any(isinstance(side, ast.Constant) and side.value == "__main__" for side in (test.left, *test.comparators))


def _names_bound_by(statement: ast.stmt) -> list[str]:
    if isinstance(statement, Function | ast.ClassDef):
        return [statement.name]
    targets: list[ast.expr] = []
    if isinstance(statement, ast.Assign):
        targets = statement.targets
    elif isinstance(statement, ast.AnnAssign | ast.AugAssign):
        targets = [statement.target]
    names = (node for target in targets for node in ast.walk(target) if isinstance(node, ast.Name))
    return [name.id for name in names if isinstance(name.ctx, ast.Store)]
