"""The record that a pin policy receives for each loaded skill."""

import attrs

from skillhost._util.records import frozen
from skillhost.skills.skill import Skill


@frozen(kw_only=True)
class Pin:
    """A loaded skill, as a pin policy sees it."""

    name: str
    """The name under which the skill was loaded."""
    skill: Skill
    """The skill."""
    text: str = attrs.field(repr=False)
    """The text that is kept in the history for it."""
    loaded_at: int
    """When it was loaded, as a count of the session's steps."""
    last_used: int
    """When it was last used, as a count of the session's steps."""

    @property
    def size(self) -> int:
        """The length of the pinned text, in characters."""
        return len(self.text)
