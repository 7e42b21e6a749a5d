"""Metrics that say which skills are used, which never are, and what they cost."""

from collections.abc import Mapping, Sequence
from typing import Any

from opentelemetry import metrics

from skillhost import Event, Skill
from skillhost_otel.attributes import SCOPE, SKILL, TOOL, common_attributes

_KIND = "skillhost.event"
_OVERFLOW = "_OTHER"
_DURATION_BUCKETS = [0.01 * 2**step for step in range(14)]  # those of the GenAI conventions


class _Names:
    """Limits how many values one attribute has. Each makes a time series, and tenants can add skills without end."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._seen: set[str] = set()

    def label(self, name: str) -> str:
        if len(self._seen) < self._limit:
            self._seen.add(name)
        return name if name in self._seen else _OVERFLOW


class Metrics:
    """One resolver's instruments."""

    def __init__(self, provider: metrics.MeterProvider | None, max_names: int) -> None:
        meter = metrics.get_meter(SCOPE, meter_provider=provider)
        self._max_names = max_names
        self._names = {SKILL: _Names(max_names), TOOL: _Names(max_names)}
        self._loads = meter.create_counter("skillhost.skill.loads", "{load}", "Loads of a skill into a conversation.")
        self._text = meter.create_counter(
            "skillhost.skill.text", "{character}", "Text that a skill put into conversations."
        )
        self._events = meter.create_counter("skillhost.events", "{event}", "Events other than loads and calls.")
        self._tool_duration = meter.create_histogram(
            "gen_ai.execute_tool.duration",
            "s",
            "The duration of a tool's or script's run.",
            explicit_bucket_boundaries_advisory=_DURATION_BUCKETS,
        )

    def announce(self, skills: Sequence[Skill]) -> None:
        """Give each skill a count of zero, so that one that is never loaded shows too."""
        for skill in skills[: self._max_names]:
            self._loads.add(0, {SKILL: skill.lookup_name})

    def record(self, event: Event, host_attributes: Mapping[str, Any]) -> None:
        attributes = {**host_attributes, **common_attributes(event)}
        for key, names in self._names.items():
            if key in attributes:
                attributes[key] = names.label(attributes[key])
        if event.kind == "load":
            self._loads.add(1, attributes)
        elif event.kind == "call":
            self._tool_duration.record(event.seconds or 0, attributes)
        else:
            self._events.add(1, attributes | {_KIND: event.kind})
        if event.size and SKILL in attributes:
            self._text.add(event.size, {**host_attributes, SKILL: attributes[SKILL], _KIND: event.kind})
