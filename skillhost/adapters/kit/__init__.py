"""What every adapter is built from, ours and yours. docs/writing-an-adapter.md has a whole example.

skills.py         `Skills`: what the host configured, shared by all its conversations
storage.py        `Store`: where a framework keeps one conversation's state, and what we write there
conversation.py   `Conversation`: a session resumed from a store, which answers the model's calls
request.py        `OutgoingRequest`: a conversation on its way to the model
dialect.py        `Dialect`: how to read and extend one framework's messages
notes.py          keeping what we added to a request at the same place in later ones
models.py         what a model's name tells us
strict.py         tools for a framework that binds them in OpenAI's strict mode
threads.py        keeping blocking work off the event loop
"""

from skillhost.adapters.kit.conversation import DECLINED, Conversation
from skillhost.adapters.kit.dialect import Dialect, content_with, joined, media_after_results
from skillhost.adapters.kit.models import is_claude
from skillhost.adapters.kit.request import OutgoingRequest
from skillhost.adapters.kit.skills import AdapterOptions, FrameworkTool, Skills, SkillSource
from skillhost.adapters.kit.storage import Store
from skillhost.adapters.kit.strict import from_strict_arguments, strict_parameters
from skillhost.adapters.kit.threads import off_loop

__all__ = [
    "DECLINED",
    "AdapterOptions",
    "Conversation",
    "Dialect",
    "FrameworkTool",
    "OutgoingRequest",
    "SkillSource",
    "Skills",
    "Store",
    "content_with",
    "from_strict_arguments",
    "is_claude",
    "joined",
    "media_after_results",
    "off_loop",
    "strict_parameters",
]
