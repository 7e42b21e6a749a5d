"""What the adapters share: a session that lives in the framework's own storage, and is resumed for each step."""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Generic, Protocol, Self, Unpack

import attrs

from skillhost.adapters.transcript import Dialect, M, PlacedNote, interleave, relocate
from skillhost.errors import CodeChangedError, SkillhostError, StateError
from skillhost.resolver import Resolver
from skillhost.session.arguments import Arguments
from skillhost.session.options import SharedOptions
from skillhost.session.session import with_viewable_parts
from skillhost.tools import Result, ToolCall

VERSION = 1
OPENING = "skillhost_opening"
"""The catalog. It is large and never changes, so it is written once."""
SESSION = "skillhost_session"
CALLS = "skillhost_calls"
"""The calls since the last request. Parallel calls each add a key, which frameworks can merge."""

DECLINED = Result(text="Error: the user declined this call, and it has not run.", is_error=True)

_COMMAND = re.compile(r"\s*/(?P<name>\S+)(?P<arguments>.*)", re.DOTALL)
_ANTHROPIC = re.compile("claude|anthropic", re.IGNORECASE)

Resolvers = Resolver | Callable[[Any], Resolver]
"""One for all, or a function from `deps` to the one for this user."""


class AdapterOptions(SharedOptions, total=False):
    """The options of `Resolver.session` that an adapter takes, and one of its own."""

    commands: bool | None
    """What a user's message of `/name ...` may invoke: any skill if True, and none if False.

    By default only a skill that the model could load anyway, since a model writes the "user" messages of a subagent.
    """


class Store(Protocol):
    """Where a framework keeps JSON values for one conversation."""

    def get(self, key: str, /) -> Any: ...
    def __setitem__(self, key: str, value: Any, /) -> None: ...


class Skills:
    """The skills of one agent, and the options of its sessions."""

    def __init__(self, resolver: Resolvers, **options: Unpack[AdapterOptions]) -> None:
        self.resolver = resolver
        self.commands = options.pop("commands", None)
        reserved = options.pop("reserved", ())
        self.reserved = {reserved} if isinstance(reserved, str) else set(reserved)
        self.options: dict[str, Any] = dict(options)
        if unknown := options.keys() - AdapterOptions.__optional_keys__:
            choices = ", ".join(AdapterOptions.__annotations__)
            raise TypeError(f"There is no option {min(unknown)!r}. Choose from {choices}.")
        if isinstance(resolver, Resolver):
            # A wrong option fails here, and not in a user's first request.
            resolver.session(**{name: value for name, value in self.options.items() if name != "preload"})
        elif not callable(resolver):
            raise TypeError(f"Expected a Resolver, or a function that returns one, not {type(resolver).__name__}.")


class Conversation:
    """A session resumed from the store. Making one may import a skill's tools, so keep it off the event loop."""

    def __init__(
        self, skills: Skills, store: Store, deps: Any, model: str = "", host_tools: Iterable[str] | None = None
    ) -> None:
        self._store = store
        self._saved = saved = _read(store)
        self._host_tools = saved.get("host_tools", []) if host_tools is None else sorted(host_tools)
        resolver = skills.resolver if isinstance(skills.resolver, Resolver) else skills.resolver(deps)
        self.session = resolver.session(
            **skills.options,
            # No message is ever encoded in this format. It gives the default of `expose`.
            format="anthropic" if is_claude(model) else None,
            reserved=skills.reserved.union(self._host_tools),
            deps=deps,
            state=saved.get("session"),
        )
        self._notes = [PlacedNote(*note) for note in saved.get("notes", ())]
        calls = map(json.loads, list(store.get(CALLS) or ()))
        self.session.recall(ToolCall(name=name, arguments=arguments) for name, arguments in calls)

    @classmethod
    def for_call(cls, skills: Skills, store: Store, deps: Any, dialect: Dialect[M], history: Sequence[M]) -> Self:
        """The history tells a repeated load that the model has the text already."""
        conversation = cls(skills, store, deps)
        conversation.session.recall((), [*dialect.visible_texts(history), *(n.text for n in conversation._notes)])
        return conversation

    def call(self, name: str, arguments: Arguments, id: str | None, approved: bool = False) -> Result:
        return self._record(name, arguments, self.session.call(name, arguments, approved, id=id))

    async def acall(
        self, name: str, arguments: Arguments, id: str | None, approved: bool = False, code_digest: str | None = None
    ) -> Result:
        result = await self.session.acall(name, arguments, approved, id=id, code_digest=code_digest)
        return self._record(name, arguments, result)

    async def acheck(self, name: str, arguments: Arguments) -> Result | None:
        obstacle = await self.session.acheck(name, arguments)
        return obstacle and _final_if_code_changed(obstacle)

    def _record(self, name: str, arguments: Arguments, result: Result) -> Result:
        if not result.is_error:
            self._store[CALLS] = {**(self._store.get(CALLS) or {}), json.dumps([name, arguments], default=str): True}
        return with_viewable_parts(_final_if_code_changed(result))


def _final_if_code_changed(result: Result) -> Result:
    """A framework would answer a second question about one call with the first yes, so the model has to call again."""
    if not (result.needs_approval and isinstance(result.exception, CodeChangedError)):
        return result
    text = f"Error: {result.exception} The call has not run. Make it again if it is still wanted."
    return attrs.evolve(result, text=text, needs_approval=False)


class OutgoingRequest(Conversation, Generic[M]):
    """A conversation on its way to the model. With nothing in the store, it is rebuilt from the `history`."""

    def __init__(
        self,
        skills: Skills,
        store: Store,
        deps: Any,
        *,
        dialect: Dialect[M],
        model: str,
        host_tools: Iterable[str],
        history: Sequence[M],
        typed: str,
    ) -> None:
        """`typed` is the user's message, if this is the first request to answer it."""
        super().__init__(skills, store, deps, model, host_tools)
        self._dialect, self._commands = dialect, skills.commands
        if not self._saved:
            self._replay(history)
        self._obey(typed)

    def complete(self, messages: Sequence[M]) -> list[M]:
        """The messages for the model: these, with our earlier notes in place and whatever is missing at the end."""
        self._notes = relocate(self._dialect, messages, self._notes)
        return self.amend(interleave(self._dialect, messages, self._notes), messages)

    def amend(self, shown: Sequence[M], messages: Sequence[M]) -> list[M]:
        """Add what is missing to `shown`, which was made from `messages` and has our earlier notes already."""
        dialect, shown = self._dialect, list(shown)
        for text in self.session.missing(dialect.visible_texts(shown)):
            dialect.append(shown, text)
            if messages and (fingerprint := dialect.fingerprint(messages[-1])) is not None:
                self._notes.append(PlacedNote(len(messages) - 1, fingerprint, text))
        return shown

    def is_note(self, text: str) -> bool:
        return any(note.text == text for note in self._notes)

    def save(self) -> None:
        """Write only what has changed: most frameworks keep every write."""
        store, state = self._store, self.session.state()
        opening = state.pop("opening")
        if not self._saved or opening != self._saved["session"]["opening"]:
            store[OPENING] = json.dumps(opening)
        own = {"version": VERSION, "session": state, "host_tools": self._host_tools, "notes": self._notes}
        if (text := json.dumps(own)) != store.get(SESSION):
            store[SESSION] = text
        if store.get(CALLS):
            store[CALLS] = {}

    def _obey(self, typed: str) -> bool:
        """Invoke the skill that a `/name` asks for. Any other text, such as a path, is the model's to answer."""
        command = _COMMAND.match(typed)
        if not command or self._commands is False:
            return False
        if self._commands is None and not self.session.model_may_load(command["name"]):
            return False
        try:
            self.session.activate(command["name"], command["arguments"].strip())
        except SkillhostError:
            return False
        return True

    def _replay(self, history: Sequence[M]) -> None:
        dialect = self._dialect
        commands = [i for i, message in enumerate(history[:-1]) if _COMMAND.match(dialect.typed(message))]
        for start, end in zip([0, *commands], [*commands, len(history)], strict=True):
            stretch = history[start:end]
            calls = [call for message in stretch for call in dialect.calls(message)]
            self.session.recall(calls, (text for message in stretch for text in dialect.texts(message)))
            if end < len(history) and self._obey(dialect.typed(history[end])):
                self.complete(history[: end + 1])


def is_claude(model: str) -> bool:
    return bool(_ANTHROPIC.search(model))


def after(prompt: str | None, instructions: str) -> str:
    return f"{prompt}\n\n{instructions}" if prompt else instructions


def _read(store: Store) -> Mapping[str, Any]:
    if not (text := store.get(SESSION)):
        return {}
    try:
        saved: dict[str, Any] = json.loads(text)
        if (version := saved["version"]) == VERSION:
            saved["session"]["opening"] = json.loads(store.get(OPENING))
            return saved
    except (ValueError, TypeError, KeyError) as error:
        raise StateError(f"The conversation's {SESSION} or {OPENING} is damaged: {error!r}.") from None
    raise StateError(f"The conversation's {SESSION} has version {version!r}, and this release reads {VERSION}.")
