"""Attachments for the APIs in which a tool's result takes only text."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

from skillhost.formats.codec import Answer, Codec, Message, Role, get
from skillhost.tools import Media

# These texts are how the two messages are found in stored histories, so they can never change.
ATTACHED = "Attached from the tool results above:"
AWAITING_MEDIA = "[Waiting for the attachments.]"


class TextResults(Codec):
    """A codec that sends a result's media in a user message, after the results and a short filler from the model.

    Both of those messages count as part of the results.
    """

    @abstractmethod
    def media_block(self, media: Media) -> Any:
        """An image or a document in a user's message."""

    def answer(self, answers: Sequence[Answer]) -> list[Message]:
        messages = super().answer(answers)
        if blocks := [self.media_block(media) for _, result in answers for media in result.parts]:
            attached = self.with_blocks(self.user(ATTACHED), [self.text_block(ATTACHED), *blocks])
            messages += [self.assistant(AWAITING_MEDIA), attached]
        return messages

    def carries_media(self, message: Message) -> bool:
        return self._opening(message) == ATTACHED

    def role(self, message: Message) -> Role:
        is_ours = self._opening(message) in (ATTACHED, AWAITING_MEDIA) and not self.calls(message)
        return "tool" if is_ours else super().role(message)

    def _opening(self, message: Message) -> object:
        blocks = self.blocks(message)
        return get(blocks[0], "text") if blocks else get(message, "content")
