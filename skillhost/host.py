"""The plugin host: loads each plugin under a guard and keeps its contributions, whole or not at all."""

import inspect
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, TypeVar

import attrs
import pluggy

from skillhost import hookspecs, installed
from skillhost.config import Config, Layer, unknown_keys
from skillhost.contributions import Contribution, Event, Observer
from skillhost.diagnostics import Diagnostic, describe, report
from skillhost.errors import ConfigError
from skillhost.hookspecs import HookContext
from skillhost.log import WARNING, log
from skillhost.text import quoted, suggestion

C = TypeVar("C", bound=Contribution)


@attrs.frozen(kw_only=True)
class Plugin:
    """What became of one plugin."""

    name: str
    distribution: str | None = None
    version: str | None = None
    status: Literal["loaded", "blocked", "failed"] = "loaded"
    contributions: tuple[Contribution, ...] = ()
    seconds: float = 0.0
    failure: str | None = None

    def __str__(self) -> str:
        return f"{self.name} ({self.distribution})" if self.distribution else self.name

    def is_among(self, names: Iterable[str]) -> bool:
        own = installed.normalize(self.distribution or "")
        return any(name == self.name or installed.normalize(name) == own for name in names)


class Host:
    def __init__(self, builtins: Mapping[str, object], given: Iterable[object], config: Config, **facts: Any) -> None:
        """`facts` are the fields of `HookContext` that the resolver knows."""
        registrations, self.diagnostics = installed.registrations()
        self.plugins: list[Plugin] = []
        self._config, self._blocked = config, config.blocked()
        self._providers: dict[tuple[type, str], Plugin] = {}
        packs = [found for found in registrations if found.entry_point.group == installed.PACKS]
        self._facts = {**facts, "packs": tuple(pack for pack in packs if not pack.is_among(self._blocked))}

        for name, module in builtins.items():
            self._add(Plugin(name=name, distribution="skillhost-runtime"), _giving(module))
        for plugin in given:
            self._add(Plugin(name=getattr(plugin, "__name__", type(plugin).__name__)), _giving(plugin))
        for found in registrations:
            record = Plugin(name=found.entry_point.name, distribution=found.distribution, version=found.version)
            if found.entry_point.group == installed.PLUGINS:
                self._add(record, found.entry_point.load)
            elif found in packs:
                self.plugins.append(
                    attrs.evolve(record, status="blocked") if record.is_among(self._blocked) else record
                )
        self._check_config()
        self._observers = self.contributions(Observer)
        self.observed = bool(self._observers)

    def contributions(self, kind: type[C]) -> list[C]:
        found = [item for plugin in self.plugins for item in plugin.contributions if isinstance(item, kind)]
        return sorted(found, key=lambda item: (-item.priority, item.name))

    def provider(self, contribution: Contribution) -> str:
        return str(self._providers.get((type(contribution), contribution.name), contribution.name))

    def emit(self, event: Event) -> None:
        for observer in self._observers:
            try:
                observer.notify(event if observer.with_arguments else attrs.evolve(event, arguments=None))
            except Exception as error:
                log(WARNING, "observer failed", plugin=self.provider(observer), exc_info=error)

    def _add(self, plugin: Plugin, load: Callable[[], object]) -> None:
        if plugin.is_among(self._blocked):
            self.plugins.append(attrs.evolve(plugin, status="blocked"))
            return
        started = time.perf_counter()
        try:
            contributions = self._collect(plugin.name, load())
            problem = self._clash(plugin, contributions)
        except (Exception, SystemExit) as error:
            log(WARNING, "plugin failed", plugin=str(plugin), exc_info=error)
            problem = report("plugin-failed", f"The plugin {plugin} failed: {describe(error)}", provider=str(plugin))
        plugin = attrs.evolve(plugin, seconds=time.perf_counter() - started)
        if problem:
            self.diagnostics.append(problem)
            self.plugins.append(attrs.evolve(plugin, status="failed", failure=problem.message))
        else:
            self.plugins.append(attrs.evolve(plugin, contributions=contributions))
            self._providers.update({(type(item), item.name): plugin for item in contributions})

    def _collect(self, name: str, module: object) -> tuple[Contribution, ...]:
        # A manager for each plugin, so that pluggy's all-or-nothing calls fail for that plugin alone.
        manager = pluggy.PluginManager("skillhost")
        manager.add_hookspecs(hookspecs)
        _check_hooks(manager, module)
        manager.register(module)
        manager.check_pending()
        layers = [layer for layer in self._config.layers if name in layer.plugin_tables()]
        if manager.hook.skillhost_validators.get_hookimpls():
            layers = self._without_project(name, layers)
        known: set[str] = set()
        context = HookContext(settings=lambda **defaults: _settings(name, layers, defaults, known), **self._facts)
        contributions: list[Any] = []
        for hook, kinds in hookspecs.YIELDS.items():
            for answer in getattr(manager.hook, hook)(context=context):
                for item in [answer] if isinstance(answer, Contribution) else answer:
                    if not isinstance(item, kinds):
                        expected = " or ".join(kind.__name__ for kind in kinds)
                        raise TypeError(f"{hook} gave {type(item).__name__}, not {expected}")
                    contributions.append(item)
        for layer in layers:
            self.diagnostics += unknown_keys(layer.plugin_tables()[name], sorted(known), f"plugins.{name}.", layer)
        return tuple(contributions)

    def _without_project(self, name: str, layers: list[Layer]) -> list[Layer]:
        message = f"A project's config cannot set up {quoted(name)}, since it could switch off a validator."
        self.diagnostics += [
            report("setting-ignored", message, path=ly.where) for ly in layers if ly.scope == "project"
        ]
        return [layer for layer in layers if layer.scope != "project"]

    def _clash(self, plugin: Plugin, contributions: Iterable[Contribution]) -> Diagnostic | None:
        taken = dict(self._providers)
        for item in contributions:
            if other := taken.get(key := (type(item), item.name)):
                message = f"{other} and {plugin} both give a {key[0].__name__} named {quoted(item.name)}."
                return report("plugin-clash", f"{message} {plugin} is left out.", provider=str(plugin))
            taken[key] = plugin
        return None

    def _check_config(self) -> None:
        names = [plugin.name for plugin in self.plugins]
        for layer in self._config.layers:
            self.diagnostics += unknown_keys(layer.plugin_tables(), names, "plugins.", layer)
            for name in layer.names("plugins", "blocked"):
                if not any(plugin.is_among([name]) for plugin in self.plugins):
                    message = f"No plugin {quoted(name)} is there to block.{suggestion(name, names)}"
                    self.diagnostics.append(report("unknown-setting", message, path=layer.where))
            for name in layer.names("plugins", "required"):
                matches = [plugin for plugin in self.plugins if plugin.is_among([name])]
                causes = [plugin.failure or "It is blocked." for plugin in matches if plugin.status != "loaded"]
                if causes or not matches:
                    cause = causes[0] if causes else f"It is not installed.{suggestion(name, names)}"
                    raise ConfigError(f"{layer.where} requires the plugin {quoted(name)}. {cause}")


def _giving(plugin: object) -> Callable[[], object]:
    return lambda: plugin


def _check_hooks(manager: pluggy.PluginManager, module: object) -> None:
    """Refuse the mistakes that pluggy lets pass in silence."""
    if inspect.isclass(module):
        raise TypeError("a plugin is a module or an instance, not a class")
    hooks = 0
    for name in dir(module):
        member = inspect.getattr_static(module, name, None)
        options = manager.parse_hookimpl_opts(module, name) if inspect.isroutine(member) else None
        if options is None:
            if name.startswith("skillhost_") and inspect.isroutine(member):
                raise TypeError(f"{name} lacks the @skillhost.hookimpl decorator")
            continue
        hooks += 1
        if (options.get("specname") or name) not in hookspecs.YIELDS:
            raise TypeError(f"there is no hook {name}.{suggestion(name, hookspecs.YIELDS)}")
        if inspect.iscoroutinefunction(member) or inspect.isasyncgenfunction(member):
            raise TypeError(f"{name} is async, but hooks are plain functions")
    if not hooks:
        raise TypeError("it implements no hook")


def _settings(name: str, layers: Iterable[Layer], defaults: dict[str, Any], known: set[str]) -> dict[str, Any]:
    known.update(defaults)
    values = dict(defaults)
    for layer in layers:
        for key, value in layer.plugin_tables()[name].items():
            if key in defaults:
                expected = type(defaults[key])
                if defaults[key] is not None and type(value) not in (expected, int if expected is float else expected):
                    raise ConfigError(f"{layer.where}: plugins.{name}.{key} must be of type {expected.__name__}.")
                values[key] = value
    return values
