"""Asking the tool loaders about one skill. Whatever fails becomes a diagnostic, and the rest goes on."""

import importlib.util
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

import attrs

from skillhost._util.log import WARNING, log
from skillhost._util.text import quoted
from skillhost.diagnostics.diagnostic import Diagnostic, describe, report
from skillhost.hooks.contributions import ToolLoader
from skillhost.hooks.registry import PluginRegistry
from skillhost.skills.skill import Skill
from skillhost.tools import Tool

if TYPE_CHECKING:
    from skillhost.activation.binding import BoundTool


class ToolLoading:
    """Making one runs none of the skill's code; `load` does."""

    def __init__(self, host: PluginRegistry, skill: Skill) -> None:
        self._host, self._skill = host, skill
        self.tools: dict[str, BoundTool] = {}
        self.problems: list[Diagnostic] = []
        self.loaders = [loader for loader in host.contributions(ToolLoader) if self._applies(loader)]

    def declared_names(self) -> list[str]:
        names: list[str] = []
        for loader in self.loaders:
            try:
                names += loader.declares(self._skill) if loader.declares else ()
            except Exception as error:
                self._failed(loader, error)
        return names

    def load(self, runnable: Skill) -> None:
        for loader in self.loaders:
            try:
                for item in loader.load(runnable):
                    if isinstance(item, Tool):
                        self._bind(loader, item)
                    else:  # the author knows the skill's own folder, not that of a private copy
                        path = item.path and item.path.replace(runnable.entry.location, self._skill.entry.location)
                        self._report(loader, attrs.evolve(item, path=path))
            except (Exception, SystemExit) as error:
                self._failed(loader, error)

    def _applies(self, loader: ToolLoader) -> bool:
        try:
            return loader.applies(self._skill)
        except Exception as error:
            self._failed(loader, error)
            return False

    def _bind(self, loader: ToolLoader, tool: Tool) -> None:
        from skillhost.activation.binding import BoundTool

        try:
            if tool.name not in self.tools:
                self.tools[tool.name] = BoundTool(tool)
            elif self.tools[tool.name].tool is not tool:
                raise ValueError("the skill already has a tool of that name")
        except Exception as error:
            self._failed(loader, error, tool)

    def _failed(self, loader: ToolLoader, error: BaseException, tool: Tool | None = None) -> None:
        what = f"The tool {quoted(tool.name)}" if tool else f"The tool loader {self._host.provider(loader)}"
        self._report(loader, attrs.evolve(report("tool-failed", f"{what} failed: {describe(error)}"), exception=error))

    def _report(self, loader: ToolLoader, problem: Diagnostic) -> None:
        skill, provider = self._skill, self._host.provider(loader)
        log(WARNING, "tools failed to load", skill=skill.name, cause=problem.message, exc_info=problem.exception)
        self.problems.append(
            attrs.evolve(problem, path=problem.path or skill.location, skill=skill.name, provider=provider)
        )


def missing_modules(problems: Iterable[Diagnostic]) -> list[str]:
    """The modules for want of which tools failed to load, and which are still not there."""
    errors = (problem.exception for problem in problems)
    names = [error.name for error in errors if isinstance(error, ModuleNotFoundError) and error.name]
    if names:
        importlib.invalidate_caches()
    return [name for name in names if not _can_find(name)]


def _can_find(module: str) -> bool:
    parent = module.rpartition(".")[0]
    try:  # `find_spec` would run a parent that is not imported
        return (not parent or parent in sys.modules) and importlib.util.find_spec(module) is not None
    except (ImportError, ValueError):
        return False
