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
    """One framework's messages. No method may change a message that it is given: they are the host's."""

    @abstractmethod
    def texts(self, message: M) -> list[str]:
        """What a user or a tool said, and nothing for the model's own message.

        The first text has to tell the message from its neighbours, so a tool's result starts with the call's id.
        """

    @abstractmethod
    def typed(self, message: M) -> str:
        """The user's words, if this is the user's message, and otherwise ""."""

    @abstractmethod
    def calls(self, message: M) -> Iterable[ToolCall]:
        """The calls in the model's message."""

    @abstractmethod
    def extended(self, message: M, text: str) -> M | None:
        """A copy of a user's message, or of one with results, whose last text or last result ends with `text`.

        None for any other message. Many servers refuse a user's turn that follows another, or follows a result.
        """

    @abstractmethod
    def append(self, messages: list[M], text: str) -> None:
        """Add the text to the end of the list as the user's. This is for a last message that cannot be extended."""

    def ends_context(self, message: M) -> bool:
        """Whether this is the provider's own compaction, before which the model sees nothing."""
        return False

    def visible_texts(self, messages: Sequence[M]) -> list[str]:
        """All that the user and the tools said since the provider last compacted."""
        visible: list[str] = []
        for message in messages:
            if texts := self.texts(message):
                visible += texts
            elif self.ends_context(message):
                visible.clear()
        return visible

    def fingerprint(self, message: M) -> int | None:
        """What finds a message again after trimming has moved it. None for the model's own."""
        texts = self.texts(message)
        return zlib.crc32(texts[0].encode(errors="replace")) if texts else None


def joined(own: str | None, added: str) -> str:
    """The host's text, such as its system prompt, followed by ours. Either may be empty."""
    return SEPARATOR.join(filter(None, [own, added]))


def content_with(content: str | Sequence[Any] | None, text: str, part_type: str = "text") -> str | list[Any]:
    """Content in OpenAI's shape, which is a string or a list of typed parts, with the text at its end."""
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
    """A tool's message takes only text in Chat Completions, so its media follows the step's results, from the user.

    `detach` splits a result into its text and its media. `from_user` makes a message of a caption and media, and
    `from_model` makes the one that stands before it, so that the turns alternate.
    """
    moved: list[M] = []
    for are_results, stretch in groupby(messages, is_result):
        if not are_results:
            moved += stretch
            continue
        media = []
        for result in stretch:
            text_only, attachments = detach(result)
            moved.append(text_only)
            media += attachments
        if media:
            moved += [from_model(AWAITING_MEDIA), from_user(ATTACHED, media)]
    return moved
