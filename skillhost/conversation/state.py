"""A session as versioned JSON. It names skills and grants nothing: a resume checks each against the library."""

import json
from collections.abc import Mapping
from typing import Any, TypedDict, get_args, get_origin, get_type_hints, is_typeddict

from skillhost.errors import StateError

VERSION = 1


class OpeningState(TypedDict):
    instructions: str
    actions: list[str]
    listed: dict[str, int]
    unlisted: int


class LoadedState(TypedDict):
    name: str
    version: str
    accepted: list[str]
    loaded_at: int
    last_used: int
    waiting: bool
    invocation: list[str]


class State(TypedDict):
    version: int
    id: str
    format: str
    style: str
    expose: str
    catalog_chars: int
    opening: OpeningState
    step: int
    loaded: list[LoadedState]
    evicted: list[str]
    tool_names: dict[str, list[str]]


def parse(given: Mapping[str, Any] | str | bytes) -> State:
    try:
        state: Any = json.loads(given) if isinstance(given, str | bytes) else given
    except (ValueError, RecursionError) as error:
        raise StateError(f"The session state is not valid JSON: {error}.") from None
    version = state.get("version") if isinstance(state, Mapping) else None
    if type(version) is int and version > VERSION:
        raise StateError(
            f"The session state has version {version}, newer than this release's {VERSION}; upgrade skillhost."
        )
    if version != VERSION:
        raise StateError("The session state is damaged: it has no known version.")
    _check(state, State, "state")
    checked: State = state
    return checked


_FIELDS = {shape: get_type_hints(shape) for shape in (State, OpeningState, LoadedState)}


def _check(value: Any, shape: Any, where: str) -> None:
    container = Mapping if is_typeddict(shape) or get_origin(shape) is dict else get_origin(shape) or shape
    if not isinstance(value, container):
        raise StateError(f"The session state is damaged: {where} is missing or of the wrong type.")
    if is_typeddict(shape):
        for key, field in _FIELDS[shape].items():
            _check(value.get(key), field, f"{where}.{key}")
    elif arguments := get_args(shape):
        for item in value.values() if container is Mapping else value:
            _check(item, arguments[-1], f"an item of {where}")
