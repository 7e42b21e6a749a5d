"""The scopes, config and plugins, which a resolver and `skillhost check` set up before they look at any skill."""

import os
from collections.abc import Iterable, Mapping

from skillhost._util.storage import project_folders
from skillhost._util.text import quoted
from skillhost.builtin import PLUGINS
from skillhost.config.loading import Config, ConfigInput
from skillhost.errors import ConfigError
from skillhost.hooks.loading import LoadedPlugins
from skillhost.hooks.registry import PluginRegistry

SCOPES = ("installed", "user", "project")


class Startup:
    """The scopes that were asked for, the config that they bring, and the plugins loaded under that config."""

    def __init__(
        self,
        *,
        scopes: str | Iterable[str],
        app: str,
        config: ConfigInput | None,
        strict: bool,
        plugins: Iterable[object] = (),
    ) -> None:
        self.scopes = _checked_scopes(scopes)
        self._app = app
        self._project_folders = project_folders() if "project" in self.scopes else ()
        if config is not None and not isinstance(config, Mapping):
            config = os.path.abspath(os.path.expanduser(config))  # the working folder may change before a refresh
        self._given_config = config
        self.config = self.read_config()
        loaded = LoadedPlugins(
            PLUGINS,
            plugins,
            self.config,
            app=app,
            scopes=self.scopes,
            strict=strict,
            project_folders=self._project_folders,
        )
        self.registry = PluginRegistry(loaded)
        self.diagnostics = [*self.config.diagnostics(), *self.registry.diagnostics]

    def read_config(self) -> Config:
        """The config as its files are now. `config` stays as it was at the start."""
        return Config.load(self._given_config, self.scopes, self._app, self._project_folders)


def _checked_scopes(scopes: str | Iterable[str]) -> frozenset[str]:
    chosen = frozenset([scopes] if isinstance(scopes, str) else scopes)
    if unknown := sorted(chosen - {*SCOPES, "all"}):
        raise ConfigError(f'There is no scope {quoted(unknown[0])}. Choose from {", ".join(SCOPES)}, or "all".')
    return frozenset(SCOPES) if "all" in chosen else chosen
