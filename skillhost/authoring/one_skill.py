"""Repairing and checking a single skill."""

import contextlib
import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import attrs

from skillhost._util.threads import cached_property
from skillhost.activation.trust import Trust
from skillhost.authoring import fixing, references, undecorated, validator_fixes
from skillhost.authoring.ignoring import IgnoreRule
from skillhost.diagnostics.diagnostic import Diagnostic, describe, report
from skillhost.errors import SkillError
from skillhost.hooks.registry import PluginRegistry
from skillhost.library.gate import Gate
from skillhost.skills import manifest
from skillhost.skills.entries import SkillEntry
from skillhost.skills.frontmatter import Refusal
from skillhost.skills.links import Link
from skillhost.skills.skill import Origin, Skill


class CheckedSkill(NamedTuple):
    """A skill that could be read, with what the checks across a whole library need to know of it."""

    skill: Skill
    references: list[references.Reference]


class _SkillReadOnce(Skill):
    """A skill as validators see it in a check. They share one listing of its files, and one search for its links."""

    @cached_property
    def _listed_files(self) -> list[str]:
        return super().files()

    def files(self) -> list[str]:
        return list(self._listed_files)

    @cached_property
    def _found_links(self) -> list[Link]:
        return super().links()

    def links(self) -> list[Link]:
        return list(self._found_links)


class SkillChecker:
    """Runs every validator on a skill, including those that a resolver leaves out."""

    def __init__(self, registry: PluginRegistry, ignored: Sequence[IgnoreRule]) -> None:
        self.fixed: list[str] = []
        """The files that `repair` has rewritten."""
        self._registry = registry
        self._ignored = ignored
        # Asking to import tools is the author's consent to run local code. Remote code still needs stored trust.
        self._gate = Gate(registry, Trust(None))
        self._validation = self._gate.validation

    def check(
        self, entry: SkillEntry, origin: Origin, *, import_tools: bool
    ) -> tuple[CheckedSkill | None, list[Diagnostic]]:
        """The skill, or None if it cannot be read, and its problems."""
        parsed, text = _read_manifest(entry)
        problems = manifest.diagnostics(entry, parsed)
        if parsed.fields is None:
            return None, problems
        skill = Skill(parsed.name, parsed.fields, entry, origin)
        # The validators share one reading of SKILL.md. The skill that is returned lacks it, to keep memory low.
        with_text = _SkillReadOnce(parsed.name, parsed.fields, entry, origin, manifest_text=text)
        try:
            _ = with_text.body, with_text.files()  # either raises for a skill that cannot be read
            problems += self._validation.run(self._validation.every, with_text)
            if import_tools:
                problems += self._tool_problems(skill)
        except SkillError as error:
            return None, [*problems, *error.diagnostics]
        return CheckedSkill(skill, list(references.references_of(with_text))), problems

    def repair(self, entry: SkillEntry, origin: Origin) -> Iterator[Diagnostic]:
        """Make our own repairs and then those that validators offer. Yields a diagnostic for each that fails."""
        try:
            if fixing.fix(entry):
                self.fixed.append(entry.manifest_location)
        except OSError as error:
            yield report("fix-failed", f"Cannot write it: {manifest.cause(error)}.", path=entry.manifest_location)
        for validator in (validator for validator in self._validation.every if validator.fix):
            parsed = manifest.read(entry, whole=True)  # as the validator before this one left it
            if parsed.fields is None or entry.folder is None:
                return
            skill = Skill(parsed.name, parsed.fields, entry, origin)
            if not any(map(self._needs_repair, self._validation.run([validator], skill))):
                continue
            try:
                self.fixed += map(str, validator_fixes.apply(validator, skill))
            except (Exception, SystemExit) as error:
                provider = self._registry.provider(validator)
                message = f"The repair by {validator.name} of {provider} was not made: {describe(error)}."
                yield report("fix-failed", message, path=skill.location, skill=skill.name, provider=provider)

    def close(self) -> None:
        """Stop whatever importing the skills' tools has started."""
        self._gate.close()

    def _needs_repair(self, problem: Diagnostic) -> bool:
        return problem.code != "validator-crashed" and not any(rule.covers(problem) for rule in self._ignored)

    def _tool_problems(self, skill: Skill) -> list[Diagnostic]:
        with contextlib.redirect_stdout(sys.stderr):
            problems = list(self._gate.activate(skill).problems)
            if withheld := self._gate.withheld(skill):
                problems.append(withheld)
        errors = [attrs.evolve(problem, severity="error") for problem in problems]
        return [*errors, *undecorated.undecorated_functions(skill).values()]


def _read_manifest(entry: SkillEntry) -> tuple[manifest.ParsedManifest, str | None]:
    """The parsed SKILL.md, and its text if that is at hand."""
    if not entry.fetched_on_demand:
        with contextlib.suppress(Refusal):  # `manifest.read` reports it
            text = manifest.read_text(entry)
            return manifest.parse(entry, text), text
    return manifest.read(entry, whole=True), None
