"""Finding a conversation's workspace again from its history.

A conversation that is rebuilt from its messages would be a new session, with a new and empty workspace. So where
the host stores nothing of ours, a result that may lead to the workspace ends with a stamp that names it.
"""

import re
from typing import Any, NamedTuple

from skillhost.adapters.openai_agents.items import DIALECT, is_result
from skillhost.session.session import Session

_STAMP = re.compile(r"\n\[workspace (?P<id>[0-9a-f]{16})-(?P<key>[0-9a-f]{32})-(?P<unnamed_view>[0-9a-f]{32}|)\]\Z")
_LONGEST_STAMP = 100
_REST_OF_RESULT = '="result:'


class Stamp(NamedTuple):
    """A stamp in a history. Believe it only if the tool is ours: any other's result could end with one too."""

    tool: str
    identity: dict[str, Any]
    """The keys of a session's state that name the workspace."""


def stamped(text: str, session: Session, *, always: bool) -> str:
    """Without `always`, only a result that was cut needs it, since its rest is kept with the workspace."""
    if not (always or _REST_OF_RESULT in text):
        return f"{text}\n" if _STAMP.search(text[-_LONGEST_STAMP:]) else text  # a tool cannot choose the workspace
    folders = session.state()["folders"]
    return f"{text}\n[workspace {session.id}-{folders['key']}-{folders['unnamed_view']}]"


def stamps_in(history: list[Any]) -> list[Stamp]:
    tools = {call.id: call.name for item in history for call in DIALECT.calls(item)}
    stamps = []
    for result in filter(is_result, history):
        call_id, *texts = DIALECT.texts(result)
        if texts and (found := _STAMP.search(texts[0][-_LONGEST_STAMP:])):
            folders = {"key": found["key"], "unnamed_view": found["unnamed_view"]}
            stamps.append(Stamp(tools.get(call_id, ""), {"id": found["id"], "folders": folders}))
    return stamps
