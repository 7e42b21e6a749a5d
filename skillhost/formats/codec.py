"""What the conversation needs to know of a wire format. Messages may be dicts or an SDK's objects."""

import base64
import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

from skillhost.formats.media_limits import MediaLimits
from skillhost.tools import Media, Result, ToolCall, ToolSpec

Message = Any
Role = Literal["system", "user", "assistant", "tool"]
Answer = tuple[ToolCall, Result]

NO_REPLY = "[No reply was given here.]"
"""The model's message between two of the user's. Stored histories are read by this text, so it can never change."""

_ROLES: dict[str | None, Role] = {
    "system": "system",
    "developer": "system",
    "assistant": "assistant",
    "model": "assistant",
    "tool": "tool",
}


class ResultBlock(NamedTuple):
    """A result as it stands in a history. It names its call by id or, where ids are optional, by the tool's name."""

    block: Any
    id: str | None
    name: str | None = None

    def answers(self, call: ToolCall) -> bool:
        return self.id == call.id if self.id and call.id else self.name in (None, call.name)


class FreeText(str):
    """The input of a custom tool's call, which is not JSON."""


def get(item: Any, key: str) -> Any:
    """A field of a dict or of an SDK's object, or None."""
    return item.get(key) if isinstance(item, dict) else getattr(item, key, None)


def changed(item: Any, **updates: Any) -> Any:
    """A copy of the same type with some fields replaced."""
    if isinstance(item, dict):
        return item | updates
    item = copy.copy(item)
    for key, value in updates.items():
        setattr(item, key, value)
    return item


def without(item: Any, key: str) -> dict[str, Any]:
    """A dict of all but one field. An SDK's object will not do, as it would send the field as null."""
    if not isinstance(item, dict):
        item = item.to_dict() if hasattr(item, "to_dict") else vars(item)
    return {name: value for name, value in item.items() if name != key}


def as_list(value: Any) -> Sequence[Any]:
    return value if isinstance(value, (list, tuple)) else ()


def encoded(media: Media) -> str:
    return base64.b64encode(media.data).decode()


def data_url(media: Media) -> str:
    return f"data:{media.media_type};base64,{encoded(media)}"


def decoded(data: Any) -> bytes:
    """The bytes of an attachment that is raw, base64 or a data URL. One that is only referred to has none."""
    if isinstance(data, bytes):
        return data
    if not isinstance(data, str) or data.startswith(("http:", "https:")):
        return b""
    try:
        return base64.urlsafe_b64decode(data.rpartition(",")[2])  # it reads the standard alphabet too
    except ValueError:
        return b""


class Codec(ABC):
    """One provider's wire format: how to read its messages, write tools and results in it, and meet its rules."""

    text_keys: tuple[str, ...]
    """The fields that hold text, or hold something that does."""
    media_limits: MediaLimits
    fixed_tools = False
    """Whether the provider rejects a conversation whose tool list changes."""
    user_first = False
    """Whether a history has to open with the user."""
    split_replies = False
    """Whether one reply of the model may span several messages."""
    dumps_by_alias = True
    """Whether the SDK takes its own objects back under their wire names, rather than their Python names."""

    @abstractmethod
    def tools(self, specs: Sequence[ToolSpec]) -> list[Any]:
        """The tools as a request declares them."""

    @abstractmethod
    def calls(self, message: Message) -> list[ToolCall]:
        """The calls in one message that the client has to answer."""

    @abstractmethod
    def result(self, call: ToolCall, result: Result) -> Any:
        """The block that answers a call. `result.parts` holds only what models can view."""

    @abstractmethod
    def results(self, message: Message) -> list[ResultBlock]:
        """The results that one message carries."""

    @abstractmethod
    def attached_data(self, block: Any) -> Any:
        """What an image or a document holds, as `decoded` takes it. None for any other block."""

    @abstractmethod
    def mend(self, before: Sequence[Message], after: list[Message]) -> list[Message]:
        """Meet the provider's rules, other than the pairing of calls, for a history that was rewritten."""

    def reply_messages(self, reply: Any) -> Sequence[Message]:
        """The messages of a reply, which may also be a whole response."""
        return as_list(reply) or [reply]

    def answer(self, answers: Sequence[Answer]) -> list[Message]:
        return self.join([self.result(call, result) for call, result in answers])

    def join(self, blocks: list[Any]) -> list[Message]:
        """The messages that carry these result blocks."""
        return blocks

    def without_results(self, message: Message) -> Message | None:
        """What else a message says, if anything."""
        return None if self.results(message) else message

    def user(self, text: str) -> Message:
        return {"role": "user", "content": text}

    def blocks(self, message: Message) -> Sequence[Any]:
        return as_list(get(message, "content"))

    def role(self, message: Message) -> Role:
        role = _ROLES.get(get(message, "role"), "user")
        return "tool" if role == "user" and self.results(message) else role

    def last_compaction(self, messages: Sequence[Message]) -> int | None:
        """The index of the provider's own latest compaction, before which the model sees nothing."""
        return None

    def is_paused(self, message: Message) -> bool:
        """Whether the provider broke off this reply, and wants it back with nothing after it."""
        return False

    def stays_last(self, message: Message) -> bool:
        """Whether the provider refuses a user's message after this one."""
        return False

    def texts(self, messages: Iterable[Message]) -> list[str]:
        """Each text that the messages hold, in order."""
        found: list[str] = []
        _collect(messages, self.text_keys, found)
        return found

    def attachments(self, nodes: Iterable[Any]) -> Iterator[bytes]:
        """The bytes of each image and document in these messages."""
        for node in nodes:
            if (data := self.attached_data(node)) is not None:
                yield decoded(data)
            elif node is not None and not isinstance(node, str):
                yield from self.attachments(as_list(node) or [get(node, key) for key in self.text_keys])

    def plain(self, node: Any) -> Any:
        """JSON-ready values that the SDK takes back. An SDK's nulls are left out, as the APIs refuse some."""
        if hasattr(node, "model_dump"):
            return node.model_dump(mode="json", by_alias=self.dumps_by_alias, exclude_none=True)
        if isinstance(node, dict):
            return {key: self.plain(value) for key, value in node.items()}
        if isinstance(node, list | tuple):
            return [self.plain(item) for item in node]
        return base64.b64encode(node).decode() if isinstance(node, bytes) else node

    def map_texts(self, node: Any, rewrite: Callable[[str], str]) -> Any:
        """The node with each text rewritten: the very same object if none changed."""
        if isinstance(node, str):
            text = rewrite(node)
            return node if text == node else text
        if isinstance(node, list | tuple):
            items = [self.map_texts(item, rewrite) for item in node]
            return node if all(new is old for new, old in zip(items, node, strict=True)) else items
        fields = node if isinstance(node, dict) else getattr(node, "__dict__", {})
        values = {key: self.map_texts(fields[key], rewrite) for key in self.text_keys if fields.get(key)}
        updates = {key: value for key, value in values.items() if value is not fields[key]}
        return changed(node, **updates) if updates else node


def _collect(nodes: Iterable[Any], keys: tuple[str, ...], found: list[str]) -> None:
    """The hot path of `prepare`. It reads `__dict__`, since pydantic is slow to say that a field is absent."""
    for node in nodes:
        fields = node if isinstance(node, dict) else getattr(node, "__dict__", None)
        if not fields:
            if isinstance(node, str):
                found.append(node)
            elif isinstance(node, (list, tuple)):
                _collect(node, keys, found)
            continue
        for key in keys:
            if key in fields and (value := fields[key]):
                if isinstance(value, str):
                    found.append(value)
                else:
                    _collect(value if type(value) is list else (value,), keys, found)
