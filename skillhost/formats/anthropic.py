"""Anthropic's Messages API."""

from collections.abc import Sequence
from typing import Any

from skillhost.formats.codec import (
    Codec,
    Message,
    ResultBlock,
    as_list,
    encoded,
    first_change,
    get,
    with_fields,
    without_blocks,
)
from skillhost.formats.media_limits import MediaLimits
from skillhost.tools import Media, Result, ToolCall, ToolSpec

_THINKING = ("thinking", "redacted_thinking")
_STREAM_EVENTS = ("message_", "content_block_")


class Anthropic(Codec):
    """The codec for Anthropic's messages, whose calls and results are blocks of content."""

    text_keys = ("content", "text")
    media_limits = MediaLimits(by_default=True, side_pixels=8000, total_bytes=21_000_000, many_images=20)
    fixed_tools = True

    def tools(self, specs: Sequence[ToolSpec]) -> list[Any]:
        return [{"name": s.name, "description": s.description, "input_schema": s.parameters} for s in specs]

    def reply_messages(self, reply: Any) -> Sequence[Message]:
        if isinstance(reply, list | tuple):
            return reply if any(get(item, "role") for item in reply) else [{"content": reply}]
        return [reply]

    def is_reply(self, message: Message) -> bool:
        content = get(message, "content")
        if not isinstance(content, list | tuple):
            return isinstance(content, str)
        kinds = [get(block, "type") for block in content]
        return all(isinstance(kind, str) and not kind.startswith(_STREAM_EVENTS) for kind in kinds)

    def calls(self, message: Message) -> list[ToolCall]:
        blocks = _blocks(message, "tool_use")
        return [ToolCall(id=get(b, "id"), name=get(b, "name"), arguments=get(b, "input")) for b in blocks]

    def result(self, call: ToolCall, result: Result) -> Any:
        block: dict[str, Any] = {"type": "tool_result", "tool_use_id": call.id, "content": result.text}
        # The API refuses a blank text block, and a blank error.
        text = result.text if result.text.strip() else "[no text]"
        if result.is_error:
            block |= {"content": text, "is_error": True}
        if result.parts:
            block["content"] = [{"type": "text", "text": text}, *map(_part, result.parts)]
        return block

    def results(self, message: Message) -> list[ResultBlock]:
        blocks = _blocks(message, "tool_result")
        return [ResultBlock(b, get(b, "tool_use_id"), is_interim=get(b, "status") == "running") for b in blocks]

    def extend_result(self, block: Any, text: str) -> Any:
        return with_fields(block, content=self.extended(get(block, "content"), text))

    def attached_data(self, block: Any) -> Any:
        if get(block, "type") not in ("image", "document"):
            return None
        return get(get(block, "source"), "data") or b""

    def join(self, blocks: list[Any]) -> list[Message]:
        return [{"role": "user", "content": blocks}] if blocks else []

    def without_results(self, message: Message) -> Message | None:
        return _without(message, "tool_result")

    def last_compaction(self, messages: Sequence[Message]) -> int | None:
        for index in reversed(range(len(messages))):
            if get(messages[index], "role") == "assistant":
                for block in as_list(get(messages[index], "content")):
                    if get(block, "type") == "compaction" and get(block, "content"):  # a failed one has no content
                        return index
        return None

    def is_paused(self, message: Message) -> bool:
        answered = {get(block, "tool_use_id") for block in self.blocks(message)}
        return any(get(call, "id") not in answered for call in _blocks(message, "server_tool_use", "mcp_tool_use"))

    def mend(self, before: Sequence[Message], after: list[Message]) -> list[Message]:
        after = [message for message in after if get(message, "content") or get(message, "role") == "system"]
        # A thinking block is valid only if all before it is unchanged, and the API lets us drop only the earliest ones.
        mended = _with_systems_in_place(after)
        if any(_blocks(message, *_THINKING) for message in mended[first_change(before, mended) :]):
            without_thinking = [_without(message, *_THINKING) for message in after]
            return _with_systems_in_place([message for message in without_thinking if message])
        return mended


def _with_systems_in_place(messages: list[Message]) -> list[Message]:
    """Turn each misplaced system message into a user message. It is valid only between a user's and an assistant's."""
    roles = [get(message, "role") for message in messages]
    start = next((index for index, role in enumerate(roles) if role != "system"), len(roles))
    placed = list(messages)
    for index in range(start, len(roles)):
        around = roles[index - 1 : index + 2]
        if roles[index] == "system" and around not in (["user", "system"], ["user", "system", "assistant"]):
            placed[index] = with_fields(messages[index], role="user")
            roles[index] = "user"
    return placed


def _blocks(message: Message, *kinds: str) -> list[Any]:
    return [block for block in as_list(get(message, "content")) if get(block, "type") in kinds]


def _without(message: Message, *kinds: str) -> Message | None:
    return without_blocks(message, lambda block: get(block, "type") in kinds)


def _part(media: Media) -> dict[str, Any]:
    kind = "image" if media.media_type.startswith("image/") else "document"
    return {"type": kind, "source": {"type": "base64", "media_type": media.media_type, "data": encoded(media)}}
