"""The attributes that spans and metrics share. None of them holds text that a model or a user wrote."""

from skillhost import Event

SCOPE = "skillhost"
SKILL = "gen_ai.skill.name"
TOOL = "gen_ai.tool.name"
ERROR = "error.type"
REFUSAL = "skillhost.refusal"

_NOT_FAILURES = ("approval", "declined")


def common_attributes(event: Event) -> dict[str, str]:
    attributes = {SKILL: event.skill, TOOL: event.tool, ERROR: _error_type(event)}
    if event.kind == "refuse":
        attributes[REFUSAL] = event.reason
    return {key: value for key, value in attributes.items() if value}


def _error_type(event: Event) -> str | None:
    """A call that waits for a person, or that a person declined, has not failed."""
    if event.reason in _NOT_FAILURES or not (event.is_error or event.kind == "refuse"):
        return None
    return event.reason or "_OTHER"  # the conventions' value for a class that is not known
