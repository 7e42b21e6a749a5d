"""Running the tool loaders for one skill. A failure becomes a diagnostic, and the other tools still load."""

import importlib.util
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

import attrs

from skillhost._util.log import logger
from skillhost._util.text import quoted
from skillhost.diagnostics.diagnostic import Diagnostic, describe, report
from skillhost.hooks.contributions import ToolLoader
from skillhost.hooks.registry import PluginRegistry
from skillhost.skills.skill import Skill
from skillhost.tools import Tool

if TYPE_CHECKING:
    from skillhost.activation.binding import BoundTool


class ToolLoading:
    """The loading of one skill's tools, with its results. Making one runs none of the skill's code; `load` does."""

    def __init__(self, registry: PluginRegistry, skill: Skill) -> None:
        self._registry = registry
        self._skill = skill
        self.tools: dict[str, BoundTool] = {}
        self.problems: list[Diagnostic] = []
        self.loaders = [loader for loader in registry.contributions(ToolLoader) if self._applies(loader)]

    def declared_names(self) -> list[str]:
        """The names of the skill's tools, as far as the loaders can tell without running its code."""
        names: list[str] = []
        for loader in self.loaders:
            try:
                names += loader.declares(self._skill) if loader.declares else ()
            except Exception as error:
                self._failed(loader, error)
        return names

    def tool_files(self) -> list[str]:
        """The files that the skill's tools depend on. If one changes, the tools must be loaded again."""
        if not self.loaders:
            return []
        files = self._skill.files()
        wanted = {path for loader in self.loaders for path in self._depends_on(loader, files)}
        outside = [] if wanted.issubset(files) else [*self._skill.mcp_config_files(), *self._skill.outside_files()]
        return [path for path in dict.fromkeys([*files, *outside]) if path in wanted]

    def _depends_on(self, loader: ToolLoader, files: list[str]) -> list[str]:
        if loader.depends_on:
            try:
                return list(loader.depends_on(self._skill))
            except Exception as error:
                self._failed(loader, error)
        return [path for path in files if not path.lower().endswith((".md", ".markdown"))]

    def load(self, runnable: Skill) -> None:
        """Run the loaders, and fill in `tools` and `problems`. `runnable` is the skill, or its private copy."""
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
        what = f"The tool {quoted(tool.name)}" if tool else f"The tool loader {self._registry.provider(loader)}"
        self._report(loader, attrs.evolve(report("tool-failed", f"{what} failed: {describe(error)}"), exception=error))

    def _report(self, loader: ToolLoader, problem: Diagnostic) -> None:
        skill = self._skill
        provider = self._registry.provider(loader)
        log = logger.bind(skill=skill.name, plugin=provider)
        log.warning("tools failed to load", cause=problem.message, exc_info=problem.exception)
        self.problems.append(
            attrs.evolve(problem, path=problem.path or skill.location, skill=skill.name, provider=provider)
        )


def missing_modules(problems: Iterable[Diagnostic]) -> list[str]:
    """The names of the missing modules that made tools fail to load, and that are still missing."""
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
