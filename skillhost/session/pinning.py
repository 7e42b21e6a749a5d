"""Keeping each loaded skill's text in context: adding what is missing, and compacting around it.

The context is all that the model will see: the system prompt and the history. Our texts are found there by their
envelopes, so nothing here remembers what it has sent.
"""

import itertools
import threading
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from skillhost._util.log import Logger
from skillhost._util.sync_async import Driver
from skillhost.formats.codec import Message
from skillhost.history import envelopes, notes, steps, turns
from skillhost.history.compaction import Compaction, Compactor, as_messages, run_compactor
from skillhost.history.envelopes import MARK, Envelope
from skillhost.history.notes import Note
from skillhost.hooks.contributions import PinPolicy
from skillhost.session import wording
from skillhost.session.invocations import Invocations
from skillhost.session.loaded_skills import LoadedSkills, SessionSkill
from skillhost.session.settings import SessionSettings
from skillhost.session.suggestions import Suggester
from skillhost.session.system_prompt import LIBRARY_UNCHANGED, SystemPrompt


class Pinning:
    """Works out what a history lacks, and reports to `LoadedSkills` what was delivered and what may go."""

    def __init__(
        self,
        loaded: LoadedSkills,
        prompt: SystemPrompt,
        settings: SessionSettings,
        logger: Logger,
        plugin_of: Callable[[PinPolicy], str],
    ) -> None:
        self._loaded = loaded
        self._prompt = prompt
        self._settings = settings
        self._codec = settings.codec
        self._logger = logger
        self._plugin_of = plugin_of
        self._invocations = Invocations(loaded)
        self.suggester = Suggester(loaded, prompt, settings, logger)
        self._lock = threading.RLock()  # one request is put together at a time
        self.last_request: Sequence[Message] = ()
        """The history that `prepare` last saw."""
        self._last_written: Message = None
        """The last message that `prepare` put a note in."""
        self._has_new_results = False
        """Whether calls were answered since the last `prepare`."""
        loaded.record_context(self._latest_texts([]))

    def invoke(self, skill: SessionSkill, arguments: str) -> Note:
        """The note for the user's `/name`, which the next request will get."""
        with self._lock:
            return self._invocations.add(skill, arguments)

    def queue(self, note: Note) -> None:
        """Have the next request get a note with the user's words, as it gets a `/name`."""
        with self._lock:
            self._invocations.queue(note)

    def mark_answered(self) -> None:
        """The model has replied to the last request."""
        self._invocations.mark_answered()
        self._has_new_results = True

    def observe(self, texts: Iterable[str]) -> set[str]:
        """Take note of a context without adding to it, and name the skills whose text is there."""
        in_context = self._latest_texts(envelopes.find(texts))
        self._loaded.record_context(in_context)
        return set(in_context)

    def prepare(self, messages: Iterable[Message], *, suggest: bool = True) -> list[Message]:
        codec = self._codec
        messages = codec.from_dump(as_messages(messages, "The history"))
        context = messages[codec.last_compaction(messages) :]
        self.last_request = context
        self._has_new_results = False
        if steps.open_from(codec, context) is not None:  # nothing may come between a call and its result
            self.observe(codec.texts(context))
            return messages
        unread = steps.unread(codec, context)
        read = messages[: len(messages) - len(unread)]
        if self._has_loose_note(unread, follows_reply=bool(read)):
            unread = turns.fold(codec, unread)
        due = self._deliver(codec.texts(context), codec.texts(unread))
        added = [notes.message_of(codec, note) for note in due]
        if suggest and (suggestion := self.suggester.for_messages(codec, [*unread, *added])):
            added.append(notes.message_of(codec, suggestion))
        unread = turns.with_notes(codec, unread, added, follows_reply=bool(read))
        if added:
            self._last_written = unread[-1]
        return [*read, *unread]

    def _has_loose_note(self, unread: Sequence[Message], *, follows_reply: bool) -> bool:
        """Whether the host has put a message beside a note since the last request, so that the two should be one.

        A history from version 0.1 has its notes as messages too, but those may have been sent, and must stay.
        """
        if len(unread) < 2:
            return False
        if self._invocations.pending():
            return True
        written_before = unread[:1] if follows_reply else [m for m in unread[:-1] if m == self._last_written]
        if notes.is_note(self._codec, unread[-1]):
            return False
        return any(notes.is_note(self._codec, message) for message in written_before)

    def missing(self, texts: Sequence[str]) -> list[Note]:
        """With no roles to go by, the model is taken to have read all but the last text and the notes at the end."""
        trailing = list(itertools.takewhile(lambda text: text.lstrip().startswith(MARK), reversed(texts)))
        return self._deliver(texts, trailing or texts[-1:])

    async def compact(self, messages: Iterable[Message], function: Compactor, driver: Driver) -> list[Message]:
        messages = self._codec.from_dump(as_messages(messages, "The history"))
        compaction = Compaction(self._codec, messages, has_new_results=self._has_new_results)
        older = compaction.older
        history = [*messages, *compaction.unfolded]
        compacted = await run_compactor(function, older, history, self._codec, driver) if older else []
        assembled: list[Message] = await driver.run(self._assemble, compaction, compacted)
        return assembled

    def _assemble(self, compaction: Compaction, compacted: list[Message]) -> list[Message]:
        """It blocks: following an edit reads files, and may import tools."""
        self._loaded.follow_edits()
        with self._lock:
            self._apply_policy(self._loaded.skills.keys() - compaction.skills_at_work() - self._invocations.pending())
            skills = self._loaded.skills
            in_prompt = self._ids_in_prompt()
            kept_ids = {name: set(skill.envelope_ids - in_prompt) for name, skill in skills.items()}
            assembled = compaction.assemble(compacted, kept_ids, lambda found: self._reminder(found, skills))
            return self.prepare(assembled, suggest=False)

    def _deliver(self, texts: Sequence[str], unread: Sequence[str]) -> list[Note]:
        """The notes that a context lacks. They count as delivered from here on."""
        loaded = self._loaded
        loaded.follow_edits()
        with self._lock:
            expected = [*self._prompt.preloaded, *(skill.presentation.content for skill in loaded.skills.values())]
            found = envelopes.find(texts, expected)
            invoked = self._invocations.deliver(texts, unread, self._latest_texts(found))
            found += itertools.chain(*invoked)
            self._apply_policy(loaded.skills.keys() - self._latest_texts(found).keys())
            skills = loaded.skills
            reminder = self._reminder(found, skills)
            loaded.record_context(self._latest_texts([*found, *reminder]))
            loaded.mark_delivered(skills.values())
            return [reminder, *invoked] if reminder else invoked

    def _latest_texts(self, found: Iterable[Envelope]) -> dict[str, str]:
        """For each skill, the id of the latest of its texts in the system prompt and these envelopes."""
        return {item.name: item.id for item in (*self._prompt.preloaded, *found) if item.kind == "content"}

    def _ids_in_prompt(self) -> set[str]:
        return {item.id for item in self._prompt.preloaded}

    def _apply_policy(self, candidates: Collection[str]) -> None:
        """Evict those candidates that the pin policy does not keep. It has no say over the system prompt."""
        if not candidates:
            return
        in_prompt = self._ids_in_prompt()
        in_history = {name for name, skill in self._loaded.skills.items() if in_prompt.isdisjoint(skill.envelope_ids)}
        pins = tuple(pin for pin in self._loaded.pins() if pin.name in in_history)
        policy = self._settings.pin_policy
        try:
            kept = {pin.name for pin in policy.keep(pins)}
        except Exception as error:
            self._logger.bind(plugin=self._plugin_of(policy)).warning("pin policy failed", exc_info=error)
            return
        self._loaded.evict_unless_required((in_history - kept).intersection(candidates))

    def _reminder(self, found: list[Envelope], skills: Mapping[str, SessionSkill]) -> Note:
        """All that a context with these envelopes has to be told."""
        texts = self._texts_due(found, skills)
        return [*texts, *self._statuses_due([*found, *texts], skills), *self._library_notice_due(found)]

    def _texts_due(self, found: list[Envelope], skills: Mapping[str, SessionSkill]) -> Note:
        in_context = self._latest_texts(found)
        invoked = self._invocations.pending()
        restored: Note = []
        updated: Note = []
        for name, skill in skills.items():
            if name in invoked or in_context.get(name) in skill.envelope_ids:
                continue
            if name in in_context:
                updated.append(skill.presentation.content)
            else:
                restored.append(skill.presentation.content)
        note: Note = []
        if restored:
            note += [wording.RESTORED, *restored]
        if updated:
            note += [wording.UPDATED, *updated]
        return note

    def _statuses_due(self, found: list[Envelope], skills: Mapping[str, SessionSkill]) -> Note:
        """A stub for each skill that is gone, and a notice for one that is back though its last envelope is a stub."""
        evicted = self._loaded.evicted
        latest = {item.name: item for item in (*self._prompt.preloaded, *found) if item.name}
        note = []
        for name in sorted({*latest, *evicted}):
            told = latest.get(name)
            if name in skills:
                if told and told.kind == "unloaded":
                    note.append(wording.already_loaded(name))
                continue
            skill = self._loaded.visible.find(name)
            # Any tool result can imitate an envelope, and we must not repeat its words in the user's role.
            if skill or name in evicted or any(item.name == name for item in self._prompt.preloaded):
                reloadable = skill is not None and (skill.model_invocable or name in evicted)
                stub = wording.unloaded(name, self._settings.style, reloadable=reloadable)
                if told is None or told.id != stub.id:
                    note.append(stub)
        return note

    def _library_notice_due(self, found: list[Envelope]) -> Note:
        notice = self._prompt.library_notice(self._loaded.visible)
        told = next((item for item in reversed(found) if item.kind == "library"), LIBRARY_UNCHANGED)
        return [] if told.id == notice.id else [notice]
