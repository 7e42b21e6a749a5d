"""The record that an observer receives."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

import attrs

from skillhost._util.records import frozen

if TYPE_CHECKING:
    from pathlib import Path


@frozen(kw_only=True)
class Event:
    """Something that a session or the resolver did, as an observer receives it. The other fields depend on `kind`."""

    kind: Literal["load", "read", "search", "call", "refuse", "delegate", "compact", "evict", "refresh"]
    """What happened."""
    session: str | None = None
    """The session's `id`."""
    skill: str | None = None
    """The name of the skill."""
    tool: str | None = None
    """The name of the tool that was called."""
    call_id: str | None = None
    """The provider's id of a tool's or script's call. It ties a refused call to its later, approved run."""
    resource: str | None = None
    """The path of the file that was read."""
    is_error: bool = False
    """Whether it failed."""
    seconds: float | None = None
    """How long it took."""
    size: int | None = None
    """The characters in the text that was loaded, read or returned, or in the history after a compaction."""
    size_before: int | None = None
    """The size of the history before a compaction, in characters."""
    reason: str | None = None
    """Why a load failed or a call was refused: "approval", "declined", or the name of the exception's class."""
    deps: Any = attrs.field(default=None, repr=False, eq=False)
    """The session's `deps`."""
    files: "tuple[Path, ...]" = ()
    """What a script or command made or changed in the workspace."""
    names: tuple[str, ...] = ()
    """The skills that a refresh added, changed or removed, or that a search found."""
    arguments: Mapping[str, Any] | None = None
    """A call's arguments, only for an observer that asks for them."""
