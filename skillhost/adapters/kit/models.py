"""What a model's name, or the class of its client, tells us.

A `model` here is any text that contains the model's name. It may also contain its provider or its client's class.
"""

import re

from skillhost.formats import Format

_CLAUDE = re.compile("claude|anthropic", re.IGNORECASE)
# Earlier Gemini models refuse media in a function's response.
_GEMINI_3_OR_LATER = re.compile("gemini-[3-9]", re.IGNORECASE)


def is_claude(model: str) -> bool:
    """Whether the text names Claude, which rejects a tool list that changes during a conversation."""
    return bool(_CLAUDE.search(model))


def format_of(model: str) -> Format:
    """The session format whose media defaults and limits suit the model. An adapter encodes no message in it."""
    if is_claude(model):
        return "anthropic"
    return "gemini" if _GEMINI_3_OR_LATER.search(model) else "openai-chat"


def has_class_named(client: object, *names: str) -> bool:
    """Like `isinstance`, but by the names of classes, since importing a client needs its provider's package."""
    return any(base.__name__ in names for base in client.__class__.__mro__)
