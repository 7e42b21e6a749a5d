"""The host's own tools that are on offer only while a loaded skill names them."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from skillhost.diagnostics.diagnostic import describe
from skillhost.errors import ConfigError
from skillhost.tools import Tool

if TYPE_CHECKING:
    from skillhost.activation.binding import BoundTool


class HostTools:
    """The `host_tools` of a session. A plain name stands for a tool that the host offers and runs by itself."""

    def __init__(self, given: Iterable[Tool | str]) -> None:
        self._tools: dict[str, Tool] = {}
        self._bound: dict[str, BoundTool] = {}
        self.names: set[str] = set()
        for item in [given] if isinstance(given, str | Tool) else given:
            if not isinstance(item, Tool | str):
                raise ConfigError(f"host_tools takes Tool objects or names, not {type(item).__name__}.")
            name = item if isinstance(item, str) else item.name
            if name in self.names:
                raise ConfigError(f"host_tools has two tools named {name!r}.")
            self.names.add(name)
            if isinstance(item, Tool):
                if not re.fullmatch(r"[A-Za-z_][\w-]{0,63}", name, re.ASCII):
                    raise ConfigError(f"The host tool {name!r} needs a name of up to 64 letters, digits, _ and -.")
                self._tools[name] = item

    def runs(self, name: str) -> bool:
        """Whether the session runs a host tool of this name."""
        return name in self._tools

    def bound(self, names: Iterable[str]) -> dict[str, "BoundTool"]:
        """The tools of these names that the session runs.

        Schemas are made on first use, as a host may have hundreds.
        """
        return {name: self._bind(self._tools[name]) for name in names if name in self._tools}

    def _bind(self, tool: Tool) -> "BoundTool":
        from skillhost.activation.binding import BoundTool

        if tool.name not in self._bound:
            try:
                self._bound[tool.name] = BoundTool(tool)
            except Exception as error:
                raise ConfigError(
                    f"Cannot make a schema for the host tool {tool.name!r}: {describe(error)}."
                ) from error
        return self._bound[tool.name]
