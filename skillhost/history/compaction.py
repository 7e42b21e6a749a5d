"""One compaction: cutting a history up for the compactor, and putting a valid one together again."""

from collections.abc import Callable, Collection, Mapping

from skillhost.formats.codec import Codec, Message
from skillhost.history import notes
from skillhost.history import steps as history
from skillhost.history.envelopes import Envelope, wrap
from skillhost.history.notes import Note
from skillhost.history.repair import repair

_COMPACTED = wrap("notice", "", "Earlier messages were compacted.")


class Compaction:
    """It changes no session, and no message."""

    def __init__(self, codec: Codec, messages: list[Message]) -> None:
        self._codec, self._before = codec, messages
        self._parts = parts = history.split(codec, messages)
        self._finished = history.is_finished(codec, parts.latest)
        self._earlier, self._rounds = notes.strip(codec, parts.earlier), notes.strip(codec, parts.rounds)
        self.older = self._earlier + self._rounds
        """What the compactor gets."""

    def skills_at_work(self) -> set[str]:
        """Those that the request invokes, and those whose load the model has yet to read."""
        if self._finished:
            return set()
        unread = history.unread(self._codec, self._parts.latest)
        return {item.name for item in notes.envelopes_in(self._codec, [*self._parts.request, *unread])}

    def assemble(
        self,
        compacted: list[Message],
        current: Mapping[str, Collection[str]],
        restore: Callable[[list[Envelope]], Note],
    ) -> list[Message]:
        """`current` has the ids of the texts that may stay where they are, by skill.

        `restore` is given the envelopes that stay, and returns the note that supplies the rest.
        """
        codec, system = self._codec, self._parts.system
        body = self._body(repair(codec, notes.strip(codec, compacted), self.older), current)
        start = codec.last_compaction(body)
        if start is not None:
            # The model would not see a note ahead of the provider's own compaction, so `prepare` appends it.
            body = notes.strip(codec, body[:start]) + body[start:]
        elif restored := restore(notes.envelopes_in(codec, [*system, *body])):
            body.insert(0, notes.message_of(codec, restored))
        mended = codec.mend(self._before, [*system, *body])
        if self._needs_opening(mended[len(system) :]):
            mended = codec.mend(self._before, [*system, notes.message_of(codec, [_COMPACTED]), *body])
        return mended

    def _needs_opening(self, body: list[Message]) -> bool:
        if not body or self._codec.last_compaction(body[:1]) is not None:
            return False
        role = self._codec.role(body[0])
        # Next time, a summary in the system's role would pass for the system prompt, and be spared for good.
        return role == "system" or (self._codec.user_first and role != "user")

    def _body(self, compacted: list[Message], current: Mapping[str, Collection[str]]) -> list[Message]:
        codec, parts = self._codec, self._parts
        keep, cut = self._keeper(current), self._place_of_request(compacted)
        request, latest = notes.strip(codec, parts.request, keep), notes.strip(codec, parts.latest, keep)
        end = history.open_from(codec, latest)
        settled, awaiting = (latest, []) if end is None else (latest[:end], latest[end:])
        return repair(codec, [*compacted[:cut], *request, *compacted[cut:], *settled]) + awaiting

    def _keeper(self, current: Mapping[str, Collection[str]]) -> Callable[[Envelope], bool]:
        """What stays in the spared messages: each current text once, and arguments only while they are at work."""
        spared = notes.envelopes_in(self._codec, [*self._parts.request, *self._parts.latest])
        unplaced = {item.name: item.id for item in spared if item.kind == "content"}

        def keep(item: Envelope) -> bool:
            if self._finished or item.name not in current:
                return False
            if item.kind != "content":
                return item.kind in ("active", "invocation")
            if item.id not in current[item.name] or unplaced.get(item.name) != item.id:
                return False
            del unplaced[item.name]
            return True

        return keep

    def _place_of_request(self, compacted: list[Message]) -> int:
        """The request goes back ahead of the rounds that it led to.

        It goes after any summary, which the next compaction would otherwise take for the request.
        """
        if not self._rounds:
            return len(compacted)
        codec, place = self._codec, len(compacted)
        earlier, rounds = set(map(id, self._earlier)), set(map(id, self._rounds))
        *_, first_round = history.steps_backward(codec, self._rounds)

        def is_of_rounds(message: Message) -> bool:
            """A compactor's copies are known by their calls, which an earlier turn does not end with."""
            return id(message) in rounds or (id(message) not in earlier and bool(codec.calls(message)))

        for step in history.steps_backward(codec, compacted):
            first = next((index for index, message in enumerate(step.said) if is_of_rounds(message)), None)
            if first is None:
                break
            # Where a reply spans messages, the earlier turn's answer has run into the first round's reply.
            lead = max(len(step.said) - len(first_round.said), 0)
            while first > lead and id(step.said[first - 1]) not in earlier:
                first -= 1
            place = step.start + first
            if first:
                break
        return place
