"""A session as versioned JSON. It names skills and grants nothing: a resume checks each against the library."""

import json
from collections.abc import Collection, Mapping
from typing import Any, TypedDict, get_args, get_origin, get_type_hints

from skillhost.errors import StateError
from skillhost.formats import FORMATS
from skillhost.scripts.folders import SavedFolders
from skillhost.session.model_tools import STYLE_NAMES

VERSION = 2


class SavedPrompt(TypedDict):
    """A `SystemPrompt`."""

    instructions: str
    actions: list[str]
    """Those of the model tools that were on offer at the start."""
    listed: dict[str, int]
    """For each skill in the catalog, a checksum of its line."""
    unlisted: int
    tools_edition: int


class SavedSkill(TypedDict):
    """A `SessionSkill`."""

    name: str
    version: str
    accepted: list[str]
    """Its `envelope_ids`."""
    loaded_at: int
    last_used: int
    waiting: bool
    """Whether it is in the state "changed"."""


class SavedSkills(TypedDict):
    """The keys that `LoadedSkills` writes and reads."""

    step: int
    loaded: list[SavedSkill]
    evicted: list[str]
    arguments: dict[str, str]
    """By skill, those that the model loaded it with."""
    rendered: dict[str, str]
    """By skill, what the host's renderers made of its text."""
    tool_names: dict[str, list[str]]
    """From each public tool name to the skill and the tool's own name."""


class SavedQuestion(TypedDict):
    """An open `Question`."""

    skill: str
    tool: str
    arguments_hash: str
    call_id: str
    code_digest: str


class SavedCode(TypedDict):
    """A loaded skill's tool code at the moment of saving."""

    digest: str
    approval_tools: list[str]


class SavedApprovals(TypedDict):
    """An `Approvals`."""

    questions: list[SavedQuestion]
    code: dict[str, SavedCode]


class State(SavedSkills):
    """A whole session. Hosts store it, so a change to any key here needs a new version and a migration."""

    version: int
    id: str
    tenant: str
    format: str
    style: str
    expose: str
    catalog_chars: int
    opening: SavedPrompt
    approvals: SavedApprovals
    folders: SavedFolders


def parse_state(given: Mapping[str, Any] | str | bytes) -> State:
    """A state of any released version, checked and in today's shape. Raises `StateError`."""
    try:
        state: Any = json.loads(given) if isinstance(given, str | bytes | bytearray) else given
    except (ValueError, RecursionError) as error:
        raise StateError(f"The session state is not valid JSON: {error}.") from None
    version = state.get("version") if isinstance(state, Mapping) else None
    if type(version) is int and version > VERSION:
        raise StateError(
            f"The session state has version {version}, newer than this release's {VERSION}; upgrade skillhost."
        )
    if type(version) is not int or version < 1:
        raise StateError("The session state is damaged: it has no known version.")
    if version == 1:
        state = _from_version_1(state)
    _check(state, State, "state")
    for key, choices in {"format": FORMATS, "style": STYLE_NAMES, "expose": ("native", "dispatch")}.items():
        if state[key] not in choices:
            raise StateError(f"The session state is damaged: state.{key} has an unknown value.")
    checked: State = state
    return checked


def _from_version_1(state: Mapping[str, Any]) -> dict[str, Any]:
    """Version 1 did not record which code a question was about, so a yes to one counts for the code as it is."""
    opening = state.get("opening")
    return {
        **state,
        "version": 2,
        "tenant": "",
        "opening": {**opening, "tools_edition": 1} if isinstance(opening, Mapping) else opening,
        "approvals": SavedApprovals(questions=[], code={}),
        "folders": SavedFolders(key="", unnamed_view=""),
        "arguments": {},
        "rendered": {},
    }


_FIELDS = {
    shape: get_type_hints(shape)
    for shape in (State, SavedPrompt, SavedSkill, SavedApprovals, SavedQuestion, SavedCode, SavedFolders)
}


def _are_plain(values: Collection[Any], shape: Any) -> bool:
    """Whether all are texts, or all are counts, as `shape` asks. It is quick, for a catalog has hundreds of entries."""
    return set(map(type, values)) <= {shape} and (shape is str or min(values, default=0) >= 0)


def _check(value: Any, shape: Any, where: str) -> None:
    """Raise `StateError` unless the value has the type `shape`, all the way down."""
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
        items = value if isinstance(value, list) else value.values()
        item_shape = get_args(shape)[-1]
        if item_shape not in (str, int) or not _are_plain(items, item_shape):
            for item in items:
                _check(item, item_shape, f"an item of {where}")
