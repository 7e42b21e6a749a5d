"""A session as versioned JSON. It names skills and grants nothing: a resume checks each against the library."""

import json
from collections.abc import Collection, Mapping
from typing import Any, TypedDict, get_args, get_origin, get_type_hints

from skillhost.errors import StateError
from skillhost.formats import CODECS
from skillhost.session.model_tools import NAMES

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


def _are_plain(values: Collection[Any], shape: Any) -> bool:
    """Whether all are texts, or all are counts, as `shape` asks. It is quick, for a catalog has hundreds of entries."""
    return set(map(type, values)) <= {shape} and (shape is str or min(values, default=0) >= 0)


def _check(value: Any, shape: Any, where: str) -> None:
    if shape in (str, int):
        valid = _are_plain([value], shape)
    else:
        origin = get_origin(shape) or shape
        valid = isinstance(value, Mapping if origin is dict or shape in _FIELDS else origin)
    if not valid:
        raise StateError(f"The session state is damaged: {where} is missing or invalid.")
    if shape in _FIELDS:
        for key, field in _FIELDS[shape].items():
            _check(value.get(key), field, f"{where}.{key}")
    elif isinstance(value, list | Mapping):
        items, item_shape = value if isinstance(value, list) else value.values(), get_args(shape)[-1]
        if item_shape not in (str, int) or not _are_plain(items, item_shape):
            for item in items:
                _check(item, item_shape, f"an item of {where}")
