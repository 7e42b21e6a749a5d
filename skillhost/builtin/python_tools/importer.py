"""Importing one skill's Python files under a private package name.

Python's own import system does the work. Each package's `__path__` holds a made-up folder whose finder we put in
`sys.path_importer_cache`, so `sys.path`, `sys.meta_path` and the built-ins stay as they are. The sources are read once
and compiled from memory: bytecode on disk is neither read nor written, and a later edit cannot slip into a lazy import.
"""

import ast
import contextlib
import importlib
import importlib.util
import os
import posixpath
import re
import sys
import weakref
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

from skillhost.skills.python_syntax import parse
from skillhost.skills.skill import Skill

# A finalizer runs at any allocation, perhaps while the host iterates `sys.modules`, so it only notes the package here.
_dropped: list["PrivatePackage"] = []


def remove_dropped_packages() -> None:
    """Take the modules of the skills that are no longer in use out of `sys.modules`."""
    with contextlib.suppress(IndexError):
        while True:
            _dropped.pop().unregister()


class PrivatePackage:
    """The finder and loader of one skill's modules.

    The modules stay imported for as long as the `Skill` object lives.
    """

    def __init__(self, skill: Skill) -> None:
        remove_dropped_packages()
        self.name = f"_skillhost_{os.urandom(8).hex()}"
        self._folder = str(skill.path)
        self._sources = {path: skill.entry.read(path, sys.maxsize) for path in skill.files() if path.endswith(".py")}
        self._files: dict[str, str] = {}
        """From module name to path. A folder with no `__init__.py` counts as having an empty one."""
        for path in self._sources:
            self._files[self._module_name(path)] = path
            while path:
                path = posixpath.dirname(path)
                init = posixpath.join(path, "__init__.py")
                self._files.setdefault(self._module_name(init), init)
        self._search_paths = {
            name: os.path.join(self._folder, f"<{name}>") for name, path in self._files.items() if _is_package(path)
        }
        weakref.finalize(skill, _dropped.append, self)

    def import_file(self, path: str) -> ModuleType:
        """Import one of the skill's files, given its path within the skill."""
        if self.name not in sys.modules:
            root = importlib.util.module_from_spec(self._spec(self.name))
            sys.modules[self.name] = root
            try:
                self.exec_module(root)
            except BaseException:
                del sys.modules[self.name]
                raise
        return importlib.import_module(self._module_name(path))

    def imported_module(self, path: str) -> ModuleType | None:
        """The module of one of the skill's files, if it has been imported."""
        return sys.modules.get(self._module_name(path))

    def find_spec(self, name: str, target: ModuleType | None = None) -> ModuleSpec | None:
        return self._spec(name) if name in self._files else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        file = str(module.__file__)
        tree = parse(self._sources.get(self._files[module.__name__], b""), file)
        tree = _SiblingImports(self, str(module.__package__)).visit(tree)
        exec(compile(tree, file, "exec", dont_inherit=True), vars(module))

    def get_data(self, path: str) -> bytes:
        """For `pkgutil.get_data`."""
        return Path(path).read_bytes()

    def get_resource_reader(self, name: str) -> object:
        """For `importlib.resources.files`."""
        return SimpleNamespace(files=lambda: Path(self._folder, self._files[name]).parent)

    def package_with(self, module: str, package: str) -> str | None:
        """The skill's package in which `import module`, written in `package`, finds a file. None if it finds none."""
        top = module.partition(".")[0]
        if top in sys.stdlib_module_names or top == "skillhost":
            return None
        for holder in (package, f"{self.name}.tools", self.name):
            if path := self._files.get(f"{holder}.{top}"):
                # `tools/stripe.py` that imports stripe wraps the library, which is then what the name means.
                own_name = rf"(?m)^[ \t]*(from|import) +{top}\b".encode()
                return None if not _is_package(path) and re.search(own_name, self._sources[path]) else holder
        return None

    def _module_name(self, path: str) -> str:
        stem = posixpath.dirname(path) if _is_package(path) else path.removesuffix(".py")
        if not _is_package(path) and f"{stem}/__init__.py" in self._sources:
            stem = path  # the package has the plain name, as Python would have it
        return ".".join([self.name, *filter(None, stem.replace(".", "%2E").split("/"))])

    def _spec(self, name: str) -> ModuleSpec:
        file = os.path.join(self._folder, *self._files[name].split("/"))
        spec = ModuleSpec(name, self, origin=file)  # type: ignore[arg-type]
        spec.has_location = True
        if search_path := self._search_paths.get(name):
            spec.submodule_search_locations = [search_path]
            sys.path_importer_cache[search_path] = self
        return spec

    def unregister(self) -> None:
        for name in self._files:
            sys.modules.pop(name, None)
        for search_path in self._search_paths.values():
            sys.path_importer_cache.pop(search_path, None)


def _is_package(path: str) -> bool:
    return posixpath.basename(path) == "__init__.py"


class _SiblingImports(ast.NodeTransformer):
    """Points `import utils` at the skill's own `utils.py`, as if its folder came first on `sys.path`."""

    def __init__(self, modules: PrivatePackage, package: str) -> None:
        self._modules = modules
        self._package = package

    def visit(self, node: ast.AST) -> Any:
        # No expression holds an import, and a long one would exhaust the stack.
        return node if isinstance(node, ast.expr) else super().visit(node)

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.stmt:
        if node.module and not node.level and (holder := self._modules.package_with(node.module, self._package)):
            node.module = f"{holder}.{node.module}"
        return node

    def visit_Import(self, node: ast.Import) -> list[ast.stmt]:
        statements: list[ast.stmt] = []
        for alias in node.names:
            holder = self._modules.package_with(alias.name, self._package)
            top = alias.name.partition(".")[0]
            if holder is None:
                statements.append(ast.Import([alias]))
                continue
            statements.append(ast.Import([ast.alias(f"{holder}.{alias.name}", alias.asname or top)]))
            if not alias.asname and top != alias.name:  # `import a.b` binds `a`
                statements.append(ast.Import([ast.alias(f"{holder}.{top}", top)]))
        return [ast.fix_missing_locations(ast.copy_location(statement, node)) for statement in statements]
