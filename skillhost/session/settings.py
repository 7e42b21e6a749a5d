"""A session's options after they have been checked and their defaults filled in."""

from collections.abc import Awaitable, Callable, Sequence
from os import PathLike
from typing import Any

import attrs

from skillhost.formats.codec import Codec
from skillhost.hooks.contributions import PinPolicy, Renderer
from skillhost.hooks.runners import Runner
from skillhost.scripts.folders import Folders, Tenant
from skillhost.session.host_tools import HostTools
from skillhost.session.model_tools import Style
from skillhost.session.time_limits import TimeLimit
from skillhost.skills.skill import Skill

Approve = Callable[..., bool | Awaitable[bool | None] | None]
"""Gets the skill, the tool and the arguments, and `deps` if it has that parameter."""
Delegate = Callable[..., Any]
"""Gets the child `Session` and its task, and `deps` if it has that parameter."""
Locate = Callable[[Skill], str | PathLike[str] | None]


@attrs.frozen(kw_only=True)
class SessionSettings:
    """What stays the same throughout a session. `Session` explains the option behind each field."""

    id: str
    """The session's."""
    format: str
    codec: Codec
    style: Style
    expose: str
    catalog_chars: int
    suggest: int
    pin_policy: PinPolicy
    reserved: frozenset[str]
    deps: Any = attrs.field(repr=False)
    approve: Approve | None
    runner: Runner | None
    tenant: Tenant
    folders: Folders
    locate: Locate | None
    renderers: Sequence[Renderer]
    host_tools: HostTools
    delegate: Delegate | None
    depth: int = 0
    """How many subagents lie between the host's own session and this one."""
    media: frozenset[str] | None
    time_limit: TimeLimit
    result_chars: int | None

    @property
    def confines(self) -> bool:
        """Whether scripts run confined, so that they need no trust and the model may run commands."""
        return bool(self.runner and self.runner.confines)

    @property
    def always_dispatches(self) -> bool:
        """Whether every skill's tools are called through `call_skill_tool`, so that the tool list never changes."""
        return self.expose == "dispatch"
