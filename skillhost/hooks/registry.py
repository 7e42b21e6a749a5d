"""Loading each plugin under a guard, and keeping its contributions, whole or not at all."""

import functools
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeVar

import attrs

from skillhost._util.log import logger
from skillhost._util.sync_async import KeepingLoops
from skillhost._util.text import quoted, suggestion
from skillhost.config.loading import Config, unknown_keys
from skillhost.diagnostics.diagnostic import Diagnostic, describe, report
from skillhost.errors import ConfigError
from skillhost.hooks import entry_points, specs
from skillhost.hooks.contributions import Contribution, Event, Observer, ToolLoader
from skillhost.hooks.entry_points import Pack, Registration, normalize
from skillhost.hooks.package_folders import pack_of
from skillhost.hooks.plugin_hooks import PluginHooks, Settings
from skillhost.hooks.specs import HookContext
from skillhost.skills.skill import Skill

C = TypeVar("C", bound=Contribution)

_RUNTIME = "skillhost-runtime"


@attrs.frozen(kw_only=True)
class Plugin:
    """What became of one plugin or skills pack."""

    name: str
    kind: Literal["plugin", "pack"] = "plugin"
    distribution: str | None = None
    version: str | None = None
    status: Literal["loaded", "blocked", "failed"] = "loaded"
    contributions: tuple[Contribution, ...] = ()
    seconds: float = 0.0
    """The time that importing it and calling its hooks took."""
    failure: str | None = None

    def __str__(self) -> str:
        return f"{self.name} ({self.distribution})" if self.distribution else self.name

    def answers_to(self, name: str) -> bool:
        """Whether it is the plugin's name or its distribution's, compared as pip compares names."""
        return any(own and normalize(own) == normalize(str(name)) for own in (self.name, self.distribution))


class _InstalledPack(NamedTuple):
    """A pack's entry point, and what was found there."""

    record: Plugin
    pack: Pack | None
    """None if it is blocked or broken."""


class PluginRegistry:
    """The plugins of one resolver and its views, with what they contribute and what went wrong in loading them."""

    def __init__(self, builtins: Mapping[str, object], given: Iterable[object], config: Config, **facts: Any) -> None:
        """`facts` are the fields of `HookContext` that the resolver knows."""
        self._config = config
        self._blocked = config.blocked()
        self._registrations = entry_points.UntilNextInstall(entry_points.registrations)
        self._packs = entry_points.UntilNextInstall(self._locate_packs)
        self._context = functools.partial(HookContext, packs=self._usable_packs, **facts)
        self._plugins: list[Plugin] = []
        self.blocking = KeepingLoops()
        self._providers: dict[tuple[type, str], Plugin] = {}
        registrations = self._registrations()
        self.diagnostics = list(registrations.problems)

        registered = [found for found in registrations.found if found.entry_point.group == entry_points.PLUGINS]
        for name, module in builtins.items():
            self._add(Plugin(name=name, distribution=_RUNTIME), _giving(module))
        for plugin in given:
            # One that is both given and installed would clash with itself.
            if not any(found.points_at(plugin) for found in registered):
                self._add(Plugin(name=getattr(plugin, "__name__", type(plugin).__name__)), _giving(plugin))
        for found in registered:
            self._add(_record(found), found.entry_point.load)
        if "installed" in facts["scopes"]:
            records = [installed.record for installed in self._packs()]
            self.diagnostics += [_failure(record, record.failure) for record in records if record.failure]
        self._check_config()
        self._observers = self.contributions(Observer)
        self.observed = bool(self._observers)

    @property
    def plugins(self) -> list[Plugin]:
        # Our own version is looked up only here, since reading metadata would slow every start.
        version = next((found.version for found in entry_points.distributions(_RUNTIME)), None)
        return [attrs.evolve(one, version=version) if one.distribution == _RUNTIME else one for one in self._records()]

    def contributions(self, kind: type[C]) -> list[C]:
        found = [item for plugin in self._plugins for item in plugin.contributions if isinstance(item, kind)]
        return sorted(found, key=lambda item: (-item.priority, item.name))

    def provider(self, contribution: Contribution) -> str:
        return str(self._providers.get(_key(contribution), contribution.name))

    def emit(self, event: Event) -> None:
        for observer in self._observers:
            try:
                observer.notify(event if observer.with_arguments else attrs.evolve(event, arguments=None))
            except (Exception, SystemExit) as error:
                logger.warning("observer failed", plugin=self.provider(observer), exc_info=error)

    def announce(self, skills: Callable[[], Sequence[Skill]]) -> None:
        """Tell the observers that ask for it which skills there are."""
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
        except Exception as error:
            logger.warning(failure, plugin=self.provider(owner), exc_info=error)

    def _add(self, plugin: Plugin, load: Callable[[], object]) -> None:
        if any(map(plugin.answers_to, self._blocked)):
            self._plugins.append(attrs.evolve(plugin, status="blocked"))
            return
        started = time.perf_counter()
        try:
            hooks = PluginHooks(load())
            settings = Settings(plugin.answers_to, hooks.names, self._config.layers)
            contributions = tuple(hooks.contributions(self._context(settings=settings)))
            self.diagnostics += settings.diagnostics()
            self.diagnostics += [_order_ignored(plugin, function) for function in hooks.asking_for_order]
            problem = self._clash(plugin, contributions)
        except (Exception, SystemExit) as error:
            logger.warning("plugin failed", plugin=str(plugin), exc_info=error)
            problem = attrs.evolve(_failure(plugin, f"The plugin {plugin} failed: {describe(error)}"), exception=error)
        plugin = attrs.evolve(plugin, seconds=time.perf_counter() - started)
        if problem:
            self.diagnostics.append(problem)
            self._plugins.append(attrs.evolve(plugin, status="failed", failure=problem.message))
        else:
            self._plugins.append(attrs.evolve(plugin, contributions=contributions))
            self._providers.update({_key(item): plugin for item in contributions})

    def _clash(self, plugin: Plugin, contributions: Iterable[Contribution]) -> Diagnostic | None:
        taken = dict(self._providers)
        for kind, name in map(_key, contributions):
            if other := taken.get((kind, name)):
                message = f"{other} and {plugin} both give a {kind.__name__} named {quoted(name)}."
                return report("plugin-clash", f"{message} {plugin} is left out.", provider=str(plugin))
            taken[kind, name] = plugin
        return None

    def _locate_packs(self) -> list[_InstalledPack]:
        registrations = self._registrations().found
        return [self._locate(found) for found in registrations if found.entry_point.group == entry_points.PACKS]

    def _locate(self, found: Registration) -> _InstalledPack:
        record = attrs.evolve(_record(found), kind="pack")
        started = time.perf_counter()
        if any(map(record.answers_to, self._blocked)) or "packs" in self._blocked:
            return _InstalledPack(attrs.evolve(record, status="blocked"), None)
        pack = pack_of(found)
        if not pack.folders:
            failure = f"The pack {record} names {quoted(pack.package)}, which is not an installed package."
            return _InstalledPack(attrs.evolve(record, status="failed", failure=failure), None)
        return _InstalledPack(attrs.evolve(record, seconds=time.perf_counter() - started), pack)

    def _usable_packs(self) -> list[Pack]:
        return [installed.pack for installed in self._packs() if installed.pack]

    def _records(self) -> list[Plugin]:
        return [*self._plugins, *(installed.record for installed in self._packs())]

    def _check_config(self) -> None:
        plugins = self._records() if self._config.layers else []
        names = [plugin.name for plugin in plugins]
        for layer in self._config.layers:
            strays = [name for name in layer.plugin_tables() if not any(plugin.answers_to(name) for plugin in plugins)]
            self.diagnostics += unknown_keys(strays, names, "plugins.", layer)
            for name in layer.names("plugins", "blocked"):
                if not any(plugin.answers_to(name) for plugin in plugins):
                    message = f"No plugin {quoted(name)} is there to block.{suggestion(name, names)}"
                    self.diagnostics.append(report("unknown-setting", message, path=layer.where))
            for name in layer.names("plugins", "required"):
                matches = [plugin for plugin in plugins if plugin.answers_to(name)]
                causes = [plugin.failure or "It is blocked." for plugin in matches if plugin.status != "loaded"]
                if causes or not matches:
                    cause = causes[0] if causes else f"It is not installed.{suggestion(name, names)}"
                    raise ConfigError(f"{layer.where} requires the plugin {quoted(name)}. {cause}")


def _giving(plugin: object) -> Callable[[], object]:
    return lambda: plugin


def _record(found: Registration) -> Plugin:
    return Plugin(name=found.entry_point.name, distribution=found.distribution, version=found.version)


def _failure(plugin: Plugin, message: str) -> Diagnostic:
    return report("plugin-failed", message, provider=str(plugin))


def _order_ignored(plugin: Plugin, function: str) -> Diagnostic:
    message = f"tryfirst and trylast have no effect on {function} of the plugin {plugin}; use priority=."
    return report("hook-order-ignored", message, provider=str(plugin))


def _key(contribution: Contribution) -> tuple[type, str]:
    """Names are unique within a kind of record, its subclasses included."""
    kinds = (kind for yielded in specs.YIELDS.values() for kind in yielded)
    return next(kind for kind in kinds if isinstance(contribution, kind)), contribution.name
