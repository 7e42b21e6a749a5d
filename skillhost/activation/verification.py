"""Asking the installed verifiers whether they vouch for a skill's files."""

from collections.abc import Mapping
from typing import NamedTuple

from skillhost._util.log import logger
from skillhost.diagnostics.diagnostic import describe
from skillhost.errors import SkillError
from skillhost.hooks.contributions import Verifier
from skillhost.hooks.registry import PluginRegistry
from skillhost.skills.skill import Skill


class Verification(NamedTuple):
    """What the verifiers say of a skill at one moment."""

    files: dict[str, bytes] | None = None
    """The exact bytes that a verifier vouches for, or None if none does. No other file may run."""
    failure: str = ""
    """A sentence for each verifier that crashed."""


def verify(skill: Skill, registry: PluginRegistry) -> Verification:
    """Ask each verifier until one vouches for the skill. A verifier that crashes vouches for nothing."""
    failure = ""
    for verifier in registry.contributions(Verifier):
        try:
            if verifier.applies(skill) and (files := _vouched_files(verifier, skill, skill.contents(shared=False))):
                return Verification(files)
        except SkillError:
            break  # the skill cannot be read whole, so nobody can vouch for it
        except (Exception, SystemExit) as error:
            provider = registry.provider(verifier)
            logger.bind(plugin=provider, skill=skill.name).warning("verifier crashed", exc_info=error)
            failure += f" The verifier {verifier.name} of {provider} crashed: {describe(error)}."
    return Verification(failure=failure)


def _vouched_files(verifier: Verifier, skill: Skill, contents: Mapping[str, bytes]) -> dict[str, bytes] | None:
    covered = set(verifier.verify(skill, dict(contents)) or ())
    files = {path: data for path, data in contents.items() if path in covered}
    return files if skill.entry.manifest in files else None
