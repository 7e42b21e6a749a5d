"""One small codec for each wire format."""

from typing import Literal

from skillhost.formats.anthropic import Anthropic
from skillhost.formats.bedrock import Bedrock
from skillhost.formats.codec import Codec
from skillhost.formats.gemini import Gemini
from skillhost.formats.openai_chat import OpenAIChat
from skillhost.formats.openai_responses import OpenAIResponses

Format = Literal["openai-chat", "openai-responses", "anthropic", "gemini", "bedrock"]

CODECS: dict[str, Codec] = {
    "openai-chat": OpenAIChat(),
    "openai-responses": OpenAIResponses(),
    "anthropic": Anthropic(),
    "gemini": Gemini(),
    "bedrock": Bedrock(),
}
