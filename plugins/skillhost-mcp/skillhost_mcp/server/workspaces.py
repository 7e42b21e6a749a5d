"""Keeping each caller's script results apart, on a server that cannot tell its callers from one another.

A run that leaves files gives the caller a random handle, with which later calls reach that workspace.
"""

import hashlib
import json
import secrets
from pathlib import Path
from typing import Any

import attrs

from skillhost import Result, Session, ToolError, cache_folder, write_atomically

PARAMETER = "workspace"
SCHEMA = {"type": "string", "description": "The handle from an earlier run, to go on with its files."}


def saved_state(handle: object) -> dict[str, Any]:
    """The session state that leads to a handle's workspace. Raises `ToolError`."""
    try:
        state: dict[str, Any] = json.loads(_file(str(handle)).read_bytes())
    except (OSError, ValueError):
        raise ToolError(f"There is no such {PARAMETER} on this server. Leave it out to begin a new one.") from None
    return state


def with_handle(result: Result, session: Session, state: dict[str, Any], handle: str | None) -> Result:
    """A run's result with its workspace's handle. A new workspace that has stayed empty is deleted, and gets none."""
    if handle is None:
        if not any(session.workspace.iterdir()):
            session.remove_workspace()
            return result
        handle = secrets.token_hex(16)
        _file(handle).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(_file(handle), json.dumps(state).encode())
    note = f'[Pass {PARAMETER}="{handle}" to read these files or to run more scripts on them.]'
    return attrs.evolve(result, text=f"{result.text.rstrip()}\n{note}")


def _file(handle: str) -> Path:
    """The file with a handle's state. Its name is a hash, so that a client cannot pass a path as a handle."""
    return cache_folder() / "mcp-workspaces" / hashlib.sha256(handle.encode(errors="replace")).hexdigest()
