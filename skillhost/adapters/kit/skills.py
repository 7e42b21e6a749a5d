"""What the host configured: where an agent's skills come from, and the options of its sessions."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Unpack

from skillhost.errors import ConfigError, ToolError
from skillhost.resolver import Resolver
from skillhost.session.options import SharedOptions
from skillhost.session.session import Session
from skillhost.tools import Tool, ToolSpec

SkillSource = Resolver | Callable[[Any], Resolver] | Session
"""One resolver for all, a function from `deps` to the one for this user, or the child session that `delegate` gets."""


class AdapterOptions(SharedOptions, total=False):
    """The options of `Resolver.session` that an adapter takes, and one of its own."""

    commands: bool | None
    """What a user's message of `/name ...` may invoke: any skill if True, and none if False.

    By default only a skill that the model could load anyway, since a model writes the "user" messages of a subagent.
    """


class FrameworkTool(NamedTuple):
    """One of the `host_tools` that is the framework's own object, and that the framework runs."""

    spec: ToolSpec
    tool: Any


class Skills:
    """The skills of one agent, and the options of its sessions. It holds nothing of a conversation."""

    def __init__(self, resolver: SkillSource, **options: Unpack[AdapterOptions]) -> None:
        if unknown := options.keys() - AdapterOptions.__optional_keys__:
            choices = ", ".join(AdapterOptions.__annotations__)
            raise TypeError(f"There is no option {min(unknown)!r}. Choose from {choices}.")
        self.resolver = resolver
        # An iterator would serve only the first conversation.
        self.options: dict[str, Any] = {
            name: list(value) if isinstance(value, Iterator) else value for name, value in options.items()
        }
        self.commands: bool | None = self.options.pop("commands", None)
        reserved = self.options.pop("reserved", ())
        self.reserved = {reserved} if isinstance(reserved, str) else set(reserved)
        self.framework_tools: dict[str, FrameworkTool] = {}
        self._session_tools: list[Tool | str] = []
        self._sort_host_tools(self.options.pop("host_tools", ()))
        self._stand_ins = [_stand_in(own.spec) for own in self.framework_tools.values()]
        self._check()

    def adopt(self, given: Any) -> FrameworkTool:
        """Read one of the `host_tools` that is not our `Tool`. An adapter whose framework has tools overrides it."""
        raise ConfigError(f"host_tools cannot take a {type(given).__name__} here.")

    def host_tools(self, *, dispatches: bool) -> list[Tool | str]:
        """For the session. It has to describe a framework's tool only where the tool list does not."""
        return [*self._session_tools, *(self._stand_ins if dispatches else self.framework_tools)]

    def _sort_host_tools(self, tools: Any) -> None:
        for given in [tools] if isinstance(tools, str) or callable(tools) else tools:
            if isinstance(given, Tool | str):
                self._session_tools.append(given)
                continue
            own = self.adopt(given)
            if own.spec.name in self.framework_tools:
                raise ConfigError(f"host_tools has two tools named {own.spec.name!r}.")
            self.framework_tools[own.spec.name] = own

    def _check(self) -> None:
        """A wrong option fails here, and not in a user's first request."""
        if isinstance(self.resolver, Resolver):
            options = {name: value for name, value in self.options.items() if name != "preload"}
            self.resolver.session(**options, host_tools=self.host_tools(dispatches=True))
        elif isinstance(self.resolver, Session):
            if self.options:
                raise TypeError(f"A child session has its parent's options, so it takes no {min(self.options)!r}.")
        elif not callable(self.resolver):
            given = type(self.resolver).__name__
            raise TypeError(f"Expected a Resolver, a function that returns one, or a Session, not {given}.")


def _stand_in(spec: ToolSpec) -> Tool:
    """It runs only if the adapter could not hand the call to the framework."""

    def refuse(**arguments: Any) -> None:
        raise ToolError(f"Call {spec.name} by its own name. If there is no such tool, it is not available here.")

    return Tool(handler=refuse, name=spec.name, description=spec.description, parameters=spec.parameters)
