"""Running a `context: fork` skill in a child session. Only the subagent's answer enters the parent's history."""

import time
from collections.abc import Callable
from typing import Any

from skillhost._util.callbacks import with_deps
from skillhost._util.sync_async import Driver
from skillhost._util.text import quoted
from skillhost.activation import results
from skillhost.errors import ToolError
from skillhost.session.events import EventEmitter
from skillhost.session.loaded_skills import LoadedSkills
from skillhost.session.settings import SessionSettings
from skillhost.skills.skill import Skill
from skillhost.tools import Result

MAX_DEPTH = 3
"""How deeply subagents may be nested."""


class Subagents:
    """Hands a session's `context: fork` skills to the host's `delegate`."""

    def __init__(
        self,
        settings: SessionSettings,
        loaded: LoadedSkills,
        events: EventEmitter,
        make_child: Callable[[Skill, str | None], Any],
    ) -> None:
        """`make_child` gives a session with the same skills, trust and options, and this skill loaded."""
        self._settings = settings
        self._loaded = loaded
        self._events = events
        self._make_child = make_child

    def would_run(self, skill: Skill) -> bool:
        """Whether loading this skill runs a subagent. It does not if the skill is loaded, as in that subagent's
        session.
        """
        if self._settings.delegate is None or not skill.forks:
            return False
        return self._loaded.name_of(skill) not in self._loaded.skills

    async def run(self, skill: Skill, arguments: str | None, driver: Driver) -> Result:
        """Run the skill in a subagent, and return its answer. Raises what `delegate` raises."""
        delegate = self._settings.delegate
        assert delegate
        name = skill.lookup_name
        if self._settings.depth >= MAX_DEPTH:
            raise ToolError(f"The skill {quoted(name)} needs a subagent, but subagents can nest only {MAX_DEPTH} deep.")
        child = await driver.run(self._make_child, skill, arguments)
        task = arguments or f"Follow the instructions of the skill {quoted(name)}, and report the result."
        started = time.perf_counter()
        result = Result(text="", is_error=True)
        try:
            answer = await driver.run(with_deps(delegate, self._settings.deps), child, task)
            if answer is None:
                raise ToolError(f"The subagent of the skill {quoted(name)} gave no answer.")
            result = results.from_value(answer)
            return result
        finally:
            seconds = time.perf_counter() - started
            self._events.emit("delegate", skill=name, is_error=result.is_error, seconds=seconds, size=len(result.text))
