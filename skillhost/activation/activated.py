"""Activating a skill in two steps: a survey, which runs none of its code, and the bundle made from that."""

import contextlib
import os
import posixpath
from collections.abc import Callable
from typing import TYPE_CHECKING

import attrs

from skillhost.activation.tool_loading import ToolLoading
from skillhost.activation.trust import Grant, Trust
from skillhost.diagnostics.diagnostic import Diagnostic
from skillhost.errors import SkillError
from skillhost.hooks.registry import PluginRegistry
from skillhost.scripts.runner import scripts_of
from skillhost.skills.skill import Skill

if TYPE_CHECKING:
    from skillhost.activation.binding import BoundTool


@attrs.define(eq=False, kw_only=True)
class ActivatedSkill:
    """One content of a skill, ready for use and shared by every session."""

    skill: Skill
    body: str
    files: list[str]
    has_code: bool
    scripts: list[str]
    problems: list[Diagnostic]
    trust: Trust
    tools: dict[str, "BoundTool"]
    code_digest: str
    """Stands for the code that its tools were loaded from. It is the same on every machine."""
    runnable: Skill | None = None
    """The skill whose code may run, in its own folder or in a private copy. None if it is not trusted."""
    digest: str | None = None
    """The digest on which its trust rests, if it rests on one."""
    anchor: Skill | None = None
    """The object that the loaders got. Modules and the private copy last as long as it does, so no tool gets it."""

    @property
    def trusted(self) -> bool:
        return self.runnable is not None

    @property
    def has_failed(self) -> bool:
        """Whether it was to have tools, and got none."""
        return bool(self.problems) and not self.tools

    def is_revoked(self) -> bool:
        """Whether the user has taken back the trust on which it rests. That needs no refresh."""
        return self.digest is not None and self.digest not in self.trust.digests(self.skill)


class Survey:
    """What a skill holds at one moment, and whether that may run. Raises `SkillError` if it cannot be read."""

    def __init__(self, skill: Skill, host: PluginRegistry, grant_of: Callable[[Skill], Grant]) -> None:
        from skillhost.skills.digest import digest

        self._skill, self._grant = skill, grant_of(skill)
        self._body, self._files = skill.body, skill.files()
        self._loading, self._scripts = ToolLoading(host, skill), _scripts(skill, self._files)
        self._has_code = bool(self._loading.loaders or self._scripts)

        self._contents = skill.contents() if self._needs_copy() else None
        self._digest = digest(self._contents or self._code_in_place())
        # The callback is asked again, so that the bytes that we hold lie between two of its answers.
        confirmed = self._grant.present and grant_of(skill).present
        self._trusted = self._grant.place or confirmed or self._digest in self._grant.digests
        code = (self._digest, self._grant.place, self._grant.present) if self._trusted else None
        self.fingerprint = (skill.name, skill.frontmatter, self._body, self._files, self._has_code, code)
        """Equal for two surveys that would give the same bundle."""

    def _needs_copy(self) -> bool:
        if self._grant.digests:
            return True
        return self._has_code and (self._grant.present or (self._grant.place and self._skill.path is None))

    def _code_in_place(self) -> dict[str, bytes]:
        """The files whose change calls for loading the tools again: the code, and data that it may read on import."""
        if not (self._grant.place and self._loading.loaders):
            return {}
        code = {path: self._skill._read(path) for path in self._files if path.endswith((".py", "mcp.json"))}
        python = b"".join(source for path, source in code.items() if path.endswith(".py"))
        for path in self._files:
            if path not in code and (path.startswith("tools/") or os.fsencode(posixpath.basename(path)) in python):
                with contextlib.suppress(SkillError):  # one that is too large for us may still serve the tool
                    code[path] = self._skill._read(path)
        return code

    def activate(self, trust: Trust) -> ActivatedSkill:
        """Runs the skill's code, if it is trusted."""
        bundle = ActivatedSkill(
            skill=self._skill,
            body=self._body,
            files=self._files,
            has_code=self._has_code,
            scripts=self._scripts,
            tools=self._loading.tools,
            problems=self._loading.problems,
            trust=trust,
            code_digest=self._digest,
        )
        if self._trusted:
            if self._contents is None:
                bundle.anchor = attrs.evolve(self._skill)
            else:
                from skillhost.activation.private_copy import private_copy

                bundle.anchor = private_copy(self._skill, self._contents)
                bundle.scripts = _scripts(bundle.anchor, bundle.anchor.files())
            bundle.runnable = attrs.evolve(bundle.anchor)
            bundle.digest = self._digest if self._grant.digests else None
            self._loading.load(bundle.anchor)
        return bundle


def has_code(skill: Skill, host: PluginRegistry) -> bool:
    return bool(ToolLoading(host, skill).loaders or _scripts(skill, skill.files()))


def _scripts(skill: Skill, files: list[str]) -> list[str]:
    try:
        return scripts_of(skill, files)
    except (OSError, OverflowError):
        return []
