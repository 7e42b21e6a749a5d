"""What the conversation needs to know of a wire format. Messages may be dicts or an SDK's objects."""

import base64
import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Literal

from skillhost.tools import Media, Result, ToolCall, ToolSpec

Message = Any
Role = Literal["system", "user", "assistant", "tool"]
Answer = tuple[ToolCall, Result]

_ROLES: dict[str | None, Role] = {
    "system": "system",
    "developer": "system",
    "assistant": "assistant",
    "model": "assistant",
    "tool": "tool",
    "function": "tool",
}


def get(item: Any, key: str) -> Any:
    return item.get(key) if isinstance(item, dict) else getattr(item, key, None)


def changed(item: Any, **updates: Any) -> Any:
    """A copy of the same type with some fields replaced."""
    if isinstance(item, dict):
        return item | updates
    item = copy.copy(item)
    for key, value in updates.items():
        setattr(item, key, value)
    return item


def as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else []


def encoded(media: Media) -> str:
    return base64.b64encode(media.data).decode()


def data_url(media: Media) -> str:
    return f"data:{media.media_type};base64,{encoded(media)}"


class Codec(ABC):
    text_keys: tuple[str, ...]
    """The fields that hold text, or hold something that does."""
    fixed_tools = False
    """Whether the provider rejects a conversation whose tool list changes."""
    user_first = False
    """Whether a history has to open with the user."""
    split_replies = False
    """Whether one reply of the model spans several messages."""

    @abstractmethod
    def tools(self, specs: Sequence[ToolSpec]) -> list[Any]: ...

    @abstractmethod
    def calls(self, message: Message) -> list[ToolCall]:
        """The calls in one message that the client has to answer."""

    @abstractmethod
    def result(self, call: ToolCall, result: Result) -> Any:
        """The block that answers a call. `result.parts` holds only what models can view."""

    @abstractmethod
    def results(self, message: Message) -> list[tuple[str | None, Any]]:
        """The result blocks in a message, each with the `call_key` that it answers."""

    def reply_messages(self, reply: Any) -> list[Message]:
        """The messages of a reply, which may also be a whole response."""
        return as_list(reply) or [reply]

    def call_key(self, call: ToolCall) -> str | None:
        return call.id

    def answer(self, answers: Sequence[Answer]) -> list[Message]:
        return self.join([self.result(call, result) for call, result in answers])

    def join(self, blocks: list[Any]) -> list[Message]:
        """The messages that carry these result blocks."""
        return blocks

    def without_results(self, message: Message) -> Message | None:
        """What else a message with results says, if anything."""
        return None

    def user(self, text: str) -> Message:
        return {"role": "user", "content": text}

    def role(self, message: Message) -> Role:
        role = _ROLES.get(get(message, "role"), "user")
        return "tool" if role == "user" and self.results(message) else role

    def ends_context(self, message: Message) -> bool:
        """Whether this is the provider's own compaction, before which the model sees nothing."""
        return False

    def mend(self, before: Sequence[Message], after: list[Message]) -> list[Message]:
        """Meet the provider's rules, other than the pairing of calls, for a history that was rewritten."""
        return after

    def texts(self, node: Any, found: list[str]) -> list[str]:
        """Add each text within a message, or a list of them, to `found`. The hot path of `prepare`."""
        keys = self.text_keys
        for item in node if type(node) is list or type(node) is tuple else (node,):
            if isinstance(item, str):
                found.append(item)
                continue
            fields = item if isinstance(item, dict) else getattr(item, "__dict__", ())
            for key in keys:
                if key in fields:
                    value = fields[key]  # type: ignore[call-overload]
                    if type(value) is str:
                        found.append(value)
                    elif value:
                        self.texts(value, found)
        return found

    def map_texts(self, node: Any, rewrite: Callable[[str], str]) -> Any:
        """The node with each text rewritten: the very same object if none changed."""
        if isinstance(node, str):
            return node if (text := rewrite(node)) == node else text
        if isinstance(node, list | tuple):
            items = [self.map_texts(item, rewrite) for item in node]
            return node if all(new is old for new, old in zip(items, node, strict=True)) else items
        fields = node if isinstance(node, dict) else getattr(node, "__dict__", {})
        values = {key: self.map_texts(fields[key], rewrite) for key in self.text_keys if fields.get(key)}
        updates = {key: value for key, value in values.items() if value is not fields[key]}
        return changed(node, **updates) if updates else node
