"""What a model's name tells us. The name is any text that holds it, with its provider or its client's class."""

import re

from skillhost.formats import Format

_CLAUDE = re.compile("claude|anthropic", re.IGNORECASE)
# Earlier ones refuse media in a function's response.
_GEMINI_3_OR_LATER = re.compile("gemini-[3-9]", re.IGNORECASE)


def is_claude(model: str) -> bool:
    """Whether it is one of the models that reject a changed tool list."""
    return bool(_CLAUDE.search(model))


def format_of(model: str) -> Format:
    """The format whose default for `media`, and whose limits, suit the model. No message is ever encoded in it."""
    if is_claude(model):
        return "anthropic"
    return "gemini" if _GEMINI_3_OR_LATER.search(model) else "openai-chat"
