"""A session's options after they have been checked and their defaults filled in."""

from collections.abc import Awaitable, Callable, Sequence
from os import PathLike
from typing import Any, NamedTuple

from skillhost.formats.codec import Codec
from skillhost.hooks.contributions import PinPolicy, Renderer
from skillhost.hooks.runners import Runner
from skillhost.scripts.folders import Folders, Tenant
from skillhost.session.host_tools import HostTools
from skillhost.session.model_tools import Style
from skillhost.skills.skill import Skill

Approve = Callable[..., bool | Awaitable[bool | None] | None]
"""Decides on a call, given the skill, the tool and the arguments. It also gets `deps` if it has that parameter."""
Delegate = Callable[..., Any]
"""Runs a subagent, given the child `Session` and its task. It also gets `deps` if it has that parameter."""
Locate = Callable[[Skill], str | PathLike[str] | None]
"""Gives the folder that the model is told a skill is in."""
Fallback = Callable[[str, Any], Any]
"""Runs one of the host's own tools, given its name and arguments."""
Compactor = Callable[[list[Any]], Any]
"""Gets the older messages of a history, and returns the messages to put in their place."""


class TimeLimit(NamedTuple):
    """How long a call may take."""

    seconds: float | None
    is_default: bool = False
    """Whether the host left the limit unset.

    Then a sync method runs a plain function on the caller's thread and without a limit, because the session's `deps`,
    such as a database connection, may be tied to that thread.
    """


class SessionSettings(NamedTuple):
    """The checked options of one session, which never change. `Session` explains the option behind each field."""

    id: str
    """The session's id."""
    format: str
    codec: Codec
    style: Style
    expose: str
    catalog_chars: int
    suggest: int
    pin_policy: PinPolicy
    reserved: frozenset[str]
    deps: Any
    approve: Approve | None
    runner: Runner | None
    tenant: Tenant
    folders: Folders
    locate: Locate | None
    renderers: Sequence[Renderer]
    host_tools: HostTools
    delegate: Delegate | None
    media: frozenset[str] | None
    time_limit: TimeLimit
    result_chars: int | None
    depth: int = 0
    """How many levels of subagents lie between the host's own session and this one."""

    def __repr__(self) -> str:
        return f"SessionSettings(id={self.id!r})"  # `deps` may hold secrets

    @property
    def confines(self) -> bool:
        """Whether scripts run confined, so that they need no trust and the model may run commands."""
        return bool(self.runner and self.runner.confines)

    @property
    def always_dispatches(self) -> bool:
        """Whether every skill's tools are called through `call_skill_tool`, so that the tool list never changes."""
        return self.expose == "dispatch"
