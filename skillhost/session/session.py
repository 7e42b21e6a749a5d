"""`Session`, the public class for one conversation."""

import contextlib
import functools
import os
import threading
import time
from collections.abc import Callable, Iterable, Mapping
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
from skillhost.session.approvals import Approvals, without_call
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
    from pathlib import Path

    from skillhost.session.arguments import Arguments
    from skillhost.session.calls import CallRouter
    from skillhost.session.media import Attachments
    from skillhost.session.replies import Responder
    from skillhost.session.state import State
    from skillhost.session.subagents import Subagents


class Session:
    """The skills of one conversation. Make one with `Resolver.session` or `Resolver.asession`.

    Put `instructions()` in the system prompt. For each request, send `prepare(messages)` and `tools()`. Answer the tool
    calls in the model's reply with `respond(reply)`.

    A session is cheap to make, is safe for parallel calls, and can be resumed from `state()`. The methods that can take
    long have async versions, whose names start with "a".

    Args:
        format: The provider's format for messages and tools: "openai-chat" (the default), "openai-responses",
            "anthropic", "gemini" or "bedrock".
        style: The names of the tools that load and read skills. "default" gives `load_skill`. "timbal" and
            "agentium" give the names that those runtimes use.
        expose: How a loaded skill's tools are offered. "native" adds them to the tool list. "dispatch" keeps the list
            fixed, and the model calls them through `call_skill_tool`. The default is "dispatch" for "anthropic" and
            "bedrock", whose tool lists must not change during a conversation, and "native" for the other formats.
        pin: A `PinPolicy` or its name. It decides which skills stay loaded when the history is shortened. The
            default, "all", keeps every one.
        catalog_chars: The size limit, in characters, of the list of skills in the system prompt. The default is 20,000.
        suggest: When the catalog cannot list every skill, how many of the others `prepare` may suggest for a new
            request. The default is 8, and 0 turns suggestions off.
        preload: The names of skills to load at the start. Their text is part of `instructions()`.
        reserved: The names of your own tools. A skill's tool or one of skillhost's is renamed if it has such a name.
        deps: Any value that your code needs, such as the current user. A tool gets it as `ToolContext.deps`, and an
            observer as `event.deps`. `approve`, `delegate` and a `scripts` function get it if they have a parameter
            named `deps`.
        approve: A function `approve(skill, tool, arguments)`, sync or async, that is asked before each tool or script
            runs. Return True to run the call, None to go by the tool's own `approval`, or False to decline. Any
            other value declines too.
        scripts: Whether and how the model may run a skill's scripts. It may not by default. True runs trusted skills'
            scripts as child processes. You can also pass a runner's name such as "sandbox", a `ScriptRunner`, a
            `Runner`, or a function `run(skill, script, args)`.
        workspace: The folder in which scripts run, such as "." for a coding agent. By default each conversation gets
            a folder of its own.
        locate: A function `locate(skill)` that returns the folder that the model is told the skill is in, or None to
            tell it none. Use it when the agent's own shell sees the files at another path.
        host_tools: Your own `Tool` objects, each offered only while a loaded skill names it. A plain name stands for
            a tool that you offer and run yourself; see `requested_host_tools`.
        delegate: A function `delegate(child, task)`, sync or async, that runs a `context: fork` skill in a subagent.
            `child` is a `Session` with the skill loaded. The text that it returns becomes the result of the load.
        media: The media types that may be attached to results, such as `["image/*", "application/pdf"]`, or `()` for
            none. The default is images and PDFs for "anthropic" and "gemini", and none for the other formats.
        tool_timeout: The time limit for one tool call, in seconds, or None for no limit. The default is 300, except
            that a sync tool under `call` or `respond` then runs on your thread, where it can have no limit.
        result_chars: The size limit for one result, in characters, or None for no limit. The default is 100,000. The
            model gets the start and the end of a longer result, and can read the rest in pages.
        state: What `state()` returned, or its JSON text, to resume that conversation. `preload` is then ignored, and
            `format`, `style`, `expose` and `catalog_chars` default to the saved values. Pass the other options again.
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
        """The last reply's calls that need approval. Each stays until you approve it. They are not in `state()`."""
        self._awaiting_lock = threading.Lock()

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
        """A random id for the conversation. It stays the same after a resume, and each event of the session has it."""
        return self._settings.id

    @property
    def workspace(self) -> "Path":
        """The folder in which this conversation's scripts run.

        It is made on first use, and is the same after a resume.
        """
        return make_private_folder(self._settings.folders.workspace)

    def remove_workspace(self) -> None:
        """Delete the conversation's workspace and its files.

        Raises:
            ConfigError: If the workspace is a folder that you chose with `workspace=`.
        """
        from skillhost.scripts.workspace import Workspace

        Workspace(self._settings.folders).remove()

    def instructions(self) -> str:
        """Return the text to put in the system prompt. It never changes during a conversation."""
        return self._prompt.text

    def catalog(self) -> Catalog:
        """Return the list of skills as it would be written now, with counts of what did not fit."""
        return self._prompt.catalog_of(self._loaded.follow_refresh())

    def tools(self) -> list[Any]:
        """Return the tool definitions for the next request, in the session's format."""
        return self._settings.codec.tools(self.tool_specs())

    def tool_specs(self, *, held: bool = False) -> list[ToolSpec]:
        """Return the same tools as `tools`, in no provider's format, for a framework that has its own.

        Args:
            held: Whether to include the tools that are held back because their skill was edited and the model has yet
                to get its new text. Use it if your framework asks for the tools before you can call `missing`.
        """
        return self._tool_list.specs(include_outdated=held)

    @property
    def active(self) -> list[str]:
        """The names of the loaded skills, in the order in which they were loaded."""
        self._loaded.follow_refresh()
        return list(self._loaded.skills)

    @property
    def allowed_tools(self) -> tuple[str, ...]:
        """The `allowed-tools` rules of the loaded, trusted skills, with their variables filled in.

        They name the calls that these skills ask you to approve in advance. skillhost itself does not act on them.
        """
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
        """Return the names of your tools that the loaded skills ask for. `held` is as for `tool_specs`."""
        self._loaded.follow_refresh()
        skills = [skill for skill in self._loaded.skills.values() if held or not skill.outdated]
        return list(dict.fromkeys(name for skill in skills for name in skill.presentation.requires.host_tools))

    def host_tool_call(self, name: str, arguments: "Arguments") -> ToolCall | None:
        """Unwrap a call of `call_skill_tool` that is for one of your `host_tools`.

        Returns:
            The same call under that tool's own name, so that your framework can run it. None for any other call.
        """
        self._loaded.follow_refresh()
        return self._router.host_tool_call(ToolCall(name=name, arguments=arguments))

    def would_delegate(self, name: str) -> bool:
        """Return whether loading or activating the skill `name` would run a subagent."""
        skill = self._loaded.follow_refresh().find(name.removeprefix("/"))
        return skill is not None and self._subagents.would_run(skill)

    def handles(self, name: str) -> bool:
        """Return whether a call of the tool `name` should go to this session, and not to your own code."""
        return self._tool_list.handles(name)

    def may_need_approval(self, name: str) -> bool:
        """Return whether a call of the tool `name` could need approval, with the skills that are loaded now."""
        return self._tool_list.may_need_approval(name)

    def model_may_load(self, name: str) -> bool:
        """Return whether the model may load the skill `name`.

        It may load a user-only skill once the user has done so.
        """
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
        """Run one tool call. A model's mistake or a failing tool gives an error result, and raises no exception.

        Args:
            name: The name of the tool.
            arguments: The arguments, as a mapping or its JSON text.
            approved: Whether someone has approved this call. If the tool's code has changed since they were asked,
                the call does not run and needs approval again.
            id: The provider's id of the call.
            code_digest: The `code_digest` of the result that asked for approval. It says exactly which code was
                approved.
        """
        self._pinning.mark_answered()
        call = ToolCall(name=name, arguments=arguments, id=id)
        result = run_blocking(self._router.run(call, self._blocking, approved=approved, approved_code=code_digest))
        if approved is True and not result.needs_approval:
            self._stop_awaiting(call)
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
        """The async version of `call`. A sync tool runs in a thread."""
        self._pinning.mark_answered()
        call = ToolCall(name=name, arguments=arguments, id=id)
        result = await self._router.run(call, ON_EVENT_LOOP, approved=approved, approved_code=code_digest)
        if approved is True and not result.needs_approval:
            self._stop_awaiting(call)
        return self._within_media_option(result)

    def _stop_awaiting(self, call: ToolCall) -> None:
        """Take an approved call off `awaiting_approval`, so that a host that reads it again does not run it twice."""
        if self.awaiting_approval:
            with self._awaiting_lock:
                self.awaiting_approval = without_call(self.awaiting_approval, call)

    def _within_media_option(self, result: Result) -> Result:
        """A host that uses `call` may not write the session's format, so only an explicit `media` limits the parts."""
        return result if self._settings.media is None else self.limit_media(result)

    def limit_media(self, result: Result) -> Result:
        """Return the result as `respond` sends it, without the attachments that `media` or the provider forbids."""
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
        """Check a call without running it. It takes the same arguments as `call`, and asks `approve` if there is one.

        Returns:
            The result that would stop the call, such as one with `needs_approval`. None if the call may run; then run
            it with `approved=True`, so that `approve` is not asked twice.
        """
        return await self._router.check(ToolCall(name=name, arguments=arguments, id=id), AWAITING)

    def recall(
        self,
        calls: Iterable[ToolCall],
        texts: Iterable[str] | None = None,
        *,
        rendered: Mapping[str, str] | None = None,
    ) -> None:
        """Catch up with calls that another session has answered. The skills that they loaded are loaded here too.

        No tool runs again. This is for adapters whose framework stores the history, but not every change of state.

        Args:
            calls: The answered calls, in order.
            texts: The texts of the history. If they are given, a skill is loaded only if its text is among them.
            rendered: The `Result.rendered` mappings of those loads, merged, so that no renderer has to run again.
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
        """Run every tool call in the model's reply, and return the messages to append to the history after it.

        Loads run first, since the other calls may be for the tools that they bring. A call that needs approval does not
        run, and is listed in `awaiting_approval`.

        Args:
            reply: The provider's response or its message, as an SDK object or a dict.
            fallback: A function `fallback(name, arguments)` that runs your own tools. It may be sync or async, and may
                return whatever a tool may.

        Raises:
            TypeError: If the reply cannot be read, or is in another format than the session's.
        """
        messages, self.awaiting_approval = run_blocking(self._responder.respond(reply, fallback, self._blocking))
        return messages

    async def arespond(self, reply: Any, fallback: Fallback | None = None) -> list[Message]:
        """The async version of `respond`. After the loads, the other calls run concurrently."""
        messages, self.awaiting_approval = await self._responder.respond(reply, fallback, ON_EVENT_LOOP)
        return messages

    def activate(self, name: str, arguments: str = "") -> Result:
        """Load a skill because the user typed `/name arguments`.

        The skill's tools are on offer at once, and the next `prepare` adds its text to the history. If a skill is
        activated twice before that, the later arguments count. With `delegate`, a `context: fork` skill runs now.

        Args:
            name: The skill's name, with or without the slash.
            arguments: What the user typed after the name.

        Returns:
            The text that `prepare` will add, or the subagent's answer. You do not need to add it yourself.

        Raises:
            UnknownSkillError: If there is no such skill, or it has `user-invocable: false`. This is a `LookupError`.
            SkillError: If the skill cannot be loaded.
        """
        return run_blocking(self._invoke(name, arguments, self._blocking))

    async def aactivate(self, name: str, arguments: str = "") -> Result:
        """The async version of `activate`. The skill's tools are imported in a thread."""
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
            raise UnknownSkillError(
                f"The skill {quoted(skill.name)} can be loaded only by the model (user-invocable: false)."
            )
        return skill

    def deactivate(self, name: str) -> None:
        """Unload the skill `name`, if it is loaded.

        Its tools go at once, and its text goes with the next compaction.
        """
        name = name.removeprefix("/")
        skill = self._loaded.follow_refresh().find(name)
        self._loaded.unload(self._loaded.name_of(skill) if skill else name)

    def prepare(self, messages: Iterable[Message]) -> list[Message]:
        """Return the history with what the model still needs to be told. Call it before each request.

        It adds the text of each loaded skill that is missing or was edited, the user's `/name`, news of changes to the
        library, and suggestions. It changes only messages that the model has not yet seen, and a second call adds
        nothing. Keep the returned list as your history.
        """
        self._approvals.mark_new_request()
        return self._pinning.prepare(messages)

    async def aprepare(self, messages: Iterable[Message]) -> list[Message]:
        """The async version of `prepare`. Searching, and importing the tools of an edited skill, happen in a thread."""
        if self._loaded.skills or self._loaded.is_behind_library or self._pinning.suggester.may_search:
            prepared: list[Message] = await AWAITING.run(self.prepare, messages)
            return prepared
        return self.prepare(messages)

    def suggestion(self, request: str) -> str:
        """Return the note on unlisted skills that `prepare` would add to the user's new `request`, or "" for none.

        The first call may block while the search index is built.
        """
        self._loaded.follow_refresh()
        return notes.text_of(self._pinning.suggester.for_request(request))

    def missing(self, texts: Iterable[str]) -> list[str]:
        """Do what `prepare` does, for a framework that has its own message types.

        Args:
            texts: Each text that the model will see, in order.

        Returns:
            The texts to add. Put them at the end of the last user message or tool result.
        """
        self._approvals.mark_new_request()
        return [notes.text_of(note) for note in self._pinning.missing(list(texts))]

    def compact(self, messages: Iterable[Message], compactor: Compactor) -> list[Message]:
        """Shorten the history with your own function, without losing a loaded skill's text.

        The system messages, the user's last request and the latest replies are kept as they are.

        Args:
            messages: The history. It is not changed.
            compactor: A function, sync or async, that gets the older messages and returns a list of messages to put in
                their place, such as a summary or the last few.

        Returns:
            A history that the provider accepts, and that has the text of each skill that stays loaded exactly once.
        """
        return run_blocking(self._compact(messages, compactor, BLOCKING))

    async def acompact(self, messages: Iterable[Message], compactor: Compactor) -> list[Message]:
        """The async version of `compact`. A sync compactor runs in a thread."""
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
        """Return the messages as JSON-ready values, to store or to show to a summariser. `prepare` takes them back."""
        return [self._settings.codec.plain(message) for message in messages]

    def state(self) -> dict[str, Any]:
        """Return JSON-ready values from which `Resolver.session(state=...)` resumes the conversation, in any process.

        The state holds neither the history nor `deps`. It never holds the arguments of a user's `/name` either, so
        after `activate`, call `prepare` before you save it.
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
    """Make a subagent's session. It has its parent's skills, options and workspace, but none of its conversation."""
    inherited = settings._replace(id=os.urandom(8).hex(), depth=settings.depth + 1)
    return Session(current_skills, registry, inherited, (), None, forked_skill=skill, forked_arguments=arguments)


def _preload(loaded: LoadedSkills, names: Iterable[str]) -> None:
    """Load the skills that the host names, and each trusted skill.json skill, since those are loaded from the start."""
    visible = loaded.visible
    for skill in visible.packaged():
        if skill.status == "enabled" and skill.model_invocable and visible.is_trusted(skill):
            with contextlib.suppress(SkillError):  # it is among the resolver's diagnostics
                loaded.load(skill)
    for name in names:
        loaded.load(visible.get(name), by_user=True)
