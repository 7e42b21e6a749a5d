"""Deciding whose code may run, from the host's `trust=` and the user's trust store."""

import inspect
import json
import os
import time
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from skillhost._util.log import logger
from skillhost._util.storage import config_location, editing, write_atomically
from skillhost._util.text import name_key
from skillhost._util.threads import cached_property
from skillhost.diagnostics.diagnostic import Diagnostic, report
from skillhost.errors import ConfigError
from skillhost.skills.entries import file_revision
from skillhost.skills.skill import Skill

if TYPE_CHECKING:
    from pathlib import Path

TrustInput = bool | Iterable[str] | Callable[[Skill], bool] | None

_VERSION = 1


class Grant(NamedTuple):
    """How far a skill is trusted. With none of its fields set, its code may not run."""

    any_content: bool = False
    """Whether it may run whatever its folder holds, now or later."""
    current_content: bool = False
    """Whether it may run what it holds now, because the host's callback has just said so."""
    digests: frozenset[str] = frozenset()
    """The digests of the contents that may run."""


class TrustStore:
    """The file with the digests that the user has trusted.

    All apps share it, since trust is in content, not a place.
    """

    def __init__(self) -> None:
        self._file = os.path.join(config_location(), "trust.json")

    @cached_property
    def path(self) -> "Path":
        from pathlib import Path

        return Path(self._file)

    def entries(self) -> list[dict[str, str]]:
        """The trusted skills, each with a `name`, `location` and `digest`.

        Raises `ConfigError` if the file is damaged.
        """
        try:
            data: Any = json.loads(self.path.read_bytes())
            if data["version"] != _VERSION:
                raise ValueError(f"this release reads version {_VERSION}, not {data['version']!r}")
            return [{key: str(entry[key]) for key in ("name", "location", "digest")} for entry in data["skills"]]
        except (FileNotFoundError, NotADirectoryError):
            return []
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise ConfigError(f"{self.path}: the trust store cannot be read: {error}.") from None

    def add(self, skill: Skill, digest: str) -> None:
        """Trust `digest`, which the user has just reviewed, in place of this skill's earlier content."""
        entry = {"name": skill.name, "location": skill.location, "digest": digest}
        with editing(self.path):
            self._write([*(old for old in self.entries() if old["location"] != skill.location), entry])

    def revoke(self, name: str) -> bool:
        """Remove every entry with this name, and return whether there was one."""
        with editing(self.path):
            entries = self.entries()
            kept = [entry for entry in entries if name_key(entry["name"]) != name_key(name)]
            if kept != entries:
                self._write(kept)
            return kept != entries

    def _write(self, entries: list[dict[str, str]]) -> None:
        document = {
            "version": _VERSION,
            "skills": sorted(entries, key=lambda entry: (entry["name"], entry["location"])),
        }
        write_atomically(self.path, json.dumps(document, indent=2).encode() + b"\n")


class _StoredDigests(NamedTuple):
    """The trust store as it was last read."""

    revision: object
    by_name: dict[str, set[str]]


class Trust:
    """The host's `trust=` together with the user's store."""

    def __init__(self, given: TrustInput) -> None:
        self._store = TrustStore()
        self._stored = _StoredDigests(None, {})
        self._everything = given is True
        self._ask = given if callable(given) else None
        if inspect.iscoroutinefunction(self._ask):
            raise ConfigError("trust= takes a plain function, not an async one.")
        items = () if given is None or isinstance(given, bool) or callable(given) else given
        keys = {name_key(item) for item in ([items] if isinstance(items, str) else items)}
        self._digests = frozenset(key for key in keys if key.startswith("sha256:"))
        self._names = keys - self._digests

    def grant(self, skill: Skill, is_contested: Callable[[str], bool]) -> Grant:
        """How far the skill is trusted. `is_contested` says whether several different skills have a given name."""
        if skill.origin.vouched_for or self._everything or self._is_named(skill, is_contested):
            return Grant(any_content=True)
        return Grant(current_content=True) if self._host_says_yes(skill) else Grant(digests=self.digests(skill))

    def digests(self, skill: Skill) -> frozenset[str]:
        """The digests that are trusted for this skill. It costs one `stat`, so it can be asked before each call."""
        try:
            revision = file_revision(os.stat(self._store.path), time.time_ns())
            if revision is None or revision != self._stored.revision:
                by_name: dict[str, set[str]] = {}
                for entry in self._store.entries():
                    by_name.setdefault(entry["name"], set()).add(entry["digest"])
                self._stored = _StoredDigests(revision, by_name)
        except (OSError, ConfigError):
            return self._digests
        return self._digests.union(self._stored.by_name.get(skill.name, ()))

    def why_not(self, skill: Skill) -> str:
        """If someone has tried to trust this untrusted skill, a sentence on why that does not apply. Otherwise ""."""
        if name_key(skill.name) in self._names:
            return " A name in trust= does not cover a view's own skill, or a name that skills share. Give its digest."
        return " It has changed since it was trusted." if self.digests(skill) - self._digests else ""

    def diagnostics(self) -> list[Diagnostic]:
        try:
            self._store.entries()
        except ConfigError as error:
            return [report("bad-trust-store", str(error))]
        return []

    def _is_named(self, skill: Skill, is_contested: Callable[[str], bool]) -> bool:
        """Whether `trust=` names the skill.

        A tenant, project or server must not gain trust by choosing a trusted name.
        """
        key = name_key(skill.name)
        if key not in self._names or skill.scope == "private":
            return False
        return (skill.scope == "user" and not skill.remote) or not is_contested(key)

    def _host_says_yes(self, skill: Skill) -> bool:
        try:
            answer = self._ask(skill) if self._ask else False
            return bool(answer) and not inspect.isawaitable(answer)
        except Exception as error:
            logger.bind(skill=skill.name).warning("trust callback failed", exc_info=error)
            return False
