"""The one gate between a skill's bytes and their use.

A scan lists a skill, and `VisibleSkills` applies the filters. But the files can change after the scan, so whatever
is about to reach a model or a process comes through here:

- `Gate.activate` gives a skill's text and tools. It reads the skill, validates it (validation.py), checks its trust
  (trust_checks.py), and only then loads its tools. The result is cached for all sessions (activations.py).
- `Gate.validated` guards a file that is read, or a script that is run, straight from the source.

*Activating* a skill always means this preparation, which happens once for a resolver. *Loading* it is what a session
does: it activates the skill if need be, and gives the model its text.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from skillhost._util.threads import cached_property
from skillhost.activation.trust import Trust
from skillhost.diagnostics.diagnostic import Diagnostic
from skillhost.hooks.registry import PluginRegistry
from skillhost.library.validation import Validation
from skillhost.skills.skill import Skill

if TYPE_CHECKING:
    from skillhost.activation.activated import ActivatedSkill
    from skillhost.library.activations import Activations
    from skillhost.library.trust_checks import TrustChecks


class Gate:
    """Validates, checks trust and activates, for the skills of one library."""

    def __init__(
        self, registry: PluginRegistry, trust: Trust, is_contested: Callable[[str], bool] = lambda name: False
    ) -> None:
        """`is_contested` says whether different skills share a name, in which case trusting the name is not enough."""
        self._registry = registry
        self._trust = trust
        self._is_contested = is_contested
        self.validation = Validation(registry)

    # A start only validates, so the other two parts are imported on first use.

    @cached_property
    def activations(self) -> "Activations":
        from skillhost.library.activations import Activations

        return Activations(self._registry, self.validation, self._trust_checks)

    @cached_property
    def _trust_checks(self) -> "TrustChecks":
        from skillhost.library.trust_checks import TrustChecks

        return TrustChecks(self._registry, self._trust, self._is_contested)

    def activate(self, skill: Skill) -> "ActivatedSkill":
        """The skill, ready for use. Raises `SkillError` if it is unreadable or refused and has no last good version."""
        return self.activations.get(skill)

    @contextlib.contextmanager
    def validated(self, skill: Skill) -> Iterator[None]:
        """Raises `SkillError` if a validator refuses the skill's files as they are before or after the block."""
        self.validation.require_valid(skill)
        yield
        self.validation.require_valid(skill)

    def is_trusted(self, skill: Skill, *, shared: bool = False) -> bool:
        """Whether the skill's code may run; with `shared`, that of its shared files too."""
        return self._trust_checks.is_trusted(skill, shared=shared)

    def withheld(self, skill: Skill) -> Diagnostic | None:
        """A diagnostic if the skill has code that may not run. Nothing is downloaded to find out."""
        if skill.entry.fetched_on_demand and not self.activations.cached(skill.key):
            return None
        return self._trust_checks.withheld(skill)

    def declared_tools(self, skill: Skill) -> list[str]:
        """The names of the skill's tools, as far as they are known without running or downloading anything."""
        from skillhost.activation.tool_loading import ToolLoading

        activated = self.activations.cached(skill.key)
        if activated and activated.tools:
            return list(activated.tools)
        return [] if skill.entry.fetched_on_demand else ToolLoading(self._registry, skill).declared_names()

    def close(self) -> None:
        self.activations.close()
