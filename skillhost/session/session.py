"""One conversation's view of the skills."""

import contextlib
import copy
import json
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import attrs

from skillhost._util.sync_async import AWAITING, BLOCKING, Driver, run_blocking
from skillhost._util.text import quoted
from skillhost.activation.results import is_viewable
from skillhost.errors import SkillError, UnknownSkillError
from skillhost.formats import CODECS
from skillhost.formats.codec import Message
from skillhost.history import notes
from skillhost.history.compactor import Compactor
from skillhost.hooks.registry import PluginRegistry
from skillhost.library.visible import VisibleSkills
from skillhost.session import system_prompt as opening
from skillhost.session import wording
from skillhost.session.calls import Calls, Fallback
from skillhost.session.catalog import Catalog
from skillhost.session.loaded_skills import LoadedSkills
from skillhost.session.options import Options
from skillhost.session.pinning import Pinning
from skillhost.session.state import VERSION, State, copy_of
from skillhost.tools import Result, ToolCall, ToolSpec

Arguments = Mapping[str, Any] | str | None


class Session:
    """Made by `Resolver.session`. Cheap, safe for parallel calls, and resumable from `state()`."""

    def __init__(
        self,
        current: Callable[[], VisibleSkills],
        host: PluginRegistry,
        options: Options,
        preload: Iterable[str],
        state: State | None,
    ) -> None:
        self._options = options
        self._roster = roster = LoadedSkills(current, host, options, state["id"] if state else os.urandom(8).hex())
        if state:
            roster.resume(state)
        else:
            _preload(roster, preload)
        self._pinning = Pinning(roster, copy_of(state["opening"]) if state else None)
        self._calls = Calls(roster)
        self.awaiting_approval: tuple[ToolCall, ...] = ()
        """The calls of the last `respond` that did not run for want of a yes."""

    @property
    def id(self) -> str:
        """Random, kept across a resume, and carried by this session's events."""
        return self._roster.id

    def instructions(self) -> str:
        """Text for the system prompt. It never changes during a conversation."""
        return self._pinning.opening["instructions"]

    def catalog(self) -> Catalog:
        """The catalog of the library as it is now, with what had to be cut."""
        return opening.catalog_of(self._roster.sync(), self._options)

    def tools(self) -> list[Any]:
        """The tool definitions for the next request, in the session's format."""
        return self._options.codec.tools(self.tool_specs())

    def tool_specs(self, *, held: bool = False) -> list[ToolSpec]:
        """The same tools in no format, for a framework that has its own.

        `held` adds those of an edited skill, which `missing` will release, for a framework that asks for tools first.
        """
        roster, options = self._roster, self._options
        with roster.lock:
            roster.sync()
            actions = self._actions()
            builtins = map(options.style.by_action.get, actions)
            specs = [builtin.spec() for builtin in builtins if builtin and self._calls.handles(builtin.name)]
            for loaded in roster.loaded.values():
                if not loaded.dispatched and (held or not loaded.waiting):
                    specs += [
                        ToolSpec(name=name, description=bound.description, parameters=bound.parameters)
                        for name, bound in loaded.tools.items()
                    ]
            if roster.dispatches and "dispatch" not in actions and not options.dispatch:
                specs.append(options.style.by_action["dispatch"].spec())
        # Copies, since SDKs and hosts edit schemas in place and sessions share the originals.
        return [attrs.evolve(spec, parameters=json.loads(json.dumps(spec.parameters))) for spec in specs]

    @property
    def active(self) -> list[str]:
        """The names of the loaded skills, in the order of loading."""
        with self._roster.lock:
            self._roster.sync()
            return list(self._roster.loaded)

    @property
    def allowed_tools(self) -> tuple[str, ...]:
        """What the loaded, trusted skills ask the host to pre-approve. It restricts nothing."""
        with self._roster.lock:
            self._roster.sync()
            trusted = [loaded.bundle.runnable for loaded in self._roster.loaded.values() if not loaded.waiting]
        return tuple(dict.fromkeys(tool for skill in trusted if skill for tool in skill.allowed_tools))

    def handles(self, name: str) -> bool:
        """Whether a call by this name is ours to answer."""
        builtin = self._options.style.by_name.get(name)
        if builtin and builtin.action != "dispatch" and builtin.action not in self._actions():
            return False  # it is not on offer, so the host may have a tool of that name
        return self._calls.handles(name)

    def _actions(self) -> list[str]:
        return opening.actions_now(self._pinning.opening, self._roster.selection, self._options)

    def may_need_approval(self, name: str) -> bool:
        """Whether any call by this name, with the skills loaded now, could come back with `needs_approval`."""
        dispatch = self._options.style.tool("dispatch")
        with self._roster.lock:
            return any(
                bound.tool.approval and name in (dispatch, None if loaded.dispatched else public)
                for loaded in self._roster.loaded.values()
                for public, bound in loaded.tools.items()
            )

    def call(self, name: str, arguments: Arguments = None, approved: bool = False, *, id: str | None = None) -> Result:
        """Run one tool. A model's mistake or a failing tool gives an error result, not an exception."""
        self._pinning.invocations.answered()
        return run_blocking(self._calls.run(ToolCall(name=name, arguments=arguments, id=id), BLOCKING, approved))

    async def acall(
        self, name: str, arguments: Arguments = None, approved: bool = False, *, id: str | None = None
    ) -> Result:
        self._pinning.invocations.answered()
        return await self._calls.run(ToolCall(name=name, arguments=arguments, id=id), AWAITING, approved)

    async def acheck(self, name: str, arguments: Arguments = None) -> Result | None:
        """The result that would stop a call, such as one that `needs_approval`. None if the call would run.

        It consults `approve` and runs nothing, so follow a None with `approved=True`.
        """
        return await self._calls.check(ToolCall(name=name, arguments=arguments), AWAITING)

    def recall(self, calls: Iterable[ToolCall], texts: Iterable[str] | None = None) -> None:
        """Catch up with calls that were answered elsewhere: what they loaded is loaded, and no tool runs again.

        With `texts`, those of the history, a load counts only if the skill's text is among them, and a repeated load
        of such a text gets the short notice.
        """
        delivered = None if texts is None else self._pinning.observe(texts)
        for call in calls:
            self._calls.recall(call, delivered)

    def respond(self, reply: Any, fallback: Fallback | None = None) -> list[Message]:
        """Run every call in a reply, loads first, and return the messages to append after it.

        `fallback(name, arguments)` runs the host's own tools.
        """
        return run_blocking(self._respond(reply, fallback, BLOCKING))

    async def arespond(self, reply: Any, fallback: Fallback | None = None) -> list[Message]:
        """As `respond`, but the calls other than loads run at the same time."""
        return await self._respond(reply, fallback, AWAITING)

    async def _respond(self, reply: Any, fallback: Fallback | None, driver: Driver) -> list[Message]:
        self._pinning.invocations.answered()
        codec, run = self._options.codec, self._calls.run
        calls = _calls_in(reply, self._options.format)
        results: dict[int, Result] = {}
        delivered: set[str] = set()
        for index, call in enumerate(calls):
            if self._calls.is_load(call.name) and self.handles(call.name):
                results[index] = await run(call, driver, delivered=delivered)
        others = [index for index in range(len(calls)) if index not in results]
        gathered = await driver.gather(
            run(calls[i], driver, fallback=None if self.handles(calls[i].name) else fallback) for i in others
        )
        results.update(zip(others, gathered, strict=True))
        answers = [(call, _viewable(results[index])) for index, call in enumerate(calls)]
        self.awaiting_approval = tuple(call for call, result in answers if result.needs_approval)
        return codec.answer(answers)

    def activate(self, name: str, arguments: str = "") -> Result:
        """The user's own `/name arguments`. The next `prepare` adds the returned text to the history."""
        if not isinstance(arguments, str):
            raise TypeError(f"arguments must be the text that follows the name, not {type(arguments).__name__}.")
        roster = self._roster
        skill = roster.sync().get(name.removeprefix("/"))
        if not skill.user_invocable:
            raise UnknownSkillError(f"The skill {quoted(skill.name)} is for the model alone (user-invocable: false).")
        loaded = roster.load(skill)
        with roster.lock:
            text = notes.text_of(self._pinning.invocations.add(loaded, arguments))
            return Result(text=text, pinned=True, problems=wording.problems(loaded.bundle))

    async def aactivate(self, name: str, arguments: str = "") -> Result:
        result: Result = await AWAITING.run(self.activate, name, arguments)
        return result

    def deactivate(self, name: str) -> None:
        """Unload a skill, if it is loaded. Its tools go now, and its text with the next compaction."""
        skill = self._roster.sync().find(name := name.removeprefix("/"))
        self._roster.unload(skill.lookup_name if skill else name, remind=False)

    def prepare(self, messages: Iterable[Message]) -> list[Message]:
        """Call it before each request. Returns the history, with whatever pinned text it lacks appended."""
        return self._pinning.prepare(messages)

    async def aprepare(self, messages: Iterable[Message]) -> list[Message]:
        await self._catch_up()
        return self.prepare(messages)

    def missing(self, texts: Iterable[str]) -> list[str]:
        """`prepare` for a framework's own message types.

        Give it each text that the model will see, in order, and append each returned text as a user message.
        """
        return [notes.text_of(note) for note in self._pinning.missing(list(texts))]

    def compact(self, messages: Iterable[Message], compactor: Compactor) -> list[Message]:
        """Run `compactor` over the older messages, and return a valid history with each pinned text in it once."""
        return run_blocking(self._pinning.compact(messages, compactor, BLOCKING))

    async def acompact(self, messages: Iterable[Message], compactor: Compactor) -> list[Message]:
        await self._catch_up()
        return await self._pinning.compact(messages, compactor, AWAITING)

    async def _catch_up(self) -> None:
        """After an edit, tools may have to be imported again, which must not hold up the event loop."""
        if self._roster.loaded or self._roster.is_stale:
            await AWAITING.run(self._roster.notice_edits)

    def dump(self, messages: Iterable[Message]) -> list[Any]:
        """The messages as JSON-ready values, to store or to show a summariser. The SDKs take them back as they are."""
        return [self._options.codec.plain(message) for message in messages]

    def state(self) -> dict[str, Any]:
        """JSON-ready values from which `Resolver.session(state=...)` resumes, in any process.

        Take it after `prepare`: it leaves out a `/name` that has yet to reach the history, and its arguments.
        """
        roster, options = self._roster, self._options
        with roster.lock:
            state = State(
                version=VERSION,
                id=roster.id,
                format=options.format,
                style=options.style_name,
                expose=options.expose,
                catalog_chars=options.catalog_chars,
                opening=copy_of(self._pinning.opening),
                step=roster.step,
                loaded=roster.save(),
                evicted=list(roster.evicted),
                tool_names={public: list(owner) for public, owner in roster.tool_names.items()},
            )
        return dict(state)


def _preload(roster: LoadedSkills, names: Iterable[str]) -> None:
    """A trusted skill.json skill is active from the start, as are those that the host names."""
    selection = roster.selection
    for skill in selection.packaged():
        if skill.status == "enabled" and skill.model_invocable and selection.is_trusted(skill):
            with contextlib.suppress(SkillError):  # it is among the resolver's diagnostics
                roster.load(skill)
    for name in names:
        roster.load(selection.get(name))


def _calls_in(reply: Any, format: str) -> list[ToolCall]:
    """With copies of their arguments, so that a tool which edits them does not edit the history."""

    def read_as(name: str) -> list[ToolCall]:
        return [call for message in CODECS[name].reply_messages(reply) for call in CODECS[name].calls(message)]

    calls = read_as(format)
    if not calls and (other := next(filter(read_as, CODECS), None)):
        raise TypeError(f"The reply has calls in the format {other!r}, but the session has format={format!r}.")
    return [attrs.evolve(call, arguments=copy.deepcopy(call.arguments)) for call in calls]


def _viewable(result: Result) -> Result:
    return attrs.evolve(result, parts=tuple(filter(is_viewable, result.parts))) if result.parts else result
