"""What the host configured: where an agent's skills come from, and the options of its sessions."""

import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Unpack

from skillhost.adapters.kit.latest import LatestItems
from skillhost.adapters.kit.renderings import RecentRenderings
from skillhost.errors import ConfigError, ToolError
from skillhost.resolver import Resolver
from skillhost.session.media import Attachments
from skillhost.session.options import SharedOptions
from skillhost.session.session import Session
from skillhost.tools import Tool, ToolSpec

SkillSource = Resolver | Callable[[Any], Resolver] | Session
"""Where an adapter's skills come from.

It is one resolver for all users, a function from `deps` to the resolver for this user, or the child session that
`delegate` gets. A function is called on every step, so it should return views that were made beforehand.
"""


class AdapterOptions(SharedOptions, total=False):
    """The options of `Resolver.session` that an adapter takes, and one of its own."""

    commands: bool | None
    """Which skills a user's message of `/name ...` may invoke: any if True, and none if False.

    By default, only those that the model could load anyway, since a model writes the "user" messages of a subagent.
    """


class FrameworkTool(NamedTuple):
    """One of the `host_tools` that is in the framework's own type, and that the framework runs."""

    spec: ToolSpec
    """Its name, description and parameters."""
    tool: Any
    """The framework's object."""


class MediaCount:
    """How much media one conversation's next request will have. The parallel calls of a reply share it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.limits: Attachments | None = None


class Skills:
    """The skills of one agent, and the options of its sessions. One object serves all the agent's conversations.

    Args:
        resolver: A resolver, a function from `deps` to a resolver, or the child session that `delegate` gets.
        **options: `commands`, and the options of `Resolver.session` other than `format`, `deps` and `state`. A wrong
            one raises `TypeError` or `ConfigError` here.
    """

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

        self.lock = threading.Lock()  # parallel calls each read, change and write the same keys of a store
        self.media_counts: LatestItems[MediaCount] = LatestItems()  # by session id, until the next request
        self.renderings = RecentRenderings()

    def adopt(self, given: Any) -> FrameworkTool:
        """Describe one of the `host_tools` that is not our `Tool`. Override it to accept the framework's own tools."""
        raise ConfigError(f"host_tools cannot take a {type(given).__name__} here.")

    def host_tools(self, *, dispatches: bool) -> list[Tool | str]:
        """The `host_tools` option for a session.

        The framework's tools are given by name, unless they are dispatched: then the session has to describe them.
        """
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
        """Make a wrong option fail now, and not in a user's first request."""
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
    """A tool that describes one of the framework's. It runs only if the call could not be handed to the framework."""

    def refuse(**arguments: Any) -> None:
        raise ToolError(f"Call {spec.name} by its own name. If there is no such tool, it is not available here.")

    return Tool(handler=refuse, name=spec.name, description=spec.description, parameters=spec.parameters)
