"""Where a server is, in the form that `mcp.json` files and our own settings share."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self
from urllib.parse import urlsplit

import pydantic

_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}")
_FOLDER_VARIABLES = ("SKILL_DIR", "CLAUDE_SKILL_DIR", "PLUGIN_ROOT", "CLAUDE_PLUGIN_ROOT")


class ServerConfig(pydantic.BaseModel, coerce_numbers_to_str=True):
    """How to start or reach one MCP server. Keys that only other hosts know are ignored."""

    type: Literal["stdio", "http", "streamable-http", "streamableHttp"] | None = None
    command: str | None = None
    args: list[str] = []
    env: dict[str, str] = pydantic.Field(default={}, repr=False)
    cwd: str | None = None
    url: str | None = pydantic.Field(default=None, repr=False)
    headers: dict[str, str] = pydantic.Field(default={}, repr=False)
    startup_seconds: float = pydantic.Field(alias="startupSeconds", gt=0, allow_inf_nan=False)
    timeout_seconds: float = pydantic.Field(alias="timeoutSeconds", gt=0, allow_inf_nan=False)
    include_tools: list[str] = pydantic.Field(default=["*"], alias="includeTools")

    @pydantic.model_validator(mode="after")
    def _check_address(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either command or url")
        if self.url and not ((parts := urlsplit(self.url)).scheme in ("http", "https") and parts.hostname):
            raise ValueError("url must begin with https:// or http:// and a host")
        return self


def read_server(given: object, timeout: float, folder: Path | None = None) -> ServerConfig:
    """Raises `ValueError`, with a message that quotes no value: those are often secrets."""
    if not isinstance(given, Mapping):
        raise ValueError("it must be a table with command or url")
    variables = {**os.environ, **(dict.fromkeys(_FOLDER_VARIABLES, str(folder)) if folder else {})}
    values = {"startupSeconds": timeout, "timeoutSeconds": timeout, **_expanded(given, variables)}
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


def _expanded(value: Any, variables: Mapping[str, str]) -> Any:
    def fill(found: re.Match[str]) -> str:
        name, default = found.groups()
        if default is None and name not in variables:
            raise ValueError(f"the environment variable {name} is not set")
        return variables.get(name) or default or ""

    if isinstance(value, Mapping):
        return {key: _expanded(item, variables) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_expanded(item, variables) for item in value]
    return _VARIABLE.sub(fill, value) if isinstance(value, str) else value
