"""Activating a skill: its text, files and tools, made once for each content and shared by every session."""

import os
import threading
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import attrs

from skillhost.code.scripts import scripts_of
from skillhost.contributions import ToolLoader
from skillhost.diagnostics import Diagnostic, describe, report
from skillhost.errors import SkillError
from skillhost.host import Host
from skillhost.log import WARNING, log
from skillhost.skill import Origin, Skill
from skillhost.text import quoted
from skillhost.tools import Tool
from skillhost.trust import Grant, Trust

if TYPE_CHECKING:
    from skillhost.code.binding import BoundTool

Key = tuple[Origin, str]


@attrs.define(eq=False)
class Bundle:
    skill: Skill
    grant: Grant
    stamp: object
    fingerprint: object
    body: str
    files: list[str]
    trusted: bool
    has_code: bool
    scripts: list[str]
    runnable: Skill | None = None
    """The skill on disk whose code may run: itself, or a private copy of the bytes that were checked."""
    tools: list["BoundTool"] = attrs.field(factory=list)
    problems: list[Diagnostic] = attrs.field(factory=list)


class Bundles:
    def __init__(self, host: Host, trust: Trust) -> None:
        self._host, self._trust = host, trust
        self._made: dict[Key, Bundle] = {}
        self._failures: dict[Key, tuple[Diagnostic, ...]] = {}
        self._locks: dict[Key, threading.RLock] = {}

    def get(self, skill: Skill) -> Bundle:
        """Raises `SkillError` if the skill cannot be read."""
        key = key_of(skill)
        with self._locks.setdefault(key, threading.RLock()):
            grant, bundle = self._trust.grant(skill), self._made.get(key)
            if bundle is None or bundle.grant != grant or bundle.skill.entry is not skill.entry:
                try:
                    bundle = self._made[key] = self._make(skill, grant, bundle)
                except SkillError as error:
                    self._failures[key] = error.diagnostics
                    raise
                self._failures.pop(key, None)
            return bundle

    def recheck(self, current: Callable[[Key], Skill | None]) -> list[str]:
        """Forget each bundle whose files or trust have changed, and name its skill. Runs no skill code."""
        changed = []
        self._failures.clear()
        for key, bundle in self._made.copy().items():
            with self._locks.setdefault(key, threading.RLock()):
                skill = current(key)
                if skill is None or not self._still_holds(bundle, skill):
                    self._made.pop(key, None)
                    self._locks.pop(key, None)
                    changed.append(bundle.skill.name)
        return changed

    def problems(self) -> list[Diagnostic]:
        found = [problem for failure in self._failures.copy().values() for problem in failure]
        return found + [problem for bundle in self._made.copy().values() for problem in bundle.problems]

    def clear(self) -> None:
        self._made.clear()

    def is_trusted(self, skill: Skill) -> bool:
        grant = self._trust.grant(skill)
        try:
            return grant is True or (bool(grant) and skill.digest() in grant)
        except SkillError:
            return False

    def withheld(self, skill: Skill) -> Diagnostic | None:
        """A diagnostic if the skill has code that may not run."""
        if skill.origin.vouched_for or (skill.entry.frontmatter is not None and key_of(skill) not in self._made):
            return None  # a skill that is fetched on demand is not fetched for this
        try:
            has_code = self._loaders(skill, []) or scripts_of(skill, skill.files())
        except Exception:
            return None  # loading the skill reports it
        if not has_code or self.is_trusted(skill):
            return None
        changed = " It has changed since it was trusted." if self._trust.grant(skill) else ""
        message = f"The code of {quoted(skill.name)}, from {skill.source}, is withheld until it is trusted.{changed}"
        return report("code-withheld", message, path=skill.location, skill=skill.name)

    def declared_tools(self, skill: Skill) -> Iterator[str]:
        """The names of the skill's tools, as far as they are known without running anything."""
        if bundle := self._made.get(key_of(skill)):
            yield from (bound.tool.name for bound in bundle.tools)
        elif skill.entry.frontmatter is None:
            for loader in self._host.contributions(ToolLoader):
                try:
                    yield from list(loader.declares(skill)) if loader.declares else ()
                except Exception as error:
                    log(WARNING, "tool loader failed", plugin=self._host.provider(loader), exc_info=error)

    def _still_holds(self, bundle: Bundle, skill: Skill) -> bool:
        grant, stamp = self._trust.grant(skill), _stamp(skill)
        if grant != bundle.grant:
            return False
        try:
            if (stamp is None or stamp != bundle.stamp) and self._read(skill, grant)[
                0
            ].fingerprint != bundle.fingerprint:
                return False
        except SkillError:
            return False
        bundle.skill, bundle.stamp = skill, stamp
        return True

    def _read(self, skill: Skill, grant: Grant) -> tuple[Bundle, list[ToolLoader], dict[str, bytes] | None]:
        """The bundle without its tools, the loaders that apply, and the bytes to copy if it cannot run in place."""
        from skillhost.digest import digest

        stamp, files = _stamp(skill), skill.files()
        problems: list[Diagnostic] = []
        loaders = self._loaders(skill, problems)
        try:
            scripts = scripts_of(skill, files)
        except (OSError, OverflowError):
            scripts = []
        has_code = bool(loaders or scripts)
        contents, code, trusted = None, None, grant is True
        if (grant is True and has_code and not skill.path) or (grant is not True and grant):
            contents = skill.contents()
            code = digest(contents)
            trusted = grant is True or code in grant
        elif trusted and loaders:
            code = digest({path: skill._read(path) for path in files if path.endswith((".py", "mcp.json"))})
        body = skill.body
        fingerprint = (skill.name, skill.frontmatter, body, files, code)
        bundle = Bundle(skill, grant, stamp, fingerprint, body, files, trusted, has_code, scripts, problems=problems)
        return bundle, loaders, contents

    def _make(self, skill: Skill, grant: Grant, earlier: Bundle | None) -> Bundle:
        bundle, loaders, contents = self._read(skill, grant)
        if earlier and (earlier.fingerprint, earlier.trusted) == (bundle.fingerprint, bundle.trusted):
            earlier.skill, earlier.grant, earlier.stamp = skill, grant, bundle.stamp
            return earlier
        if bundle.trusted:
            # A copy even when it runs in place: what a loader ties to this object ends with the bundle.
            bundle.runnable = attrs.evolve(skill) if contents is None else _private_copy(skill, contents)
            for loader in loaders:
                self._load_tools(bundle, bundle.runnable, loader)
        return bundle

    def _loaders(self, skill: Skill, problems: list[Diagnostic]) -> list[ToolLoader]:
        loaders = []
        for loader in self._host.contributions(ToolLoader):
            try:
                loaders += [loader] if loader.applies(skill) else []
            except Exception as error:
                problems.append(self._problem(skill, loader, f"The tool loader {self._host.provider(loader)}", error))
        return loaders

    def _load_tools(self, bundle: Bundle, runnable: Skill, loader: ToolLoader) -> None:
        try:
            for item in loader.load(runnable):
                if isinstance(item, Tool):
                    self._bind(bundle, loader, item)
                else:
                    bundle.problems.append(self._placed(item, bundle, runnable, loader))
        except (Exception, SystemExit) as error:
            what = f"The tool loader {self._host.provider(loader)}"
            bundle.problems.append(self._problem(bundle.skill, loader, what, error))

    def _bind(self, bundle: Bundle, loader: ToolLoader, tool: Tool) -> None:
        from skillhost.code.binding import BoundTool

        try:
            same_name = next((bound.tool for bound in bundle.tools if bound.tool.name == tool.name), None)
            if same_name is None:
                bundle.tools.append(BoundTool(tool))
            elif same_name is not tool:
                raise ValueError("the skill already has a tool of that name")
        except Exception as error:
            bundle.problems.append(self._problem(bundle.skill, loader, f"The tool {quoted(tool.name)}", error))

    def _placed(self, problem: Diagnostic, bundle: Bundle, runnable: Skill, loader: ToolLoader) -> Diagnostic:
        skill = bundle.skill
        log(WARNING, "tools failed to load", skill=skill.name, cause=problem.message, exc_info=problem.exception)
        path = problem.path.replace(runnable.entry.location, skill.entry.location) if problem.path else skill.location
        return attrs.evolve(problem, path=path, skill=skill.name, provider=self._host.provider(loader))

    def _problem(self, skill: Skill, loader: ToolLoader, what: str, error: BaseException) -> Diagnostic:
        log(WARNING, "tools failed to load", skill=skill.name, exc_info=error)
        problem = report("tool-failed", f"{what} failed: {describe(error)}", path=skill.location, skill=skill.name)
        return attrs.evolve(problem, provider=self._host.provider(loader), exception=error)


def key_of(skill: Skill) -> Key:
    return skill.origin, skill.entry.location


def _stamp(skill: Skill) -> object:
    try:
        return skill.entry.stamp()
    except OSError:
        return None


def _private_copy(skill: Skill, contents: dict[str, bytes]) -> Skill:
    import shutil
    import tempfile

    from skillhost.digest import canonical

    root = tempfile.mkdtemp(prefix="skillhost-")
    try:
        for path, data in contents.items():
            file = Path(root, "skill", path)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(canonical(path, data))
            file.chmod(0o700)
        copy = attrs.evolve(Skill.from_path(Path(root, "skill")), name=skill.name, origin=skill.origin)
    except (OSError, SkillError) as error:
        shutil.rmtree(root, ignore_errors=True)
        message = f"Cannot copy the skill in order to run its code: {describe(error)}."
        raise SkillError(report("unreadable", message, path=skill.location, skill=skill.name)) from error
    owner = os.getpid()

    def remove() -> None:
        if os.getpid() == owner:  # a forked worker must not remove it from under its siblings
            shutil.rmtree(root, ignore_errors=True)

    weakref.finalize(copy, remove)
    return copy
