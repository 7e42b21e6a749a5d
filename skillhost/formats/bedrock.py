"""Amazon Bedrock's Converse API, in the shapes that boto3 takes and gives."""

import base64
import re
from collections.abc import Sequence
from typing import Any

from skillhost.formats.codec import (
    Codec,
    Message,
    ResultBlock,
    first_change,
    get,
    has,
    with_fields,
    without_blocks,
)
from skillhost.formats.media_limits import PDF, MediaLimits
from skillhost.tools import Media, Result, ToolCall, ToolSpec

_BLOB = "skillhost_base64"
"""The key that marks bytes in `Session.dump`. Given plain base64 text, boto3 would encode it a second time."""
_REPLY_BLOCKS = ("text", "toolUse", "toolResult", "reasoningContent", "citationsContent", "image", "audio", "video")


class Bedrock(Codec):
    """The codec for Converse messages, whose blocks of content each have one key that says what they are."""

    text_keys = ("content", "text", "toolResult")
    media_limits = MediaLimits(by_default=False, side_pixels=8000, images=20, documents=5)
    fixed_tools = True  # Claude's thinking is bound to the tools here too

    def tools(self, specs: Sequence[ToolSpec]) -> list[Any]:
        return [
            {"toolSpec": {"name": s.name, "description": s.description, "inputSchema": {"json": s.parameters}}}
            for s in specs
        ]

    def reply_messages(self, reply: Any) -> Sequence[Message]:
        if isinstance(reply, list | tuple):
            return reply if any(get(item, "role") for item in reply) else [{"content": reply}]
        return [get(get(reply, "output") or reply, "message") or reply]

    def is_reply(self, message: Message) -> bool:
        content = get(message, "content")
        return isinstance(content, list | tuple) and all(has(block, *_REPLY_BLOCKS) for block in content)

    def calls(self, message: Message) -> list[ToolCall]:
        uses = [get(block, "toolUse") for block in self.blocks(message)]
        return [
            ToolCall(id=get(use, "toolUseId"), name=get(use, "name"), arguments=get(use, "input"))
            for use in uses
            if use and get(use, "type") != "server_tool_use"
        ]

    def result(self, call: ToolCall, result: Result) -> Any:
        content = [self.text_block(result.text if result.text.strip() else "[no text]")]  # a blank one is refused
        content += [_part(media, f"{call.id} {number}") for number, media in enumerate(result.parts, start=1)]
        status = {"status": "error"} if result.is_error else {}
        return {"toolResult": {"toolUseId": call.id, "content": content, **status}}

    def results(self, message: Message) -> list[ResultBlock]:
        blocks = filter(_is_result, self.blocks(message)) if get(message, "role") != "assistant" else ()
        return [ResultBlock(block, get(get(block, "toolResult"), "toolUseId")) for block in blocks]

    def attached_data(self, block: Any) -> Any:
        media = get(block, "image") or get(block, "document")
        return media and (get(get(media, "source"), "bytes") or b"")

    def join(self, blocks: list[Any]) -> list[Message]:
        return [{"role": "user", "content": blocks}] if blocks else []

    def without_results(self, message: Message) -> Message | None:
        return without_blocks(message, _is_result)

    def user(self, text: str) -> Message:
        return {"role": "user", "content": [self.text_block(text)]}

    def assistant(self, text: str) -> Message:
        return {"role": "assistant", "content": [self.text_block(text)]}

    def text_block(self, text: str) -> Any:
        return {"text": text}

    def extend_result(self, block: Any, text: str) -> Any:
        """Add the text to the result's last block, since some models accept only one block in a result."""
        result = get(block, "toolResult")
        content = list(get(result, "content"))
        if content and get(content[-1], "text"):
            content[-1] = self.text_block(get(content[-1], "text") + text)
        else:
            content.append(self.text_block(text))
        return with_fields(block, toolResult=with_fields(result, content=content))

    def mend(self, before: Sequence[Message], after: list[Message]) -> list[Message]:
        """Drop all signed reasoning if any follows a change, since a signature covers everything before it."""
        after = [message for message in after if get(message, "content")]
        since_change = after[first_change(before, after) :]
        if any(_is_signed_reasoning(block) for message in since_change for block in self.blocks(message)):
            return list(filter(None, (without_blocks(message, _is_signed_reasoning) for message in after)))
        return after

    def plain(self, node: Any) -> Any:
        return {_BLOB: base64.b64encode(node).decode()} if isinstance(node, bytes) else super().plain(node)

    def from_dump(self, messages: list[Message]) -> list[Message]:
        return [_with_bytes(message) for message in messages]


def _with_bytes(node: Any) -> Any:
    """The value with its dumped bytes restored. It is the same object if it has none."""
    if isinstance(node, list):
        items = list(map(_with_bytes, node))
        return node if items == node else items
    if not isinstance(node, dict) or "text" in node:
        return node
    if _BLOB in node:
        return base64.b64decode(node[_BLOB])
    for key, value in node.items():
        # The arguments of a call and a JSON result are the model's and the tool's own.
        if isinstance(value, (dict, list)) and key not in ("toolUse", "json"):
            restored = _with_bytes(value)
            node = node if restored is value else node | {key: restored}
    return node


def _is_result(block: Any) -> bool:
    return get(block, "toolResult") is not None


def _is_signed_reasoning(block: Any) -> bool:
    reasoning = get(block, "reasoningContent")
    return bool(get(reasoning, "redactedContent") or get(get(reasoning, "reasoningText"), "signature"))


def _part(media: Media, label: str) -> dict[str, Any]:
    source = {"bytes": media.data}
    if media.media_type == PDF:
        # The name has to be unique in the request, and takes few characters.
        return {"document": {"format": "pdf", "name": re.sub(r"[^A-Za-z0-9 ]", "-", label), "source": source}}
    return {"image": {"format": media.media_type.removeprefix("image/"), "source": source}}
