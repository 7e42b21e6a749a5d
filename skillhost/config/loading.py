"""Settings from the host, the user and the project. A project's may only disable skills and add local ones."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from skillhost._util import limits
from skillhost._util.storage import config_folder
from skillhost._util.text import name_key, quoted, suggestion
from skillhost.diagnostics.diagnostic import Diagnostic, report
from skillhost.errors import ConfigError

if TYPE_CHECKING:
    from pathlib import Path

FILE_NAME = "skillhost.toml"
VERSION = 1

ConfigInput = Mapping[str, Any] | str | os.PathLike[str]
_LISTS = {"skills": ("disabled", "sources", "targets"), "plugins": ("blocked", "required"), "check": ("ignore",)}


class Layer(NamedTuple):
    """One file or mapping of settings, already checked for shape."""

    scope: Literal["user", "project", "explicit"]
    path: "Path | None"
    data: Mapping[str, Any]

    @property
    def where(self) -> str:
        return str(self.path or "config=")

    def names(self, table: str, key: str) -> list[str]:
        """The items of one of the config's lists, without the spaces that a paste may leave around them."""
        return [name.strip() for name in self.data.get(table, {}).get(key, ())]

    def plugin_tables(self) -> dict[str, Mapping[str, Any]]:
        return {name: table for name, table in self.data.get("plugins", {}).items() if isinstance(table, Mapping)}


class Config(NamedTuple):
    """The settings that apply to one resolver: the user's, the project's and the host's own."""

    layers: tuple[Layer, ...] = ()
    """From lowest precedence to highest."""

    @classmethod
    def load(cls, given: ConfigInput | None, scopes: Iterable[str], app: str, project: "Iterable[Path]") -> "Config":
        """Read the config files of these scopes, and then the one that the host gave. Raises `ConfigError`."""
        layers = []
        if "user" in scopes and os.path.exists(path := config_folder(app) / FILE_NAME):
            layers.append(Layer("user", path, read(path)))
        for folder in project if "project" in scopes else ():
            if os.path.exists(path := folder / FILE_NAME):
                layers.append(Layer("project", path, read(path)))
        if isinstance(given, Mapping):
            layers.append(Layer("explicit", None, _checked(given, "config=")))
        elif given is not None:
            from pathlib import Path

            path = Path(given).expanduser().absolute()
            layers.append(Layer("explicit", path, read(path)))
        return cls(tuple(layers))

    def disabled(self) -> dict[str, str]:
        """Each name in `skills.disabled`, with the file that lists it."""
        return {name_key(name): layer.where for layer in self.layers for name in layer.names("skills", "disabled")}

    def blocked(self) -> set[str]:
        """The names of the blocked plugins. A project's config cannot block any."""
        return {name for layer in self.layers if layer.scope != "project" for name in layer.names("plugins", "blocked")}

    def diagnostics(self) -> Iterator[Diagnostic]:
        for layer in self.layers:
            yield from unknown_keys(layer.data, ("version", *_LISTS), "", layer)
            yield from unknown_keys(layer.data.get("skills", {}), _LISTS["skills"], "skills.", layer)
            yield from unknown_keys(layer.data.get("check", {}), _LISTS["check"], "check.", layer)
            plain = layer.data.get("plugins", {}).keys() - layer.plugin_tables().keys()
            yield from unknown_keys(sorted(plain), _LISTS["plugins"], "plugins.", layer)
            if layer.scope == "project" and layer.names("plugins", "blocked"):
                yield report("setting-ignored", "A project's config cannot block plugins.", path=layer.where)


def unknown_keys(keys: Iterable[str], known: Iterable[str], prefix: str, layer: Layer) -> Iterator[Diagnostic]:
    for key in keys:
        if key not in known:
            message = f"Unknown key {quoted(f'{prefix}{key}')}.{suggestion(str(key), known)}"
            yield report("unknown-setting", message, path=layer.where)


def read_text(path: "Path") -> str:
    try:
        if not path.is_file():
            raise ConfigError(f"{path}: there is no such config file.")
        if path.stat().st_size > limits.CONFIG_BYTES:
            raise ConfigError(f"{path}: the file is over the limit of {limits.CONFIG_BYTES:,} bytes.")
        return path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ConfigError(f"{path}: the file is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}.") from None


def read(path: "Path") -> Mapping[str, Any]:
    """Read a JSON or TOML config file. A broken one raises, since ignoring it would enable what it disables."""
    import tomllib

    from skillhost._util.syntax_hints import syntax_hint

    text = read_text(path)
    kind = "JSON" if path.suffix.lower() == ".json" else "TOML"
    try:
        data = json.loads(text) if kind == "JSON" else tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        hint = syntax_hint(text, is_json=kind == "JSON")
        raise ConfigError(f"{path}: the file is not valid {kind}: {error}.{hint}") from None
    return _checked(data, str(path))


def _checked(data: object, where: str) -> Mapping[str, Any]:
    if not isinstance(data, Mapping):
        raise ConfigError(f"{where}: the config must be a table of settings.")
    if data.get("version", VERSION) not in (VERSION, str(VERSION)):
        raise ConfigError(f"{where}: this release reads config version {VERSION}, not {data['version']!r}.")
    for table, keys in _LISTS.items():
        if not isinstance(data.get(table, {}), Mapping):
            raise ConfigError(f"{where}: {table} must be a table.")
        for key in keys:
            value = data.get(table, {}).get(key, ())
            if not isinstance(value, list | tuple | set) or not all(isinstance(item, str) for item in value):
                raise ConfigError(f'{where}: {table}.{key} must be a list of text, such as ["name"].')
    return data
