"""Importing one skill's Python files under a private package name."""

import builtins
import importlib.machinery
import importlib.util
import os
import posixpath
import sys
import threading
import weakref
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any

from skillhost.skill import Skill


class PrivatePackage:
    """The sources are read once and compiled from memory, so stale or planted bytecode never runs.

    The modules get an `__import__` of their own, which finds their siblings by relative or plain name. That leaves
    `sys.path` and `sys.meta_path` alone. They leave `sys.modules` when the skill is dropped.
    """

    def __init__(self, skill: Skill) -> None:
        self._name = f"_skillhost_{os.urandom(8).hex()}"
        self._folder = str(skill.path)
        self._sources = {path: skill.entry.read(path, sys.maxsize) for path in skill.files() if path.endswith(".py")}
        self._folders = {path[:end] for path in self._sources for end, char in enumerate(path) if char == "/"} | {""}
        self._builtins = {**vars(builtins), "__import__": self._import}
        self._lock = threading.RLock()
        self._registered: set[str] = set()
        weakref.finalize(skill, _unregister, self._registered)

    def import_file(self, path: str) -> ModuleType:
        return self._load(path.removesuffix(".py").removesuffix("/__init__"), as_file=not path.endswith("/__init__.py"))

    def _exists(self, stem: str) -> bool:
        return f"{stem}.py" in self._sources or stem in self._folders

    def _load(self, stem: str, *, as_file: bool = False) -> ModuleType:
        """The module at a path without its suffix; "" is the skill's folder."""
        name = ".".join(filter(None, [self._name, *stem.replace(".", "_").split("/")]))
        with self._lock:
            parent = self._load(posixpath.dirname(stem)) if stem else None
            if name in sys.modules:
                return sys.modules[name]
            if not self._exists(stem):
                raise ModuleNotFoundError(f"the skill has no file {stem}.py")
            init = posixpath.join(stem, "__init__.py")
            is_package = not as_file and (init in self._sources or f"{stem}.py" not in self._sources)
            module = self._execute(name, init if is_package else f"{stem}.py", is_package)
            if parent:
                setattr(parent, posixpath.basename(stem), module)
            return module

    def _execute(self, name: str, path: str, is_package: bool) -> ModuleType:
        file = os.path.join(self._folder, *path.split("/"))
        spec = importlib.machinery.ModuleSpec(name, None, origin=file)
        spec.submodule_search_locations = [os.path.dirname(file)] if is_package else None
        module = importlib.util.module_from_spec(spec)
        vars(module).update(__file__=file, __builtins__=self._builtins)
        sys.modules[name] = module
        self._registered.add(name)
        try:
            exec(compile(self._sources.get(path, b""), file, "exec", dont_inherit=True), vars(module))
        except BaseException:
            sys.modules.pop(name, None)
            raise
        return module

    def _import(
        self,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        base = self._base(name, globals or {}, level)
        if base is None:
            return builtins.__import__(name, globals, locals, fromlist or (), level)
        stem = posixpath.join(base, *name.split(".")).rstrip("/")
        module = self._load(stem)
        for member in fromlist or ():
            if not hasattr(module, member) and self._exists(posixpath.join(stem, member)):
                self._load(posixpath.join(stem, member))
        return module if fromlist else self._load(posixpath.join(base, name.partition(".")[0]).rstrip("/"))

    def _base(self, name: str, importer: Mapping[str, Any], level: int) -> str | None:
        """The folder of the skill that `name` is relative to, or None if the name is not the skill's."""
        package = str(importer.get("__package__")).split(".")
        if package[0] != self._name or level > len(package):
            return None
        if level:
            return "/".join(package[1 : len(package) - level + 1])
        top = name.partition(".")[0]
        # `tools/stripe.py` that imports stripe means the library, and no sibling hides the standard library.
        if top in sys.stdlib_module_names or top == "skillhost" or importer["__name__"].endswith(f".{top}"):
            return None
        bases = ("/".join(package[1:]), "tools", "")
        return next((base for base in bases if self._exists(posixpath.join(base, top))), None)


def _unregister(names: set[str]) -> None:
    for name in names:
        sys.modules.pop(name, None)
