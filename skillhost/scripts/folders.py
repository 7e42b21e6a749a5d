"""The paths of a conversation's workspace and of its skills' data folders. Nothing here creates a folder.

Each folder's name is a hash of what identifies it, so that no name, id or state can be crafted to form a path.
"""

import os
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple, TypedDict

from skillhost._util.folders import lasting_folder
from skillhost.errors import ConfigError
from skillhost.skills.skill import Skill

if TYPE_CHECKING:
    from pathlib import Path


class Tenant(NamedTuple):
    """The owner of the folders that a resolver or view uses. The default value is the resolver itself."""

    names: tuple[str, ...] = ()
    """The `tenant=` of each view from the resolver down. A view that repeats its parent's adds nothing."""
    unnamed_view: str = ""
    """A random id for a view that has no `tenant=`, or "" for any other."""
    outline: str = ""
    """The filters and sources of an unnamed view. A resumed session keeps its data folders only if these are the same.
    """

    @property
    def id(self) -> str:
        """A hash of the names, or "" for no name."""
        return _hash(self.names) if self.names else ""

    def of_view(self, name: str | None, made_from: Iterable[str]) -> "Tenant":
        """The tenant of a view that is made from this one. A view without a name shares no folders with other views."""
        if name is not None:
            if not isinstance(name, str) or not name:
                raise ConfigError(f"tenant must be a non-empty string, not {name!r}.")
            return Tenant(names=self.names if self.names[-1:] == (name,) else (*self.names, name))
        return Tenant(self.names, unnamed_view=os.urandom(16).hex(), outline=repr([self.outline, *made_from]))


class SavedFolders(TypedDict):
    """What a session's state needs in order to find the same folders again."""

    key: str
    """A random secret. The session's id appears in logs and events, so it must not be enough to find the workspace."""
    unnamed_view: str


class Folders:
    """The folders of one conversation."""

    def __init__(
        self, tenant: Tenant, session_id: str, saved: SavedFolders | None, workspace: str | os.PathLike[str] | None
    ) -> None:
        """`workspace` is the host's own choice of folder, if it made one."""
        self._session_id = session_id
        self._key = saved["key"] if saved else os.urandom(16).hex()
        self._hosts_workspace = None if workspace is None else os.path.abspath(os.path.expanduser(workspace))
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
    def workspace(self) -> "Path":
        from pathlib import Path

        if self._hosts_workspace:
            return Path(self._hosts_workspace)
        return lasting_folder() / "workspaces" / self.conversation

    def data_folder(self, skill: Skill) -> "Path":
        """The data folder of a skill, or of its plugin. Pass the skill as the library lists it, not a private copy."""
        name = skill.entry.namespace or (skill.plugin_root.name if skill.plugin_root else skill.name)
        readable = re.sub(r"[^A-Za-z0-9_-]", "_", name)[:40]
        return lasting_folder() / "data" / f"{readable}-{_hash(tuple(self._tenant), _identity_of(skill), name)}"

    def save(self) -> SavedFolders:
        return SavedFolders(key=self._key, unnamed_view=self._tenant.unnamed_view)


def _identity_of(skill: Skill) -> tuple[object, ...]:
    """What distinguishes a skill from others with its name, and stays the same when the skill is updated."""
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
