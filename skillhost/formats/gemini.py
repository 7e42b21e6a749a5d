"""Gemini's generateContent. We read the SDK's snake_case and the wire's camelCase, and write the former."""

import base64
import itertools
from collections.abc import Sequence
from typing import Any

from skillhost.formats.codec import Message, ResultBlock, Role, as_list, encoded, get, has, with_fields, without
from skillhost.formats.media_limits import IMAGES, PDF, MediaLimits
from skillhost.formats.text_results import TextResults
from skillhost.tools import Media, Result, ToolCall, ToolSpec

_UNSIGNED = "skip_thought_signature_validator"
_NOTE = "skill_note"
_RESULT_TEXTS = ("output", "result", "error", _NOTE)
_REPLY_FIELDS = (
    *("parts", "text", "function_call", "functionCall"),
    # A reply that was blocked or cut off has only these.
    *("role", "finish_reason", "finishReason", "prompt_feedback", "promptFeedback", "usage_metadata", "usageMetadata"),
)


class Gemini(TextResults):
    """The codec for Gemini's contents, whose calls and results are parts, with or without ids.

    Gemini 2.5 refuses media inside a function response, and sometimes beside one, so media get a message of their own.
    """

    text_keys = ("parts", "text", "function_response", "functionResponse", "response", *_RESULT_TEXTS)
    media_limits = MediaLimits(by_default=True, types=IMAGES - {"image/gif"} | {PDF}, images=3000, pages=1000)
    dumps_by_alias = False
    split_replies = True  # a streamed reply is recorded chunk by chunk

    def tools(self, specs: Sequence[ToolSpec]) -> list[Any]:
        declarations = [
            {"name": s.name, "description": s.description, "parameters_json_schema": s.parameters} for s in specs
        ]
        return [{"function_declarations": declarations}] if declarations else []

    def reply_messages(self, reply: Any) -> Sequence[Message]:
        candidates = ((get(chunk, "candidates") or [chunk])[0] for chunk in super().reply_messages(reply))
        return [get(candidate, "content") or candidate for candidate in candidates]

    def is_reply(self, message: Message) -> bool:
        # An HTTP response has a text too.
        return has(message, *_REPLY_FIELDS) and not has(message, "headers")

    def calls(self, message: Message) -> list[ToolCall]:
        calls = filter(None, map(_call, self.blocks(message)))
        return [ToolCall(id=get(call, "id"), name=get(call, "name"), arguments=get(call, "args")) for call in calls]

    def result(self, call: ToolCall, result: Result) -> Any:
        response = {"name": call.name, "response": {"error" if result.is_error else "output": result.text}}
        return {"function_response": response | {"id": call.id} if call.id else response}

    def media_block(self, media: Media) -> Any:
        return {"inline_data": {"mime_type": media.media_type, "data": encoded(media)}}

    def results(self, message: Message) -> list[ResultBlock]:
        responses = ((part, _response(part)) for part in self.blocks(message))
        return [ResultBlock(part, get(found, "id"), get(found, "name")) for part, found in responses if found]

    def attached_data(self, block: Any) -> Any:
        return get(get(block, "inline_data") or get(block, "inlineData"), "data")

    def without_attachments(self, node: Any, notice: str) -> Any:
        """Also remove media from a response's own parts, where skillhost 0.1 put them. No notice fits there."""
        response = _response(node)
        if not get(response, "parts"):
            return super().without_attachments(node, notice)
        return {"function_response": without(response, "parts")}

    def join(self, blocks: list[Any]) -> list[Message]:
        return [{"role": "user", "parts": blocks}] if blocks else []

    def without_results(self, message: Message) -> Message | None:
        rest = [part for part in self.blocks(message) if not _response(part)]
        return _with_parts(message, "user", rest) if rest else None

    def user(self, text: str) -> Message:
        return {"role": "user", "parts": [self.text_block(text)]}

    def assistant(self, text: str) -> Message:
        return {"role": "model", "parts": [self.text_block(text)]}

    def text_block(self, text: str) -> Any:
        return {"text": text}

    def with_text(self, message: Message, text: str, *, in_front: bool = False) -> Message:
        if isinstance(message, str):
            return self.extended(message, text, in_front=in_front)
        parts = [self.text_block(part) if isinstance(part, str) else part for part in self.blocks(message)]
        return self.with_blocks(message, self.extended(parts, text, in_front=in_front))

    def with_blocks(self, message: Message, blocks: list[Any]) -> Message:
        return _with_parts(message, "user", blocks)

    def extend_result(self, block: Any, text: str) -> Any:
        response = get(_response(block), "response") or {}
        key = next((key for key in _RESULT_TEXTS if isinstance(response.get(key), str)), _NOTE)
        extended = with_fields(_response(block), response=response | {key: response.get(key, "") + text})
        field = "functionResponse" if get(block, "functionResponse") else "function_response"
        return with_fields(block, **{field: extended})

    def blocks(self, message: Message) -> Sequence[Any]:
        """A message's parts. The SDK also takes a single part, or a string, in place of a message."""
        return as_list(get(message, "parts")) if _is_content(message) else as_list(message) or [message]

    def role(self, message: Message) -> Role:
        return "assistant" if _call(message) else super().role(message)

    def mend(self, before: Sequence[Message], after: list[Message]) -> list[Message]:
        """Merge replies that compaction has made neighbours, since a call must follow a user message or a result."""
        unchanged_runs = {tuple(map(id, run)) for _, run in itertools.groupby(before, self.role)}
        uses_signatures = any(_signature(part) for message in before for part in self.blocks(message))
        mended: list[Message] = []
        for role, group in itertools.groupby(filter(self.blocks, after), self.role):
            run = list(group)
            if role == "assistant" and tuple(map(id, run)) not in unchanged_runs and any(map(self.calls, run)):
                parts = [part for message in run for part in self.blocks(message)]
                signed = _with_first_call_signed(parts) if uses_signatures else parts
                if len(run) > 1 or signed is not parts:
                    run = [_with_parts(run[0], "model", signed)]
            mended += run
        return mended


def _with_first_call_signed(parts: list[Any]) -> list[Any]:
    """The parts with a placeholder signature on the first call, if the call that had the real one was removed."""
    index = next(index for index, part in enumerate(parts) if _call(part))
    first = parts[index]
    if _signature(first):
        return parts
    value = _UNSIGNED if isinstance(first, dict) else base64.urlsafe_b64decode(_UNSIGNED)  # the SDK encodes bytes
    return [*parts[:index], with_fields(first, thought_signature=value), *parts[index + 1 :]]


def _is_content(message: Message) -> bool:
    return get(message, "role") is not None or get(message, "parts") is not None


def _with_parts(message: Message, role: str, parts: list[Any]) -> Message:
    # An SDK's message cannot hold a dict.
    fits = isinstance(message, dict) or not any(isinstance(part, dict) for part in parts)
    return with_fields(message, parts=parts) if _is_content(message) and fits else {"role": role, "parts": parts}


def _call(part: Any) -> Any:
    return get(part, "function_call") or get(part, "functionCall")


def _response(part: Any) -> Any:
    return get(part, "function_response") or get(part, "functionResponse")


def _signature(part: Any) -> Any:
    return get(part, "thought_signature") or get(part, "thoughtSignature")
