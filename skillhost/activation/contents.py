"""Reading a skill and checking its trust, which runs none of its code, and then activating what was read."""

import contextlib
import posixpath
from collections.abc import Callable

import attrs

from skillhost.activation.activated import ActivatedSkill
from skillhost.activation.tool_loading import ToolLoading
from skillhost.activation.trust import Grant, Trust
from skillhost.activation.verification import verify
from skillhost.errors import SkillError
from skillhost.hooks.registry import PluginRegistry
from skillhost.scripts.detection import is_script_path, scripts_of
from skillhost.skills.entries import FolderEntry
from skillhost.skills.skill import Skill


class SkillContents:
    """What a skill holds at one moment, and whether that may run. Raises `SkillError` if it cannot be read."""

    def __init__(self, skill: Skill, registry: PluginRegistry, grant_of: Callable[[Skill], Grant]) -> None:
        from skillhost.skills.digest import digest

        self._skill = skill
        self._grant = grant_of(skill)
        self._body = skill.body
        self._files = skill.files()
        self._loading = ToolLoading(registry, skill)
        self._scripts = [*_scripts(skill, self._files), *shared_scripts(skill)]
        self._has_code = bool(self._loading.loaders or self._scripts)

        self._copied = skill.contents() if self._needs_copy() else None
        self._digest = digest(self._copied) if self._copied else None
        if self._copied and self._grant.digests and self._digest not in self._grant.digests:
            # A digest of its own files alone lets those run, and leaves the shared ones out of the copy.
            self._copied = skill.contents(shared=False)
            self._digest = digest(self._copied)
        self._trusted = self._is_trusted(grant_of)
        self._verified = None if self._trusted else verify(skill, registry).files
        if self._verified:
            self._copied = self._verified
            self._digest = digest(self._verified)
            self._trusted = True
        self._code_digest = digest(self._tool_files() if self._trusted else {})

    @property
    def fingerprint(self) -> object:
        """Equal for two readings that would activate to the same thing."""
        text = (self._skill.name, self._skill.frontmatter, self._body, self._authored_files(), self._has_code)
        basis = (self._grant.any_content, self._grant.current_content, bool(self._verified))
        code = (self._digest, self._code_digest, basis)
        return text, code if self._trusted else None

    def _authored_files(self) -> list[str]:
        """Without a log that its tools have begun, which is no reason to import them again."""
        if not (self._trusted and self._loading.loaders):
            return self._files
        from skillhost.skills.own_outputs import own_outputs

        outputs = own_outputs(self._skill, self._files)
        return [path for path in self._files if path not in outputs]

    def _needs_copy(self) -> bool:
        """Whether its code would run from a private copy: trust is for these very bytes, or they are not on disk."""
        if self._grant.digests:
            return True
        is_off_disk = self._grant.any_content and self._skill.path is None
        return self._has_code and (self._grant.current_content or is_off_disk)

    def _is_trusted(self, grant_of: Callable[[Skill], Grant]) -> bool:
        if self._grant.current_content:
            # The callback is asked again, so that the bytes that we hold lie between two of its answers.
            return grant_of(self._skill).current_content
        return self._grant.any_content or self._digest in self._grant.digests

    def _tool_files(self) -> dict[str, bytes]:
        """The files whose change calls for loading the tools again."""
        contents = {}
        for path in self._loading.tool_files():
            with contextlib.suppress(SkillError):  # one that is too large for us may still serve the tool
                contents[path] = self._read(path)
        return contents

    def _read(self, path: str) -> bytes:
        return self._copied[path] if self._copied and path in self._copied else self._skill.read_listed(path)

    def activate(self, trust: Trust) -> ActivatedSkill:
        """Runs the skill's code, if it is trusted."""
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
        if not self._trusted:
            return activated
        if self._copied is None:
            activated.loaded_from = attrs.evolve(self._skill)
        else:
            from skillhost.activation.private_copy import private_copy

            activated.loaded_from = private_copy(self._skill, self._copied, exact=bool(self._verified))
            own = _scripts(activated.loaded_from, [path for path in self._files if path in self._copied])
            activated.own_files_only = any(path not in self._copied for path in self._skill.outside_files())
            activated.scripts = [*own, *filter(is_shared_script, self._copied)]
        activated.runnable = attrs.evolve(activated.loaded_from)
        activated.trusted_digest = self._digest if self._grant.digests and not self._verified else None
        self._loading.load(activated.loaded_from)
        return activated


def has_code(skill: Skill, registry: PluginRegistry) -> bool:
    return bool(ToolLoading(registry, skill).loaders or _scripts(skill, skill.files()) or shared_scripts(skill))


def _scripts(skill: Skill, files: list[str]) -> list[str]:
    try:
        return scripts_of(skill, files)
    except (OSError, OverflowError):
        return []


def shared_scripts(skill: Skill) -> list[str]:
    """Those that SKILL.md itself names. Following every shared file would slow each load."""
    entry = skill.entry
    if not (isinstance(entry, FolderEntry) and entry.collection) or entry.collection.folder == entry.folder:
        return []
    from skillhost.skills import shared_files

    return sorted(filter(is_shared_script, shared_files.named_in(entry, skill.body, _may_be_a_script)))


def is_shared_script(path: str) -> bool:
    """A file in a `tools` folder may define tools, and running it would be a way round their approval."""
    if not path.startswith("../"):
        return False
    folders = posixpath.dirname(path).split("/")
    if path.endswith(".py") and "tools" in folders:
        return False
    name = posixpath.basename(path)
    return is_script_path(f"scripts/{name}" if {"scripts", "bin"}.intersection(folders) else name)


def _may_be_a_script(written: str) -> bool:
    return is_shared_script(f"../{written}")
