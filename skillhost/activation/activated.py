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
    has_tool_code: bool
    """Whether it has code other than scripts, which no sandbox confines."""
    code_digest: str
    """Stands for the files that its tools were loaded from. It is the same on every machine."""
    tools: dict[str, "BoundTool"]
    problems: list[Diagnostic]
    """Why tools failed to load."""
    trust: Trust
    runnable: Skill | None = None
    """The skill whose code may run, in its own folder or in a private copy. None if it is not trusted."""
    trusted_digest: str | None = None
    """The digest on which its trust rests, if it rests on one."""
    own_files_only: bool = False
    """Whether its trust leaves out shared files, as a signature does."""
    loaded_from: Skill | None = None
    """What the tool loaders got. Its modules and private copy last as long as it does, so no tool gets it."""

    @cached_property
    def requires(self) -> "Requirements":
        """What the skill declares that it needs. It is kept, since reading it took most of the time of a load."""
        return self.skill.requires

    @property
    def trusted(self) -> bool:
        return self.runnable is not None

    @property
    def all_tools_failed(self) -> bool:
        return bool(self.problems) and not self.tools

    def is_revoked(self) -> bool:
        """Whether the user has taken back the trust on which it rests. That needs no refresh."""
        return self.trusted_digest is not None and self.trusted_digest not in self.trust.digests(self.skill)
