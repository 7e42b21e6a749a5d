"""Anthropic's Messages API."""

from collections.abc import Sequence
from typing import Any

from skillhost.formats.codec import Codec, Message, as_list, changed, encoded, get
from skillhost.tools import Media, Result, ToolCall, ToolSpec

_THINKING = ("thinking", "redacted_thinking")


class Anthropic(Codec):
    text_keys = ("content", "text")
    fixed_tools = True
    user_first = True

    def tools(self, specs: Sequence[ToolSpec]) -> list[Any]:
        return [{"name": s.name, "description": s.description, "input_schema": s.parameters} for s in specs]

    def reply_messages(self, reply: Any) -> list[Message]:
        return [{"content": reply} if isinstance(reply, list) else reply]

    def calls(self, message: Message) -> list[ToolCall]:
        blocks = _blocks(message, "tool_use")
        return [ToolCall(id=get(b, "id"), name=get(b, "name"), arguments=get(b, "input")) for b in blocks]

    def result(self, call: ToolCall, result: Result) -> Any:
        content = [{"type": "text", "text": result.text}, *map(_part, result.parts)] if result.parts else result.text
        block = {"type": "tool_result", "tool_use_id": call.id, "content": content}
        return block | {"is_error": True} if result.is_error else block

    def results(self, message: Message) -> list[tuple[str | None, Any]]:
        return [(get(block, "tool_use_id"), block) for block in _blocks(message, "tool_result")]

    def join(self, blocks: list[Any]) -> list[Message]:
        return [{"role": "user", "content": blocks}] if blocks else []

    def without_results(self, message: Message) -> Message | None:
        return _without(message, "tool_result")

    def ends_context(self, message: Message) -> bool:
        content = get(message, "content")
        for block in content if type(content) is list else ():
            if get(block, "type") == "compaction" and get(block, "content"):
                return True
        return False

    def mend(self, before: Sequence[Message], after: list[Message]) -> list[Message]:
        """A thinking block is bound to all that precedes it, and thinking may be dropped only from the start."""
        roles = [get(message, "role") for message in after]
        after = [
            changed(message, role="user") if _misplaced_system(roles, index) else message
            for index, message in enumerate(after)
        ]
        pairs = zip(before, after, strict=False)
        unchanged = next((index for index, (old, new) in enumerate(pairs) if old != new), len(before))
        if any(_blocks(message, *_THINKING) for message in after[unchanged:]):
            return list(filter(None, (_without(message, *_THINKING) for message in after)))
        return after


def _misplaced_system(roles: list[str], index: int) -> bool:
    """Within a conversation, a system message has to follow the user's and precede the assistant's."""
    if roles[index] != "system" or all(role == "system" for role in roles[:index]):
        return False
    return roles[index - 1] != "user" or roles[index + 1 : index + 2] not in ([], ["assistant"])


def _blocks(message: Message, *kinds: str) -> list[Any]:
    return [block for block in as_list(get(message, "content")) if get(block, "type") in kinds]


def _without(message: Message, *kinds: str) -> Message | None:
    if not _blocks(message, *kinds):
        return message
    rest = [block for block in get(message, "content") if get(block, "type") not in kinds]
    return changed(message, content=rest) if rest else None


def _part(media: Media) -> dict[str, Any]:
    kind = "image" if media.media_type.startswith("image/") else "document"
    return {"type": kind, "source": {"type": "base64", "media_type": media.media_type, "data": encoded(media)}}
