"""One conversation's view of the skills."""

import contextlib
import functools
import os
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from skillhost._util import limits
from skillhost._util.folders import make_private_folder
from skillhost._util.log import logger
from skillhost._util.sync_async import AWAITING, BLOCKING, Driver, run_blocking
from skillhost._util.text import quoted
from skillhost._util.threads import cached_property
from skillhost.errors import SkillError, UnknownSkillError
from skillhost.formats.codec import Message, as_messages
from skillhost.history import commands, notes
from skillhost.hooks.registry import PluginRegistry
from skillhost.library.visible import VisibleSkills
from skillhost.session import wording
from skillhost.session.approvals import Approvals
from skillhost.session.catalog import Catalog
from skillhost.session.drivers import ON_EVENT_LOOP, Drivers
from skillhost.session.events import EventEmitter
from skillhost.session.loaded_skills import LoadedSkills
from skillhost.session.pinning import Pinning
from skillhost.session.presentation import Presenter
from skillhost.session.rendering import allowed_tools_of
from skillhost.session.settings import Compactor, Fallback, SessionSettings
from skillhost.session.system_prompt import SystemPrompt
from skillhost.session.tool_list import ToolList
from skillhost.skills.skill import Skill
from skillhost.tools import Result, ToolCall, ToolSpec

if TYPE_CHECKING:
    from skillhost.session.arguments import Arguments
    from skillhost.session.calls import CallRouter
    from skillhost.session.media import Attachments
    from skillhost.session.replies import Responder
    from skillhost.session.state import State
    from skillhost.session.subagents import Subagents


class Session:
    """The skills of one conversation. It is cheap to make, safe for parallel calls, and resumable from `state()`.

    Put `instructions()` in the system prompt. For each request, send `prepare(messages)` and `tools()`, and answer
    the model's calls with `respond(reply)`. A method that may block has an async twin, named with a leading "a".

    `Resolver.session` and `Resolver.asession` make one, from these keyword options:

        format: The provider's shape of messages and tools: "openai-chat" (the default), "openai-responses",
            "anthropic", "gemini" or "bedrock".
        style: Whose names the model's own tools have: "default", "timbal" or "agentium".
        expose: "native" adds a loaded skill's tools to the tool list. "dispatch" keeps the list fixed, and the model
            calls them through `call_skill_tool`. The default is what the format can bear.
        pin: A `PinPolicy` or its name, which decides what stays loaded when the history is cut. "all" by default.
        catalog_chars: The most characters that the catalog takes in the system prompt. 20,000 by default.
        suggest: How many skills that the catalog leaves out `prepare` names for a new request. 5 by default.
        preload: The names of skills that are loaded from the start, with their text in `instructions()`.
        reserved: The names of the host's own tools, which ours then avoid.
        deps: Any value. A tool gets it as `ToolContext.deps`, an observer as `event.deps`, and `approve`,
            `delegate` and a `scripts` function through a parameter named `deps`.
        approve: `approve(skill, tool, arguments)`, sync or async, is asked before a tool or script runs. True runs
            it, None leaves it to the tool's own `approval`, and anything else declines.
        scripts: True lets the model run trusted skills' scripts. A runner's name such as "sandbox", a `ScriptRunner`,
            a `Runner`, or a function of the skill, the script and its arguments, runs them your way. Off by default.
        workspace: The folder in which scripts run, such as "." for a coding agent. By default, the conversation's own.
        locate: `locate(skill)` gives the folder that the model is told of, or None to name none.
        media: The media types that may be attached to results, such as `["image/*", "application/pdf"]`. `()` is
            none. By default images and PDFs for "anthropic" and "gemini", and none for the other formats.
        tool_timeout: The seconds that a tool's call may take, or None for no limit. 300 by default, except for a plain
            function that a sync method calls, which then stays on the caller's thread.
        result_chars: The most characters of a result that the model gets at once, or None. 100,000 by default.
        host_tools: The host's own `Tool`s, each on offer only while a loaded skill names it.
        delegate: `delegate(child, task)`, sync or async, runs a `context: fork` skill. `child` is a `Session` with
            the skill loaded, and the text that it returns is the load's result.
        state: What `state()` returned, or its JSON text, to resume from. It takes the place of `preload`, and gives
            the defaults of `format`, `style`, `expose` and `catalog_chars`.
    """

    def __init__(
        self,
        current_skills: Callable[[], VisibleSkills],
        registry: PluginRegistry,
        settings: SessionSettings,
        preload: Iterable[str],
        state: "State | None",
        *,
        forked_skill: Skill | None = None,
        forked_arguments: str | None = None,
    ) -> None:
        """Do not call this; use `Resolver.session`."""
        self._settings = settings
        self._blocking = Drivers(general=BLOCKING, tools=registry.blocking)
        self._events = EventEmitter(registry, settings.id, settings.deps)
        self._logger = logger.bind(session=settings.id)
        self._make_child = functools.partial(_child, current_skills, registry, settings)

        self._loaded = loaded = LoadedSkills(current_skills, Presenter(settings), self._events)
        if state:
            loaded.resume(state)
        else:
            _preload(loaded, preload)
        if forked_skill:
            loaded.load(forked_skill, forked_arguments)
        contents = (skill.presentation.content for skill in loaded.skills.values())
        self._prompt = SystemPrompt(settings, loaded.visible, contents, state["opening"] if state else None)
        self._tool_list = ToolList(loaded, self._prompt, settings)
        self._pinning = Pinning(loaded, self._prompt, settings, self._logger, registry.provider)
        self._approvals = Approvals(settings.id, state["approvals"] if state else None)
        self.awaiting_approval: tuple[ToolCall, ...] = ()
        """The calls in the reply last given to `respond` that need approval, and so did not run."""

    # These parts are needed only once the model has replied, so they are imported and made on first use.
    # They keep no state of their own, so it does no harm if two threads each make one.

    @cached_property
    def _subagents(self) -> "Subagents":
        from skillhost.session.subagents import Subagents

        return Subagents(self._settings, self._loaded, self._events, self._make_child)

    @cached_property
    def _router(self) -> "CallRouter":
        from skillhost.session.calls import CallRouter

        return CallRouter(
            self._loaded, self._tool_list, self._approvals, self._subagents, self._settings, self._events, self._logger
        )

    @cached_property
    def _responder(self) -> "Responder":
        from skillhost.session.replies import Responder

        return Responder(self._router, self._tool_list, self._pinning, self._settings)

    @property
    def id(self) -> str:
        """Random, kept across a resume, and carried by this session's events."""
        return self._settings.id

    @property
    def workspace(self) -> Path:
        """The folder in which this conversation's scripts run. It is made on first use, and outlasts a resume."""
        return make_private_folder(self._settings.folders.workspace)

    def remove_workspace(self) -> None:
        """Delete the conversation's own workspace and its files. Raises `ConfigError` for a folder that you chose."""
        from skillhost.scripts.workspace import Workspace

        Workspace(self._settings.folders).remove()

    def instructions(self) -> str:
        """Text for the system prompt. It never changes during a conversation."""
        return self._prompt.text

    def catalog(self) -> Catalog:
        """The catalog of the library as it is now, with what had to be cut."""
        return self._prompt.catalog_of(self._loaded.follow_refresh())

    def tools(self) -> list[Any]:
        """The tool definitions for the next request, in the session's format."""
        return self._settings.codec.tools(self.tool_specs())

    def tool_specs(self, *, held: bool = False) -> list[ToolSpec]:
        """The same tools in no format, for a framework that has its own.

        `held` adds those of an edited skill, which `missing` will release, for a framework that asks for tools first.
        """
        return self._tool_list.specs(include_outdated=held)

    @property
    def active(self) -> list[str]:
        """The names of the loaded skills, in the order of loading."""
        self._loaded.follow_refresh()
        return list(self._loaded.skills)

    @property
    def allowed_tools(self) -> tuple[str, ...]:
        """What the loaded, trusted skills ask the host to pre-approve. It restricts nothing."""
        self._loaded.follow_refresh()
        current = [skill.activated for skill in self._loaded.skills.values() if not skill.outdated]
        rules = (
            rule
            for each in current
            if each.trusted and not each.is_revoked()
            for rule in allowed_tools_of(each.skill, self._settings, own_files_only=each.own_files_only)
        )
        return tuple(dict.fromkeys(rules))

    def requested_host_tools(self, *, held: bool = False) -> list[str]:
        """The names of the host's tools that the loaded skills ask for. `held` is as for `tool_specs`."""
        self._loaded.follow_refresh()
        skills = [skill for skill in self._loaded.skills.values() if held or not skill.outdated]
        return list(dict.fromkeys(name for skill in skills for name in skill.presentation.requires.host_tools))

    def host_tool_call(self, name: str, arguments: "Arguments") -> ToolCall | None:
        """For a call of `call_skill_tool` that reaches one of the host's tools, the same call by that tool's name."""
        self._loaded.follow_refresh()
        return self._router.host_tool_call(ToolCall(name=name, arguments=arguments))

    def would_delegate(self, name: str) -> bool:
        """Whether loading or activating the skill `name` would run a subagent."""
        skill = self._loaded.follow_refresh().find(name.removeprefix("/"))
        return skill is not None and self._subagents.would_run(skill)

    def handles(self, name: str) -> bool:
        """Whether a call of the tool `name` is ours to answer."""
        return self._tool_list.handles(name)

    def may_need_approval(self, name: str) -> bool:
        """Whether any call of the tool `name`, with the skills loaded now, could come back with `needs_approval`."""
        return self._tool_list.may_need_approval(name)

    def model_may_load(self, name: str) -> bool:
        """Whether the model could load the skill `name` itself. A user-only skill counts once it has been invoked."""
        skill = self._loaded.follow_refresh().find(name.removeprefix("/"))
        return skill is not None and self._loaded.model_may_load(skill)

    def call(
        self,
        name: str,
        arguments: "Arguments" = None,
        approved: bool = False,
        *,
        id: str | None = None,
        code_digest: str | None = None,
    ) -> Result:
        """Run the tool `name`. A model's mistake or a failing tool gives an error result, not an exception.

        `arguments` is a mapping or its JSON text, and `id` is the provider's id of the call.

        `approved=True` says that someone has said yes. If the code has changed since they were asked, the call
        needs approval again. `code_digest`, from the result that asked, says exactly which code the yes is for.
        """
        self._pinning.mark_answered()
        call = ToolCall(name=name, arguments=arguments, id=id)
        result = run_blocking(self._router.run(call, self._blocking, approved=approved, approved_code=code_digest))
        return self._within_media_option(result)

    async def acall(
        self,
        name: str,
        arguments: "Arguments" = None,
        approved: bool = False,
        *,
        id: str | None = None,
        code_digest: str | None = None,
    ) -> Result:
        """As `call`, with blocking work kept off the event loop."""
        self._pinning.mark_answered()
        call = ToolCall(name=name, arguments=arguments, id=id)
        result = await self._router.run(call, ON_EVENT_LOOP, approved=approved, approved_code=code_digest)
        return self._within_media_option(result)

    def _within_media_option(self, result: Result) -> Result:
        """A host that uses `call` may not write the session's format, so only an explicit `media` limits the parts."""
        return result if self._settings.media is None else self.limit_media(result)

    def limit_media(self, result: Result) -> Result:
        """The `result` as `respond` would send it: without the parts that `media` or the provider's limits rule out."""
        return self.attachment_limits().admit(result) if result.parts else result

    def attachment_limits(self, earlier: Iterable[bytes] = ()) -> "Attachments":
        """Return the limits on media for a whole request, for an adapter that writes its own messages.

        Args:
            earlier: The bytes of each attachment that the history has already.

        Returns:
            An object whose `admit(result)` returns the result without the parts that do not fit, and counts the rest.
        """
        from skillhost.session.media import Attachments

        return Attachments(self._settings.codec.media_limits, self._settings.media, earlier)

    async def acheck(self, name: str, arguments: "Arguments" = None, *, id: str | None = None) -> Result | None:
        """The result that would stop a call, such as one that `needs_approval`. None if the call would run.

        It takes what `call` takes, consults `approve` and runs nothing, so follow a None with `approved=True`.
        """
        return await self._router.check(ToolCall(name=name, arguments=arguments, id=id), AWAITING)

    def recall(
        self,
        calls: Iterable[ToolCall],
        texts: Iterable[str] | None = None,
        *,
        rendered: Mapping[str, str] | None = None,
    ) -> None:
        """Catch up with `calls` that were answered elsewhere: what they loaded is loaded, and no tool runs again.

        With `texts`, those of the history, a load counts only if the skill's text is among them, and a repeated load
        of such a text gets the short notice. `rendered` merges those of the loads' results, so that no renderer runs
        again.
        """
        from skillhost.session.browsing import Browser
        from skillhost.session.recall import Recall

        in_context = None if texts is None else self._pinning.observe(texts)
        browser = Browser(self._loaded, self._settings, self._events)
        Recall(self._loaded, self._tool_list, browser, self._subagents).apply(calls, in_context, rendered or {})

    def recall_command(self, name: str, arguments: str = "") -> None:
        """Catch up with a user's earlier `/name`. It is like `activate`, but no event is sent and no subagent runs."""
        skill = self._invocable_skill(name)
        if not self._subagents.would_run(skill):
            self._pinning.add_invocation(self._loaded.load(skill, arguments, by_user=True, recalled={}), arguments)

    def respond(self, reply: Any, fallback: Fallback | None = None) -> list[Message]:
        """Run every call in the model's `reply`, loads first, and return the messages to append after it.

        `fallback(name, arguments)` runs the host's own tools.
        """
        messages, self.awaiting_approval = run_blocking(self._responder.respond(reply, fallback, self._blocking))
        return messages

    async def arespond(self, reply: Any, fallback: Fallback | None = None) -> list[Message]:
        """As `respond`, but the calls other than loads run at the same time."""
        messages, self.awaiting_approval = await self._responder.respond(reply, fallback, ON_EVENT_LOOP)
        return messages

    def activate(self, name: str, arguments: str = "") -> Result:
        """The user's own `/name arguments`. The next `prepare` adds the returned text to the history.

        With `delegate`, a `context: fork` skill runs now, and the text is its subagent's answer.
        """
        return run_blocking(self._invoke(name, arguments, self._blocking))

    async def aactivate(self, name: str, arguments: str = "") -> Result:
        """As `activate`, with the import of the skill's tools kept off the event loop."""
        return await self._invoke(name, arguments, ON_EVENT_LOOP)

    async def _invoke(self, name: str, arguments: str, drivers: Drivers) -> Result:
        if not isinstance(arguments, str):
            raise TypeError(f"arguments must be the text that follows the name, not {type(arguments).__name__}.")
        skill: Skill = await drivers.general.run(self._invocable_skill, name)
        if self._subagents.would_run(skill):
            answer = await self._router.delegate(skill, arguments or None, drivers)
            command = f"/{skill.lookup_name} {arguments}".strip()
            self._pinning.add_answered_command([commands.answered_command(command, answer.text)])
            return answer
        loaded = await drivers.general.run(self._loaded.load, skill, arguments, by_user=True)
        note = self._pinning.add_invocation(loaded, arguments)
        required = [other.presentation.content for other in self._loaded.required_by(loaded)]
        problems = wording.problems(loaded.activated)
        return Result(text=notes.text_of([*required, *note]), pinned=True, problems=problems)

    def _invocable_skill(self, name: str) -> Skill:
        skill = self._loaded.follow_refresh().get(name.removeprefix("/")[: limits.PATH_CHARS])
        if not skill.user_invocable:
            raise UnknownSkillError(f"The skill {quoted(skill.name)} is for the model alone (user-invocable: false).")
        return skill

    def deactivate(self, name: str) -> None:
        """Unload the skill `name`, if it is loaded. Its tools go now, and its text with the next compaction."""
        name = name.removeprefix("/")
        skill = self._loaded.follow_refresh().find(name)
        self._loaded.unload(self._loaded.name_of(skill) if skill else name)

    def prepare(self, messages: Iterable[Message]) -> list[Message]:
        """Call it before each request. Returns the history, `messages`, with whatever pinned text it lacks appended."""
        self._approvals.mark_new_request()
        return self._pinning.prepare(messages)

    async def aprepare(self, messages: Iterable[Message]) -> list[Message]:
        """As `prepare`, with its search and the imports that an edit may cause kept off the event loop."""
        if self._loaded.skills or self._loaded.is_behind_library or self._pinning.suggester.may_search:
            prepared: list[Message] = await AWAITING.run(self.prepare, messages)
            return prepared
        return self.prepare(messages)

    def suggestion(self, request: str) -> str:
        """The note on unlisted skills that `prepare` adds to a user's new `request`, or "". It may block."""
        self._loaded.follow_refresh()
        return notes.text_of(self._pinning.suggester.for_request(request))

    def missing(self, texts: Iterable[str]) -> list[str]:
        """`prepare` for a framework's own message types.

        Give it the `texts` that the model will see, in order, and append each returned text as a user message.
        """
        self._approvals.mark_new_request()
        return [notes.text_of(note) for note in self._pinning.missing(list(texts))]

    def compact(self, messages: Iterable[Message], compactor: Compactor) -> list[Message]:
        """Run `compactor` over the older `messages`, and return a valid history with each pinned text in it once."""
        return run_blocking(self._compact(messages, compactor, BLOCKING))

    async def acompact(self, messages: Iterable[Message], compactor: Compactor) -> list[Message]:
        """As `compact`, with a blocking compactor kept off the event loop."""
        return await self._compact(messages, compactor, AWAITING)

    async def _compact(self, messages: Iterable[Message], compactor: Compactor, driver: Driver) -> list[Message]:
        history = as_messages(messages, "The history")
        started = time.perf_counter()
        compacted = await self._pinning.compact(history, compactor, driver)
        if self._events.is_observed:
            seconds = time.perf_counter() - started
            self._events.emit("compact", size_before=self._size(history), size=self._size(compacted), seconds=seconds)
        return compacted

    def _size(self, messages: list[Message]) -> int:
        return sum(map(len, self._settings.codec.texts(messages)))

    def dump(self, messages: Iterable[Message]) -> list[Any]:
        """The `messages` as JSON-ready values, to store or to show a summariser. The SDKs take them back unchanged."""
        return [self._settings.codec.plain(message) for message in messages]

    def state(self) -> dict[str, Any]:
        """JSON-ready values from which `Resolver.session(state=...)` resumes, in any process.

        Take it after `prepare`: it leaves out a `/name` that has yet to reach the history, and its arguments.
        """
        from skillhost.session.state import VERSION

        settings = self._settings
        state: State = {
            "version": VERSION,
            "id": self._settings.id,
            "tenant": settings.tenant.id,
            "format": settings.format,
            "style": settings.style.name,
            "expose": settings.expose,
            "catalog_chars": settings.catalog_chars,
            "opening": self._prompt.save(),
            **self._loaded.save(),
            "approvals": self._approvals.save(self._loaded.skills.values()),
            "folders": self._settings.folders.save(),
        }
        return dict(state)


def _child(
    current_skills: Callable[[], VisibleSkills],
    registry: PluginRegistry,
    settings: SessionSettings,
    skill: Skill,
    arguments: str | None,
) -> Session:
    """A subagent's session. It has its parent's view, options and workspace, and nothing of the conversation."""
    inherited = settings._replace(id=os.urandom(8).hex(), depth=settings.depth + 1)
    return Session(current_skills, registry, inherited, (), None, forked_skill=skill, forked_arguments=arguments)


def _preload(loaded: LoadedSkills, names: Iterable[str]) -> None:
    """A trusted skill.json skill is active from the start, as are those that the host names."""
    visible = loaded.visible
    for skill in visible.packaged():
        if skill.status == "enabled" and skill.model_invocable and visible.is_trusted(skill):
            with contextlib.suppress(SkillError):  # it is among the resolver's diagnostics
                loaded.load(skill)
    for name in names:
        loaded.load(visible.get(name), by_user=True)
