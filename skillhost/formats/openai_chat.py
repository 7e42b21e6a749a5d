"""OpenAI's Chat Completions, and the many APIs that copy it."""

from collections.abc import Sequence
from typing import Any

from skillhost.formats.codec import Answer, Codec, Message, Role, as_list, data_url, get
from skillhost.tools import Media, Result, ToolCall, ToolSpec

_ATTACHED = "Attached from the tool results above:"


class OpenAIChat(Codec):
    text_keys = ("content", "text")

    def tools(self, specs: Sequence[ToolSpec]) -> list[Any]:
        return [
            {"type": "function", "function": {"name": s.name, "description": s.description, "parameters": s.parameters}}
            for s in specs
        ]

    def reply_messages(self, reply: Any) -> list[Message]:
        choice = (get(reply, "choices") or [reply])[0]
        return super().reply_messages(get(choice, "message") or reply)

    def calls(self, message: Message) -> list[ToolCall]:
        calls = []
        for call in get(message, "tool_calls") or ():
            target = get(call, "function") or get(call, "custom")
            arguments = get(target, "arguments") or get(target, "input")
            calls.append(ToolCall(id=get(call, "id"), name=get(target, "name") or "", arguments=arguments))
        return calls

    def result(self, call: ToolCall, result: Result) -> Any:
        return {"role": "tool", "tool_call_id": call.id, "content": result.text}

    def results(self, message: Message) -> list[tuple[str | None, Any]]:
        return [(get(message, "tool_call_id"), message)] if get(message, "role") == "tool" else []

    def answer(self, answers: Sequence[Answer]) -> list[Message]:
        # A tool message takes only text, so media follows in a user message.
        parts = [_part(media) for _, result in answers for media in result.parts]
        attached = [{"role": "user", "content": [{"type": "text", "text": _ATTACHED}, *parts]}] if parts else []
        return super().answer(answers) + attached

    def role(self, message: Message) -> Role:
        first = next(iter(as_list(get(message, "content"))), None)
        return "tool" if get(first, "text") == _ATTACHED else super().role(message)

    def without_results(self, message: Message) -> Message | None:
        return None if self.results(message) else message


def _part(media: Media) -> dict[str, Any]:
    if media.media_type.startswith("image/"):
        return {"type": "image_url", "image_url": {"url": data_url(media)}}
    return {"type": "file", "file": {"filename": media.name, "file_data": data_url(media)}}
