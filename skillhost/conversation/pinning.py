"""Keeping each loaded skill's text in context: adding what is missing, and compacting around it."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

from skillhost.bridge import Driver
from skillhost.conversation import history, opening, wording
from skillhost.conversation.envelope import Envelope
from skillhost.conversation.roster import Loaded, Roster
from skillhost.conversation.state import OpeningState
from skillhost.formats.codec import Message

Compactor = Callable[[list[Message]], Any]


class Pinning:
    def __init__(self, roster: Roster, saved: OpeningState | None) -> None:
        self._roster, self._options, self._codec = roster, roster.options, roster.options.codec
        self._start, self._saved = roster.selection, saved
        self._resident = [] if saved else [loaded.content for loaded in roster.loaded.values()]
        if saved:
            self._resident = history.envelopes([saved["instructions"]], {})
        roster.in_context = {item.name: item.id for item in self._resident}
        self._last_invoked: tuple[Sequence[object], list[list[Envelope]]] = ((), [])

    @cached_property
    def opening(self) -> OpeningState:
        return self._saved or opening.begin(self._start, self._options, self._resident)

    def prepare(self, messages: Iterable[Message]) -> list[Message]:
        messages, codec = list(messages), self._codec
        if history.awaits_results(codec, messages):
            return messages
        start = history.visible_from(codec, messages)
        texts = codec.texts(messages[start:] if start else messages, [])
        return messages + [history.note(codec, items) for items in self.missing(texts)]

    def observe(self, texts: Iterable[str]) -> set[str]:
        """Take note of a context without adding to it, and name the skills whose text stands there."""
        self._roster.in_context = in_context = self._in_context(history.envelopes(texts, {}))
        return set(in_context)

    def missing(self, texts: Sequence[str]) -> list[list[Envelope]]:
        """The notes that a context with these texts lacks. They count as delivered from here on."""
        roster = self._roster
        with roster.lock:
            roster.sync()
            found = history.envelopes(texts, {s.content.id: s.content for s in roster.loaded.values()})
            if invoked := self._invocations(texts, found):
                found += [item for note in invoked for item in note]
            in_context = self._in_context(found)
            lost = {
                name for name, s in roster.loaded.items() if in_context.get(name) not in s.accepted and not s.waiting
            }
            for name in lost and lost & roster.unwanted(self._pinned()):
                roster.unload(name)
            return list(filter(None, [self._deliver(found), *invoked]))

    async def compact(self, messages: Iterable[Message], compactor: Compactor, driver: Driver) -> list[Message]:
        messages, codec, roster = list(messages), self._codec, self._roster
        parts = history.split(codec, messages)
        earlier, rounds = (history.strip(codec, part, lambda _: False) for part in (parts.earlier, parts.rounds))
        older = compacted = earlier + rounds
        if older:
            with history.restored_on_error(messages):
                compacted = _as_messages(await driver.run(compactor, list(older)))
        spared = {id(message) for message in (*parts.system, *parts.request, *parts.latest)} - set(map(id, older))
        compacted = history.strip(codec, (m for m in compacted if id(m) not in spared), lambda _: False)
        cut = _place_of_request(compacted, earlier, rounds)

        with roster.lock:
            roster.sync()
            fresh = {item.name for item in history.envelopes_in(codec, history.unread(codec, messages))}
            fresh |= {name for name, loaded in roster.loaded.items() if loaded.invocation is not None}
            for name in sorted(roster.unwanted(self._pinned()) - fresh):
                roster.unload(name)
            keep = self._in_flight(parts.system, finished=history.is_finished(codec, messages))
            request, latest = history.strip(codec, parts.request, keep), history.strip(codec, parts.latest, keep)
            rest = [*history.repair(codec, compacted[:cut]), *request, *history.repair(codec, compacted[cut:]), *latest]
            if start := history.visible_from(codec, [None, *rest]):
                # The model would not see what precedes the provider's own compaction, so `prepare` appends the text.
                rest = history.strip(codec, rest[: start - 1], lambda _: False) + rest[start - 1 :]
            elif restored := self._deliver(history.envelopes_in(codec, [*parts.system, *rest])):
                rest.insert(0, history.note(codec, restored))
            if codec.user_first and rest and codec.role(rest[0]) != "user":
                rest.insert(0, history.note(codec, [wording.COMPACTED]))
            return self.prepare(codec.mend(messages, [*parts.system, *rest]))

    def _pinned(self) -> list[Loaded]:
        """The loaded skills whose text is in the history, and not in the system prompt."""
        resident = {item.id for item in self._resident}
        return [loaded for loaded in self._roster.loaded.values() if resident.isdisjoint(loaded.accepted)]

    def _in_context(self, found: Iterable[Envelope]) -> dict[str, str]:
        return {item.name: item.id for item in (*self._resident, *found) if item.kind == "content"}

    def _deliver(self, found: list[Envelope]) -> list[Envelope]:
        """Texts that are absent or outdated, stubs for skills that are gone, and news of the library."""
        roster = self._roster
        in_context = self._in_context(found)
        absent = [
            s for s in roster.loaded.values() if in_context.get(s.name) not in s.accepted and s.invocation is None
        ]
        note: list[Envelope] = []
        for label, waiting in ((wording.RESTORED, False), (wording.UPDATED, True)):
            if contents := [loaded.content for loaded in absent if loaded.waiting is waiting]:
                note += [label, *contents]
        roster.in_context = in_context | {loaded.name: loaded.content.id for loaded in absent}
        for loaded in roster.loaded.values():
            loaded.waiting = loaded.waiting and loaded.invocation is not None

        last_word = {item.name: item.kind for item in (*self._resident, *found) if item.name}
        for name in dict.fromkeys([*last_word, *roster.evicted]):
            if name not in roster.loaded and last_word.get(name) != "unloaded":
                skill = roster.selection.find(name)
                reloadable = skill is not None and (skill.model_invocable or name in roster.evicted)
                note.append(wording.unloaded(name, self._options, reloadable=reloadable))

        told = next((item for item in reversed(found) if item.kind == "library"), opening.UNCHANGED)
        unmoved = roster.selection is self._start and not self._saved
        news = None if unmoved else opening.library_notice(self.opening, roster.selection, self._options)
        return note if told.id == (news := news or opening.UNCHANGED).id else [*note, news]

    def _invocations(self, texts: Sequence[str], found: list[Envelope]) -> list[list[Envelope]]:
        """A note for each `/name` since the last request. Only a retry of the very same request gets them again."""
        request = (len(texts), *texts[-2:])
        notes = self._last_invoked[1] if self._last_invoked[0] == request else []
        notes = [note for note in notes if note[-1].name in self._roster.loaded]
        in_context = self._in_context([*found, *(item for note in notes for item in note)])
        for loaded in self._roster.loaded.values():
            if (arguments := loaded.invocation) is not None:
                content, call = self.invoked(loaded, arguments)
                loaded.invocation, loaded.waiting = None, False
                if not (texts and call.text in texts[-1] and in_context.get(loaded.name) == content.id):
                    notes.append([call] if in_context.get(loaded.name) == content.id else [content, call])
        self._last_invoked = (request, notes)
        return notes

    def invoked(self, loaded: Loaded, arguments: str) -> list[Envelope]:
        content = wording.content(loaded.name, loaded.bundle, loaded.tools, self._options, arguments)
        loaded.accepted.add(content.id)
        return [content, wording.invocation(loaded.name, arguments)]

    def _in_flight(self, system: list[Message], *, finished: bool) -> Callable[[Envelope], bool]:
        """What may stay in the spared messages: each current text once, and arguments only while they are at work."""
        roster = self._roster
        placed = {item.id for item in (*self._resident, *history.envelopes_in(self._codec, system))}
        named: set[str] = set()

        def keep(item: Envelope) -> bool:
            loaded = roster.loaded.get(item.name)
            if item.kind in ("library", "notice"):
                return True
            if loaded is None or item.kind == "unloaded":
                return loaded is None and item.kind == "unloaded"
            if item.kind != "content":
                return item.kind == "active" or not finished
            current = item.id == loaded.content.id or (item.id in loaded.accepted and not finished)
            if not current or item.id in placed or item.name in named:
                return False
            named.add(item.name)
            return True

        return keep


def _as_messages(result: Any) -> list[Message]:
    if isinstance(result, str | dict) or not isinstance(result, Iterable):
        raise TypeError(f"A compactor returns a list of messages, not {type(result).__name__}.")
    return list(result)


def _place_of_request(compacted: list[Message], earlier: list[Message], rounds: list[Message]) -> int:
    """The user's request goes back after what came before it, and ahead of the work that it led to."""
    if not rounds:
        return len(compacted)
    if not earlier:
        return 0
    later = set(map(id, rounds))
    default = len(earlier) if len(compacted) == len(earlier) + len(rounds) else len(compacted)
    return min(next((index for index, message in enumerate(compacted) if id(message) in later), default), default)
