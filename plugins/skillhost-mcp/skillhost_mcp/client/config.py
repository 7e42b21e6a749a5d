"""A server's settings, which have the same keys in `mcp.json` files and in our own config."""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal, Self
from urllib.parse import urlsplit

import pydantic

from skillhost import project_folders

_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}")
_PORTABLE_VARIABLE = re.compile(r"\$\{(PLUGIN_ROOT|PLUGIN_DATA)\}")
_PORTABLE_KEYS = ("args", "env", "cwd")
_PLUGIN_SETTING = re.compile(r"\$\{user_config\.\w+\}")
_ROOT_VARIABLES = ("PLUGIN_ROOT", "CLAUDE_PLUGIN_ROOT", "CODEX_PLUGIN_ROOT", "CURSOR_PLUGIN_ROOT")
_DATA_VARIABLES = ("PLUGIN_DATA", "CLAUDE_PLUGIN_DATA")
_FOLDER_VARIABLES = ("SKILL_DIR", "CLAUDE_SKILL_DIR", *_ROOT_VARIABLES)


class ServerConfig(pydantic.BaseModel, coerce_numbers_to_str=True):
    """How to start or reach one MCP server. Keys that only other hosts know are ignored."""

    type: Literal["stdio", "http", "streamable-http", "streamableHttp", "sse"] | None = None
    command: str | None = None
    args: list[str] = []
    env: dict[str, str] = pydantic.Field(default={}, repr=False)
    cwd: str | None = None
    url: str | None = pydantic.Field(default=None, repr=False)
    headers: dict[str, str] = pydantic.Field(default={}, repr=False)
    startup_seconds: float = pydantic.Field(alias="startupSeconds", gt=0, allow_inf_nan=False)
    timeout_seconds: float = pydantic.Field(alias="timeoutSeconds", gt=0, allow_inf_nan=False)
    include_tools: list[str] = pydantic.Field(default=["*"], alias="includeTools")
    auto_approve: list[str] = pydantic.Field(default=[], alias="autoApprove")

    @pydantic.model_validator(mode="after")
    def _check_address(self) -> Self:
        if self.url == "" and not self.command:  # plugins ship these for the user to fill in
            raise ValueError("url is empty")
        if bool(self.command) == bool(self.url):
            raise ValueError("give either command or url")
        if self.url and not ((parts := urlsplit(self.url)).scheme in ("http", "https") and parts.hostname):
            raise ValueError("url must begin with https:// or http:// and a host")
        return self


def read_server(given: object, timeout: float, folder: Path | None = None) -> ServerConfig:
    """Check a server's settings and fill in their variables.

    Raises `ValueError`, with a message that quotes no value, since values are often secrets.
    """
    variables = {**os.environ, **(dict.fromkeys(_FOLDER_VARIABLES, str(folder)) if folder else {})}
    return _validated(_with_variables(_table(given), variables), timeout, folder)


def read_plugin_server(given: object, timeout: float, root: Path, data: Path, *, is_portable: bool) -> ServerConfig:
    """As `read_server`, for a plugin with this root and data folder. For a command, it makes the data folder."""
    table = _table(given)
    if setting := _PLUGIN_SETTING.search(str(table)):
        raise ValueError(f"{setting[0]} is a setting that only Claude Code fills in")
    if "oauth" in table and not table.get("headers"):
        raise ValueError("OAuth is not supported; give a token in headers")
    folders = dict.fromkeys(_ROOT_VARIABLES, str(root)) | dict.fromkeys(_DATA_VARIABLES, str(data))
    if is_portable:
        expandable = {key: value for key, value in table.items() if key in _PORTABLE_KEYS}
        values = {**table, **_substituted(expandable, _PORTABLE_VARIABLE, lambda found: folders[found[1]])}
    else:
        variables = {"CLAUDE_PROJECT_DIR": str(project_folders()[0]), **os.environ}
        values = _with_variables(table, variables | dict.fromkeys(_FOLDER_VARIABLES, str(root)) | folders)
    config = _validated(values, timeout, root)
    if config.command:
        config.env = config.env | folders
        try:
            data.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise ValueError(f"the plugin's data folder cannot be made ({error.strerror})") from None
    return config


def _table(given: object) -> Mapping[str, Any]:
    if not isinstance(given, Mapping):
        raise ValueError("it must be a table with command or url")
    return given


def _validated(table: Mapping[str, Any], timeout: float, folder: Path | None) -> ServerConfig:
    values = {"startupSeconds": timeout, "timeoutSeconds": timeout, **table}
    try:
        config = ServerConfig.model_validate(values)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        cause = str(first["ctx"]["error"]) if first["type"] == "value_error" else first["msg"]
        raise ValueError(f"{'.'.join(map(str, first['loc']))}: {cause}" if first["loc"] else cause) from None
    if folder and config.command:
        config.cwd = str(folder / (config.cwd or ""))
        if config.command.startswith(("./", ".\\")):  # Windows would look in our working folder, not the server's
            config.command = str(folder / config.command)
    return config


def _with_variables(table: Mapping[str, Any], variables: Mapping[str, str]) -> Any:
    def fill(found: re.Match[str]) -> str:
        name, default = found.groups()
        if default is None and name not in variables:
            raise ValueError(f"the environment variable {name} is not set")
        return variables.get(name) or default or ""

    return _substituted(table, _VARIABLE, fill)


def _substituted(value: Any, pattern: re.Pattern[str], fill: Callable[[re.Match[str]], str]) -> Any:
    if isinstance(value, Mapping):
        return {key: _substituted(item, pattern, fill) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_substituted(item, pattern, fill) for item in value]
    return pattern.sub(fill, value) if isinstance(value, str) else value
