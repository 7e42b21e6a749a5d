"""OpenTelemetry spans and metrics for what skillhost does. The host sets up the SDK; this uses only the API."""

import functools
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from skillhost import Event, HookContext, Observer, Skill, hookimpl

if TYPE_CHECKING:
    from skillhost_otel.metrics import Metrics
    from skillhost_otel.spans import Spans


class _Telemetry:
    """One resolver's observer. It does nothing, and imports nothing, until the host has set up OpenTelemetry."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self._settings = settings
        self._skills: Sequence[Skill] = ()
        self._announced = False
        # The API loads a provider that one of these variables names by itself, on first use.
        self._provider_is_named = any(f"OTEL_PYTHON_{kind}_PROVIDER" in os.environ for kind in ("TRACER", "METER"))

    @functools.cached_property
    def _spans(self) -> "Spans":
        from skillhost_otel.spans import Spans

        return Spans(self._settings["tracer_provider"])

    @functools.cached_property
    def _metrics(self) -> "Metrics":
        from skillhost_otel.metrics import Metrics

        return Metrics(self._settings["meter_provider"], self._settings["max_names"])

    def on_skills(self, skills: Sequence[Skill]) -> None:
        self._skills = skills
        self._announced = False
        if "opentelemetry.metrics" in sys.modules:  # otherwise no SDK has been set up yet
            self._metrics.announce(skills)

    def notify(self, event: Event) -> None:
        if not self._may_have_provider():
            return
        if not self._announced:  # the host may have set up its SDK after it made the resolver
            self._announced = True
            self._metrics.announce(self._skills)
        if event.kind == "refresh" and not event.names:
            return
        attributes_of = self._settings["attributes"]
        host_attributes = dict(attributes_of(event.deps)) if attributes_of and event.deps is not None else {}
        self._spans.record(event, host_attributes)
        self._metrics.record(event, host_attributes)

    def _may_have_provider(self) -> bool:
        """A host cannot set up a provider without importing the API, which is slow."""
        return self._provider_is_named or "opentelemetry.trace" in sys.modules or "opentelemetry.metrics" in sys.modules


@hookimpl
def skillhost_observers(context: HookContext) -> Iterator[Observer]:
    settings = context.settings(
        tracer_provider=None, meter_provider=None, attributes=None, capture_arguments=False, max_names=1000
    )
    if not (settings["attributes"] is None or callable(settings["attributes"])):
        raise TypeError("the setting attributes must be a function from a session's deps to a mapping")
    telemetry = _Telemetry(settings)
    yield Observer(
        name="otel",
        notify=telemetry.notify,
        on_skills=telemetry.on_skills,
        with_arguments=settings["capture_arguments"],
    )
