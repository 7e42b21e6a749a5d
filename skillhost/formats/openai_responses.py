"""OpenAI's Responses API, where a reply is a list of items."""

import itertools
from collections.abc import Sequence
from typing import Any

from skillhost.formats.codec import Codec, Message, Role, data_url, get
from skillhost.tools import Media, Result, ToolCall, ToolSpec

_CALLS = ("function_call", "custom_tool_call")


class OpenAIResponses(Codec):
    text_keys = ("content", "output", "text")
    split_replies = True

    def tools(self, specs: Sequence[ToolSpec]) -> list[Any]:
        # Strict is the API's default, and would refuse any optional parameter.
        return [
            {
                "type": "function",
                "name": s.name,
                "description": s.description,
                "parameters": s.parameters,
                "strict": False,
            }
            for s in specs
        ]

    def reply_messages(self, reply: Any) -> list[Message]:
        return super().reply_messages(get(reply, "output") or reply)

    def calls(self, message: Message) -> list[ToolCall]:
        if (kind := get(message, "type")) not in _CALLS:
            return []
        arguments = get(message, "arguments") if kind == "function_call" else _CustomInput(get(message, "input"))
        return [ToolCall(id=get(message, "call_id"), name=get(message, "name"), arguments=arguments)]

    def result(self, call: ToolCall, result: Result) -> Any:
        kind = "custom_tool_call_output" if isinstance(call.arguments, _CustomInput) else "function_call_output"
        output = (
            [{"type": "input_text", "text": result.text}, *map(_part, result.parts)] if result.parts else result.text
        )
        return {"type": kind, "call_id": call.id, "output": output}

    def results(self, message: Message) -> list[tuple[str | None, Any]]:
        answers = get(message, "type") in ("function_call_output", "custom_tool_call_output")
        return [(get(message, "call_id"), message)] if answers else []

    def without_results(self, message: Message) -> Message | None:
        return None if self.results(message) else message

    def role(self, message: Message) -> Role:
        if get(message, "role"):
            return super().role(message)
        return "tool" if str(get(message, "type")).endswith(("_output", "_response")) else "assistant"

    def ends_context(self, message: Message) -> bool:
        return bool(get(message, "type") == "compaction")

    def mend(self, before: Sequence[Message], after: list[Message]) -> list[Message]:
        """A reasoning item stands or falls with the item after it, and so do the halves of a built-in tool's call."""
        reasoning: dict[object, list[Message]] = {}
        for item, following in itertools.pairwise(before):
            if get(item, "type") == "reasoning":
                reasoning[_identity(following)] = [*reasoning.pop(_identity(item), ()), item]
        split = _paired(before) - _paired(after)
        kept = [item for item in after if get(item, "type") != "reasoning" and get(item, "call_id") not in split]
        ending = list(itertools.takewhile(lambda item: get(item, "type") == "reasoning", before[::-1]))[::-1]
        return [part for item in kept for part in (*reasoning.pop(_identity(item), ()), item)] + ending


class _CustomInput(str):
    """The free text of a custom tool's call, whose answer has a type of its own."""


def _identity(item: Message) -> object:
    return get(item, "type"), get(item, "id") or get(item, "call_id") or id(item)


def _paired(items: Sequence[Message]) -> set[str]:
    halves: tuple[set[str], set[str]] = (set(), set())
    for item in items:
        if call_id := get(item, "call_id"):
            halves[str(get(item, "type")).endswith("_output")].add(call_id)
    return halves[0] & halves[1]


def _part(media: Media) -> dict[str, Any]:
    if media.media_type.startswith("image/"):
        return {"type": "input_image", "image_url": data_url(media)}
    return {"type": "input_file", "filename": media.name, "file_data": data_url(media)}
