"""Getting approval for one call: from the host's callback, or else from the person at the client."""

import hashlib
import inspect
import json
from collections.abc import Mapping
from typing import Any

from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from skillhost import Skill, Tool, ToolError
from skillhost_mcp.server.threads import in_thread

_FORM = {
    "type": "object",
    "properties": {"approve": {"type": "boolean", "title": "Run it", "default": False}},
    "required": ["approve"],
}


class Approval:
    """The decision on one request's call: the host's, or else the answer of the person at the client."""

    def __init__(self, ctx: ServerRequestContext[Any], params: types.CallToolRequestParams, host: Any) -> None:
        self._ctx = ctx
        self._answers = params.input_responses or {}
        self._host = host
        self.question: types.InputRequiredResult | None = None
        """Set when the client must ask its user and then repeat the call."""

    async def decide(self, skill: Skill, tool: Tool, arguments: Mapping[str, Any]) -> bool | None:
        answer = await in_thread(self._host, skill, tool, arguments) if self._host else None
        decision: bool | None = await answer if inspect.isawaitable(answer) else answer
        # The server keeps no state, and cannot know that the user invoked a user-only skill. So its tools ask too.
        if decision is not None or (skill.model_invocable and not tool.approval):
            return decision
        shown = json.dumps(arguments, default=str, ensure_ascii=False, sort_keys=True)
        return await self._ask(f"Run the tool {tool.name!r} of the skill {skill.name!r} with {_visible(shown)}?")

    async def _ask(self, message: str) -> bool:
        session = self._ctx.session
        asking = session.client_capabilities.elicitation if session.client_capabilities else None
        has_forms = asking is not None and (asking.form is not None or asking.url is None)
        if has_forms and self._ctx.protocol_version in MODERN_PROTOCOL_VERSIONS:
            key = f"approve-{hashlib.sha256(message.encode()).hexdigest()}"  # an answer counts for this call alone
            if key not in self._answers:
                form = types.ElicitRequestFormParams(message=message, requested_schema=_FORM)
                self.question = types.InputRequiredResult(input_requests={key: types.ElicitRequest(params=form)})
            return _is_yes(self._answers.get(key))
        if has_forms and session.can_send_request:
            return _is_yes(await session.elicit_form(message, _FORM, self._ctx.request_id))
        raise ToolError("This call needs a person's approval, which this client cannot ask for. It has not run.")


def _is_yes(answer: object) -> bool:
    accepted = answer.content if isinstance(answer, types.ElicitResult) and answer.action == "accept" else None
    return (accepted or {}).get("approve") is True


def _visible(text: str) -> str:
    """Escape invisible characters, with which a model's arguments could hide or reorder what the person reads."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
