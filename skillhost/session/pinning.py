"""Keeping each loaded skill's text in the context: before each request, and through a compaction.

The *context* is all that the model will see: the system prompt and the history. Each text of ours is in an envelope,
so before a request we find the envelopes in the history and add what is missing. Nothing here has to remember what it
has sent.

The *unread* messages are those that came after the model's last reply. Only they may be changed, since the earlier ones
are in the provider's prompt cache.
"""

import itertools
import threading
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import TYPE_CHECKING

from skillhost._util.log import Logger
from skillhost._util.sync_async import Driver
from skillhost.formats.codec import Message, as_messages
from skillhost.history import envelopes, notes, steps, turns
from skillhost.history.envelopes import MARK
from skillhost.history.notes import Note
from skillhost.hooks.contributions import PinPolicy
from skillhost.session.invocations import Invocations
from skillhost.session.loaded_skills import LoadedSkills, SessionSkill
from skillhost.session.reminders import Reminders
from skillhost.session.settings import Compactor, SessionSettings
from skillhost.session.suggestions import Suggester
from skillhost.session.system_prompt import SystemPrompt

if TYPE_CHECKING:
    from skillhost.history.compaction import Compaction


class Pinning:
    """Adds our notes to one conversation's history, and tells `LoadedSkills` what was sent and what to evict."""

    def __init__(
        self,
        loaded: LoadedSkills,
        prompt: SystemPrompt,
        settings: SessionSettings,
        logger: Logger,
        plugin_of: Callable[[PinPolicy], str],
    ) -> None:
        """`plugin_of` names the plugin that a policy comes from, for the log."""
        self._loaded = loaded
        self._codec = settings.codec
        self._policy = settings.pin_policy
        self._logger = logger
        self._plugin_of = plugin_of
        self._ids_in_prompt = frozenset(item.id for item in prompt.preloaded)
        self._invocations = Invocations(loaded)
        self._reminders = Reminders(loaded, prompt, settings.style)
        self.suggester = Suggester(loaded, prompt, settings, logger)
        self._lock = threading.RLock()  # one request is put together at a time
        self.last_request: Sequence[Message] = ()
        """The history that `prepare` last saw."""
        self._last_written: Message = None
        """The last message that `prepare` put a note in."""
        self._has_new_results = False
        """Whether calls were answered since the last `prepare`."""
        loaded.record_context(self._reminders.text_ids([]))

    # What happens between requests

    def add_invocation(self, skill: SessionSkill, arguments: str) -> Note:
        """Record the user's `/name`, and return the note that the next request will get for it."""
        with self._lock:
            return self._invocations.add(skill, arguments)

    def add_answered_command(self, note: Note) -> None:
        """Have the next request get the note for a `/name` that a subagent has carried out."""
        with self._lock:
            self._invocations.add_answered(note)

    def mark_answered(self) -> None:
        """Record that the model has replied to the last request."""
        self._invocations.mark_answered()
        self._has_new_results = True

    def observe(self, texts: Iterable[str]) -> set[str]:
        """Record which skills' texts are in this context, and return the names of those skills."""
        text_ids = self._reminders.text_ids(envelopes.find(texts))
        self._loaded.record_context(text_ids)
        return set(text_ids)

    # Before a request

    def prepare(self, messages: Iterable[Message], *, suggest: bool = True) -> list[Message]:
        """Return the history with the notes that it lacks."""
        codec = self._codec
        messages = codec.from_dump(as_messages(messages, "The history"))
        context = messages[codec.last_compaction(messages) :]
        self.last_request = context
        self._has_new_results = False
        if steps.open_reply_start(codec, context) is not None:  # nothing may come between a call and its result
            self.observe(codec.texts(context))
            return messages

        unread = steps.unread(codec, context)
        read = messages[: len(messages) - len(unread)]
        if self._has_note_to_fold(unread, follows_reply=bool(read)):
            unread = turns.fold(codec, unread)
        added = [notes.message_of(codec, note) for note in self._deliver(codec.texts(context), codec.texts(unread))]
        if suggest and (suggestion := self.suggester.for_messages(codec, [*unread, *added])):
            added.append(notes.message_of(codec, suggestion))
        unread = turns.with_notes(codec, unread, added, follows_reply=bool(read))
        if added:
            self._last_written = unread[-1]
        return [*read, *unread]

    def _has_note_to_fold(self, unread: Sequence[Message], *, follows_reply: bool) -> bool:
        """Whether the host has put a message beside one of our notes, so that the two should become one message.

        Version 0.1 kept notes as separate messages. Those may have been sent already, so they are left as they are.
        """
        if len(unread) < 2:
            return False
        if self._invocations.pending():
            return True
        if notes.is_note(self._codec, unread[-1]):
            return False
        if follows_reply:
            return notes.is_note(self._codec, unread[0])
        return self._last_written in unread[:-1] and notes.is_note(self._codec, self._last_written)

    def missing(self, texts: Sequence[str]) -> list[Note]:
        """Return the notes that a context lacks, given only its texts.

        Texts have no roles. So the notes at the end count as unread, or the last text if there are none.
        """
        trailing_notes = list(itertools.takewhile(lambda text: text.lstrip().startswith(MARK), reversed(texts)))
        return self._deliver(texts, trailing_notes or texts[-1:])

    def _deliver(self, texts: Sequence[str], unread: Sequence[str]) -> list[Note]:
        """Return the notes that a context with these texts lacks, and count them as sent."""
        loaded = self._loaded
        loaded.follow_edits()
        with self._lock:
            found = envelopes.find(texts, known=(skill.presentation.content for skill in loaded.skills.values()))
            invocations = self._invocations.deliver(texts, unread, self._reminders.text_ids(found))
            found += itertools.chain(*invocations)

            # The host has cut these skills' texts out of the history. The policy decides whether they come back.
            self._apply_policy(loaded.skills.keys() - self._reminders.text_ids(found).keys())

            skills = loaded.skills
            reminder = self._reminders.write(found, skills, self._invocations.pending())
            loaded.record_context(self._reminders.text_ids([*found, *reminder]))
            loaded.mark_delivered(skills.values())
            return [reminder, *invocations] if reminder else invocations

    # Compaction

    async def compact(self, messages: list[Message], compactor: Compactor, driver: Driver) -> list[Message]:
        """Run the compactor over the older messages, and return a history that has each pinned text once."""
        from skillhost.history.compaction import Compaction
        from skillhost.history.compactor import run_compactor

        messages = self._codec.from_dump(messages)
        compaction = Compaction(self._codec, messages, has_new_results=self._has_new_results)
        older = compaction.older
        history = [*messages, *compaction.unfolded]
        compacted = await run_compactor(compactor, older, history, self._codec, driver) if older else []
        assembled: list[Message] = await driver.run(self._assemble, compaction, compacted)
        return assembled

    def _assemble(self, compaction: "Compaction", compacted: list[Message]) -> list[Message]:
        """Build the new history. It may block, since following an edit reads files and can import tools."""
        self._loaded.follow_edits()
        with self._lock:
            invoked = self._invocations.pending()
            self._apply_policy(self._loaded.skills.keys() - compaction.skills_in_use() - invoked)
            skills = self._loaded.skills
            current_ids = {name: skill.envelope_ids - self._ids_in_prompt for name, skill in skills.items()}
            assembled = compaction.assemble(
                compacted, current_ids, lambda found: self._reminders.write(found, skills, invoked)
            )
            return self.prepare(assembled, suggest=False)

    # The pin policy

    def _apply_policy(self, candidates: Collection[str]) -> None:
        """Evict the candidates that the pin policy does not keep. A skill in the system prompt is never evicted."""
        if not candidates:
            return
        skills = self._loaded.skills
        evictable = {name for name, skill in skills.items() if self._ids_in_prompt.isdisjoint(skill.envelope_ids)}
        pins = tuple(pin for pin in self._loaded.pins() if pin.name in evictable)
        try:
            kept = {pin.name for pin in self._policy.keep(pins)}
        except Exception as error:
            self._logger.bind(plugin=self._plugin_of(self._policy)).warning("pin policy failed", exc_info=error)
            return
        self._loaded.evict_unless_required((evictable - kept).intersection(candidates))
