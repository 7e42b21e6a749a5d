"""What a reviewer needs to know of a skill that may not be in any source yet. None of its code runs."""

from typing import NamedTuple

from skillhost.activation.tool_loading import ToolLoading
from skillhost.diagnostics.diagnostic import Diagnostic
from skillhost.errors import SkillError
from skillhost.hooks.registry import PluginRegistry
from skillhost.library.validation import Validation, errors_among
from skillhost.scripts.detection import scripts_of
from skillhost.skills.skill import Skill


class Inspection(NamedTuple):
    """A skill's code, and what the validators say of it."""

    scripts: list[str]
    tools: list[str]
    """The names that can be told without running anything."""
    tool_loaders: list[str]
    """The names of the loaders that would give it tools."""
    findings: list[Diagnostic]
    """From every validator, those that only `skillhost check` runs too."""
    refusals: list[Diagnostic]
    """The errors that would keep it from loading. Those may also be about its shared files."""


def inspect_skill(registry: PluginRegistry, skill: Skill) -> Inspection:
    validation = Validation(registry)
    try:
        _ = skill.body  # it raises for a skill that cannot be read
        scripts = scripts_of(skill, skill.files())
        refusals = errors_among(validation.current_findings(skill, with_shared=True))
    except SkillError as error:
        problems = list(error.diagnostics)
        return Inspection(scripts=[], tools=[], tool_loaders=[], findings=problems, refusals=problems)
    loading = ToolLoading(registry, skill)
    return Inspection(
        scripts=scripts,
        tools=loading.declared_names(),
        tool_loaders=[loader.name for loader in loading.loaders],
        findings=list(dict.fromkeys([*validation.run(validation.every, skill), *refusals])),
        refusals=refusals,
    )
