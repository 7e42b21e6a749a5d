"""Finding a conversation's workspace again from its history.

A conversation that is rebuilt from its messages is a new session, which would have a new and empty workspace. So if the
host stores nothing of ours, each result that may refer to the workspace ends with a *stamp*, a line that names it.

Text alone must not lead to a workspace. So the model never sees a stamp, and a stamp counts only in the result of the
very call that it was signed for, with a secret that stays on the workspaces' machine.
"""

import hmac
import json
import re
import secrets
from typing import Any, NamedTuple

from skillhost._util.folders import lasting_folder, make_private_folder
from skillhost._util.log import logger
from skillhost._util.storage import editing, write_atomically
from skillhost.adapters.openai_agents.items import DIALECT, is_result
from skillhost.formats.codec import get
from skillhost.session.session import Session
from skillhost.tools import ToolCall

_START = "\n[workspace "
_STAMP = re.compile(r"\n\[workspace (?P<workspace>[0-9a-f-]{1,100}) (?P<signature>[0-9a-f]{32})\]")
_POINTER_TO_REST = '="result:'
"""In a result that was cut. The rest is kept under the same name as the workspace."""


class _Workspace(NamedTuple):
    """The values of a session's state that decide which workspace it has."""

    id: str
    key: str
    unnamed_view: str


def is_needed(text: str, *, runs_scripts: bool) -> bool:
    return runs_scripts or _POINTER_TO_REST in text


def stamped(text: str, session: Session, agent_name: str, call: ToolCall) -> str:
    """The text of a call's result, followed by the stamp for the session's workspace."""
    folders = session.state()["folders"]
    workspace = "-".join(_Workspace(session.id, folders["key"], folders["unnamed_view"]))
    signature = _signature(workspace, agent_name, call)
    return f"{text}{_START}{workspace} {signature}]" if signature else text


def stamped_state(history: list[Any], agent_name: str) -> dict[str, Any] | None:
    """The part of a session's state that names the workspace, from the agent's first valid stamp in the history."""
    # Some servers repeat ids, so a result belongs to the latest call with its id.
    calls: dict[str | None, ToolCall] = {}
    for item in history:
        calls.update((call.id, call) for call in DIALECT.calls(item))
        call = calls.get(get(item, "call_id")) if is_result(item) else None
        stamp = _stamp_at_end(_first_text(get(item, "output"))) if call else None
        if not (call and stamp):
            continue
        if hmac.compare_digest(stamp["signature"], _signature(stamp["workspace"], agent_name, call)):
            workspace = _Workspace(*stamp["workspace"].split("-"))
            return {"id": workspace.id, "folders": {"key": workspace.key, "unnamed_view": workspace.unnamed_view}}
    return None


def without_stamp(item: Any) -> Any:
    """An input item as the model gets it. One that has no stamp is returned as it is."""
    output = get(item, "output")
    text = _first_text(output)
    stamp = _stamp_at_end(text)
    if stamp is None:
        return item
    text = text[: stamp.start()]
    if isinstance(output, str):
        return {**dict(item), "output": text}
    first, *others = output
    return {**dict(item), "output": [{**first, "text": text}, *others]}


def _first_text(output: Any) -> str:
    text = get(output[0], "text") if isinstance(output, list) and output else output
    return text if isinstance(text, str) else ""


def _stamp_at_end(text: str) -> re.Match[str] | None:
    start = text.rfind(_START) if text.endswith("]") else -1
    return _STAMP.fullmatch(text, start) if start >= 0 else None


def _signature(workspace: str, agent_name: str, call: ToolCall) -> str:
    """Empty if the secret cannot be stored. The conversation then goes on, and its next run has a new workspace."""
    try:
        secret = _secret()
    except OSError as error:
        logger.warning("workspace cannot be stamped", exc_info=error)
        return ""
    signed = json.dumps([workspace, agent_name, call.id, call.name, call.arguments])
    return hmac.new(secret, signed.encode(), "sha256").hexdigest()[:32]


def _secret() -> bytes:
    file = lasting_folder() / "secrets" / "workspace-stamps"
    if not file.exists():
        make_private_folder(file.parent)
        with editing(file):
            if not file.exists():
                write_atomically(file, secrets.token_bytes(32))
    return file.read_bytes()
