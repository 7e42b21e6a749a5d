"""What a reviewer needs to know of a skill that may not be in any source yet. None of its code runs."""

from skillhost.activation.tool_loading import ToolLoading
from skillhost.diagnostics.diagnostic import Diagnostic
from skillhost.errors import SkillError
from skillhost.hooks.registry import PluginRegistry
from skillhost.library.validation import Validation, errors_among
from skillhost.scripts.detection import scripts_of
from skillhost.skills.skill import Skill


class Inspection:
    """A skill's code, and what the validators say of it."""

    def __init__(self, registry: PluginRegistry, skill: Skill) -> None:
        self.scripts: list[str] = []
        """The paths of its scripts."""
        self.tools: list[str] = []
        """The names of its tools, as far as they are known without running anything."""
        self.tool_loaders: list[str] = []
        """The names of the loaders that would give it tools."""
        self.refusals: list[Diagnostic] = []
        """The errors, in its own or its shared files, that would keep it from loading."""
        self._skill = skill
        self._validation = Validation(registry)
        self._findings: list[Diagnostic] | None = None
        try:
            _ = skill.body  # it raises for a skill that cannot be read
            self.scripts = scripts_of(skill, skill.files())
            self.refusals = errors_among(self._validation.current_findings(skill, with_shared=True))
        except SkillError as error:
            self.refusals = list(error.diagnostics)
            self._findings = self.refusals
            return
        loading = ToolLoading(registry, skill)
        self.tools = loading.declared_names()
        self.tool_loaders = [loader.name for loader in loading.loaders]

    def __repr__(self) -> str:
        refusals = [refusal.code for refusal in self.refusals]
        return (
            f"Inspection(skill={self._skill.name!r}, scripts={self.scripts}, tools={self.tools}, refusals={refusals})"
        )

    @property
    def findings(self) -> list[Diagnostic]:
        """The findings of every validator, including the slow ones of `skillhost check`, which run on first use."""
        if self._findings is None:
            found = self._validation.run(self._validation.every, self._skill)
            self._findings = list(dict.fromkeys([*found, *self.refusals]))
        return self._findings
