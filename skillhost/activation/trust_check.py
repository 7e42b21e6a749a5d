"""Deciding whether a skill's code may run, and keeping the bytes that the decision was about."""

from collections.abc import Callable
from typing import NamedTuple

from skillhost.activation.trust import Grant
from skillhost.activation.verification import verify
from skillhost.hooks.registry import PluginRegistry
from skillhost.skills.digest import digest
from skillhost.skills.skill import Skill


class TrustCheck(NamedTuple):
    """The outcome of checking one skill's trust."""

    trusted: bool
    files: dict[str, bytes] | None = None
    """The bytes that were checked, to run from a private copy. None if the code may run from its own folder."""
    digest: str | None = None
    """The digest of `files`."""
    by_verifier: bool = False
    """Whether the trust comes from a verifier, such as a signature check, and not from the host or the user."""


def check_trust(
    skill: Skill, grant: Grant, grant_of: Callable[[Skill], Grant], registry: PluginRegistry, *, has_code: bool
) -> TrustCheck:
    """Check the skill against its `grant`, and then ask the verifiers. Raises `SkillError` if it cannot be read."""
    check = _check_grant(skill, grant, grant_of, has_code)
    if not check.trusted and (files := verify(skill, registry).files):
        return TrustCheck(trusted=True, files=files, digest=digest(files), by_verifier=True)
    return check


def _check_grant(skill: Skill, grant: Grant, grant_of: Callable[[Skill], Grant], has_code: bool) -> TrustCheck:
    if grant.digests:
        # A digest of the skill's own files alone lets those run, and leaves its shared files out of the copy.
        for shared in (True, False):
            files = skill.contents(shared=shared)
            if (found := digest(files)) in grant.digests:
                return TrustCheck(trusted=True, files=files, digest=found)
        return TrustCheck(trusted=False)

    needs_copy = has_code and (grant.current_content or (grant.any_content and skill.path is None))
    copied = skill.contents() if needs_copy else None
    # The host's callback is asked a second time, so that it has said yes both before and after the files were read.
    trusted = grant_of(skill).current_content if grant.current_content else grant.any_content
    return TrustCheck(trusted, files=copied, digest=digest(copied) if copied else None)
