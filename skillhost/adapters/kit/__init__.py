"""The parts that every adapter is built from, ours and yours. docs/writing-an-adapter.md has a whole example.

skills.py         `Skills`: what the host configured, shared by all its conversations
storage.py        `Store`: where a framework keeps one conversation's state, and what we write there
conversation.py   `Conversation`: a session resumed from a store, which answers the model's calls
request.py        `OutgoingRequest`: a conversation on its way to the model
dialect.py        `Dialect`: how to read and extend one framework's messages
notes.py          keeping the texts that we added to a request at the same position in later ones
renderings.py     what renderers returned, for a conversation that is rebuilt from its messages
latest.py         a small in-memory cache
models.py         what a model's name or its client's class tells us
strict.py         tools for a framework that binds them in OpenAI's strict mode
threads.py        keeping blocking work off the event loop
"""

from skillhost.adapters.kit.conversation import DECLINED, Conversation
from skillhost.adapters.kit.dialect import Dialect, content_with, joined, media_after_results
from skillhost.adapters.kit.models import has_class_named, is_claude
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
    "has_class_named",
    "is_claude",
    "joined",
    "media_after_results",
    "off_loop",
    "strict_parameters",
]
