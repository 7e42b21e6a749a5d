"""Naming, beside a new request, the skills that fit it and that the catalog has no room for."""

from collections.abc import Sequence

from skillhost._util.log import Logger
from skillhost.errors import SkillhostError
from skillhost.formats.codec import Codec, Message
from skillhost.history import envelopes
from skillhost.history.envelopes import wrap
from skillhost.history.notes import Note
from skillhost.session import catalog
from skillhost.session.loaded_skills import LoadedSkills
from skillhost.session.settings import SessionSettings
from skillhost.session.system_prompt import SystemPrompt
from skillhost.skills.skill import Skill

_DESCRIPTION_CHARS = 180
_LEAST_SHARE_OF_BEST = 1 / 3
_ROOM_FOR_KNOWN = 10
"""Further matches to ask for, since the listed and the loaded are passed over."""
_SETTLING_KINDS = ("suggestion", "invocation", "answered")
"""A request that has one of these envelopes has had its suggestions, or names its skill itself."""


class Suggester:
    """Writes the suggestions for a request. It keeps no state: the history shows whether a request has had them."""

    def __init__(self, loaded: LoadedSkills, prompt: SystemPrompt, settings: SessionSettings, logger: Logger) -> None:
        self._loaded = loaded
        self._prompt = prompt
        self._settings = settings
        self._logger = logger

    @property
    def may_search(self) -> bool:
        """Whether a new request would be searched for, which blocks while the index is built."""
        visible = self._loaded.visible
        if not self._settings.suggest or not self._prompt.catalog_of(visible).unlisted:
            return False
        return bool(self._prompt.actions(visible))  # without them the model could not load a skill

    def for_messages(self, codec: Codec, unread: Sequence[Message]) -> Note:
        """`unread` is what has come since the model last spoke. All that the user says there is one request."""
        if not self.may_search:
            return []
        texts = codec.texts([message for message in unread if codec.role(message) == "user"])
        own_words = [envelopes.replace(text, lambda _: "").strip() for text in texts]
        typed = [index for index, words in enumerate(own_words) if words]
        if not typed or any(item.kind in _SETTLING_KINDS for item in envelopes.find(texts[typed[-1] :])):
            return []
        return self.for_request("\n".join(filter(None, own_words)))

    def for_request(self, request: str) -> Note:
        if not request or not self.may_search:
            return []
        skills = self._unknown_skills_for(request)
        if not skills:
            return []
        heading = (
            "Added by the application, not the user: these skills are not in your list, and may fit the request. "
            f"Load one with {self._settings.style.tool('load')} only if it does."
        )
        lines = [catalog.line(skill, _DESCRIPTION_CHARS) for skill in skills]
        return [wrap("suggestion", "", "\n".join(["", heading, *lines, ""]))]

    def _unknown_skills_for(self, request: str) -> list[Skill]:
        visible = self._loaded.visible
        most = self._settings.suggest
        try:
            matches = visible.rank(request, most + _ROOM_FOR_KNOWN, lambda skill: skill.model_invocable)
        except SkillhostError as error:  # this Python cannot search, which must not end the conversation
            self._logger.warning("no suggestions", cause=str(error))
            return []
        fitting = [match for match in matches if match.fits]
        if not fitting:
            return []
        best = fitting[0].score
        close = [match.skill for match in fitting if best <= 0 or match.score >= best * _LEAST_SHARE_OF_BEST]
        known = {skill.lookup_name for skill in self._prompt.catalog_of(visible).listed}.union(self._loaded.skills)
        return [skill for skill in close if skill.lookup_name not in known][:most]
