"""Loading the built-in, given and installed plugins. Each is accepted whole or not at all, and cannot stop another."""

import functools
import time
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import attrs

from skillhost._util.log import logger
from skillhost._util.text import as_sentence, quoted
from skillhost.config.loading import Config
from skillhost.diagnostics.diagnostic import Diagnostic, describe, report
from skillhost.errors import ConfigError
from skillhost.hooks import distributions, entry_points, specs
from skillhost.hooks.contributions import Contribution
from skillhost.hooks.entry_points import Registration
from skillhost.hooks.plugin import Plugin
from skillhost.hooks.plugin_config import Settings, check_plugin_names
from skillhost.hooks.plugin_hooks import PluginHooks
from skillhost.hooks.specs import HookContext

if TYPE_CHECKING:
    from skillhost.hooks.package_folders import Pack

_RUNTIME = "skillhost-runtime"


class _InstalledPack(NamedTuple):
    """A pack's record, and the package that its entry point names."""

    record: Plugin
    pack: "Pack | None"
    """None if it is blocked or broken."""


class LoadedPlugins:
    """The outcome of loading one resolver's plugins, and of finding its skills packs."""

    def __init__(
        self, builtins: Mapping[str, object], given: Iterable[object], config: Config, **context_fields: Any
    ) -> None:
        """`context_fields` are the fields of `HookContext` that are the same for every plugin."""
        self._config = config
        self._blocked = config.blocked()
        self._registrations = entry_points.UntilNextInstall(entry_points.registrations)
        self._packs = entry_points.UntilNextInstall(self._locate_packs)
        self._context = functools.partial(HookContext, packs=self._usable_packs, **context_fields)
        self.plugins: list[Plugin] = []
        self.providers: dict[tuple[type, str], Plugin] = {}
        """The plugin behind each contribution, by the contribution's `kind_and_name`."""
        registrations = self._registrations()
        self.diagnostics = list(registrations.problems)

        registered = [found for found in registrations.found if found.entry_point.group == entry_points.PLUGINS]
        for name, module in builtins.items():
            self._load(Plugin(name=name, distribution=_RUNTIME), _returning(module))
        for plugin in given:
            # A plugin that is both given and installed would clash with itself.
            if not any(found.entry_point.points_at(plugin) for found in registered):
                self._load(Plugin(name=getattr(plugin, "__name__", type(plugin).__name__)), _returning(plugin))
        for found in registered:
            self._load(_record(found), found.entry_point.load)
        if "installed" in context_fields["scopes"]:
            records = [installed.record for installed in self._packs()]
            self.diagnostics += [_failure(record, record.failure) for record in records if record.failure]
        for layer in config.layers:
            self.diagnostics += check_plugin_names(layer, self._plugins_and_packs())

    def listing(self) -> list[Plugin]:
        """The plugins, and the packs that are installed now."""
        # The runtime's own version is looked up only here, to keep that off every start.
        _, version = next(map(distributions.name_and_version, distributions.installed(_RUNTIME)), (None, None))
        return [
            attrs.evolve(plugin, version=version) if plugin.distribution == _RUNTIME else plugin
            for plugin in self._plugins_and_packs()
        ]

    def _plugins_and_packs(self) -> list[Plugin]:
        return [*self.plugins, *(installed.record for installed in self._packs())]

    def _load(self, plugin: Plugin, import_plugin: Callable[[], object]) -> None:
        if any(map(plugin.answers_to, self._blocked)):
            self.plugins.append(attrs.evolve(plugin, status="blocked"))
            return
        started = time.perf_counter()
        try:
            hooks = PluginHooks(import_plugin())
            settings = Settings(plugin.answers_to, hooks.names, self._config.layers)
            contributions = tuple(hooks.contributions(self._context(settings=settings)))
            self.diagnostics += settings.diagnostics()
            self.diagnostics += [_order_ignored(plugin, function) for function in hooks.asking_for_order]
            problem = self._clash(plugin, contributions)
        except (Exception, SystemExit) as error:
            logger.warning("plugin failed", plugin=str(plugin), exc_info=error)
            problem = _crash(plugin, error)
        plugin = attrs.evolve(plugin, seconds=time.perf_counter() - started)
        if problem:
            self.diagnostics.append(problem)
            self.plugins.append(attrs.evolve(plugin, status="failed", failure=problem.message))
        else:
            self.plugins.append(attrs.evolve(plugin, contributions=contributions))
            self.providers.update({kind_and_name(item): plugin for item in contributions})

    def _clash(self, plugin: Plugin, contributions: Iterable[Contribution]) -> Diagnostic | None:
        """An error if one of the contributions has a name that is taken."""
        taken = dict(self.providers)
        for kind, name in map(kind_and_name, contributions):
            if other := taken.get((kind, name)):
                message = f"{other} and {plugin} both give a {kind.__name__} named {quoted(name)}."
                return report("plugin-clash", f"{message} {plugin} is left out.", provider=str(plugin))
            taken[kind, name] = plugin
        return None

    def _locate_packs(self) -> list[_InstalledPack]:
        registrations = self._registrations().found
        return [self._locate(found) for found in registrations if found.entry_point.group == entry_points.PACKS]

    def _locate(self, found: Registration) -> _InstalledPack:
        from skillhost.hooks.package_folders import pack_of

        record = attrs.evolve(_record(found), kind="pack")
        started = time.perf_counter()
        if any(map(record.answers_to, self._blocked)) or "packs" in self._blocked:
            return _InstalledPack(attrs.evolve(record, status="blocked"), None)
        pack = pack_of(found)
        if not pack.folders:
            failure = f"The pack {record} names {quoted(pack.package)}, which is not an installed package."
            return _InstalledPack(attrs.evolve(record, status="failed", failure=failure), None)
        return _InstalledPack(attrs.evolve(record, seconds=time.perf_counter() - started), pack)

    def _usable_packs(self) -> list["Pack"]:
        return [installed.pack for installed in self._packs() if installed.pack]


def kind_and_name(contribution: Contribution) -> tuple[type, str]:
    """What identifies a contribution. Names are unique within a kind of record, its subclasses included."""
    kinds = (kind for yielded in specs.YIELDS.values() for kind in yielded)
    return next(kind for kind in kinds if isinstance(contribution, kind)), contribution.name


def _returning(plugin: object) -> Callable[[], object]:
    return lambda: plugin


def _record(found: Registration) -> Plugin:
    return Plugin(name=found.entry_point.name, distribution=found.distribution, version=found.version)


def _failure(plugin: Plugin, message: str) -> Diagnostic:
    return report("plugin-failed", message, provider=str(plugin))


def _crash(plugin: Plugin, error: BaseException) -> Diagnostic:
    is_wrong_setting = isinstance(error, ConfigError)
    cause = str(error) if is_wrong_setting else describe(error)
    problem = _failure(plugin, as_sentence(f"The plugin {plugin} failed: {cause}"))
    return attrs.evolve(
        problem, exception=error, remedy="Correct its settings." if is_wrong_setting else problem.remedy
    )


def _order_ignored(plugin: Plugin, function: str) -> Diagnostic:
    message = f"tryfirst and trylast have no effect on {function} of the plugin {plugin}; use priority=."
    return report("hook-order-ignored", message, provider=str(plugin))
