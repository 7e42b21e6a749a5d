"""Asking one plugin for its contributions. Any mistake of the plugin's is raised, for the registry to attribute."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import attrs
import pluggy

from skillhost._util.text import quoted, suggestion
from skillhost.config.loading import Layer, unknown_keys
from skillhost.diagnostics.diagnostic import Diagnostic, report
from skillhost.errors import ConfigError
from skillhost.hooks import specs
from skillhost.hooks.contributions import Contribution
from skillhost.hooks.runners import Runner
from skillhost.hooks.specs import HookContext


class PluginHooks:
    """The hooks that one plugin implements, checked and ready to be called."""

    def __init__(self, plugin: object) -> None:
        # A manager for each plugin, so that pluggy's all-or-nothing calls fail for that plugin alone.
        self._manager = pluggy.PluginManager("skillhost")
        self._manager.add_hookspecs(specs)
        self.asking_for_order: list[str] = []
        """The functions marked `tryfirst` or `trylast`, which cannot work with one manager for each plugin."""
        self.names = self._implemented(plugin)
        self._manager.register(plugin)

    def contributions(self, context: HookContext) -> Iterator[Contribution]:
        for hook, kinds in specs.YIELDS.items():
            for answer in getattr(self._manager.hook, hook)(context=context):
                for item in answer if isinstance(answer, Iterable) else [answer]:
                    if not isinstance(item, kinds):
                        expected = " or ".join(kind.__name__ for kind in kinds)
                        raise TypeError(f"{hook} gave {type(item).__name__}, not {expected}")
                    for field, value in attrs.asdict(item, recurse=False).items():
                        if not isinstance(item, Runner):  # a session awaits a runner, as it does a tool
                            _refuse_async(f"{field} of {quoted(item.name)}", value)
                    yield item

    def _implemented(self, plugin: object) -> set[str]:
        """Refuses the mistakes that pluggy lets pass in silence."""
        if inspect.isclass(plugin) or isinstance(plugin, str | Contribution):
            raise TypeError(f"a plugin is a module or an instance with hooks, not {plugin!r:.80}")
        hooks = set()
        for name in dir(plugin):
            if not inspect.isroutine(inspect.getattr_static(plugin, name, None)):
                continue
            options = self._manager.parse_hookimpl_opts(plugin, name)
            if options is None:
                if name.startswith("skillhost_"):
                    raise TypeError(f"{name} lacks the @skillhost.hookimpl decorator")
                continue
            hook = options.get("specname") or name
            if hook not in specs.YIELDS and not options.get("optionalhook"):
                raise TypeError(f"there is no hook {hook}.{suggestion(hook, specs.YIELDS)}")
            if options.get("wrapper") or options.get("hookwrapper"):
                raise TypeError(f"{name} is a hook wrapper, but each plugin is called alone, so it would wrap nothing")
            if options.get("tryfirst") or options.get("trylast"):
                self.asking_for_order.append(name)
            _refuse_async(name, getattr(plugin, name))
            hooks.add(hook)
        if not hooks:
            raise TypeError("it implements no hook")
        return hooks


def _refuse_async(what: str, function: object) -> None:
    if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError(f"{what} is async, but it is called as a plain function")


class Settings:
    """One plugin's table of the config. Calling it is `HookContext.settings`."""

    def __init__(self, is_own: Callable[[str], bool], hooks: set[str], layers: Iterable[Layer]) -> None:
        self._known: set[str] = set()
        self._tables: list[tuple[Layer, str]] = []
        self._ignored: list[tuple[Layer, str]] = []
        # With any other hook, a project's files could switch off a rule or point trusted code at themselves.
        harmless = hooks == {"skillhost_pin_policies"}
        for layer in layers:
            tables = self._tables if harmless or layer.scope != "project" else self._ignored
            tables += [(layer, name) for name in layer.plugin_tables() if is_own(name)]

    def __call__(self, /, **defaults: Any) -> dict[str, Any]:
        self._known.update(defaults)
        values = dict(defaults)
        for layer, name in self._tables:
            for key, value in layer.plugin_tables()[name].items():
                if key in defaults:
                    if not _fits(value, defaults[key]):
                        kind = type(defaults[key]).__name__
                        raise ConfigError(f"{layer.where}: plugins.{name}.{key} must be of type {kind}.")
                    values[key] = value
        return values

    def diagnostics(self) -> Iterator[Diagnostic]:
        for layer, name in self._ignored:
            message = f"A project's config cannot set up the plugin {quoted(name)}."
            yield report("setting-ignored", message, path=layer.where)
        for layer, name in self._tables:
            yield from unknown_keys(layer.plugin_tables()[name], sorted(self._known), f"plugins.{name}.", layer)


def _fits(value: object, default: object) -> bool:
    for kind in (list | tuple, Mapping):
        if isinstance(default, kind):
            return isinstance(value, kind)
    is_whole_number_for_float = type(value) is int and type(default) is float
    return default is None or type(value) is type(default) or is_whole_number_for_float
