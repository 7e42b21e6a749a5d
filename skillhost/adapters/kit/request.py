"""Preparing one request to the model: its messages, instructions and tools."""

import contextlib
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

from skillhost.adapters.kit import notes, storage
from skillhost.adapters.kit.conversation import Conversation, Expose
from skillhost.adapters.kit.dialect import Dialect, M
from skillhost.adapters.kit.notes import PlacedNote
from skillhost.adapters.kit.skills import Skills
from skillhost.adapters.kit.storage import SavedConversation, Store
from skillhost.adapters.kit.threads import off_loop
from skillhost.errors import SkillhostError
from skillhost.history import commands, envelopes
from skillhost.tools import Result

_COMMAND = re.compile(r"\s*/(?P<name>\S+)(?P<arguments>.*)", re.DOTALL)


class _Command(NamedTuple):
    """A user's `/name arguments`."""

    name: str
    arguments: str
    delegates: bool
    """Whether it runs a subagent."""


class OutgoingRequest(Conversation[M]):
    """One request to the model. Make it, pass the messages through `complete`, and call `save`.

    Its `session` gives the instructions and the tools. Making one may block, so from async code use `start`.

    Args:
        skills: What the host configured.
        store: Where the framework keeps this conversation's state.
        deps: What a tool gets as `context.deps`.
        dialect: How to read and extend the framework's messages.
        model: Any text that contains the model's name. It decides the defaults of `expose` and `media`.
        agent_tools: The names of the agent's own tools, which ours then avoid.
        history: The host's messages. If the store is empty, the conversation is rebuilt from them.
        typed: The user's message if this is the first request that answers it, and otherwise an empty string.
        expose: A default for that option, in place of the one for the model.
        inherited: Keys of an earlier `Session.state`, such as its id, for a rebuilt conversation to take over.
        replacing: An earlier attempt at this request, so that the subagent of a `/name` does not run twice.
    """

    def __init__(
        self,
        skills: Skills,
        store: Store,
        deps: Any,
        *,
        dialect: Dialect[M],
        model: str,
        agent_tools: Iterable[str],
        history: Sequence[M],
        typed: str,
        expose: Expose | None = None,
        inherited: dict[str, Any] | None = None,
        replacing: "OutgoingRequest[M] | None" = None,
    ) -> None:
        super().__init__(
            skills,
            store,
            deps,
            dialect,
            history,
            model=model,
            agent_tools=agent_tools,
            expose=expose,
            inherited=inherited,
        )
        self._commands = skills.commands
        self._subagents_answer: str | None = replacing._subagents_answer if replacing and typed else None
        # These two wait for `complete` to add them. The search for suggestions blocks, so it is done here.
        self._earlier_answers = [self._subagents_answer] if self._subagents_answer else []
        self._suggestion = ""
        if not self._saved:
            self._rebuild(history)
        if command := self._command_in(typed):
            with contextlib.suppress(SkillhostError):
                self._keep_answer(command, self.session.activate(command.name, command.arguments))
        elif not self._subagents_answer:
            self._suggestion = self.session.suggestion(typed)

    @classmethod
    async def start(cls, skills: Skills, store: Store, deps: Any, *, typed: str, **others: Any) -> Self:
        """Make a request from async code, with the same arguments.

        A `/name` that runs a subagent does so on this event loop, and can be cancelled.
        """
        replacing = others.get("replacing")
        if not _COMMAND.match(typed) or (replacing and replacing._subagents_answer):
            return await off_loop(cls, skills, store, deps, typed=typed, **others)
        request = await off_loop(cls, skills, store, deps, typed="", **others)
        if command := await off_loop(request._command_in, typed):
            with contextlib.suppress(SkillhostError):
                request._keep_answer(command, await request.session.aactivate(command.name, command.arguments))
        else:
            request._suggestion = await off_loop(request.session.suggestion, typed)
        return request

    def complete(self, messages: Sequence[M], *, on_server: bool = False) -> list[M]:
        """The messages to send: these, with the texts that we added before, and any that are missing at the end.

        Pass the messages after any trimming, and keep the returned ones out of the host's history. `on_server` says
        that the provider keeps the history, and that these are only the new messages.
        """
        if on_server:
            self._notes = []
        else:
            self._on_server = []
            self._skills.media_counts.pop(self.session.id)  # the history has the last reply's media now
            self._notes = notes.relocate(self._dialect, messages, self._notes)
        return self._add_missing(notes.interleave(self._dialect, messages, self._notes), messages)

    def mark_received(self, messages: Sequence[M]) -> None:
        """Record what a provider that may keep the history now has: the sent messages and its reply. Then `save`."""
        if any(map(self._dialect.ends_context, messages)):
            self._on_server = []
        self._on_server += [envelope.text for envelope in envelopes.find(self._dialect.visible_texts(messages))]

    def amend(self, edited: Sequence[M], messages: Sequence[M]) -> list[M]:
        """Add the missing texts again after the framework has edited the result of `complete(messages)`."""
        texts = self._dialect.visible_texts(edited)
        self._notes = [note for note in self._notes if any(note.text in text for text in texts)]
        return self._add_missing(list(edited), messages)

    @property
    def notes(self) -> list[str]:
        """The texts that `complete` has added."""
        return [note.text for note in self._notes]

    def save(self) -> None:
        """Write the conversation to the store."""
        saved = SavedConversation(self.session.state(), self._agent_tools, self._notes, self._on_server)
        storage.write(self._store, saved, self._saved)

    def _add_missing(self, shown: list[M], messages: Sequence[M]) -> list[M]:
        dialect = self._dialect
        missing = [*self.session.missing([*self._on_server, *dialect.visible_texts(shown)]), *self._earlier_answers]
        # A request that is tried again has its suggestion already.
        if self._suggestion and not any(self._suggestion in text for text in dialect.visible_texts(shown[-1:])):
            missing.append(self._suggestion)
        self._earlier_answers = []
        self._suggestion = ""
        for text in missing:
            inside = notes.add(dialect, shown, text)
            if messages and (fingerprint := dialect.fingerprint(messages[-1])) is not None:
                self._notes.append(PlacedNote(len(messages) - 1, fingerprint, text, inside))
        return shown

    def _command_in(self, typed: str) -> _Command | None:
        """The `/name` in a user's text, if it may be carried out. Any other text, such as a path, goes to the model."""
        match = _COMMAND.match(typed)
        if not match or self._commands is False or self._subagents_answer:
            return None
        if self._commands is None and not self.session.model_may_load(match["name"]):
            return None
        return _Command(match["name"], match["arguments"].strip(), self.session.would_delegate(match["name"]))

    def _keep_answer(self, command: _Command, result: Result) -> None:
        if command.delegates:
            typed = f"/{command.name} {command.arguments}".strip()
            self._subagents_answer = commands.answered_command(typed, result.text).text

    def _rebuild(self, history: Sequence[M]) -> None:
        """Load what the history's calls and `/name`s loaded, in their order and by the same rules as new ones."""
        start = 0
        for index, message in enumerate(history[:-1]):
            typed = self._dialect.typed(message)
            if not _COMMAND.match(typed):
                continue
            self._recall_calls_in(history[start:index])
            start = index
            command = self._command_in(typed)
            if command and not command.delegates:  # a subagent has done its work already
                with contextlib.suppress(SkillhostError):
                    self.session.recall_command(command.name, command.arguments)
                    self.complete(history[: index + 1])
        self._recall_calls_in(history[start:])

    def _recall_calls_in(self, messages: Sequence[M]) -> None:
        calls = [call for message in messages for call in self._dialect.calls(message)]
        texts = [text for message in messages for text in self._dialect.texts(message)]
        rendered = self._skills.renderings.find(calls, texts, self._resolver) if self._resolver else None
        self.session.recall(calls, texts, rendered=rendered)
