"""The config files as one mapping, for a command that makes a resolver with other sources than theirs."""

from collections.abc import Iterable
from typing import Any

from skillhost._util.storage import project_folders
from skillhost.config.loading import Config, ConfigInput


def merged_config(scopes: Iterable[str], app: str = "skillhost", config: ConfigInput | None = None) -> dict[str, Any]:
    """The config of these scopes and `config` as one mapping without its sources, for `Resolver(config=)`.

    Settings that a project may not make are left out, since a resolver trusts everything in `config=`.
    """
    loaded = Config.load(config, set(scopes), app, project_folders())

    def listed(table: str, key: str) -> list[str]:
        return [name for layer in loaded.layers for name in layer.names(table, key)]

    plugins: dict[str, Any] = {"blocked": sorted(loaded.blocked()), "required": listed("plugins", "required")}
    for layer in loaded.layers:
        for name, table in layer.plugin_tables().items() if layer.scope != "project" else ():
            plugins[name] = {**plugins.get(name, {}), **table}
    return {
        "skills": {"disabled": listed("skills", "disabled")},
        "plugins": plugins,
        "check": {"ignore": listed("check", "ignore")},
    }
