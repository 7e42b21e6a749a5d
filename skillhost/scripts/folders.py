"""Where a conversation's workspace and its skills' data folders are. Nothing here makes a folder.

A folder's name is a hash of all that tells it from the others, so no name, id or state can spell a path.
"""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, TypedDict

from skillhost._util.folders import lasting_folder
from skillhost.errors import ConfigError
from skillhost.skills.skill import Skill


class Tenant(NamedTuple):
    """Whose folders a resolver or view uses. The default is the resolver's own."""

    names: tuple[str, ...] = ()
    """The `tenant=` of each view from the resolver down."""
    unnamed_view: str = ""
    """Random, for a view that no name tells from the others."""
    outline: str = ""
    """What such a view was made from. A state brings its data folders only to a view that was made alike."""

    @property
    def id(self) -> str:
        """A hash of the names, or "" for no name."""
        return _hash(self.names) if self.names else ""

    def of_view(self, name: str | None, made_from: Iterable[str]) -> "Tenant":
        """The tenant of a view below this one. Without a name, it shares with no other view."""
        if name is not None:
            if not isinstance(name, str) or not name:
                raise ConfigError(f"tenant must be a text that is not empty, not {name!r}.")
            return Tenant(names=(*self.names, name))
        return Tenant(self.names, unnamed_view=os.urandom(16).hex(), outline=repr([self.outline, *made_from]))


class SavedFolders(TypedDict):
    """A `Folders`."""

    key: str
    """Random. The session's id shows in logs and events, so it must not be enough to reach the workspace."""
    unnamed_view: str


class Folders:
    """The folders of one conversation."""

    def __init__(
        self, tenant: Tenant, session_id: str, saved: SavedFolders | None, workspace: str | os.PathLike[str] | None
    ) -> None:
        """`workspace` is the host's own choice of folder, if it made one."""
        self._session_id = session_id
        self._key = saved["key"] if saved else os.urandom(16).hex()
        self._hosts_workspace = None if workspace is None else Path(os.path.abspath(os.path.expanduser(workspace)))
        self._tenant = tenant
        if tenant.unnamed_view and saved and saved["unnamed_view"]:  # a host may make the view anew for each request
            self._tenant = tenant._replace(unnamed_view=saved["unnamed_view"])

    @property
    def conversation(self) -> str:
        """A name for this conversation's files."""
        return _hash(self._tenant.names, self._session_id, self._key)

    @property
    def workspace_is_the_hosts(self) -> bool:
        return self._hosts_workspace is not None

    @property
    def workspace(self) -> Path:
        return self._hosts_workspace or lasting_folder() / "workspaces" / self.conversation

    def data_folder(self, skill: Skill) -> Path:
        """A skill's own, or its plugin's. Give the skill as the library lists it, not a private copy."""
        name = skill.entry.namespace or (skill.plugin_root.name if skill.plugin_root else skill.name)
        readable = re.sub(r"[^A-Za-z0-9_-]", "_", name)[:40]
        return lasting_folder() / "data" / f"{readable}-{_hash(tuple(self._tenant), _home_of(skill), name)}"

    def save(self) -> SavedFolders:
        return SavedFolders(key=self._key, unnamed_view=self._tenant.unnamed_view)


def _home_of(skill: Skill) -> tuple[object, ...]:
    """What tells a skill from another of its name, and stays the same when it is updated."""
    kind = (skill.scope, bool(skill.entry.namespace or skill.plugin_root))
    if skill.scope == "installed":
        distribution, _, _version = skill.source.partition(" ")
        return (*kind, distribution)
    if skill.remote or skill.scope == "user" or skill.path is None:
        return (*kind, skill.source)
    return (*kind, str(skill.plugin_root or skill.path))


def _hash(*parts: object) -> str:
    import hashlib

    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]
