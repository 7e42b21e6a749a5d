"""Telling observers what happens in a session."""

from typing import Any

from skillhost.hooks.registry import PluginRegistry


class EventEmitter:
    """Sends one session's events to the plugins' observers."""

    def __init__(self, registry: PluginRegistry, session_id: str, deps: Any) -> None:
        self._registry = registry
        self._session_id = session_id
        self._deps = deps

    @property
    def is_observed(self) -> bool:
        """Whether any observer is installed. If not, a caller can skip the work of preparing an event."""
        return self._registry.observed

    def emit(self, kind: Any, **fields: Any) -> None:
        """Send an `Event` with this kind and these fields."""
        if self._registry.observed:
            from skillhost.hooks.event import Event

            self._registry.emit(Event(kind=kind, session=self._session_id, deps=self._deps, **fields))
