"""Whose code may run: the host's own say, and the user's store of digests."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Literal

from skillhost.diagnostics import Diagnostic, report
from skillhost.errors import ConfigError
from skillhost.skill import Skill
from skillhost.storage import config_folder, editing, write_atomically
from skillhost.text import name_key

TrustInput = bool | Iterable[str] | Callable[[Skill], bool] | None
Grant = Literal[True] | frozenset[str]
"""Trusted outright, or else only if the skill's digest is one of these."""

_VERSION = 1


class TrustStore:
    """The digests that the user has trusted. One file serves every app, as an entry names content, not a place."""

    def __init__(self) -> None:
        self.path: Path = config_folder() / "trust.json"

    def entries(self) -> list[dict[str, str]]:
        """Each has `name`, `location` and `digest`."""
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


class Trust:
    def __init__(self, given: TrustInput) -> None:
        self._store = TrustStore()
        self._digests: frozenset[str] = frozenset()
        if callable(given):
            self._host_trusts = given
        elif given is None or isinstance(given, bool):
            self._host_trusts = lambda skill: bool(given)
        else:
            names = {name_key(name) for name in ([given] if isinstance(given, str) else given)}
            self._digests = frozenset(name for name in names if name.startswith("sha256:"))
            names -= self._digests
            # A tenant picks its own skills' names, so a name cannot vouch for one of those.
            self._host_trusts = lambda skill: skill.scope != "private" and name_key(skill.name) in names

    def grant(self, skill: Skill) -> Grant:
        if skill.origin.vouched_for or self._host_trusts(skill):
            return True
        try:
            stored = [entry["digest"] for entry in self._store.entries() if entry["name"] == skill.name]
        except ConfigError:
            stored = []
        return self._digests.union(stored)

    def diagnostics(self) -> list[Diagnostic]:
        try:
            self._store.entries()
        except ConfigError as error:
            return [report("bad-trust-store", str(error))]
        return []
