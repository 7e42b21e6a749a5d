"""How to read one framework's messages, and how to add to them."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from typing import Any, Generic, TypeVar

from skillhost.formats.text_results import ATTACHED, AWAITING_MEDIA
from skillhost.tools import ToolCall

M = TypeVar("M")

SEPARATOR = "\n\n"


class Dialect(ABC, Generic[M]):
    """Reads and extends one framework's messages. Subclass it with the framework's message type.

    No method may change a message that it is given, since the messages belong to the host.
    """

    @abstractmethod
    def texts(self, message: M) -> list[str]:
        """The texts of a user's message or of tool results. For the model's own message, an empty list.

        The first text must distinguish the message from its neighbours, so for a tool result, put the call's id first.
        """

    @abstractmethod
    def typed(self, message: M) -> str:
        """The text that the user wrote, or an empty string if this is not a user's message."""

    @abstractmethod
    def calls(self, message: M) -> Iterable[ToolCall]:
        """The tool calls in a message of the model, with their ids. They are needed only to resume without a store."""

    @abstractmethod
    def extended(self, message: M, text: str) -> M | None:
        """A copy of a user's message, or of a message with tool results, with `text` added to its last text or result.

        Return None for any other message. We extend a message where we can, because many servers refuse a user's
        message that follows another one or a tool result.
        """

    @abstractmethod
    def append(self, messages: list[M], text: str) -> None:
        """Add the text to the list as a user's message. This is used when the last message cannot be extended."""

    def attachments(self, message: M) -> Iterable[bytes]:
        """The bytes of each image and document in a message. Override it if tool results can carry media."""
        return ()

    def ends_context(self, message: M) -> bool:
        """Whether the model sees nothing before this message. Override it if a provider compacts the history itself."""
        return False

    def visible_texts(self, messages: Sequence[M]) -> list[str]:
        """The texts of the user and the tools since the provider last compacted the history."""
        visible: list[str] = []
        for message in messages:
            if texts := self.texts(message):
                visible += texts
            elif self.ends_context(message):
                visible.clear()
        return visible

    def fingerprint(self, message: M) -> int | None:
        """A checksum by which to find a message again after trimming has moved it. None for the model's messages."""
        texts = self.texts(message)
        return zlib.crc32(texts[0].encode(errors="replace")) if texts else None


def joined(own: str | None, added: str) -> str:
    """The host's text, such as its system prompt, followed by ours. Either may be empty."""
    return SEPARATOR.join(filter(None, [own, added]))


def content_with(content: str | Sequence[Any] | None, text: str, part_type: str = "text") -> str | list[Any]:
    """A copy of content in OpenAI's shape, which is a string or a list of typed parts, with the text at its end."""
    if content is None or isinstance(content, str):
        return joined(content, text)
    return [*content, {"type": part_type, "text": SEPARATOR + text}]


def media_after_results(
    messages: Iterable[M],
    is_result: Callable[[M], bool],
    detach: Callable[[M], tuple[M, list[Any]]],
    from_model: Callable[[str], M],
    from_user: Callable[[str, list[Any]], M],
) -> list[M]:
    """Move the media of tool results into a user's message after them, since Chat Completions takes only text there.

    Args:
        messages: The history.
        is_result: Says whether a message is a tool result.
        detach: Splits a result into a message with its text alone, and a list of its media.
        from_model: Makes a message of the model from a text. One goes before the media, so that the roles alternate.
        from_user: Makes a user's message from a caption and a list of media.
    """
    moved: list[M] = []
    for are_results, group in groupby(messages, is_result):
        if not are_results:
            moved += group
            continue
        media = []
        for result in group:
            text_only, attachments = detach(result)
            moved.append(text_only)
            media += attachments
        if media:
            moved += [from_model(AWAITING_MEDIA), from_user(ATTACHED, media)]
    return moved
