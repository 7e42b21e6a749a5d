"""The cache of a library's activated skills, which all sessions share until a skill or its trust changes.

When an activated skill can no longer be read, or a validator refuses it, its last good version stays in use. For a
refused skill that lasts until the next refresh, whose scan drops it.
"""

import contextlib
import time
from collections.abc import Callable

from skillhost._util.threads import ProcessLock
from skillhost.activation.activated import ActivatedSkill
from skillhost.activation.contents import SkillContents
from skillhost.activation.tool_loading import missing_modules
from skillhost.activation.trust import Grant
from skillhost.diagnostics.diagnostic import Diagnostic
from skillhost.errors import SkillError
from skillhost.hooks.registry import PluginRegistry
from skillhost.library import freshness
from skillhost.library.trust_checks import TrustChecks
from skillhost.library.validation import Validation, raise_errors
from skillhost.skills.entries import SkillEntry
from skillhost.skills.skill import Skill, SkillKey

_SLOW_FAILURE_SECONDS = 1.0
_RETRY_PAUSE_FACTOR = 20


class _Activation:
    """An activated skill, with what is needed to tell whether it is still up to date."""

    def __init__(self, activated: ActivatedSkill, fingerprint: object, grant: Grant) -> None:
        self.activated = activated
        self.fingerprint = fingerprint
        self.grant = grant
        self.entry: SkillEntry = activated.skill.entry
        self.manifest: freshness.Version | None = None
        self.files: freshness.Version | None = None
        self.retry_tools = False
        """Whether all its tools failed and a refresh has come since, so that the next use tries them again."""
        self.no_retry_before = 0.0
        self._missing_at_first = missing_modules(activated.problems)

    def has_new_modules(self) -> bool:
        """Whether a module that its tools failed to import has been installed since."""
        return missing_modules(self.activated.problems) != self._missing_at_first

    def is_current(self, skill: Skill, grant: Grant, manifest: freshness.Version) -> bool:
        if self.retry_tools or self.entry is not skill.entry:
            return False
        return self.grant == grant and self.manifest is not None and self.manifest.id == manifest.id


class Activations:
    """Activates a library's skills on first use, and again when they have changed."""

    def __init__(self, registry: PluginRegistry, validation: Validation, trust_checks: TrustChecks) -> None:
        self._registry = registry
        self._validation = validation
        self._trust_checks = trust_checks
        self._cache: dict[SkillKey, _Activation] = {}
        self._failures: dict[SkillKey, tuple[Diagnostic, ...]] = {}
        self._locks: dict[SkillKey, ProcessLock] = {}
        self._refreshes = 0
        self._replaced: set[str] = set()
        """The names of the skills that were activated anew since the last refresh. A session may have the old one."""

    def get(self, skill: Skill) -> ActivatedSkill:
        """The cached activation if it is up to date, or else a new one. Raises `SkillError`."""
        with self._locks.setdefault(skill.key, ProcessLock()).held():
            refreshes = self._refreshes
            activated = self._get(skill)
            # A refresh does not wait for an activation, so one that began meanwhile may have missed this skill.
            activation = self._cache.get(skill.key)
            if refreshes != self._refreshes and activation and self._refresh_one(activation, skill):
                self._replaced.add(skill.name)
                return self._get(skill)
            return activated

    def cached(self, key: SkillKey) -> ActivatedSkill | None:
        """The skill as it was last activated, with no check that it is up to date."""
        activation = self._cache.get(key)
        return activation.activated if activation else None

    def locations(self) -> list[str]:
        """The locations of the activated skills."""
        return [key.location for key in self._cache.copy()]

    def problems(self) -> list[Diagnostic]:
        """What went wrong in activating skills."""
        found = [problem for failure in self._failures.copy().values() for problem in failure]
        for activation in self._cache.copy().values():
            found += activation.activated.problems
        return found

    def refresh(self, listed: Callable[[SkillKey], Skill | None]) -> list[str]:
        """Catch up with a new scan, and return the names of the activated skills that changed. No skill's code runs."""
        changed = [self._replaced.pop() for _ in range(len(self._replaced))]
        self._failures.clear()
        self._refreshes += 1
        for key in self._locks.copy() | self._cache.copy():
            skill = listed(key)
            activation = self._cache.get(key)
            if activation and skill and self._refresh_one(activation, skill):
                changed.append(skill.name)
            if skill is None:
                self._cache.pop(key, None)
                self._locks.pop(key, None)
        self._registry.clean_up_tool_loaders()
        return changed

    def close(self) -> None:
        self._cache.clear()
        self._registry.clean_up_tool_loaders()

    def _get(self, skill: Skill) -> ActivatedSkill:
        key = skill.key
        earlier = self._cache.get(key)
        grant = self._trust_checks.grant(skill)
        manifest = freshness.current_manifest_version(skill.entry, earlier.manifest if earlier else None)
        if earlier and earlier.is_current(skill, grant, manifest):
            earlier.manifest = manifest
            return earlier.activated
        files = _files_version(skill, grant, earlier.files if earlier else None)
        try:
            activation = self._activate(skill, grant, earlier)
        except SkillError as error:
            self._failures[key] = error.diagnostics
            if earlier is None or earlier.grant != grant:
                raise
            return earlier.activated
        if activation is not earlier:
            activation.files = files
            if earlier:
                self._replaced.add(skill.name)
        activation.entry = skill.entry
        activation.manifest = manifest
        self._cache[key] = activation
        self._failures.pop(key, None)
        return activation.activated

    def _activate(self, listed: Skill, grant: Grant, earlier: _Activation | None) -> _Activation:
        """Read the skill, validate it, check its trust and load its tools. Returns `earlier` if nothing differs."""
        skill = listed.reread()
        if earlier and earlier.grant == grant and not skill.body:
            return earlier  # an empty body most likely means that the file is being saved, so wait for a refresh
        raise_errors(self._validation.run(self._validation.blocking, skill))
        contents = SkillContents(skill, self._registry, self._trust_checks.grant)
        self._validation.require_valid(skill)  # a file may have changed while it was read

        if earlier is None or earlier.fingerprint != contents.fingerprint:
            return _Activation(contents.activate(self._trust_checks.trust), contents.fingerprint, grant)
        if earlier.retry_tools and (working := self._retry(earlier, contents)):
            return _Activation(working, contents.fingerprint, grant)
        earlier.grant = grant
        earlier.activated.skill = skill
        return earlier

    def _retry(self, failed: _Activation, contents: SkillContents) -> ActivatedSkill | None:
        """Load the tools again. Returns None if they all fail once more."""
        started = time.monotonic()
        activated = contents.activate(self._trust_checks.trust)
        seconds = time.monotonic() - started
        failed.retry_tools = False
        if seconds > _SLOW_FAILURE_SECONDS:  # such as a server's timeout, which must not hold up every load
            failed.no_retry_before = time.monotonic() + _RETRY_PAUSE_FACTOR * seconds
        return None if activated.all_tools_failed else activated

    def _refresh_one(self, activation: _Activation, skill: Skill) -> bool:
        """Whether the skill has changed. Its activation is dropped, unless the edit was to a file read on demand."""
        if activation.has_new_modules() or activation.grant != self._trust_checks.grant(skill):
            self._drop(skill.key, activation)
            return True
        if activation.activated.all_tools_failed:
            activation.retry_tools = time.monotonic() >= activation.no_retry_before
        files = _files_version(skill, activation.grant, activation.files)
        edited = activation.files is None or files.id != activation.files.id
        if edited:
            try:
                contents = SkillContents(skill.reread(), self._registry, self._trust_checks.grant)
            except SkillError:
                return False  # the last good version stays, and the next refresh looks again
            if contents.fingerprint != activation.fingerprint:
                self._drop(skill.key, activation)
        activation.files = files
        activation.entry = skill.entry
        return edited

    def _drop(self, key: SkillKey, activation: _Activation) -> None:
        if self._cache.get(key) is activation:  # another thread may have put a newer one there
            self._cache.pop(key, None)


def _files_version(skill: Skill, grant: Grant, earlier: freshness.Version | None) -> freshness.Version:
    """The version of the skill's files. Shared files are read on demand, so they count only if trust covers them."""
    outside = skill.mcp_config_files()
    if grant.digests or grant.current_content:
        with contextlib.suppress(SkillError):  # reading the skill reports it
            outside = skill.outside_files()
    return freshness.files_version(skill.entry, earlier, outside)
