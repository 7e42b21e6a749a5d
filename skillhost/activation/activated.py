"""A skill that has passed the gate."""

from typing import TYPE_CHECKING

import attrs

from skillhost._util.threads import cached_property
from skillhost.activation.trust import Trust
from skillhost.diagnostics.diagnostic import Diagnostic
from skillhost.skills.skill import Skill

if TYPE_CHECKING:
    from skillhost.activation.binding import BoundTool
    from skillhost.skills.requirements import Requirements


@attrs.define(eq=False, kw_only=True, slots=False)
class ActivatedSkill:
    """One version of a skill, validated and with its tools loaded if it is trusted. Every session shares it."""

    skill: Skill
    body: str
    files: list[str]
    scripts: list[str]
    has_code: bool
    """Whether it has any tools or scripts."""
    has_tool_code: bool
    """Whether it has tool code, which runs in the host's process, where no sandbox can confine it."""
    code_digest: str
    """A hash of the files that its tools were loaded from. It is the same on every machine."""
    tools: dict[str, "BoundTool"]
    problems: list[Diagnostic]
    """The reasons why some of its tools failed to load."""
    trust: Trust
    runnable: Skill | None = None
    """The skill whose code may run, in its own folder or in a private copy. None if it is not trusted."""
    trusted_digest: str | None = None
    """The digest that the user or the host trusted, if that is why the skill is trusted."""
    own_files_only: bool = False
    """Whether only its own files are trusted, and not its shared files. That is so for a signed skill."""
    loaded_from: Skill | None = None
    """The `Skill` object that the tool loaders were given.

    The skill's modules and private copy are removed when this object is dropped. Tools get `runnable`, an equal object,
    so that a tool which stores it cannot keep them alive.
    """

    @cached_property
    def requires(self) -> "Requirements":
        """What the skill declares that it needs. It is kept, since each load and resume asks for it twice."""
        return self.skill.requires

    @property
    def trusted(self) -> bool:
        return self.runnable is not None

    @property
    def all_tools_failed(self) -> bool:
        return bool(self.problems) and not self.tools

    def is_revoked(self) -> bool:
        """Whether the user has taken back their trust in the skill. This takes effect without a refresh."""
        return self.trusted_digest is not None and self.trusted_digest not in self.trust.digests(self.skill)
