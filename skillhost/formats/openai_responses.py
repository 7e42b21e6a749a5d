"""OpenAI's Responses API, where a reply is a list of items."""

from collections.abc import Sequence
from typing import Any

from skillhost.formats.codec import Codec, FreeText, Message, ResultBlock, Role, data_url, get, without
from skillhost.tools import Media, Result, ToolCall, ToolSpec

_CALLS = ("function_call", "custom_tool_call")
_SETTINGS = ("configuration_update", "reasoning_deadline", "current_time_reminder", "compaction_trigger")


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

    def reply_messages(self, reply: Any) -> Sequence[Message]:
        return super().reply_messages(get(reply, "output") or reply)

    def calls(self, message: Message) -> list[ToolCall]:
        if (kind := get(message, "type")) not in _CALLS:
            return []
        arguments = get(message, "arguments") if kind == "function_call" else FreeText(get(message, "input"))
        return [ToolCall(id=get(message, "call_id"), name=get(message, "name"), arguments=arguments)]

    def result(self, call: ToolCall, result: Result) -> Any:
        kind = "custom_tool_call_output" if isinstance(call.arguments, FreeText) else "function_call_output"
        output = (
            [{"type": "input_text", "text": result.text}, *map(_part, result.parts)] if result.parts else result.text
        )
        return {"type": kind, "call_id": call.id, "output": output}

    def results(self, message: Message) -> list[ResultBlock]:
        answers = get(message, "type") in ("function_call_output", "custom_tool_call_output")
        return [ResultBlock(message, get(message, "call_id"))] if answers else []

    def role(self, message: Message) -> Role:
        if get(message, "role"):
            return super().role(message)
        kind = get(message, "type")
        if kind in _SETTINGS:
            return "system"
        by_server = kind == "program_output" or get(message, "execution") == "server"
        return "tool" if _is_answer(message) and not by_server else "assistant"

    def last_compaction(self, messages: Sequence[Message]) -> int | None:
        for index in reversed(range(len(messages))):
            if get(messages[index], "type") == "compaction":
                return index
        return None

    def stays_last(self, message: Message) -> bool:
        return bool(get(message, "type") == "compaction_trigger")

    def mend(self, before: Sequence[Message], after: list[Message]) -> list[Message]:
        """The halves of a built-in tool's call stand or fall together, as do a reasoning item and the item after it."""
        halved = _whole_calls(before) - _whole_calls(after)
        kept = [item for item in after if get(item, "type") != "reasoning" and _link(item) not in halved]
        runs = self._reasoned(before)
        unplaced = {_identity(outputs[0]): thoughts for thoughts, outputs in runs}
        first_of = {_identity(item): _identity(outputs[0]) for _, outputs in runs for item in outputs}
        mended: list[Message] = []
        for item in kept:
            mended += unplaced.pop(_identity(item), ())
            if first_of.get(_identity(item)) not in unplaced:
                mended.append(item)
            elif get(item, "call_id") or get(item, "role"):
                mended.append(without(item, "id"))  # by its id, the API would ask for the reasoning
        return mended

    def _reasoned(self, items: Sequence[Message]) -> list[tuple[list[Message], list[Message]]]:
        """Each run of reasoning items, with the rest of the reply that it led to."""
        runs: list[tuple[list[Message], list[Message]]] = [([], [])]
        for item in items:
            thoughts, outputs = runs[-1]
            if get(item, "type") == "reasoning":
                if outputs:
                    runs.append(([item], []))
                else:
                    thoughts.append(item)
            elif self.role(item) == "assistant":
                outputs.append(item)
            else:
                runs.append(([], []))
        return [(thoughts, outputs) for thoughts, outputs in runs if thoughts and outputs]


def _identity(item: Message) -> object:
    """Holds for a compactor's copy too."""
    return get(item, "type"), get(item, "id") or get(item, "call_id") or id(item)


def _is_answer(item: Message) -> bool:
    return str(get(item, "type")).endswith(("_output", "_response"))


def _link(item: Message) -> Any:
    """What a call and its answer have in common."""
    if get(item, "type") == "mcp_approval_request":
        return get(item, "id")
    return get(item, "approval_request_id" if get(item, "type") == "mcp_approval_response" else "call_id")


def _whole_calls(items: Sequence[Message]) -> set[str]:
    answered = set(map(_link, filter(_is_answer, items)))
    return {link for item in items if not _is_answer(item) and (link := _link(item)) and link in answered}


def _part(media: Media) -> dict[str, Any]:
    if media.media_type.startswith("image/"):
        return {"type": "input_image", "image_url": data_url(media)}
    return {"type": "input_file", "filename": media.name, "file_data": data_url(media)}
