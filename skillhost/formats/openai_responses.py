"""OpenAI's Responses API, where a reply is a list of items."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import attrs

from skillhost.formats.codec import Codec, FreeText, Message, ResultBlock, Role, data_url, get, with_fields, without
from skillhost.formats.openai_chat import OpenAIChat
from skillhost.tools import Media, Result, ToolCall, ToolSpec

_CALLS = ("function_call", "custom_tool_call")
_SETTINGS = ("configuration_update", "reasoning_deadline", "current_time_reminder", "compaction_trigger")


@attrs.frozen(kw_only=True)
class _ProgramCall(ToolCall):
    """A call made by a program that the model wrote. Its result must name that program as its `caller`."""

    caller: Any


class _ReasonedReply(NamedTuple):
    """A run of reasoning items, with the rest of the reply that it led to."""

    reasoning: list[Message]
    outputs: list[Message]


class OpenAIResponses(Codec):
    """The codec for Responses items, where each call, result and piece of reasoning is an item of its own."""

    text_keys = ("content", "output", "text")
    media_limits = OpenAIChat.media_limits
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
        output = get(reply, "output")
        return super().reply_messages(output if isinstance(output, list | tuple) else reply)

    def is_reply(self, message: Message) -> bool:
        kind = get(message, "type") or get(message, "role")
        return isinstance(kind, str) and not kind.startswith("response.")  # an event of a stream

    def calls(self, message: Message) -> list[ToolCall]:
        if (kind := get(message, "type")) not in _CALLS:
            return []
        arguments = get(message, "arguments") if kind == "function_call" else FreeText(get(message, "input"))
        fields = {"id": get(message, "call_id"), "name": get(message, "name"), "arguments": arguments}
        caller = get(message, "caller")
        return [_ProgramCall(**fields, caller=caller) if get(caller, "type") == "program" else ToolCall(**fields)]

    def result(self, call: ToolCall, result: Result) -> Any:
        kind = "custom_tool_call_output" if isinstance(call.arguments, FreeText) else "function_call_output"
        output = [self.text_block(result.text), *map(_part, result.parts)] if result.parts else result.text
        caller = {"caller": self.plain(call.caller)} if isinstance(call, _ProgramCall) else {}
        return {"type": kind, "call_id": call.id, "output": output, **caller}

    def results(self, message: Message) -> list[ResultBlock]:
        answers = get(message, "type") in ("function_call_output", "custom_tool_call_output")
        return [ResultBlock(message, get(message, "call_id"))] if answers else []

    def extend_result(self, block: Any, text: str) -> Any:
        return with_fields(block, output=self.extended(get(block, "output"), text))

    def assistant(self, text: str) -> Message:
        return {"type": "message", **super().assistant(text)}  # llama-server needs the type

    def text_block(self, text: str) -> Any:
        return {"type": "input_text", "text": text}

    def attached_data(self, block: Any) -> Any:
        if get(block, "type") not in ("input_image", "input_file"):
            return None
        return get(block, "image_url") or get(block, "file_data") or b""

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

    def mend(self, before: Sequence[Message], after: list[Message]) -> list[Message]:
        """Drop a built-in tool's call or output if the other is gone, and a reasoning item if the item after it is
        gone.
        """
        half_gone = _whole_calls(before) - _whole_calls(after)
        kept = [item for item in after if get(item, "type") != "reasoning" and _link(item) not in half_gone]
        unplaced_reasoning: dict[object, list[Message]] = {}  # by the first output that it led to
        first_output_of: dict[object, object] = {}
        for reply in self._reasoned_replies(before):
            first_output = _identity(reply.outputs[0])
            unplaced_reasoning[first_output] = reply.reasoning
            first_output_of |= dict.fromkeys(map(_identity, reply.outputs), first_output)
        mended: list[Message] = []
        for item in kept:
            mended += unplaced_reasoning.pop(_identity(item), ())
            if first_output_of.get(_identity(item)) not in unplaced_reasoning:
                mended.append(item)
            elif get(item, "call_id") or get(item, "role"):
                mended.append(without(item, "id"))  # by its id, the API would ask for the reasoning
        return mended

    def _reasoned_replies(self, items: Sequence[Message]) -> list[_ReasonedReply]:
        replies = [_ReasonedReply(reasoning=[], outputs=[])]
        for item in items:
            current = replies[-1]
            if get(item, "type") == "reasoning":
                if current.outputs:
                    replies.append(_ReasonedReply(reasoning=[item], outputs=[]))
                else:
                    current.reasoning.append(item)
            elif self.role(item) == "assistant":
                current.outputs.append(item)
            else:
                replies.append(_ReasonedReply(reasoning=[], outputs=[]))
        return [reply for reply in replies if reply.reasoning and reply.outputs]


def _identity(item: Message) -> object:
    """A key that an item shares with a compactor's copy of it."""
    return get(item, "type"), get(item, "id") or get(item, "call_id") or id(item)


def _is_answer(item: Message) -> bool:
    return str(get(item, "type")).endswith(("_output", "_response"))


def _link(item: Message) -> Any:
    """The id that links a call to its answer."""
    if get(item, "type") == "mcp_approval_request":
        return get(item, "id")
    return get(item, "approval_request_id" if get(item, "type") == "mcp_approval_response" else "call_id")


def _whole_calls(items: Sequence[Message]) -> set[str]:
    """The ids of the calls that have an answer among the items."""
    answered = set(map(_link, filter(_is_answer, items)))
    return {link for item in items if not _is_answer(item) and (link := _link(item)) and link in answered}


def _part(media: Media) -> dict[str, Any]:
    if media.media_type.startswith("image/"):
        return {"type": "input_image", "image_url": data_url(media)}
    return {"type": "input_file", "filename": media.name, "file_data": data_url(media)}
