"""OpenTelemetry spans and metrics for what skillhost does. The host sets up the SDK; this uses only the API."""

import functools
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from skillhost import Event, HookContext, Observer, Skill, hookimpl

if TYPE_CHECKING:
    from skillhost_otel.metrics import Metrics
    from skillhost_otel.spans import Spans


class _Telemetry:
    """One resolver's observer. It imports OpenTelemetry at the first event, so a start does not pay for it."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self._settings = settings
        self._offered: list[str] = []
        self._announced = False

    @functools.cached_property
    def _spans(self) -> "Spans":
        from skillhost_otel.spans import Spans

        return Spans(self._settings["tracer_provider"])

    @functools.cached_property
    def _metrics(self) -> "Metrics":
        from skillhost_otel.metrics import Metrics

        return Metrics(self._settings["meter_provider"], self._settings["max_names"])

    def on_skills(self, skills: Sequence[Skill]) -> None:
        self._offered = [skill.lookup_name for skill in skills]
        self._announced = False
        if "opentelemetry.metrics" in sys.modules:  # else no SDK has been set up yet
            self._metrics.announce(self._offered)

    def notify(self, event: Event) -> None:
        if not self._announced:  # the host may have set up its SDK after it made the resolver
            self._announced = True
            self._metrics.announce(self._offered)
        if event.kind == "refresh" and not event.names:
            return
        attributes_of = self._settings["attributes"]
        of_host = dict(attributes_of(event.deps)) if attributes_of and event.deps is not None else {}
        self._spans.record(event, of_host)
        self._metrics.record(event, of_host)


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
