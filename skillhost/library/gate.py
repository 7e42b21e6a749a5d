"""The one gate between a skill's bytes and their use.

A scan lists a skill, and `VisibleSkills` applies the filters. But the files can change after the scan, so whatever
is about to reach a model or a process comes through here:

- `Gate.activate` gives a skill's text and tools. It reads the skill, validates it, checks its trust, and only then
  loads its tools. The result is kept and shared by all sessions until the skill or its trust changes.
- `Gate.validated` guards a file that is read, or a script that is run, straight from the source.

When a skill that was activated can no longer be read or is refused, its last good version stays in use. A refresh
ends that for a skill that a validator refuses, since the scan then drops it.
"""

import contextlib
import re
import time
from collections.abc import Callable, Iterable, Iterator

import attrs

from skillhost._util.text import quoted
from skillhost._util.threads import ProcessLock
from skillhost.activation.activated import ActivatedSkill
from skillhost.activation.contents import SkillContents, has_code, shared_scripts
from skillhost.activation.tool_loading import ToolLoading, missing_modules
from skillhost.activation.trust import Grant, Trust
from skillhost.activation.verification import verify
from skillhost.diagnostics.diagnostic import Diagnostic, report
from skillhost.errors import SkillError
from skillhost.hooks.registry import PluginRegistry
from skillhost.library import freshness
from skillhost.library.validation import Validation, errors_among
from skillhost.skills.entries import SkillEntry
from skillhost.skills.skill import Skill, SkillKey

_SLOW_FAILURE_SECONDS = 1.0
_RETRY_PAUSE_FACTOR = 20


class _Activation:
    """An activated skill, with the state of things that it was made from."""

    def __init__(self, activated: ActivatedSkill, fingerprint: object, grant: Grant) -> None:
        self.activated = activated
        self.fingerprint = fingerprint
        self.grant = grant
        self.missing_modules = missing_modules(activated.problems)
        self.entry: SkillEntry = activated.skill.entry
        self.manifest: freshness.Version | None = None
        self.files: freshness.Version | None = None
        self.retry_tools = False
        """All its tools failed and a refresh has come since, so the next use tries them again."""
        self.no_retry_before = 0.0


class Gate:
    """Validates, checks trust and activates, for the skills of one library."""

    def __init__(
        self, registry: PluginRegistry, trust: Trust, is_contested: Callable[[str], bool] = lambda name: False
    ) -> None:
        """`is_contested` says whether different skills have a name, which trust by name must know."""
        self.validation = Validation(registry)
        self._registry = registry
        self._trust = trust
        self._is_contested = is_contested
        self._activations: dict[SkillKey, _Activation] = {}
        self._failures: dict[SkillKey, tuple[Diagnostic, ...]] = {}
        self._locks: dict[SkillKey, ProcessLock] = {}
        self._refreshes = 0
        self._replaced: set[str] = set()
        """The skills that were activated anew since the last refresh. Other sessions may still hold the old one."""

    def activate(self, skill: Skill) -> ActivatedSkill:
        """The skill, ready for use. Raises `SkillError` if it is unreadable or refused and has no last good version."""
        with self._locks.setdefault(skill.key, ProcessLock()).held():
            refreshes = self._refreshes
            activated = self._activate(skill)
            # A refresh waits for no activation, so one that began meanwhile may have missed ours.
            activation = self._activations.get(skill.key)
            if refreshes != self._refreshes and activation and self._refresh_one(activation, skill):
                self._replaced.add(skill.name)
                return self._activate(skill)
            return activated

    def _activate(self, skill: Skill) -> ActivatedSkill:
        key = skill.key
        earlier = self._activations.get(key)
        grant = self._grant(skill)
        manifest = freshness.current_manifest_version(skill.entry, earlier.manifest if earlier else None)
        if earlier and _is_current(earlier, skill, grant, manifest):
            earlier.manifest = manifest
            return earlier.activated
        files = _files_version(skill, grant, earlier.files if earlier else None)
        try:
            activation = self._admit(skill, grant, earlier)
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
        self._activations[key] = activation
        self._failures.pop(key, None)
        return activation.activated

    def _admit(self, listed: Skill, grant: Grant, earlier: _Activation | None) -> _Activation:
        """Read, validate, check trust, activate. It returns `earlier` if that is what would come of it."""
        skill = listed.reread()
        if earlier and earlier.grant == grant and not skill.body:
            return earlier  # an empty body is most likely the middle of a save, and waits for a refresh
        _refuse(self.validation.run(self.validation.blocking, skill))
        contents = SkillContents(skill, self._registry, self._grant)
        _refuse(self.validation.current_findings(skill, with_shared=True))  # a file may have changed while we read

        if earlier is None or earlier.fingerprint != contents.fingerprint:
            return _Activation(contents.activate(self._trust), contents.fingerprint, grant)
        if earlier.retry_tools and (mended := self._retry(earlier, contents)):
            return _Activation(mended, contents.fingerprint, grant)
        earlier.grant = grant
        earlier.activated.skill = skill
        return earlier

    def _retry(self, failed: _Activation, contents: SkillContents) -> ActivatedSkill | None:
        started = time.monotonic()
        activated = contents.activate(self._trust)
        seconds = time.monotonic() - started
        failed.retry_tools = False
        if seconds > _SLOW_FAILURE_SECONDS:  # such as a server's timeout, which must not hold up every load
            failed.no_retry_before = time.monotonic() + _RETRY_PAUSE_FACTOR * seconds
        return None if activated.all_tools_failed else activated

    @contextlib.contextmanager
    def validated(self, skill: Skill) -> Iterator[None]:
        """Raises `SkillError` if a validator refuses the skill's files as they are before or after the block."""
        _refuse(self.validation.current_findings(skill, with_shared=True))
        yield
        _refuse(self.validation.current_findings(skill, with_shared=True))

    def activated_keys(self) -> list[SkillKey]:
        return list(self._activations)

    def last_good(self, key: SkillKey) -> Skill | None:
        """The skill as it was last activated, with its text in memory."""
        activation = self._activations.get(key)
        return activation.activated.skill if activation else None

    def refresh(self, listed: Callable[[SkillKey], Skill | None]) -> list[str]:
        """Catch up with a new scan, and name the activated skills that changed. No skill's code runs."""
        changed = [self._replaced.pop() for _ in range(len(self._replaced))]
        self._failures.clear()
        self._refreshes += 1
        for key in self._locks.copy() | self._activations.copy():
            skill = listed(key)
            activation = self._activations.get(key)
            if activation and skill and self._refresh_one(activation, skill):
                changed.append(skill.name)
            if skill is None:
                self._activations.pop(key, None)
                self._locks.pop(key, None)
        self._registry.clean_up_tool_loaders()
        return changed

    def _refresh_one(self, activation: _Activation, skill: Skill) -> bool:
        """Whether the skill has changed. Its activation goes, unless the edit was to a file that is read on demand."""
        has_new_modules = activation.missing_modules != missing_modules(activation.activated.problems)
        if has_new_modules or activation.grant != self._grant(skill):
            self._drop(skill.key, activation)
            return True
        if activation.activated.all_tools_failed:
            activation.retry_tools = time.monotonic() >= activation.no_retry_before
        files = _files_version(skill, activation.grant, activation.files)
        edited = activation.files is None or files.id != activation.files.id
        if edited:
            try:
                contents = SkillContents(skill.reread(), self._registry, self._grant)
            except SkillError:
                return False  # the last good version stays, and the next refresh looks again
            if contents.fingerprint != activation.fingerprint:
                self._drop(skill.key, activation)
        activation.files = files
        activation.entry = skill.entry
        return edited

    def _drop(self, key: SkillKey, activation: _Activation) -> None:
        if self._activations.get(key) is activation:  # another thread may have put a newer one there
            self._activations.pop(key, None)

    def close(self) -> None:
        self._activations.clear()
        self._registry.clean_up_tool_loaders()

    def problems(self) -> list[Diagnostic]:
        """What went wrong in activating skills."""
        found = [problem for failure in self._failures.copy().values() for problem in failure]
        for activation in self._activations.copy().values():
            found += activation.activated.problems
        return found

    def is_trusted(self, skill: Skill, *, shared: bool = False) -> bool:
        if shared:  # neither a verifier nor a digest of its own files vouches for the others
            return self._is_granted(skill, coverage=(True,))
        return self._is_granted(skill) or verify(skill, self._registry).files is not None

    def _is_granted(self, skill: Skill, coverage: tuple[bool, ...] = (False, True)) -> bool:
        grant = self._grant(skill)
        if grant.any_content or grant.current_content:
            return True
        try:
            return bool(grant.digests) and any(skill.digest(shared=shared) in grant.digests for shared in coverage)
        except SkillError:
            return False

    def withheld(self, skill: Skill) -> Diagnostic | None:
        """A diagnostic if the skill has code that may not run."""
        if skill.origin.vouched_for or (skill.entry.fetched_on_demand and skill.key not in self._activations):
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
            message += self._trust.why_not(skill) + verify(skill, self._registry).failure
        problem = report("code-withheld", message, path=skill.location, skill=skill.name)
        can_be_pasted = re.fullmatch(r"\w[\w.-]*", skill.name)
        return attrs.evolve(problem, remedy=problem.remedy.replace("NAME", skill.name)) if can_be_pasted else problem

    def declared_tools(self, skill: Skill) -> list[str]:
        """The names of the skill's tools, as far as they are known without running or fetching anything."""
        activation = self._activations.get(skill.key)
        if activation and activation.activated.tools:
            return list(activation.activated.tools)
        return [] if skill.entry.fetched_on_demand else ToolLoading(self._registry, skill).declared_names()

    def _grant(self, skill: Skill) -> Grant:
        return self._trust.grant(skill, self._is_contested)


def _is_current(activation: _Activation, skill: Skill, grant: Grant, manifest: freshness.Version) -> bool:
    if activation.retry_tools or activation.entry is not skill.entry:
        return False
    return activation.grant == grant and activation.manifest is not None and activation.manifest.id == manifest.id


def _files_version(skill: Skill, grant: Grant, earlier: freshness.Version | None) -> freshness.Version:
    """Shared files are read on demand, so they matter here only where trust is bound to their content."""
    outside = skill.mcp_config_files()
    if grant.digests or grant.current_content:
        with contextlib.suppress(SkillError):  # reading the skill reports it
            outside = skill.outside_files()
    return freshness.files_version(skill.entry, earlier, outside)


def _refuse(findings: Iterable[Diagnostic]) -> None:
    if errors := errors_among(findings):
        raise SkillError(*errors)
