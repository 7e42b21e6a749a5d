"""Turning a failed call into an error result, and reporting it to the log and to observers."""

import contextlib

from skillhost._util.log import Logger
from skillhost._util.sync_async import is_stray_cancellation
from skillhost.activation import results
from skillhost.errors import SkillhostError
from skillhost.session.arguments import parse_arguments
from skillhost.session.browsing import path_in, skill_name_in
from skillhost.session.events import EventEmitter
from skillhost.session.loaded_skills import LoadedSkills
from skillhost.session.tool_list import ToolList
from skillhost.tools import Result, ToolCall


class Failures:
    """Handles the failed calls of one session."""

    def __init__(self, loaded: LoadedSkills, tool_list: ToolList, events: EventEmitter, logger: Logger) -> None:
        self._loaded = loaded
        self._tool_list = tool_list
        self._events = events
        self._logger = logger

    def result_of(self, call: ToolCall, error: BaseException) -> Result:
        """Log the error and return it as a result. The host's own interruption or cancellation is raised again."""
        if not (isinstance(error, Exception | SystemExit) or is_stray_cancellation(error)):
            raise error
        logger = self._logger.bind(tool=call.name)
        if skill := self._skill_of(call):
            logger = logger.bind(skill=skill)
        if isinstance(error, SkillhostError):
            logger.debug("call failed")
        else:
            logger.warning("call failed", exc_info=error)
        return results.from_error(error)

    def report_not_run(self, call: ToolCall, error: BaseException) -> None:
        """Tell observers of a failed load, or of a call that failed before it ran. `Browser` reports failed reads."""
        skill = self._skill_of(call)
        reason = type(error).__name__
        if not self._tool_list.loads_or_reads(call.name):
            tool = call.name if self._tool_list.can_route(call.name) else None
            self._events.emit("refuse", skill=skill, tool=tool, is_error=True, reason=reason)
            return
        with contextlib.suppress(SkillhostError):
            arguments = parse_arguments(call.arguments)
            if not path_in(arguments):
                self._events.emit("load", skill=skill, is_error=True, reason=reason, arguments=arguments)

    def _skill_of(self, call: ToolCall) -> str | None:
        """The skill that a call is about. A name that the model made up gives None, so that it is never logged."""
        if owner := self._loaded.tool_owners.get(call.name):
            return owner.skill
        if self._tool_list.action_of(call.name):
            with contextlib.suppress(SkillhostError):
                skill = self._loaded.visible.find(skill_name_in(parse_arguments(call.arguments)))
                return skill.lookup_name if skill else None
        return None
