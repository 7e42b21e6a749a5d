"""The SDK's input items."""

from collections.abc import Callable, Iterable
from typing import Any

from skillhost.adapters.kit import Dialect, content_with, media_after_results
from skillhost.formats.codec import decoded, get
from skillhost.tools import ToolCall


class _Items(Dialect[Any]):
    """How to read and extend the SDK's input items."""

    def texts(self, message: Any) -> list[str]:
        if is_result(message):
            return [str(get(message, "call_id")), *_strings(get(message, "output"))]
        if get(message, "role") in (None, "assistant"):
            return []
        return _strings(get(message, "content")) or [""]

    def typed(self, message: Any) -> str:
        return "\n".join(self.texts(message)) if is_from_user(message) else ""

    def calls(self, message: Any) -> Iterable[ToolCall]:
        if get(message, "type") != "function_call":
            return []
        return [ToolCall(name=get(message, "name"), arguments=get(message, "arguments"), id=get(message, "call_id"))]

    def extended(self, message: Any, text: str) -> Any:
        if not (is_from_user(message) or get(message, "type") in ("function_call_output", "custom_tool_call_output")):
            return None
        key = "content" if is_from_user(message) else "output"
        return {**dict(message), key: content_with(get(message, key), text, "input_text")}

    def append(self, messages: list[Any], text: str) -> None:
        messages.append({"role": "user", "content": text})

    def attachments(self, message: Any) -> Iterable[bytes]:
        content = get(message, "output" if is_result(message) else "content")
        parts = content if isinstance(content, list) else ()
        return [decoded(url) for part in parts if (url := get(part, "image_url") or get(part, "file_data"))]

    def ends_context(self, message: Any) -> bool:
        return bool(get(message, "type") == "compaction")


DIALECT = _Items()


def is_from_user(item: Any) -> bool:
    return bool(get(item, "role") == "user")


def is_result(item: Any) -> bool:
    return str(get(item, "type")).endswith("_output")


def without_earlier_reasoning(items: list[Any]) -> list[Any]:
    """The items without the reasoning of earlier runs.

    Claude refuses thinking whose prefix has changed, and with no store we cannot repeat an earlier run's prefix.
    """
    last_request = max((index for index, item in enumerate(items) if is_from_user(item)), default=0)
    return [item for index, item in enumerate(items) if index > last_request or get(item, "type") != "reasoning"]


def with_media_moved(items: list[Any], is_ours: Callable[[str], bool]) -> list[Any]:
    """The items with the media of our tools' results in a user's message."""
    ours = {call.id for item in items for call in DIALECT.calls(item) if is_ours(call.name)}

    def detach(result: Any) -> tuple[Any, list[Any]]:
        output = get(result, "output")
        if get(result, "call_id") not in ours or not isinstance(output, list):
            return result, []
        return {**result, "output": "".join(_strings(output))}, [part for part in output if "text" not in part]

    def from_model(text: str) -> Any:
        return {"role": "assistant", "content": text}

    def from_user(caption: str, media: list[Any]) -> Any:
        parts = [{"detail": "auto", **part} if part["type"] == "input_image" else part for part in media]
        return {"role": "user", "content": [{"type": "input_text", "text": caption}, *parts]}

    return media_after_results(items, is_result, detach, from_model, from_user)


def in_original_objects(shown: list[Any], given: list[Any], run_input: list[Any], *, with_results: bool) -> list[Any]:
    """The `shown` items, with our changes written into the objects that the SDK has `given` us, in place of copies.

    When OpenAI keeps the history, the SDK tracks sent items by identity. If we sent a copy, it would send the original
    again. Only the user's last message and the results are changed in this way, since the SDK copies those for each
    request. Any other item may come from a filter, and be shared.
    """
    results = {get(item, "call_id"): item for item in given if with_results and is_result(item)}
    request = given[-1] if given and is_from_user(given[-1]) and given[-1] in run_input[-1:] else None
    written = []
    for index, item in enumerate(shown):
        original = results.get(get(item, "call_id")) if is_result(item) else None
        if index == len(shown) - 1 and is_from_user(item):
            original = request
        if isinstance(original, dict):
            original.update(item)
            item = original
        written.append(item)
    return written


def _strings(content: Any) -> list[str]:
    if isinstance(content, list):
        return [part["text"] for part in content if "text" in part]
    return [content] if isinstance(content, str) else []
