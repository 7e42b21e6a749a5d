"""Reading a skill without running any of its code, and then activating exactly what was read."""

import contextlib
from collections.abc import Callable

import attrs

from skillhost.activation.activated import ActivatedSkill
from skillhost.activation.tool_loading import ToolLoading
from skillhost.activation.trust import Grant, Trust
from skillhost.activation.trust_check import check_trust
from skillhost.errors import SkillError
from skillhost.hooks.registry import PluginRegistry
from skillhost.scripts.detection import is_shared_script, scripts_of
from skillhost.skills.digest import digest
from skillhost.skills.entries import FolderEntry
from skillhost.skills.skill import Skill


class SkillContents:
    """A skill's text, files and trust at one moment. Making one raises `SkillError` if the skill cannot be read."""

    def __init__(self, skill: Skill, registry: PluginRegistry, grant_of: Callable[[Skill], Grant]) -> None:
        self._skill = skill
        self._grant = grant_of(skill)
        self._body = skill.body
        self._files = skill.files()
        self._loading = ToolLoading(registry, skill)
        self._scripts = [*_own_scripts(skill, self._files), *shared_scripts(skill)]
        self._has_code = bool(self._loading.loaders or self._scripts)
        self._check = check_trust(skill, self._grant, grant_of, registry, has_code=self._has_code)
        self._code_digest = digest(self._tool_files() if self._check.trusted else {})

    @property
    def fingerprint(self) -> object:
        """A value that is equal for two `SkillContents` if activating them would give the same result."""
        text = (self._skill.name, self._skill.frontmatter, self._body, self._authored_files(), self._has_code)
        trusted_by = (self._grant.any_content, self._grant.current_content, self._check.by_verifier)
        code = (self._check.digest, self._code_digest, trusted_by)
        return text, code if self._check.trusted else None

    def _authored_files(self) -> list[str]:
        """The files without those that the skill's tools write, such as a log, which need no new import."""
        if not (self._check.trusted and self._loading.loaders):
            return self._files
        from skillhost.skills.own_outputs import own_outputs

        outputs = own_outputs(self._skill, self._files)
        return [path for path in self._files if path not in outputs]

    def _tool_files(self) -> dict[str, bytes]:
        """The contents of the files that the tools depend on."""
        checked = self._check.files or {}
        contents = {}
        for path in self._loading.tool_files():
            with contextlib.suppress(SkillError):  # a file that is too large for us to read may still serve the tool
                contents[path] = checked[path] if path in checked else self._skill.read_listed(path)
        return contents

    def activate(self, trust: Trust) -> ActivatedSkill:
        """Return the skill, ready for use. If it is trusted, this loads its tools, which runs its code."""
        check = self._check
        activated = ActivatedSkill(
            skill=self._skill,
            body=self._body,
            files=self._files,
            scripts=self._scripts,
            has_code=self._has_code,
            has_tool_code=bool(self._loading.loaders),
            code_digest=self._code_digest,
            tools=self._loading.tools,
            problems=self._loading.problems,
            trust=trust,
        )
        if not check.trusted:
            return activated
        if check.files is None:
            activated.loaded_from = attrs.evolve(self._skill)
        else:
            from skillhost.activation.private_copy import private_copy

            activated.loaded_from = private_copy(self._skill, check.files, exact=check.by_verifier)
            own = _own_scripts(activated.loaded_from, [path for path in self._files if path in check.files])
            activated.own_files_only = any(path not in check.files for path in self._skill.outside_files())
            activated.scripts = [*own, *filter(is_shared_script, check.files)]
        activated.runnable = attrs.evolve(activated.loaded_from)
        activated.trusted_digest = check.digest if self._grant.digests and not check.by_verifier else None
        self._loading.load(activated.loaded_from)
        return activated


def has_code(skill: Skill, registry: PluginRegistry) -> bool:
    """Whether the skill has any tools or scripts."""
    return bool(ToolLoading(registry, skill).loaders or _own_scripts(skill, skill.files()) or shared_scripts(skill))


def shared_scripts(skill: Skill) -> list[str]:
    """The scripts outside the skill's folder that its SKILL.md names.

    Scripts that only its other files name are left out, since following those would slow every load.
    """
    entry = skill.entry
    if not (isinstance(entry, FolderEntry) and entry.collection) or entry.collection.folder == entry.folder:
        return []
    from skillhost.skills import shared_files

    named = shared_files.named_in(entry, skill.body, lambda written: is_shared_script(f"../{written}"))
    return sorted(filter(is_shared_script, named))


def _own_scripts(skill: Skill, files: list[str]) -> list[str]:
    try:
        return scripts_of(skill, files)
    except (OSError, OverflowError):
        return []
