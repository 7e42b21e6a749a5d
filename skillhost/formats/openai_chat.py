"""OpenAI's Chat Completions, and the many APIs that copy it."""

from collections.abc import Sequence
from typing import Any

from skillhost.formats.codec import FreeText, Message, ResultBlock, as_list, data_url, get, has, with_fields, without
from skillhost.formats.media_limits import MediaLimits
from skillhost.formats.text_results import TextResults
from skillhost.tools import Media, Result, ToolCall, ToolSpec

_CONTENT_KEYS = ("content", "tool_calls", "tool_call_id", "refusal", "audio", "function_call")


class OpenAIChat(TextResults):
    """The codec for chat messages, where each result is a message in the role `tool`."""

    text_keys = ("content", "text")
    media_limits = MediaLimits(by_default=False, total_bytes=33_000_000, images=500)

    def tools(self, specs: Sequence[ToolSpec]) -> list[Any]:
        return [
            {"type": "function", "function": {"name": s.name, "description": s.description, "parameters": s.parameters}}
            for s in specs
        ]

    def reply_messages(self, reply: Any) -> Sequence[Message]:
        if any(get(item, "function") for item in as_list(reply)):
            return [{"tool_calls": reply}]
        choice = (get(reply, "choices") or [reply])[0]
        return super().reply_messages(get(choice, "message") or reply)

    def is_reply(self, message: Message) -> bool:
        """A reply with the deprecated `function_call` does not count, since it needs another kind of answer."""
        is_message = get(message, "role") == "assistant" or has(message, "tool_calls", "refusal")
        return (is_message or isinstance(get(message, "content"), str)) and not get(message, "function_call")

    def calls(self, message: Message) -> list[ToolCall]:
        return [_call(call) for call in get(message, "tool_calls") or ()]

    def result(self, call: ToolCall, result: Result) -> Any:
        return {"role": "tool", "tool_call_id": call.id, "content": result.text}

    def results(self, message: Message) -> list[ResultBlock]:
        return [ResultBlock(message, get(message, "tool_call_id"))] if get(message, "role") == "tool" else []

    def extend_result(self, block: Any, text: str) -> Any:
        return with_fields(block, content=self.extended(get(block, "content"), text))

    def attached_data(self, block: Any) -> Any:
        if get(block, "type") not in ("image_url", "file"):
            return None
        return get(get(block, "image_url"), "url") or get(get(block, "file"), "file_data") or b""

    def media_block(self, media: Media) -> Any:
        if media.media_type.startswith("image/"):
            return {"type": "image_url", "image_url": {"url": data_url(media)}}
        return {"type": "file", "file": {"filename": media.name, "file_data": data_url(media)}}

    def mend(self, before: Sequence[Message], after: list[Message]) -> list[Message]:
        """Drop the empty list of calls, or the empty reply, that a compactor leaves when it removes a reply's calls."""
        after = [without(message, "tool_calls") if get(message, "tool_calls") == [] else message for message in after]
        return [message for message in after if any(get(message, key) is not None for key in _CONTENT_KEYS)]


def _call(call: Any) -> ToolCall:
    if custom := get(call, "custom"):
        return ToolCall(id=get(call, "id"), name=get(custom, "name"), arguments=FreeText(get(custom, "input")))
    function = get(call, "function")
    return ToolCall(id=get(call, "id"), name=get(function, "name") or "", arguments=get(function, "arguments"))
