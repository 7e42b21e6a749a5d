"""Shortening a history with the host's function, the *compactor*, without losing a skill's text or breaking a rule.

One compaction has four stages:

1. Cut. `turns.unfold` makes each note a message, and `steps.split` divides the history. The system messages, the user's
   last request and the latest replies are *spared*, but for their attachments. The rest is `Compaction.older`.
2. Hand over. `older` has none of our envelopes: a skill's text is left out, and an invocation becomes the command that
   the user typed (see `commands`). `run_compactor` calls the compactor, and allows for a careless one.
3. Assemble. `Compaction.assemble` puts the spared messages back among the compactor's, and asks its caller for a note
   with each skill's text that no longer stands in them. The note goes in front.
4. Repair. `repair` pairs calls with results again, `turns` makes the roles alternate, and the codec's `mend` meets
   the provider's other rules.

No stage changes a session or a message. Which skills stay loaded is the session's decision, between stages 2 and 3.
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
        """`has_new_results` says that the last results have yet to be sent, so their attachments are wanted."""
        self._codec = codec
        self._before = messages
        self.unfolded = turns.unfold(codec, messages)
        """The history, as the messages that `older` is taken from."""
        read = self.unfolded[: len(self.unfolded) - len(steps.unread(codec, self.unfolded))]
        unread = self.unfolded[len(read) :]
        # What was sent and not answered may be what the provider refuses, and no slice of the history would drop it.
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
        """Those that the request invokes, and those whose load the model has yet to read."""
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
        """The new history, from what the compactor returned.

        `current` has the ids of the texts that may stay where they are, by skill. `restore` is given the envelopes
        that stay, and returns the note that supplies the rest.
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
        # Mending may drop messages, and the turns that make up for them are a change that needs mending.
        body = codec.mend(self._before, [*system, *body])[len(system) :]
        body = turns.fold(codec, turns.alternate(codec, turns.fold(codec, body)))
        return codec.mend(self._before, [*system, *body])

    def _with_spared(self, compacted: list[Message], current: Mapping[str, Collection[str]]) -> list[Message]:
        """The compactor's messages, with the request and the latest replies back in their places."""
        codec = self._codec
        place = self._place_of_request(compacted)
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
        settled = [*compacted[:place], *request, *compacted[place:], *latest[:awaiting]]
        return repair(codec, settled) + latest[awaiting:]

    def _envelope_filter(self, current: Mapping[str, Collection[str]]) -> Callable[[Envelope], bool]:
        """What stays in the spared messages: the user's words, and until the turn is over each current text once."""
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
        """An invocation becomes a past command once its turn is over or its skill is gone."""

        def substitute(envelope: Envelope) -> str:
            if envelope.kind == "invocation" and (self._finished or envelope.name not in loaded):
                return commands.past_command(commands.command_of(envelope)).text
            return envelope.text

        return [self._codec.map_texts(message, lambda text: envelopes.replace(text, substitute)) for message in spared]

    def _place_of_request(self, compacted: list[Message]) -> int:
        """The index in `compacted` at which the request goes back: ahead of the rounds that it led to.

        It goes after any summary, which the next compaction would otherwise take for the request.
        """
        place = len(compacted)
        if not self._rounds:
            return place
        codec = self._codec
        earlier_ids = set(map(id, self._earlier))
        round_ids = set(map(id, self._rounds))
        *_, first_round = steps.steps_backward(codec, self._rounds)

        def is_of_rounds(message: Message) -> bool:
            """A compactor's copies are known by their calls, which an earlier turn does not end with."""
            return id(message) in round_ids or (id(message) not in earlier_ids and bool(codec.calls(message)))

        for step in steps.steps_backward(codec, compacted):
            first = next((index for index, message in enumerate(step.messages) if is_of_rounds(message)), None)
            if first is None:
                break
            # Where a reply spans messages, the earlier turn's answer has run into the first round's reply.
            answer_length = max(len(step.messages) - len(first_round.messages), 0)
            while first > answer_length and id(step.messages[first - 1]) not in earlier_ids:
                first -= 1
            place = step.start + first
            if first:
                break
        return place


def _without_attachments(codec: Codec, messages: list[Message]) -> list[Message]:
    """Those of tools. The user's own are part of the request."""
    return [codec.without_attachments(m, _REMOVED) if codec.role(m) == "tool" else m for m in messages]


def _is_past_command(envelope: Envelope) -> bool:
    return envelope.kind == "past"
