"""Calling one skill's tools and scripts from a test, through the same checks as a model's calls."""

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Self

from skillhost.errors import SkillError, ToolError
from skillhost.resolver import Resolver
from skillhost.session.script_calls import without_file_list
from skillhost.skills.skill import Skill
from skillhost.tools import Result, ToolSpec

if TYPE_CHECKING:
    from skillhost.session.options import Scripts

_SESSION_TOOLS = ("load_skill", "run_skill_script", "run_skill_command")


def load_skill(
    skill: str | os.PathLike[str] | Skill,
    *,
    deps: Any = None,
    scripts: "Scripts" = True,
    workspace: str | os.PathLike[str] = ".",
    plugins: Iterable[object] = (),
) -> "LoadedSkill":
    """Load one skill for a test, with its code trusted. An exception from importing a tool file is raised here.

    Args:
        skill: The skill's folder, or a `Skill`.
        deps: What its tools get as `context.deps`.
        scripts: How its scripts are run, as for `Resolver.session`.
        workspace: The folder in which its scripts run.
        plugins: Plugin objects to use besides the installed ones.
    """
    __tracebackhide__ = True
    found = skill if isinstance(skill, Skill) else Skill.from_path(skill)
    resolver = Resolver(found, scopes=(), trust=True, plugins=plugins)
    _raise_failures(resolver)
    loaded = LoadedSkill(resolver, found.name, deps, scripts, workspace)
    _raise_failures(resolver)
    return loaded


class LoadedSkill:
    """A skill under test, loaded in a session of its own by `load_skill`.

    Calls count as approved, and a failure is raised with its own traceback.
    """

    def __init__(
        self, resolver: Resolver, name: str, deps: Any, scripts: "Scripts", workspace: str | os.PathLike[str]
    ) -> None:
        self._resolver = resolver
        self.skill = resolver.get(name)
        """The skill under test."""
        self.session = resolver.session(deps=deps, scripts=scripts, workspace=workspace, preload=[name])
        """The session in which the skill is loaded. Its `call` returns what a model would get."""

    @property
    def tools(self) -> dict[str, ToolSpec]:
        """The skill's tools as the model sees them, by name."""
        return {spec.name: spec for spec in self.session.tool_specs() if spec.name not in _SESSION_TOOLS}

    def call(self, tool: str, /, **arguments: Any) -> Any:
        """Call a tool, whether it is sync or async, and return its value."""
        __tracebackhide__ = True
        return _value(self.session.call(tool, arguments, approved=True))

    async def acall(self, tool: str, /, **arguments: Any) -> Any:
        """The same as `call`, for an async test."""
        __tracebackhide__ = True
        return _value(await self.session.acall(tool, arguments, approved=True))

    def run_script(self, script: str, *args: str, stdin: str | None = None) -> str:
        """Run the script at this path in the skill, and return its output. Raises `ToolError` if it fails."""
        __tracebackhide__ = True
        request = {"skill": self.skill.name, "script": script, "args": list(args), "stdin": stdin}
        result = self.session.call("run_skill_script", request, approved=True)
        _value(result)
        return without_file_list(result)

    def close(self) -> None:
        """Stop what a plugin's tool loader has started. Python tools need no closing."""
        self._resolver.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _value(result: Result) -> Any:
    __tracebackhide__ = True
    if result.is_error:
        raise result.exception or ToolError(result.text)
    return result.value


def _raise_failures(resolver: Resolver) -> None:
    __tracebackhide__ = True
    for problem in resolver.diagnostics:
        if problem.skill and (problem.severity == "error" or problem.code == "tool-failed"):
            resolver.close()
            if problem.exception is None:
                raise SkillError(problem)
            if isinstance(problem.exception, SystemExit):
                raise SkillError(problem) from problem.exception
            problem.exception.add_note(str(problem))
            raise problem.exception
