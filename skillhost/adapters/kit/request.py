"""A conversation on its way to the model."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, Generic

from skillhost.adapters.kit import notes, storage
from skillhost.adapters.kit.conversation import Conversation, Expose
from skillhost.adapters.kit.dialect import Dialect, M
from skillhost.adapters.kit.notes import PlacedNote
from skillhost.adapters.kit.skills import Skills
from skillhost.adapters.kit.storage import SavedConversation, Store
from skillhost.errors import SkillhostError
from skillhost.history import envelopes

_COMMAND = re.compile(r"\s*/(?P<name>\S+)(?P<arguments>.*)", re.DOTALL)


class OutgoingRequest(Conversation, Generic[M]):
    """One request to the model: make it, `complete` the messages, and `save`."""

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
    ) -> None:
        """
        model: Any text that names the model. It gives the defaults of `expose` and `media`.
        agent_tools: The names of the agent's own tools, which ours avoid.
        history: The host's messages. With nothing in the store, the conversation is rebuilt from them.
        typed: The user's message, if this is the first request to answer it, and otherwise "".
        expose: A default for that option, in place of the model's.
        inherited: Keys of an earlier `Session.state`, such as its id, that a rebuilt conversation takes over.
        """
        super().__init__(skills, store, deps, model=model, agent_tools=agent_tools, expose=expose, inherited=inherited)
        self._dialect = dialect
        self._commands = skills.commands
        if not self._saved:
            self._replay(history)
        self._invoke_command(typed)

    def complete(self, messages: Sequence[M], *, on_server: bool = False) -> list[M]:
        """The messages for the model: these, with our earlier notes in place and whatever is missing at the end.

        `on_server` says that the provider keeps the history, and that these are only the new messages.
        """
        if on_server:
            self._notes = []
        else:
            self._on_server = []
            self._notes = notes.relocate(self._dialect, messages, self._notes)
        return self._add_missing(notes.interleave(self._dialect, messages, self._notes), messages)

    def mark_received(self, messages: Sequence[M]) -> None:
        """A provider that may keep the history has answered. Give it what was sent and the reply, and then `save`."""
        if any(map(self._dialect.ends_context, messages)):
            self._on_server = []
        self._on_server += [envelope.text for envelope in envelopes.find(self._dialect.visible_texts(messages))]

    def amend(self, edited: Sequence[M], messages: Sequence[M]) -> list[M]:
        """Add what is missing again, after the framework has `edited` what `complete` made of the `messages`."""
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
        for text in self.session.missing([*self._on_server, *dialect.visible_texts(shown)]):
            inside = notes.add(dialect, shown, text)
            if messages and (fingerprint := dialect.fingerprint(messages[-1])) is not None:
                self._notes.append(PlacedNote(len(messages) - 1, fingerprint, text, inside))
        return shown

    def _invoke_command(self, typed: str) -> bool:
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
        """Load what the history's calls and `/name`s loaded, in their order, and by the rules for new ones."""
        dialect = self._dialect
        commands = [i for i, message in enumerate(history[:-1]) if _COMMAND.match(dialect.typed(message))]
        for start, end in zip([0, *commands], [*commands, len(history)], strict=True):
            stretch = history[start:end]
            calls = [call for message in stretch for call in dialect.calls(message)]
            self.session.recall(calls, (text for message in stretch for text in dialect.texts(message)))
            if end < len(history) and self._invoke_command(dialect.typed(history[end])):
                self.complete(history[: end + 1])
