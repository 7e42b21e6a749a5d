"""A span for each event, under whichever span is current in the code that called the session."""

import json
import time
from collections.abc import Mapping
from typing import Any

from opentelemetry import trace

from skillhost import Event
from skillhost_otel.attributes import ERROR, SCOPE, SKILL, TOOL, common_attributes

_OPERATIONS = {
    "load": "load_skill",
    "read": "read_skill_file",
    "search": "search_skills",
    "call": "execute_tool",
    "refuse": "refuse_tool",
    "delegate": "delegate_skill",
    "compact": "compact_history",
    "evict": "evict_skill",
    "refresh": "refresh_skills",
}
_MOST_NAMES = 50


class Spans:
    """Turns events into spans. An event comes when its work has ended, so the start is set back by its duration."""

    def __init__(self, provider: trace.TracerProvider | None) -> None:
        self._tracer = trace.get_tracer(SCOPE, tracer_provider=provider)

    def record(self, event: Event, host_attributes: Mapping[str, Any]) -> None:
        ended = time.time_ns()
        attributes = {**host_attributes, **common_attributes(event), **_details(event)}
        subject = attributes.get(TOOL if event.kind in ("call", "refuse") else SKILL)
        name = " ".join(filter(None, [_OPERATIONS.get(event.kind, event.kind), subject]))
        started = ended - round((event.seconds or 0) * 1e9)
        span = self._tracer.start_span(name, attributes=attributes, start_time=started)
        if event.arguments is not None and span.is_recording():
            arguments = json.dumps(dict(event.arguments), default=str, ensure_ascii=False, skipkeys=True)
            span.set_attribute("gen_ai.tool.call.arguments", arguments)
        if ERROR in attributes:
            span.set_status(trace.StatusCode.ERROR)
        span.end(ended)


def _details(event: Event) -> dict[str, Any]:
    details: dict[str, Any] = {
        "gen_ai.conversation.id": event.session,
        "skillhost.size": event.size,
        "skillhost.size_before": event.size_before,
    }
    if event.kind == "call":
        details |= {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.type": "function"}
    # The path of a failed read or a refused script may be any text that the model made up, so it is left out.
    if event.kind == "call" or (event.kind == "read" and not event.is_error):
        details["gen_ai.skill.resource.name"] = event.resource
    if event.kind in ("search", "refresh"):
        details |= {"skillhost.skills": event.names[:_MOST_NAMES], "skillhost.skill_count": len(event.names)}
    return {key: value for key, value in details.items() if value is not None}
