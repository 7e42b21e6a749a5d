"""Reading and writing a conversation in a framework's own storage.

Hosts have stored these keys, so a change to them needs a migration.
"""

import json
from typing import Any, NamedTuple, Protocol

from skillhost.adapters.kit.notes import PlacedNote
from skillhost.errors import StateError

VERSION = 2

OPENING = "skillhost_opening"
"""Our part of the system prompt. It is large and never changes, so it is written once."""
SESSION = "skillhost_session"
"""The rest of a `SavedConversation`."""
CALLS = "skillhost_calls"
"""The successful calls since the last request. Each adds its own key, so that a framework can merge parallel ones."""
PAUSED = "skillhost_paused"
"""For the id of each call that waits for approval, the digest of the tool's code when the call paused."""
KEYS = (OPENING, SESSION, CALLS, PAUSED)


class Store(Protocol):
    """Where a framework keeps one conversation's JSON values, under keys that begin with `skillhost_`."""

    def get(self, key: str, /) -> Any:
        """The value under a key, or None."""

    def __setitem__(self, key: str, value: Any, /) -> None:
        """Keep a value under a key."""


class SavedConversation(NamedTuple):
    """A conversation as of its last request."""

    session: dict[str, Any]
    """What `Session.state` returned."""
    agent_tools: list[str]
    """The names of the agent's own tools."""
    notes: list[PlacedNote]
    on_server: list[str]
    """The texts of ours that were sent to a provider which keeps the history, so that we no longer see them."""


def read(store: Store) -> SavedConversation | None:
    """The saved conversation, or None if the store has none. Raises `StateError`."""
    if not (text := store.get(SESSION)):
        return None
    try:
        saved = json.loads(text)
        if saved["version"] == 1:
            saved = _from_version_1(saved)
        if saved["version"] != VERSION:
            version = saved["version"]
            raise StateError(f"The conversation's {SESSION} has version {version!r}, and this release reads {VERSION}.")
        return SavedConversation(
            session={**saved["session"], "opening": json.loads(store.get(OPENING))},
            agent_tools=saved["agent_tools"],
            notes=[PlacedNote(*note) for note in saved["notes"]],
            on_server=saved["on_server"],
        )
    except StateError:
        raise
    except (ValueError, TypeError, KeyError) as error:
        raise StateError(f"The conversation's {SESSION} or {OPENING} is damaged: {error!r}.") from None


def write(store: Store, conversation: SavedConversation, earlier: SavedConversation | None) -> None:
    """Write only what has changed: most frameworks keep every write."""
    session = dict(conversation.session)
    opening = session.pop("opening")
    if earlier is None or opening != earlier.session["opening"]:
        store[OPENING] = json.dumps(opening)
    text = json.dumps({"version": VERSION, **conversation._replace(session=session)._asdict()})
    if text != store.get(SESSION):
        store[SESSION] = text
    if store.get(CALLS):
        store[CALLS] = {}


def _from_version_1(saved: dict[str, Any]) -> dict[str, Any]:
    """Version 1 sent each note as a message of its own, and what has been sent must not change."""
    return {
        "version": 2,
        "session": saved["session"],
        "agent_tools": saved["host_tools"],
        "notes": [PlacedNote(position, fingerprint, text, False) for position, fingerprint, text in saved["notes"]],
        "on_server": [],
    }


class PausedCalls:
    """The `PAUSED` value of a store. Unlike `CALLS`, it is not cleared by the next request."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def code_of(self, call_id: str | None) -> str | None:
        return self._all().get(call_id) if call_id else None

    def add(self, call_id: str | None, code_digest: str | None) -> None:
        if call_id and code_digest and self.code_of(call_id) != code_digest:
            self._store[PAUSED] = {**self._all(), call_id: code_digest}

    def remove(self, call_id: str | None) -> None:
        if self.code_of(call_id):
            self._store[PAUSED] = {other: code for other, code in self._all().items() if other != call_id}

    def _all(self) -> dict[str, str]:
        return self._store.get(PAUSED) or {}
