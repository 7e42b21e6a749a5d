"""Shortening a history with the host's function, the *compactor*, without losing a skill's text or a valid order.

One compaction has four stages:

1. Cut. `turns.unfold` makes each note a message, and `steps.split` divides the history. The system messages, the user's
   last request and the latest replies are *spared*: they lose only their attachments. The rest is `Compaction.older`.
2. Compact. compactor.py calls the compactor with `older`, which has none of our envelopes. A skill's text is left out,
   and an invocation becomes the command that the user typed (see commands.py).
3. Assemble. `Compaction.assemble` puts the spared messages back among the compactor's. It asks its caller for a note
   with the skills' texts that are now missing, and puts that note first.
4. Repair. `repair` pairs calls with results again, `turns` makes the roles alternate, and the codec's `mend` meets
   the provider's other rules.

No stage changes a session or a message. The session decides which skills stay loaded, between stages 2 and 3.
"""

from collections.abc import Callable, Collection, Mapping

from skillhost.formats.codec import Codec, Message
from skillhost.history import commands, envelopes, notes, steps, turns
from skillhost.history.envelopes import Envelope
from skillhost.history.notes import Note
from skillhost.history.repair import repair

_REMOVED = "[An attachment was removed by compaction.]"


class Compaction:
    """One history that is cut up for a compactor, and can be put together again around what that returns."""

    def __init__(self, codec: Codec, messages: list[Message], *, has_new_results: bool) -> None:
        """`has_new_results` says that the last tool results have yet to be sent, so their attachments stay."""
        self._codec = codec
        self._before = messages
        self.unfolded = turns.unfold(codec, messages)
        """The history with each note as a message of its own. `older` is taken from these messages."""
        read = self.unfolded[: len(self.unfolded) - len(steps.unread(codec, self.unfolded))]
        unread = self.unfolded[len(read) :]
        # Attachments that were sent and got no reply may be what the provider refuses, so they go even if spared.
        parts = steps.split(codec, read + (unread if has_new_results else _without_attachments(codec, unread)))
        wanted = steps.unread(codec, parts.latest)
        seen = _without_attachments(codec, parts.latest[: len(parts.latest) - len(wanted)])
        self._parts = parts = parts._replace(latest=[*seen, *wanted])
        self._finished = steps.is_finished(codec, parts.latest)
        # A command that is no longer being carried out goes to the compactor even from the spared request.
        self._handed_over = notes.COMMAND_KINDS if self._finished else ("past",)
        from_request = [codec.user(text) for text in commands.commands_in(codec, parts.request, self._handed_over)]
        self._earlier = commands.as_typed(codec, parts.earlier) + notes.strip(codec, from_request)
        self._rounds = commands.as_typed(codec, parts.rounds)
        self.older = self._earlier + self._rounds
        """What the compactor gets."""

    def skills_in_use(self) -> set[str]:
        """The skills that the current request invokes, and those whose text the model has yet to read."""
        if self._finished:
            return set()
        unread = steps.unread(self._codec, self._parts.latest)
        return {envelope.name for envelope in notes.envelopes_in(self._codec, [*self._parts.request, *unread])}

    def assemble(
        self,
        compacted: list[Message],
        current: Mapping[str, Collection[str]],
        restore: Callable[[list[Envelope]], Note],
    ) -> list[Message]:
        """Build the new history around what the compactor returned.

        `current` has, for each skill, the ids of the texts that may stay where they are. `restore` is given the
        envelopes that stay, and returns a note with what is missing.
        """
        codec = self._codec
        system = self._parts.system
        compacted = repair(codec, notes.strip(codec, compacted), self.older)
        body = self._with_spared(compacted, current)
        start = codec.last_compaction(body)
        if start is not None:
            # The model would not see a note ahead of the provider's own compaction, so `prepare` appends it.
            body = notes.strip(codec, body[:start], _is_past_command) + body[start:]
        elif restored := restore(notes.envelopes_in(codec, [*system, *body])):
            body.insert(0, notes.message_of(codec, restored))
        # `mend` may drop messages. `alternate` then adds fillers for them, and after that change `mend` must run again.
        body = codec.mend(self._before, [*system, *body])[len(system) :]
        body = turns.fold(codec, turns.alternate(codec, turns.fold(codec, body)))
        return codec.mend(self._before, [*system, *body])

    def _with_spared(self, compacted: list[Message], current: Mapping[str, Collection[str]]) -> list[Message]:
        """The compactor's messages, with the request and the latest replies back in their places."""
        codec = self._codec
        request_index = self._index_of_request(compacted)
        compacted = commands.mark_as_past(codec, compacted, self.unfolded)
        keep = self._envelope_filter(current)

        def keep_in_request(envelope: Envelope) -> bool:
            return envelope.kind not in self._handed_over and keep(envelope)

        request = self._retire_invocations(notes.strip(codec, self._parts.request, keep_in_request), current)
        latest = self._retire_invocations(notes.strip(codec, self._parts.latest, keep), current)
        # A reply that awaits its results must not be given placeholders for them.
        awaiting = steps.open_reply_start(codec, latest)
        if awaiting is None:
            awaiting = len(latest)
        settled = [*compacted[:request_index], *request, *compacted[request_index:], *latest[:awaiting]]
        return repair(codec, settled) + latest[awaiting:]

    def _envelope_filter(self, current: Mapping[str, Collection[str]]) -> Callable[[Envelope], bool]:
        """A test of which envelopes stay in the spared messages.

        The user's commands always stay. While the turn is unfinished, one copy of each loaded skill's text stays too.
        """
        spared = notes.envelopes_in(self._codec, [*self._parts.request, *self._parts.latest])
        unplaced = {envelope.name: envelope.id for envelope in spared if envelope.kind == "content"}

        def keep(envelope: Envelope) -> bool:
            if envelope.kind in notes.COMMAND_KINDS:
                return True
            if self._finished or envelope.name not in current:
                return False
            if envelope.kind != "content":
                return envelope.kind == "active"
            if envelope.id not in current[envelope.name] or unplaced.get(envelope.name) != envelope.id:
                return False
            del unplaced[envelope.name]
            return True

        return keep

    def _retire_invocations(self, spared: list[Message], loaded: Collection[str]) -> list[Message]:
        """Turn each invocation into a past command if its turn is over or its skill is no longer loaded."""

        def substitute(envelope: Envelope) -> str:
            if envelope.kind == "invocation" and (self._finished or envelope.name not in loaded):
                return commands.past_command(commands.command_of(envelope)).text
            return envelope.text

        return [self._codec.map_texts(message, lambda text: envelopes.replace(text, substitute)) for message in spared]

    def _index_of_request(self, compacted: list[Message]) -> int:
        """The index in `compacted` at which the request goes back, which is ahead of the rounds that it led to.

        It goes after any summary. Otherwise the next compaction would take the summary for the request.
        """
        request_index = len(compacted)
        if not self._rounds:
            return request_index
        codec = self._codec
        earlier_ids = set(map(id, self._earlier))
        round_ids = set(map(id, self._rounds))
        *_, first_round = steps.steps_backward(codec, self._rounds)

        def is_of_rounds(message: Message) -> bool:
            """The compactor's copies are recognised by their calls, since an earlier turn never ends with a call."""
            return id(message) in round_ids or (id(message) not in earlier_ids and bool(codec.calls(message)))

        for step in steps.steps_backward(codec, compacted):
            first = next((index for index, message in enumerate(step.messages) if is_of_rounds(message)), None)
            if first is None:
                break
            # Where a reply spans messages, the earlier turn's answer has run into the first round's reply.
            answer_length = max(len(step.messages) - len(first_round.messages), 0)
            while first > answer_length and id(step.messages[first - 1]) not in earlier_ids:
                first -= 1
            request_index = step.start + first
            if first:
                break
        return request_index


def _without_attachments(codec: Codec, messages: list[Message]) -> list[Message]:
    """The messages without the attachments of tool results. The user's own attachments are part of the request."""
    return [codec.without_attachments(m, _REMOVED) if codec.role(m) == "tool" else m for m in messages]


def _is_past_command(envelope: Envelope) -> bool:
    return envelope.kind == "past"
