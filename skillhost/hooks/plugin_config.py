"""The `plugins` table of the config: each plugin's own settings, and the lists of blocked and required plugins."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from skillhost._util.text import quoted, suggestion
from skillhost.config.loading import Layer, unknown_keys
from skillhost.diagnostics.diagnostic import Diagnostic, report
from skillhost.errors import ConfigError
from skillhost.hooks.distributions import normalize

if TYPE_CHECKING:
    from skillhost.hooks.plugin import Plugin

_OUR_PLUGINS = ("budget", "lint", "mcp", "otel", "remote", "sandbox", "signing")
_REFUSING_SETTINGS = {"signing": ["refuse_unsigned"]}
"""By plugin, the settings that make it required. They are listed here because a missing plugin cannot say so itself."""


class Settings:
    """One plugin's table of the config. Calling it is `HookContext.settings`."""

    def __init__(self, is_own_name: Callable[[str], bool], hooks: set[str], layers: Iterable[Layer]) -> None:
        self._known_keys: set[str] = set()
        self._tables: list[tuple[Layer, str]] = []
        self._ignored_tables: list[tuple[Layer, str]] = []
        # With any other hook, a project's config could switch off a rule or point trusted code at its own files.
        project_may_configure = hooks == {"skillhost_pin_policies"}
        for layer in layers:
            tables = self._tables if project_may_configure or layer.scope != "project" else self._ignored_tables
            tables += [(layer, name) for name in layer.plugin_tables() if is_own_name(name)]

    def __call__(self, /, **defaults: Any) -> dict[str, Any]:
        self._known_keys.update(defaults)
        values = dict(defaults)
        for layer, name in self._tables:
            for key, value in layer.plugin_tables()[name].items():
                if key in defaults:
                    if not _has_type_of(value, defaults[key]):
                        kind = type(defaults[key]).__name__
                        raise ConfigError(f"{layer.where}: plugins.{name}.{key} must be of type {kind}.")
                    values[key] = value
        return values

    def diagnostics(self) -> Iterator[Diagnostic]:
        """A warning for each table that was ignored, and for each key that the plugin did not ask for."""
        for layer, name in self._ignored_tables:
            message = f"A project's config cannot set up the plugin {quoted(name)}."
            yield report("setting-ignored", message, path=layer.where)
        for layer, name in self._tables:
            yield from unknown_keys(layer.plugin_tables()[name], sorted(self._known_keys), f"plugins.{name}.", layer)


def _has_type_of(value: object, default: object) -> bool:
    for kind in (list | tuple, Mapping):
        if isinstance(default, kind):
            return isinstance(value, kind)
    is_whole_number_for_float = type(value) is int and type(default) is float
    return default is None or type(value) is type(default) or is_whole_number_for_float


def check_plugin_names(layer: Layer, plugins: Sequence["Plugin"]) -> list[Diagnostic]:
    """A warning for each name in the config that is no plugin's. Raises `ConfigError` if a required one is missing."""
    names = [plugin.name for plugin in plugins]

    def named(name: str) -> list["Plugin"]:
        return [plugin for plugin in plugins if plugin.answers_to(name)]

    for name in [*layer.names("plugins", "required"), *_required_by_settings(layer)]:
        causes = [plugin.failure or "It is blocked." for plugin in named(name) if plugin.status != "loaded"]
        if causes or not named(name):
            cause = causes[0] if causes else f"It is not installed.{_how_to_get(name, names)}"
            raise ConfigError(f"{layer.where} requires the plugin {quoted(name)}. {cause}")

    warnings = []
    for name in layer.plugin_tables():
        if not named(name):
            message = f"The settings for {quoted(str(name))} have no effect, because no such plugin is installed."
            warnings.append(report("missing-plugin", message + _how_to_get(str(name), names), path=layer.where))
    for name in layer.names("plugins", "blocked"):
        if not named(name):
            message = f"No plugin {quoted(name)} is there to block.{suggestion(name, names)}"
            warnings.append(report("unknown-setting", message, path=layer.where))
    return warnings


def _required_by_settings(layer: Layer) -> list[str]:
    """The plugins that the user or the host relies on to keep skills out. Starting without one would let them in."""
    tables = layer.plugin_tables() if layer.scope != "project" else {}
    return [
        name for name, table in tables.items() if any(map(table.get, _REFUSING_SETTINGS.get(_short_name(name), ())))
    ]


def _how_to_get(name: str, installed: Iterable[str]) -> str:
    if _short_name(name) in _OUR_PLUGINS:
        return f" It is skillhost-{_short_name(name)}, in plugins/ of the skillhost repository."
    return suggestion(name, installed)


def _short_name(name: str) -> str:
    return normalize(str(name)).removeprefix("skillhost-")
