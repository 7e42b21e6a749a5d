"""Calling the host's compactor, which may edit its input, repeat messages, or answer in another format."""

import copy
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from skillhost._util.sync_async import Driver
from skillhost.formats import FORMATS, codec_of
from skillhost.formats.codec import Codec, Message, as_messages

_Container = dict[str, Any] | list[Any]


async def run_compactor(
    compactor: Callable[[list[Message]], Any],
    older: list[Message],
    history: list[Message],
    codec: Codec,
    driver: Driver,
) -> list[Message]:
    """Return what the compactor makes of `older`, which is part of `history`.

    The compactor gets the real messages, so that those which it keeps stay the same objects. If it edits a message in
    place, the edit is copied into the result and then undone. So the caller's history is unchanged, even if the
    compactor raises.
    """
    saved = [(container, container.copy()) for container in _containers(older)]
    try:
        result = as_messages(await driver.run(compactor, list(older)), "A compactor's result")
        result = _without_repeats(result, older, history)
        if edited_ids := {id(container) for container, content in saved if container != content}:
            result = [_copy_if_edited(message, edited_ids) for message in result]
    finally:
        for container, content in saved:
            if container != content:
                _refill(container, content)
    if any(message is None for message in result):
        raise TypeError("A compactor's result must be a list of messages, but one of them is None.")
    given_ids = set(map(id, older))
    return [message if id(message) in given_ids else _in_format(codec, message, older) for message in result]


def _copy_if_edited(message: Message, edited_ids: set[int]) -> Message:
    is_edited = any(id(container) in edited_ids for container in _containers(message))
    return copy.deepcopy(message) if is_edited else message


def _in_format(codec: Codec, message: Message, older: list[Message]) -> Message:
    """A new message of the compactor's in the session's format. It may come as a string, or in another provider's
    format.

    A system message becomes a user message, since most chat templates take a system message only at the start.
    """
    if isinstance(message, str):
        return codec.user(message)
    if not isinstance(message, dict) or not message.keys() <= {"role", "content", "parts"} or message in older:
        return message
    role = codec.role(message)
    if role != "system" and codec.texts([message]) and not isinstance(message.get("content"), str):
        return message
    fullest = max((codec_of(format).texts([message]) for format in FORMATS), key=len)
    if not (text := "\n".join(fullest)):
        return message
    return codec.assistant(text) if role == "assistant" else codec.user(text)


def _without_repeats(result: list[Message], older: list[Message], history: list[Message]) -> list[Message]:
    """The result without duplicates, as from overlapping slices, and without messages that are spared anyway."""
    # By identity, how often each of the history's messages may stand in the result.
    allowed = dict.fromkeys(map(id, history), 0) | Counter(map(id, older))
    kept = []
    for message in result:
        if id(message) in allowed:
            if not allowed[id(message)]:
                continue
            allowed[id(message)] -= 1
        kept.append(message)
    return kept


def _containers(root: Any) -> Iterator[_Container]:
    """Each dict and list inside a value, including the `__dict__` of each SDK object."""
    seen = set()
    pending = [root]
    while pending:
        node = pending.pop()
        container = node if isinstance(node, (dict, list)) else getattr(node, "__dict__", None)
        if isinstance(container, (dict, list)) and id(container) not in seen:
            seen.add(id(container))
            pending += container.values() if isinstance(container, dict) else container
            yield container


def _refill(container: _Container, content: Any) -> None:
    container.clear()
    if isinstance(container, dict):
        container.update(content)
    else:
        container.extend(content)
