"""Suggestions: a note added to a new request, naming the skills that fit it and are not listed in the catalog."""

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
"""A skill that scores less than this share of the best match is not suggested."""
_EXTRA_MATCHES = 10
"""How many more matches to ask for than are needed, since listed and loaded skills are left out."""
_ALREADY_HANDLED_KINDS = ("suggestion", "invocation", "answered")
"""A request that has one of these envelopes already has its suggestions, or names a skill itself."""


class Suggester:
    """Writes the suggestions for a request. It keeps no state: the history shows whether a request has had them."""

    def __init__(self, loaded: LoadedSkills, prompt: SystemPrompt, settings: SessionSettings, logger: Logger) -> None:
        self._loaded = loaded
        self._prompt = prompt
        self._settings = settings
        self._logger = logger

    @property
    def may_search(self) -> bool:
        """Whether a new request would cause a search, which blocks while the index is built."""
        visible = self._loaded.visible
        if not self._settings.suggest or not self._prompt.catalog_of(visible).unlisted:
            return False
        return bool(self._prompt.actions(visible))  # without them the model could not load a skill

    def for_messages(self, codec: Codec, unread: Sequence[Message]) -> Note:
        """The suggestions for the messages since the model last spoke, whose user text counts as one request."""
        if not self.may_search:
            return []
        texts = codec.texts([message for message in unread if codec.role(message) == "user"])
        user_texts = [envelopes.replace(text, lambda _: "").strip() for text in texts]
        typed = [index for index, text in enumerate(user_texts) if text]
        if not typed or any(item.kind in _ALREADY_HANDLED_KINDS for item in envelopes.find(texts[typed[-1] :])):
            return []
        return self.for_request("\n".join(filter(None, user_texts)))

    def for_request(self, request: str) -> Note:
        """The suggestions for a request, or an empty note if no unlisted skill fits it."""
        if not request or not self.may_search:
            return []
        skills = self._unlisted_skills_for(request)
        if not skills:
            return []
        heading = (
            "Added by the application, not the user: these skills are not in your list, and may fit the request. "
            f"Load one with {self._settings.style.tool('load')} only if it does."
        )
        lines = [catalog.line(skill, _DESCRIPTION_CHARS) for skill in skills]
        return [wrap("suggestion", "", "\n".join(["", heading, *lines, ""]))]

    def _unlisted_skills_for(self, request: str) -> list[Skill]:
        visible = self._loaded.visible
        most = self._settings.suggest
        try:
            matches = visible.rank(request, most + _EXTRA_MATCHES, lambda skill: skill.model_invocable)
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
