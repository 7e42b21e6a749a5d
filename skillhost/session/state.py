"""A session's state as JSON. It only names skills: a resume checks each against the library and the trust of the day.

Hosts store states, so every state that a release has written must stay readable. A state's `version` says which keys it
has, and `parse_state` upgrades an older state to the shape that is defined here:

- Version 1 was written by skillhost 0.1. `_from_version_1` adds the keys that it lacks.
- Version 2 is the one that is written now.

Once a version is released, a change to its keys needs a new version and another upgrade function. Two other fields are
not that version: a skill's `version` is a hash of its text, and `tools_edition` is explained in model_tools.py.
"""

import json
from collections.abc import Collection, Mapping
from typing import Any, TypedDict, get_args, get_origin, get_type_hints

from skillhost.errors import StateError
from skillhost.formats import FORMATS
from skillhost.scripts.folders import SavedFolders
from skillhost.session.model_tools import STYLE_NAMES

VERSION = 2


class SavedPrompt(TypedDict):
    """What the model was told at the start of the conversation. It restores a `SystemPrompt`."""

    instructions: str
    actions: list[str]
    """The model tools that were on offer at the start, by their actions."""
    listed: dict[str, int]
    """For each skill in the catalog, a checksum of its line."""
    unlisted: int
    """How many skills the catalog left out."""
    tools_edition: int


class SavedSkill(TypedDict):
    """One loaded skill. It restores a `SessionSkill`."""

    name: str
    version: str
    """A hash of the skill's text and tool list. See `Presentation.version`."""
    accepted: list[str]
    """The ids of the envelopes that hold this version. See `SessionSkill.envelope_ids`."""
    loaded_at: int
    last_used: int
    waiting: bool
    """Whether the skill is outdated: the model has yet to get its new text."""


class SavedSkills(TypedDict):
    """The keys that `LoadedSkills` writes and reads."""

    step: int
    loaded: list[SavedSkill]
    evicted: list[str]
    arguments: dict[str, str]
    """For each skill that the model loaded with arguments, those arguments."""
    rendered: dict[str, str]
    """For each skill whose text the host's renderers changed, the changed text."""
    tool_names: dict[str, list[str]]
    """From each public tool name to the skill and the tool's own name."""


class SavedQuestion(TypedDict):
    """An open request for approval. It restores a `Question`."""

    skill: str
    tool: str
    arguments_hash: str
    call_id: str
    code_digest: str


class SavedCode(TypedDict):
    """The digest of a loaded skill's tool code when the state was saved, and which of its tools needed approval."""

    digest: str
    approval_tools: list[str]


class SavedApprovals(TypedDict):
    """The open requests for approval, and each skill's code by name. It restores an `Approvals`."""

    questions: list[SavedQuestion]
    code: dict[str, SavedCode]


class State(SavedSkills):
    """A whole session."""

    version: int
    id: str
    tenant: str
    """A hash of the tenant's name, or "" if the session has no named tenant."""
    format: str
    style: str
    expose: str
    catalog_chars: int
    opening: SavedPrompt
    approvals: SavedApprovals
    folders: SavedFolders


def parse_state(given: Mapping[str, Any] | str | bytes) -> State:
    """Check a state of any released version, and return it in the current shape. Raises `StateError`."""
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
    """Upgrade a state. Version 1 did not record which code needed approval, so an approval covers the present code."""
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
    """Whether all values are strings, or all are counts, as `shape` says. One pass checks a catalog's many entries."""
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
