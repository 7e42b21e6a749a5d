"""A session as versioned JSON. It names skills and grants nothing: a resume checks each against the library."""

import json
from collections.abc import Mapping
from typing import Any, TypedDict, get_args, get_origin, get_type_hints, is_typeddict

from skillhost.conversation.styles import NAMES
from skillhost.errors import StateError
from skillhost.formats import CODECS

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


def copy_of(opening: OpeningState) -> OpeningState:
    return {**opening, "listed": dict(opening["listed"]), "actions": list(opening["actions"])}


def parse(given: Mapping[str, Any] | str | bytes) -> State:
    try:
        state: Any = json.loads(given) if isinstance(given, str | bytes | bytearray) else given
    except (ValueError, RecursionError) as error:
        raise StateError(f"The session state is not valid JSON: {error}.") from None
    version = state.get("version") if isinstance(state, Mapping) else None
    if type(version) is int and version > VERSION:
        raise StateError(
            f"The session state has version {version}, newer than this release's {VERSION}; upgrade skillhost."
        )
    if type(version) is not int or version != VERSION:
        raise StateError("The session state is damaged: it has no known version.")
    _check(state, State, "state")
    for key, choices in {"format": CODECS, "style": NAMES, "expose": ("native", "dispatch")}.items():
        if state[key] not in choices:
            raise StateError(f"The session state is damaged: state.{key} has an unknown value.")
    checked: State = state
    return checked


_FIELDS = {shape: get_type_hints(shape) for shape in (State, OpeningState, LoadedState)}


def _is_count(value: Any) -> bool:
    return type(value) is int and value >= 0


def _check(value: Any, shape: Any, where: str) -> None:
    container = Mapping if is_typeddict(shape) or get_origin(shape) is dict else get_origin(shape) or shape
    if not isinstance(value, container) or (shape is int and not _is_count(value)):
        raise StateError(f"The session state is damaged: {where} is missing or invalid.")
    if is_typeddict(shape):
        for key, field in _FIELDS[shape].items():
            _check(value.get(key), field, f"{where}.{key}")
    elif arguments := get_args(shape):
        for item in value.values() if container is Mapping else value:
            _check(item, arguments[-1], f"an item of {where}")
