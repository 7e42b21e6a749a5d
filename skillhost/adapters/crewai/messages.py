"""CrewAI's messages, which are those of Chat Completions."""

from collections.abc import Iterable, Mapping
from typing import Any

from skillhost.adapters.kit import Dialect, content_with, media_after_results
from skillhost.formats.codec import data_url, decoded, encoded
from skillhost.tools import Media, ToolCall

Message = dict[str, Any]

_DATA_FIELDS = {"image_url": "url", "file": "file_data", "source": "data"}
"""Where each kind of content part has its bytes."""
_TASK_LABEL = "\nCurrent Task: "
_GEMINI_PARTS = "raw_tool_call_parts"
"""The key under which a message has Gemini's own objects for its calls, with their thought signatures."""


class _Messages(Dialect[Message]):
    """How to read and extend CrewAI's messages."""

    def texts(self, message: Message) -> list[str]:
        if message["role"] == "assistant":
            return []
        content = message.get("content") or ""
        texts = [content] if isinstance(content, str) else [part["text"] for part in content if "text" in part]
        return [message.get("tool_call_id", ""), *texts] if message["role"] == "tool" else texts or [""]

    def typed(self, message: Message) -> str:
        return "\n".join(self.texts(message)).removeprefix(_TASK_LABEL) if message["role"] == "user" else ""

    def calls(self, message: Message) -> Iterable[ToolCall]:
        return [
            ToolCall(name=call["function"]["name"], arguments=call["function"]["arguments"], id=call.get("id"))
            for call in message.get("tool_calls") or ()
        ]

    def extended(self, message: Message, text: str) -> Message | None:
        if message["role"] not in ("user", "tool"):
            return None
        return {**message, "content": content_with(message.get("content"), text)}

    def append(self, messages: list[Message], text: str) -> None:
        messages.append({"role": "user", "content": text})

    def attachments(self, message: Message) -> Iterable[bytes]:
        parts = message["content"] if isinstance(message.get("content"), list) else ()
        return [decoded(part[key].get(field)) for part in parts for key, field in _DATA_FIELDS.items() if key in part]


DIALECT = _Messages()


def with_media(messages: list[Message], media: Mapping[str, Any]) -> list[Message]:
    """The messages with each result's media, which `media` has by call id, in a user's message after it."""
    return media_after_results(
        messages,
        lambda message: message["role"] == "tool",
        lambda result: (result, media.get(result.get("tool_call_id", ""), [])),
        lambda text: {"role": "assistant", "content": text},
        lambda caption, parts: {"role": "user", "content": [{"type": "text", "text": caption}, *parts]},
    )


def with_instructions(messages: list[Message], instructions: str) -> list[Message]:
    """Add ours to the first message, which has the agent's own prompt even with `use_system_prompt=False`."""
    if not instructions:
        return messages
    first, *others = messages
    return [{**first, "content": content_with(first.get("content"), instructions)}, *others]


def dumped(message: Message) -> Message:
    """The message as JSON values."""
    if not (parts := message.get(_GEMINI_PARTS)):
        return message
    return {**message, _GEMINI_PARTS: [part.model_dump_json(exclude_none=True) for part in parts]}


def loaded(message: Message) -> Message:
    """The reverse of `dumped`."""
    if not (parts := message.get(_GEMINI_PARTS)):
        return message
    from google.genai.types import Part

    return {**message, _GEMINI_PARTS: [Part.model_validate_json(part) for part in parts]}


def media_part(media: Media, for_anthropic: bool) -> dict[str, Any]:
    if media.media_type.startswith("image/"):
        return {"type": "image_url", "image_url": {"url": data_url(media)}}
    if for_anthropic:  # its client converts only images
        return {
            "type": "document",
            "source": {"type": "base64", "media_type": media.media_type, "data": encoded(media)},
        }
    return {"type": "file", "file": {"filename": media.name, "file_data": data_url(media)}}
