"""Keeping each loaded skill's text in context: adding what is missing, and compacting around it."""

import itertools
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property

from skillhost._util.sync_async import Driver
from skillhost.formats.codec import Message
from skillhost.history import compactor, notes
from skillhost.history import envelopes as envelope
from skillhost.history import steps as history
from skillhost.history.compaction import Compaction
from skillhost.history.compactor import Compactor, as_messages
from skillhost.history.envelopes import MARK, Envelope
from skillhost.history.notes import Note
from skillhost.session import system_prompt as opening
from skillhost.session import wording
from skillhost.session.invocations import Invocations
from skillhost.session.loaded_skills import LoadedSkills
from skillhost.session.state import OpeningState


class Pinning:
    def __init__(self, roster: LoadedSkills, saved: OpeningState | None) -> None:
        self._roster, self._options, self._codec = roster, roster.options, roster.options.codec
        self._start, self._saved = roster.selection, saved
        self.invocations = Invocations(roster)
        self._resident = (
            envelope.find([saved["instructions"]]) if saved else [loaded.content for loaded in roster.loaded.values()]
        )
        """The texts that stand in the instructions, where no compactor reaches."""
        roster.in_context = self._standing([])

    @cached_property
    def opening(self) -> OpeningState:
        return self._saved or opening.begin(self._start, self._options, self._resident)

    def observe(self, texts: Iterable[str]) -> set[str]:
        """Take note of a context without adding to it, and name the skills whose text stands there."""
        standing = self._roster.in_context = self._standing(envelope.find(texts))
        return set(standing)

    def prepare(self, messages: Iterable[Message]) -> list[Message]:
        messages, codec = as_messages(messages, "The history"), self._codec
        visible = messages[codec.last_compaction(messages) :]
        if history.open_from(codec, visible) is not None:
            self.observe(codec.texts(visible))
            return messages
        closing = [messages.pop()] if len(visible) > 1 and codec.stays_last(visible[-1]) else []
        visible = visible[: len(visible) - len(closing)]
        added = self._missing(codec.texts(visible), codec.texts(history.unread(codec, visible)))
        return [*messages, *(notes.message_of(codec, note) for note in added), *closing]

    def missing(self, texts: Sequence[str]) -> list[Note]:
        """With no roles to go by, the model is taken to have read all but the last text and the notes at the end."""
        trailing = list(itertools.takewhile(lambda text: text.startswith(MARK), reversed(texts)))
        return self._missing(texts, trailing or texts[-1:])

    async def compact(self, messages: Iterable[Message], function: Compactor, driver: Driver) -> list[Message]:
        messages, roster = as_messages(messages, "The history"), self._roster
        compaction = Compaction(self._codec, messages)
        older = compaction.older
        compacted = await compactor.run(function, older, messages, self._codec, driver) if older else []
        roster.notice_edits()
        with roster.lock:
            self._let_go(roster.loaded.keys() - compaction.skills_at_work() - self.invocations.pending())
            resident = {item.id for item in self._resident}
            current = {name: loaded.accepted - resident for name, loaded in roster.loaded.items()}
            return self.prepare(compaction.assemble(compacted, current, self._reminder))

    def _missing(self, texts: Sequence[str], unread: Sequence[str]) -> list[Note]:
        """The notes that a context lacks. They count as delivered from here on."""
        roster = self._roster
        roster.notice_edits()
        with roster.lock:
            found = envelope.find(texts, [*self._resident, *(loaded.content for loaded in roster.loaded.values())])
            invoked = self.invocations.due(texts, unread, self._standing(found))
            found += itertools.chain(*invoked)
            self._let_go(roster.loaded.keys() - self._standing(found).keys())
            reminder = self._reminder(found)
            roster.in_context = self._standing([*found, *reminder])
            for loaded in roster.loaded.values():
                loaded.waiting = False
            return [reminder, *invoked] if reminder else invoked

    def _standing(self, found: Iterable[Envelope]) -> dict[str, str]:
        """For each skill, the id of the latest of its texts."""
        return {item.name: item.id for item in (*self._resident, *found) if item.kind == "content"}

    def _let_go(self, candidates: Collection[str]) -> None:
        """Unload those candidates that the pin policy does not keep. It has no say over the instructions."""
        if candidates:
            resident = {item.id for item in self._resident}
            pinned = [loaded for loaded in self._roster.loaded.values() if resident.isdisjoint(loaded.accepted)]
            for name in sorted(self._roster.unwanted(pinned).intersection(candidates)):
                self._roster.unload(name)

    def _reminder(self, found: list[Envelope]) -> Note:
        """All that a context with these envelopes has to be told."""
        texts = self._texts_due(found)
        return [*texts, *self._statuses_due([*found, *texts]), *self._news_due(found)]

    def _texts_due(self, found: list[Envelope]) -> Note:
        standing, invoked = self._standing(found), self.invocations.pending()
        restored: Note = []
        updated: Note = []
        for name, loaded in self._roster.loaded.items():
            if name not in invoked and standing.get(name) not in loaded.accepted:
                (updated if name in standing else restored).append(loaded.content)
        return [
            *([wording.RESTORED, *restored] if restored else []),
            *([wording.UPDATED, *updated] if updated else []),
        ]

    def _statuses_due(self, found: list[Envelope]) -> Note:
        """A stub for each skill that is gone, and a notice for one that is back though a stub has the last word."""
        roster = self._roster
        last_word = {item.name: item for item in (*self._resident, *found) if item.name}
        note = []
        for name in sorted({*last_word, *roster.evicted}):
            said = last_word.get(name)
            if name in roster.loaded:
                note += [wording.already_loaded(name)] if said and said.kind == "unloaded" else []
                continue
            skill = roster.selection.find(name)
            # Any tool result can imitate an envelope, and we must not repeat its words in the user's role.
            if skill or name in roster.evicted or any(item.name == name for item in self._resident):
                reloadable = skill is not None and (skill.model_invocable or name in roster.evicted)
                stub = wording.unloaded(name, self._options, reloadable=reloadable)
                note += [] if said and said.id == stub.id else [stub]
        return note

    def _news_due(self, found: list[Envelope]) -> Note:
        selection = self._roster.selection
        unmoved = selection is self._start and not self._saved
        news = opening.UNCHANGED if unmoved else opening.library_notice(self.opening, selection, self._options)
        told = next((item for item in reversed(found) if item.kind == "library"), opening.UNCHANGED)
        return [] if told.id == news.id else [news]
