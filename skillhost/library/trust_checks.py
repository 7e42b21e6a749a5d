"""Whether a skill's code may run, and the diagnostic that says why not. None of its code runs here."""

import re
from collections.abc import Callable

import attrs

from skillhost._util.text import quoted
from skillhost.activation.contents import has_code, shared_scripts
from skillhost.activation.trust import Grant, Trust
from skillhost.activation.verification import verify
from skillhost.diagnostics.diagnostic import Diagnostic, report
from skillhost.errors import SkillError
from skillhost.hooks.registry import PluginRegistry
from skillhost.skills.skill import Skill


class TrustChecks:
    """The host's `trust=`, the user's trust store and the verifiers, applied to the skills of one library."""

    def __init__(self, registry: PluginRegistry, trust: Trust, is_contested: Callable[[str], bool]) -> None:
        self.trust = trust
        self._registry = registry
        self._is_contested = is_contested

    def grant(self, skill: Skill) -> Grant:
        """Which content of the skill the host and the user allow to run."""
        return self.trust.grant(skill, self._is_contested)

    def is_trusted(self, skill: Skill, *, shared: bool = False) -> bool:
        grant = self.grant(skill)
        if grant.any_content or grant.current_content:
            return True
        if shared:  # neither a verifier nor a digest of its own files covers the shared ones
            return _has_digest(skill, grant, shared=True)
        if _has_digest(skill, grant, shared=False) or _has_digest(skill, grant, shared=True):
            return True
        return verify(skill, self._registry).files is not None

    def withheld(self, skill: Skill) -> Diagnostic | None:
        """A diagnostic if the skill has code that may not run."""
        if skill.origin.vouched_for:
            return None
        try:
            has_shared_code = bool(shared_scripts(skill) or skill.mcp_config_files())
            if not has_code(skill, self._registry) or self.is_trusted(skill, shared=has_shared_code):
                return None
            own_files_only = has_shared_code and self.is_trusted(skill)
        except Exception:
            return None  # loading the skill reports it
        message = f"The code of {quoted(skill.name)}, from {skill.source}, is withheld until it is trusted."
        if own_files_only:
            message += " Its own files are trusted, but not those that it shares with its collection."
        else:
            message += self.trust.why_not(skill) + verify(skill, self._registry).failure
        problem = report("code-withheld", message, path=skill.location, skill=skill.name)
        is_safe_in_a_shell = re.fullmatch(r"\w[\w.-]*", skill.name)
        remedy = problem.remedy.replace("NAME", skill.name) if is_safe_in_a_shell else problem.remedy
        return attrs.evolve(problem, remedy=remedy)


def _has_digest(skill: Skill, grant: Grant, *, shared: bool) -> bool:
    try:
        return bool(grant.digests) and skill.digest(shared=shared) in grant.digests
    except SkillError:
        return False
