"""Turning what a tool returned or raised into a `Result`."""

import re
from typing import Any

from skillhost._util import limits
from skillhost._util.text import shorten
from skillhost.diagnostics.diagnostic import describe
from skillhost.errors import SkillError, ToolError, UnknownSkillError
from skillhost.tools import Media, Result

_ERROR_CHARS = 2_000
_SEARCHED_CHARS = 2 * _ERROR_CHARS
# HTTP and database clients quote the whole URL in their errors.
_URL_CREDENTIALS = r"""(?ix)
    (?P<before> :// | [?&] [\w.-]{0,40} (?: key | token | secret | password | pwd | sig | signature | credential ) = )
    (?: (?<=/) [^\s/]+ (?=@) | (?<==) [^\s&'"]+ )
"""
_SIGNATURES = {
    b"\x89PNG\r\n\x1a\n": "image/png",
    b"\xff\xd8\xff": "image/jpeg",
    b"GIF87a": "image/gif",
    b"GIF89a": "image/gif",
    b"%PDF-": "application/pdf",
}


def viewable_type(data: bytes) -> str | None:
    """The media type of an image or PDF, judged by its content, or None. Providers refuse a wrong media type."""
    if data[:4] == b"RIFF" and data[8:12] == b"WEBP":
        return "image/webp"
    return next((kind for signature, kind in _SIGNATURES.items() if data.startswith(signature)), None)


def is_viewable(media: Media) -> bool:
    """Whether it is an image or PDF of the type that it claims, and small enough to attach."""
    return media.media_type == viewable_type(media.data) and len(media.data) <= limits.INLINE_MEDIA_BYTES


def caption(media: Media) -> str:
    """The sentence that tells the model about an attachment."""
    state = "attached" if is_viewable(media) else "binary, and cannot be shown here"
    return f"{media.name} ({media.media_type}, {len(media.data):,} bytes) is {state}."


def from_value(value: Any) -> Result:
    """The result for a tool's return value: text as it is, bytes as an attachment, and anything else as JSON."""
    if isinstance(value, str):
        return Result(text=str.__str__(value), value=value)  # for a string enum, this gives the value
    if isinstance(value, Result):
        return value
    if isinstance(value, bytes | bytearray | Media):
        media = value if isinstance(value, Media) else _media(bytes(value))
        return Result(text=caption(media), parts=(media,), value=value)
    return Result(text=_json(value), value=value)


def from_error(error: BaseException) -> Result:
    """The result for a failed call. The model gets the message without any URL's credentials, and no traceback."""
    if isinstance(error, SkillError):
        text = " ".join(f"{problem.message} {problem.remedy}".strip() for problem in error.diagnostics[:3])
    elif isinstance(error, ToolError | UnknownSkillError):
        text = str(error)
    else:
        text = shorten(re.sub(_URL_CREDENTIALS, r"\g<before>***", describe(error)[:_SEARCHED_CHARS]), _ERROR_CHARS)
    return Result(text=f"Error: {text}", is_error=True, exception=error)


def _json(value: Any) -> str:
    import pydantic_core

    try:
        return pydantic_core.to_json(value, fallback=str, bytes_mode="base64", inf_nan_mode="strings").decode()
    except ValueError:
        return str(value)  # the tool has run, and an error would invite the model to run it again


def _media(data: bytes) -> Media:
    return Media(data=data, media_type=viewable_type(data) or "application/octet-stream", name="result")
