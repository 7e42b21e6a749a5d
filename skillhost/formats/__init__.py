"""The providers' message formats. Each has a codec, which reads and writes messages in that format."""

import functools
from typing import TYPE_CHECKING, Literal, get_args

if TYPE_CHECKING:
    from skillhost.formats.codec import Codec

Format = Literal["openai-chat", "openai-responses", "anthropic", "gemini", "bedrock"]
FORMATS: tuple[str, ...] = get_args(Format)


@functools.cache
def codec_of(format: str) -> "Codec":
    """The codec for one of `FORMATS`. It is imported on first use, since most programs need only one."""
    match format:
        case "openai-chat":
            from skillhost.formats.openai_chat import OpenAIChat

            return OpenAIChat()
        case "openai-responses":
            from skillhost.formats.openai_responses import OpenAIResponses

            return OpenAIResponses()
        case "anthropic":
            from skillhost.formats.anthropic import Anthropic

            return Anthropic()
        case "gemini":
            from skillhost.formats.gemini import Gemini

            return Gemini()
        case "bedrock":
            from skillhost.formats.bedrock import Bedrock

            return Bedrock()
    raise ValueError(f"There is no format {format!r}.")
