"""Checking and calling the hooks of one plugin. Its mistakes are raised, and the caller reports them under its name."""

import inspect
from collections.abc import Iterable, Iterator, Mapping
from types import ModuleType

import attrs
import pluggy

from skillhost._util.text import quoted, suggestion
from skillhost.hooks import specs
from skillhost.hooks.contributions import Contribution
from skillhost.hooks.runners import Runner
from skillhost.hooks.specs import HookContext


class PluginHooks:
    """The hooks that one plugin implements, checked and ready to be called."""

    def __init__(self, plugin: object) -> None:
        if inspect.isclass(plugin) or isinstance(plugin, str | Contribution):
            raise TypeError(f"a plugin is a module or an instance with hooks, not {plugin!r:.80}")
        # pluggy drops every answer when one implementation raises, so each plugin has a manager of its own.
        self._manager = pluggy.PluginManager("skillhost")
        self.names: set[str] = set()
        """The names of the hooks that it implements."""
        self.asking_for_order: list[str] = []
        """The functions marked `tryfirst` or `trylast`, which cannot work with one manager for each plugin."""
        functions = {name: getattr(plugin, name) for name in _routine_names(plugin) if self._accept_hook(plugin, name)}
        if not functions:
            raise TypeError("it implements no hook")
        self._known_hooks = [hook for hook in specs.YIELDS if hook in self.names]
        if self._known_hooks:
            self._manager.add_hookspecs(_namespace({hook: getattr(specs, hook) for hook in self._known_hooks}))
        self._manager.register(_namespace(functions), name=getattr(plugin, "__name__", type(plugin).__name__))

    def contributions(self, context: HookContext) -> Iterator[Contribution]:
        """Call the hooks, and yield their records."""
        for hook in self._known_hooks:
            for answer in getattr(self._manager.hook, hook)(context=context):
                for record in answer if isinstance(answer, Iterable) else [answer]:
                    _check_record(hook, record)
                    yield record

    def _accept_hook(self, plugin: object, name: str) -> bool:
        """Record a function if it implements a hook. Raises `TypeError` for the mistakes that pluggy ignores."""
        options = self._manager.parse_hookimpl_opts(plugin, name)
        if options is None:
            if name.startswith("skillhost_"):
                raise TypeError(f"{name} lacks the @skillhost.hookimpl decorator")
            return False
        hook = options.get("specname") or name
        if hook not in specs.YIELDS and not options.get("optionalhook"):
            raise TypeError(f"there is no hook {hook}.{suggestion(hook, specs.YIELDS)}")
        if options.get("wrapper") or options.get("hookwrapper"):
            raise TypeError(f"{name} is a hook wrapper, but each plugin is called alone, so it would wrap nothing")
        if options.get("tryfirst") or options.get("trylast"):
            self.asking_for_order.append(name)
        _refuse_async(name, getattr(plugin, name))
        self.names.add(hook)
        return True


def _routine_names(plugin: object) -> list[str]:
    """The names of a plugin's functions and methods. None of its properties is evaluated."""
    if inspect.ismodule(plugin):
        attributes = vars(plugin)
    else:
        attributes = {name: inspect.getattr_static(plugin, name, None) for name in dir(plugin)}
    return sorted(name for name, value in attributes.items() if inspect.isroutine(value))


def _namespace(functions: Mapping[str, object]) -> ModuleType:
    """A module with only these functions. pluggy inspects every attribute that it is shown, which is slow."""
    module = ModuleType("hooks")
    vars(module).update(functions)
    return module


def _check_record(hook: str, record: object) -> None:
    kinds = specs.YIELDS[hook]
    if not isinstance(record, kinds):
        expected = " or ".join(kind.__name__ for kind in kinds)
        raise TypeError(f"{hook} gave {type(record).__name__}, not {expected}")
    if not isinstance(record, Runner):  # a session awaits a runner, as it does a tool
        for field, value in attrs.asdict(record, recurse=False).items():
            if callable(value):
                _refuse_async(f"{field} of {quoted(record.name)}", value)


def _refuse_async(what: str, function: object) -> None:
    if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError(f"{what} is async, but it is called as a plain function")
