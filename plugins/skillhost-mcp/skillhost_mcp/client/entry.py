"""A skill on another server. A file is fetched when it is read, and must match what the listing said."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from mcp.extensions.skills import types as wire
from mcp.extensions.skills.client import SkillsClientExtension, SkillVerificationError

from skillhost import SkillEntry

if TYPE_CHECKING:
    from skillhost_mcp.client.connection import Connection

MANIFEST = "SKILL.md"
FILE_BYTES = 32 * 1024 * 1024
_KEPT_BYTES = 1024 * 1024


def read_whole(entry: SkillEntry, path: str) -> bytes:
    """All of a file's bytes. Raises `OverflowError` if it is over the size limit."""
    data = entry.read(path, FILE_BYTES + 1)
    if len(data) > FILE_BYTES:
        raise OverflowError
    return data


class RemoteEntry(SkillEntry):
    """The files of one skill that an MCP server lists, each fetched when it is read."""

    frontmatter: Mapping[str, Any]

    def __init__(self, skill: wire.Skill, connection: "Connection", label: str, namespace: str) -> None:
        if skill.resources == "dynamic":
            raise ValueError("its files are dynamic, and have no digests to verify")
        root = skill.uri.removesuffix(MANIFEST)
        id = re.sub(r"^skill://|/$", "", root)
        revision = hashlib.sha256(skill.model_dump_json().encode()).hexdigest()
        super().__init__(id, revision=revision, location=f"{label}/{id}")
        self.listed = {unquote(file.uri.removeprefix(root)): file for file in skill.resources}
        self.frontmatter = skill.frontmatter
        self.namespace = namespace
        self.search_text = ""  # the extension forbids fetching a body before it is needed
        self.size = self.listed[MANIFEST].size
        self.refused = False
        """Whether its SKILL.md did not match the listing, in which case none of its files is read."""
        self._skill = skill
        self._connection = connection
        self._fetched: dict[str, bytes] = {}

    def files(self) -> Iterable[str]:
        return self.listed

    def read(self, path: str, limit: int) -> bytes:
        if path not in self.listed:
            raise FileNotFoundError("the server does not list it")
        if self.listed[path].size > FILE_BYTES:
            raise OverflowError
        if self.refused:
            raise OSError("the skill's SKILL.md does not match the server's listing; refresh if it was just edited")
        if (data := self._fetched.get(path)) is None:
            data = self._fetch(path)
            if len(data) <= _KEPT_BYTES:
                self._fetched[path] = data
        return data

    def _fetch(self, path: str) -> bytes:
        uri = self.listed[path].uri
        try:
            return self._connection.ask(
                lambda c: c.extension(SkillsClientExtension).read_file(self._skill, uri)
            ).content
        except OSError as error:
            if not isinstance(error.__cause__, SkillVerificationError):
                raise
            self.refused = self.refused or path == MANIFEST
            raise OSError(f"{error}; refresh if it was just edited") from error
