"""The contributions of one resolver's plugins: looking them up by kind, and notifying them of what happens."""

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeVar

import attrs

from skillhost._util.log import logger
from skillhost._util.sync_async import KeepingLoops
from skillhost.hooks.contributions import Contribution, Observer, ToolLoader
from skillhost.hooks.loading import LoadedPlugins, kind_and_name
from skillhost.skills.skill import Skill

if TYPE_CHECKING:
    from skillhost.hooks.event import Event

C = TypeVar("C", bound=Contribution)


class PluginRegistry:
    """What the plugins of a resolver and its views contribute."""

    def __init__(self, loaded: LoadedPlugins) -> None:
        self.loaded = loaded
        self.diagnostics = loaded.diagnostics
        """What went wrong in loading the plugins."""
        self.blocking = KeepingLoops()
        """Runs the async tools of this resolver for a sync caller."""
        self._observers = self.contributions(Observer)
        self.observed = bool(self._observers)
        """Whether any observer listens. If none does, there is no need to build an event."""

    def contributions(self, kind: type[C]) -> list[C]:
        """The records of one kind, by falling priority and then by name."""
        found = [item for plugin in self.loaded.plugins for item in plugin.contributions if isinstance(item, kind)]
        return sorted(found, key=lambda item: (-item.priority, item.name))

    def provider(self, contribution: Contribution) -> str:
        """The plugin that a record came from, as messages and the log name it."""
        return str(self.loaded.providers.get(kind_and_name(contribution), contribution.name))

    def emit(self, event: "Event") -> None:
        """Hand an event to each observer."""
        for observer in self._observers:
            try:
                observer.notify(event if observer.with_arguments else attrs.evolve(event, arguments=None))
            except (Exception, SystemExit) as error:
                logger.warning("observer failed", plugin=self.provider(observer), exc_info=error)

    def announce(self, skills: Callable[[], Sequence[Skill]]) -> None:
        """Hand the list of enabled skills to each observer that has `on_skills`."""
        for observer in self._observers:
            if observer.on_skills:
                self._call_guarded(observer, functools.partial(observer.on_skills, skills()), "observer failed")

    def clean_up_tool_loaders(self) -> None:
        for loader in self.contributions(ToolLoader):
            self._call_guarded(loader, loader.clean_up, "tool loader failed to clean up")

    def close(self) -> None:
        self.blocking.close()
        for loader in self.contributions(ToolLoader):
            self._call_guarded(loader, loader.close, "tool loader failed to close")

    def _call_guarded(self, owner: Contribution, function: Callable[[], object] | None, failure: str) -> None:
        try:
            if function:
                function()
        except (Exception, SystemExit) as error:
            logger.warning(failure, plugin=self.provider(owner), exc_info=error)
