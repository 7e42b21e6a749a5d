"""`Codec`, the base class for a provider's message format, and helpers for messages that are dicts or SDK objects."""

import base64
import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from skillhost.formats.media_limits import MediaLimits
from skillhost.tools import Media, Result, ToolCall, ToolSpec

Message = Any
Role = Literal["system", "user", "assistant", "tool"]
Answer = tuple[ToolCall, Result]

NO_REPLY = "[No reply was given here.]"
"""The filler between two user messages. Fillers in stored histories are found by this text, so it can never change."""

_ROLES: dict[str | None, Role] = {
    "system": "system",
    "developer": "system",
    "assistant": "assistant",
    "model": "assistant",
    "tool": "tool",
}


class ResultBlock(NamedTuple):
    """A tool result in a history. It names its call by id or, where ids are optional, by the tool's name."""

    block: Any
    id: str | None
    name: str | None = None
    is_interim: bool = False
    """Whether the call is still running, so that later messages bring more results for it."""

    def answers(self, call: ToolCall) -> bool:
        return self.id == call.id if self.id and call.id else self.name in (None, call.name)


class FreeText(str):
    """The input of a custom tool's call, which is not JSON."""


def get(item: Any, key: str) -> Any:
    """A field of a dict or of an SDK's object, or None."""
    return item.get(key) if isinstance(item, dict) else getattr(item, key, None)


def has(item: Any, *keys: str) -> bool:
    """Whether a dict or an SDK's object has any of these fields, even as null."""
    return any(key in item if isinstance(item, dict) else hasattr(item, key) for key in keys)


def with_fields(item: Any, **updates: Any) -> Any:
    """A copy of the same type with some fields replaced."""
    if isinstance(item, dict):
        return item | updates
    item = copy.copy(item)
    for key, value in updates.items():
        setattr(item, key, value)
    return item


def without(item: Any, key: str) -> dict[str, Any]:
    """The item as a dict without one field. An SDK object would not do, since it would send the field as null."""
    if not isinstance(item, dict):
        item = _as_sent(item, exclude_unset=True, by_alias=True) if hasattr(item, "model_dump") else vars(item)
    return {name: value for name, value in item.items() if name != key}


def _as_sent(item: Any, **options: bool) -> dict[str, Any]:
    """An SDK's object without the fields that the SDK adds for its caller, such as parsed arguments."""
    excluded = getattr(item, "__api_exclude__", None)
    # A parsed field is typed for the caller's model, and pydantic warns of that even where it is left out.
    fields: dict[str, Any] = item.model_dump(mode="json", exclude=excluded, warnings=False, **options)
    return fields


def without_blocks(message: Message, is_unwanted: Callable[[Any], bool]) -> Message | None:
    """The message without the unwanted blocks of its content, or None if no block is left."""
    blocks = as_list(get(message, "content"))
    rest = [block for block in blocks if not is_unwanted(block)]
    if len(rest) == len(blocks):
        return message
    return with_fields(message, content=rest) if rest else None


def first_change(before: Sequence[Message], after: Sequence[Message]) -> int:
    """The index of the first message that differs."""
    for index, (old, new) in enumerate(zip(before, after, strict=False)):
        if old is not new and old != new:
            return index
    return len(before)


def as_list(value: Any) -> Sequence[Any]:
    return value if isinstance(value, (list, tuple)) else ()


def as_messages(value: Any, what: str) -> list[Message]:
    """A list of the messages in `value`. Raises `TypeError`, naming `what`, if it is no collection of messages."""
    # An SDK's message can be iterated too, and gives its fields.
    if isinstance(value, str | bytes | Mapping) or hasattr(value, "model_dump") or not isinstance(value, Iterable):
        raise TypeError(f"{what} must be a list of messages, not {type(value).__name__}.")
    return list(value)


def encoded(media: Media) -> str:
    return base64.b64encode(media.data).decode()


def data_url(media: Media) -> str:
    return f"data:{media.media_type};base64,{encoded(media)}"


def decoded(data: Any) -> bytes:
    """An attachment's bytes, given as bytes, base64 or a data URL. It is empty for a link or a file id."""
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
    split_replies = False
    """Whether one reply of the model may span several messages."""
    dumps_by_alias = True
    """Whether the SDK takes its own objects back under their wire names, rather than their Python names."""

    @abstractmethod
    def tools(self, specs: Sequence[ToolSpec]) -> list[Any]:
        """The tools as a request declares them."""

    @abstractmethod
    def is_reply(self, message: Message) -> bool:
        """Whether an item of `reply_messages` is a reply in this format, so that it can be trusted to show all its
        calls.
        """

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
    def extend_result(self, block: Any, text: str) -> Any:
        """A copy of a result block with this text at its end."""

    @abstractmethod
    def attached_data(self, block: Any) -> Any:
        """The data of an image or document block, in a form that `decoded` takes. None for any other block."""

    @abstractmethod
    def mend(self, before: Sequence[Message], after: list[Message]) -> list[Message]:
        """Make the rewritten history `after` meet the provider's rules, other than pairing calls with results."""

    def reply_messages(self, reply: Any) -> Sequence[Message]:
        """The messages of a reply, which may also be a whole response."""
        return reply if isinstance(reply, list | tuple) else [reply]

    def answer(self, answers: Sequence[Answer]) -> list[Message]:
        """The messages that carry the results of a reply's calls."""
        return self.join([self.result(call, result) for call, result in answers])

    def join(self, blocks: list[Any]) -> list[Message]:
        """The messages that carry these result blocks."""
        return blocks

    def without_results(self, message: Message) -> Message | None:
        """The message without its tool results, or None if it has nothing else."""
        return None if self.results(message) else message

    def user(self, text: str) -> Message:
        return {"role": "user", "content": text}

    def assistant(self, text: str) -> Message:
        return {"role": "assistant", "content": text}

    def text_block(self, text: str) -> Any:
        return {"type": "text", "text": text}

    def with_text(self, message: Message, text: str, *, in_front: bool = False) -> Message:
        """A copy of a user's message with more text."""
        return with_fields(message, content=self.extended(get(message, "content"), text, in_front=in_front))

    def with_text_in_result(self, message: Message, text: str) -> Message:
        """A copy of a message that carries results, with this text at the end of the last."""
        last = self.results(message)[-1].block
        extended = self.extend_result(last, text)
        if last is message:
            return extended
        return self.with_blocks(message, [extended if block is last else block for block in self.blocks(message)])

    def extended(self, content: Any, text: str, *, in_front: bool = False) -> Any:
        """A message's content with more text. Existing blocks are not touched, so they keep their cache markers."""
        if content is None or isinstance(content, str):
            return text + (content or "") if in_front else (content or "") + text
        return [self.text_block(text), *content] if in_front else [*content, self.text_block(text)]

    def with_blocks(self, message: Message, blocks: list[Any]) -> Message:
        return with_fields(message, content=blocks)

    def blocks(self, message: Message) -> Sequence[Any]:
        return as_list(get(message, "content"))

    def role(self, message: Message) -> Role:
        """The message's role. It is "tool" for any message that carries results, even if the provider calls it the
        user's.
        """
        role = _ROLES.get(get(message, "role"), "user")
        return "tool" if role == "user" and self.results(message) else role

    def last_compaction(self, messages: Sequence[Message]) -> int | None:
        """The index of the provider's own latest compaction, before which the model sees nothing."""
        return None

    def is_paused(self, message: Message) -> bool:
        """Whether the provider broke off this reply, and wants it back with nothing after it."""
        return False

    def carries_media(self, message: Message) -> bool:
        """Whether it is the user message that we add to carry the attachments of the results before it."""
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

    def without_attachments(self, node: Any, notice: str) -> Any:
        """The value with the notice in place of each image and document. It is the same object if it has none."""
        if self.attached_data(node) is not None:
            return self.text_block(notice)
        return self._map_children(node, lambda child: self.without_attachments(child, notice))

    def from_dump(self, messages: list[Message]) -> list[Message]:
        """Undo what `plain` did, in a format whose SDK cannot take those values as they are."""
        return messages

    def plain(self, node: Any) -> Any:
        """JSON-ready values that the SDK takes back. An SDK's nulls are left out, as the APIs refuse some."""
        if hasattr(node, "model_dump"):
            return _as_sent(node, by_alias=self.dumps_by_alias, exclude_none=True)
        if isinstance(node, dict):
            return {key: self.plain(value) for key, value in node.items()}
        if isinstance(node, list | tuple):
            return [self.plain(item) for item in node]
        return base64.b64encode(node).decode() if isinstance(node, bytes) else node

    def map_texts(self, node: Any, rewrite: Callable[[str], str]) -> Any:
        """The value with each text rewritten and any emptied block dropped.

        It is the same object if nothing changed.
        """
        if isinstance(node, str):
            text = rewrite(node)
            return node if text == node else text
        mapped = self._map_children(node, lambda child: self.map_texts(child, rewrite))
        if mapped is not node and isinstance(mapped, list):
            return [block for block in mapped if get(block, "text") != ""] or mapped
        return mapped

    def _map_children(self, node: Any, convert: Callable[[Any], Any]) -> Any:
        if isinstance(node, list | tuple):
            items = [convert(item) for item in node]
            return node if all(new is old for new, old in zip(items, node, strict=True)) else items
        fields = node if isinstance(node, dict) else getattr(node, "__dict__", {})
        values = {key: convert(fields[key]) for key in self.text_keys if fields.get(key)}
        updates = {key: value for key, value in values.items() if value is not fields[key]}
        return with_fields(node, **updates) if updates else node


def _collect(nodes: Iterable[Any], keys: tuple[str, ...], found: list[str]) -> None:
    """Append each text in `nodes` to `found`.

    This is the hot path of `prepare`. It reads `__dict__` directly, since pydantic is slow to report a missing field.
    """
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
