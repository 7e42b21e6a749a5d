"""Running the host's compactor, which may be careless."""

import copy
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from skillhost._util.sync_async import Driver
from skillhost.formats import CODECS
from skillhost.formats.codec import Codec, Message

Compactor = Callable[[list[Message]], Any]
_Container = dict[str, Any] | list[Any]


def as_messages(value: Any, what: str) -> list[Message]:
    # An SDK's message can be iterated too, and gives its fields.
    if isinstance(value, str | bytes | Mapping) or hasattr(value, "model_dump") or not isinstance(value, Iterable):
        raise TypeError(f"{what} must be a list of messages, not {type(value).__name__}.")
    return list(value)


async def run(
    compactor: Compactor, older: list[Message], history: list[Message], codec: Codec, driver: Driver
) -> list[Message]:
    """What the compactor makes of `older`, which is part of `history`.

    It gets the real messages, so that those it keeps stay the same objects. What it edits in place is copied into the
    result and then undone, so the caller's history is as before, whether or not the compactor raises.
    """
    saved = [(container, container.copy()) for container in _containers(older)]
    try:
        result = as_messages(await driver.run(compactor, list(older)), "A compactor's result")
        result = _without_repeats(result, older, history)
        if edited := {id(container) for container, content in saved if container != content}:
            result = [m if edited.isdisjoint(map(id, _containers(m))) else copy.deepcopy(m) for m in result]
    finally:
        for container, content in saved:
            if container != content:
                _refill(container, content)
    if any(message is None for message in result):
        raise TypeError("A compactor's result must be a list of messages, but one of them is None.")
    given = set(map(id, older))
    return [message if id(message) in given else _in_format(codec, message) for message in result]


def _in_format(codec: Codec, message: Message) -> Message:
    """A summary may come as bare text, or as plain text in another provider's shape."""
    if isinstance(message, str):
        return codec.user(message)
    if isinstance(message, dict) and message.keys() <= {"role", "content", "parts"} and not codec.texts([message]):
        foreign = max((other.texts([message]) for other in CODECS.values()), key=len)
        return codec.user("\n".join(foreign)) if foreign else message
    return message


def _without_repeats(result: list[Message], older: list[Message], history: list[Message]) -> list[Message]:
    """A head and a tail may overlap, and a closure may return messages that are spared anyway."""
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
    """Each dict and list within, among them the fields of an SDK's objects."""
    seen, pending = set(), [root]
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
