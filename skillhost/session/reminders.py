"""Writing the reminder: the note that tells the model what its context lacks, or has wrong.

A reminder has up to three parts, in this order:

1. The text of each loaded skill that is missing from the context, or has changed.
2. A line for each skill that was unloaded, or was loaded again after such a line.
3. A notice of how the library differs from the catalog in the system prompt.
"""

from collections.abc import Collection, Iterable, Mapping

from skillhost.history.envelopes import Envelope, wrap
from skillhost.history.notes import Note
from skillhost.session import wording
from skillhost.session.loaded_skills import LoadedSkills, SessionSkill
from skillhost.session.model_tools import Style
from skillhost.session.system_prompt import SystemPrompt

# Stored histories hold these texts. If one changed, a conversation that has it could be told again.
_RESTORED = (
    "Earlier material: the skill instructions below were loaded before, and still apply. This is not a new request."
)
_UPDATED = "The skill instructions below replace any earlier version. This is not a new request."
_LIBRARY_AS_LISTED = "The skills are again those that the catalog lists."


class Reminders:
    """Writes one session's reminders. It changes no state.

    In each method, `found` holds the envelopes that are in the history, in their order.
    """

    def __init__(self, loaded: LoadedSkills, prompt: SystemPrompt, style: Style) -> None:
        self._loaded = loaded
        self._prompt = prompt
        self._style = style

    def text_ids(self, found: Iterable[Envelope]) -> dict[str, str]:
        """For each skill whose text is in the system prompt or the history, the envelope id of its latest text."""
        return {item.name: item.id for item in (*self._prompt.preloaded, *found) if item.kind == "content"}

    def write(self, found: list[Envelope], skills: Mapping[str, SessionSkill], invoked: Collection[str]) -> Note:
        """The reminder for these loaded `skills`. The text of an `invoked` skill is sent with its `/name` instead."""
        texts = self._missing_texts(found, [skill for name, skill in skills.items() if name not in invoked])
        return [*texts, *self._status_lines([*found, *texts], skills.keys()), *self._library_notice(found)]

    def _missing_texts(self, found: list[Envelope], skills: Iterable[SessionSkill]) -> Note:
        text_ids = self.text_ids(found)
        restored: Note = []
        updated: Note = []
        for skill in skills:
            if skill.name not in text_ids:
                restored.append(skill.presentation.content)
            elif text_ids[skill.name] not in skill.envelope_ids:
                updated.append(skill.presentation.content)
        note: Note = []
        if restored:
            note += [wrap("notice", "", _RESTORED), *restored]
        if updated:
            note += [wrap("notice", "", _UPDATED), *updated]
        return note

    def _status_lines(self, found: list[Envelope], loaded_names: Collection[str]) -> Note:
        last_told = {item.name: item for item in (*self._prompt.preloaded, *found) if item.name}
        note = []
        for name in sorted({*last_told, *self._loaded.evicted}):
            told = last_told.get(name)
            if name in loaded_names:
                if told and told.kind == "unloaded":
                    note.append(wording.already_loaded(name))
            elif (line := self._unloaded_line(name)) and (told is None or told.id != line.id):
                note.append(line)
        return note

    def _unloaded_line(self, name: str) -> Envelope | None:
        """The line that says that a skill is unloaded, or None if we know of no such skill.

        Any tool result can imitate an envelope, and the name that it makes up must not be repeated in the user's role.
        """
        skill = self._loaded.visible.find(name)
        was_evicted = name in self._loaded.evicted
        if not (skill or was_evicted or any(item.name == name for item in self._prompt.preloaded)):
            return None
        reloadable = skill is not None and (skill.model_invocable or was_evicted)
        return wording.unloaded(name, self._style, reloadable=reloadable)

    def _library_notice(self, found: list[Envelope]) -> Note:
        differences = self._prompt.library_differences(self._loaded.visible)
        told = next((item for item in reversed(found) if item.kind == "library"), None)
        if told is None and differences is None:
            return []
        notice = wrap("library", "", differences or _LIBRARY_AS_LISTED)
        return [] if told and told.id == notice.id else [notice]
