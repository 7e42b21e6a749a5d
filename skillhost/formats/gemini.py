"""Gemini's generateContent. We read the SDK's snake_case and the wire's camelCase, and write the former."""

import itertools
from collections.abc import Sequence
from typing import Any

from skillhost.formats.codec import Codec, Message, as_list, changed, encoded, get
from skillhost.tools import Result, ToolCall, ToolSpec


class Gemini(Codec):
    text_keys = ("parts", "text", "function_response", "functionResponse", "response", "output", "result")
    user_first = True
    split_replies = True  # a streamed reply is recorded chunk by chunk

    def tools(self, specs: Sequence[ToolSpec]) -> list[Any]:
        declarations = [
            {"name": s.name, "description": s.description, "parameters_json_schema": s.parameters} for s in specs
        ]
        return [{"function_declarations": declarations}] if declarations else []

    def reply_messages(self, reply: Any) -> list[Message]:
        candidate = (get(reply, "candidates") or [reply])[0]
        return super().reply_messages(get(candidate, "content") or reply)

    def calls(self, message: Message) -> list[ToolCall]:
        found = (get(part, "function_call") or get(part, "functionCall") for part in as_list(get(message, "parts")))
        return [ToolCall(id=get(c, "id"), name=get(c, "name"), arguments=get(c, "args")) for c in found if c]

    def call_key(self, call: ToolCall) -> str | None:
        return call.name  # ids are optional, and the API pairs by order

    def result(self, call: ToolCall, result: Result) -> Any:
        response: dict[str, Any] = {
            "name": call.name,
            "response": {"error" if result.is_error else "output": result.text},
        }
        if call.id:
            response["id"] = call.id
        if result.parts:
            response["parts"] = [{"inline_data": {"mime_type": m.media_type, "data": encoded(m)}} for m in result.parts]
        return {"function_response": response}

    def results(self, message: Message) -> list[tuple[str | None, Any]]:
        return [(get(_response(part), "name"), part) for part in as_list(get(message, "parts")) if _response(part)]

    def join(self, blocks: list[Any]) -> list[Message]:
        return [{"role": "user", "parts": blocks}] if blocks else []

    def without_results(self, message: Message) -> Message | None:
        rest = [part for part in as_list(get(message, "parts")) if not _response(part)]
        return changed(message, parts=rest) if rest else None

    def user(self, text: str) -> Message:
        return {"role": "user", "parts": [{"text": text}]}

    def mend(self, before: Sequence[Message], after: list[Message]) -> list[Message]:
        """A call has to follow the user or a result, so replies that compaction made neighbours are parted."""
        follows = {id(message): id(previous) for previous, message in itertools.pairwise(before)}
        mended: list[Message] = []
        for message in after:
            new_neighbour = mended and self.calls(message) and follows.get(id(message)) != id(mended[-1])
            if new_neighbour and self.role(mended[-1]) == "assistant" and not self.calls(mended[-1]):
                mended.append(self.user("Continue."))
            mended.append(message)
        return mended


def _response(part: Any) -> Any:
    return get(part, "function_response") or get(part, "functionResponse")
