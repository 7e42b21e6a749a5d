"""What the model was told at the start of a conversation, which never changes, and how the library differs now."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from skillhost._util.text import quoted
from skillhost._util.threads import cached_property
from skillhost.errors import SkillError
from skillhost.history import envelopes
from skillhost.history.envelopes import Envelope
from skillhost.library.visible import VisibleSkills
from skillhost.session import catalog
from skillhost.session.catalog import Catalog
from skillhost.session.model_tools import EDITION
from skillhost.session.settings import SessionSettings
from skillhost.skills.skill import Skill

if TYPE_CHECKING:
    from skillhost.session.state import SavedPrompt

_NOTICE_LINES = 20
_NOTICE_DESCRIPTION_CHARS = 300


class SystemPrompt:
    """Our part of a conversation's system prompt, and the model tools that came with it."""

    def __init__(
        self,
        settings: SessionSettings,
        visible: VisibleSkills,
        contents: Iterable[Envelope],
        saved: "SavedPrompt | None",
    ) -> None:
        """Restore the `saved` prompt, or make one that lists `visible` and has the preloaded `contents`."""
        self._settings = settings
        self._visible_at_start = visible
        self._saved = _copy(saved) if saved else None
        self.preloaded = envelopes.find([saved["instructions"]]) if saved else list(contents)
        """The skills' texts that are in the system prompt, where compaction cannot remove them."""

    @property
    def text(self) -> str:
        return self._record["instructions"]

    @property
    def tools_edition(self) -> int:
        return self._saved["tools_edition"] if self._saved and self._settings.always_dispatches else EDITION

    def save(self) -> "SavedPrompt":
        return _copy(self._record)

    def catalog_of(self, visible: VisibleSkills) -> Catalog:
        """The catalog of these skills. Sessions with the same options share it."""
        budget = self._settings.catalog_chars
        load_tool = self._settings.style.tool("load")
        search_tool = self._settings.style.tool("search")
        return visible.derived(
            (budget, load_tool, search_tool), lambda: catalog.render(visible.offered, budget, load_tool, search_tool)
        )

    def actions(self, visible: VisibleSkills) -> list[str]:
        """The model tools on offer: those of the start, and, if the tool list may change, any that are needed since."""
        first = self._record["actions"]
        if not self._settings.always_dispatches:
            return list(dict.fromkeys([*first, *self._actions_needed(visible)]))
        # A conversation that began with native tools may be resumed with dispatch.
        return [*first, "dispatch"] if first and "dispatch" not in first else first

    def library_differences(self, visible: VisibleSkills) -> str | None:
        """A notice of how the library differs from the catalog, or None if there is nothing to tell.

        It lists all the differences, not only new ones, so that the model needs only the latest notice.
        """
        if visible is self._visible_at_start and not self._saved:
            return None
        listing = self.catalog_of(visible)
        now = self._signatures(visible)
        then = self._record["listed"]
        same_unlisted = listing.unlisted == self._record["unlisted"]
        if now == then and same_unlisted:
            return None
        if not self.actions(visible):
            return None  # the model has no tool to load a skill with
        different = [skill for skill in listing.listed if then.get(skill.lookup_name) != now[skill.lookup_name]]
        gone = [name for name in sorted(then) if not _is_offered(visible.find(name))]
        lines = ["", "The skill library has changed. These are all its differences from the catalog."]
        if different:
            lines.append(f"New or updated, to load with {self._settings.style.tool('load')}:")
            lines += [catalog.line(skill, _NOTICE_DESCRIPTION_CHARS) for skill in different[:_NOTICE_LINES]]
            if rest := different[_NOTICE_LINES:]:
                lines.append(f"Also: {_name_list([skill.lookup_name for skill in rest])}")
        if gone:
            lines.append(f"No longer available: {_name_list(gone)}")
        if not same_unlisted:
            lines.append(f"There are now {len(listing.listed) + listing.unlisted} skills in all.")
        return "\n".join([*lines, ""])

    @cached_property
    def _record(self) -> "SavedPrompt":
        """The prompt and what it was made from. It is written on first use, since running one call needs no catalog."""
        if self._saved:
            return self._saved
        visible = self._visible_at_start
        listing = self.catalog_of(visible)
        paragraphs = [listing.text] if listing.text else []
        if self.preloaded:
            paragraphs += ["These skills are already loaded:", *(content.text for content in self.preloaded)]
        return {
            "instructions": "\n\n".join(paragraphs),
            "actions": self._actions_needed(visible),
            "listed": self._signatures(visible),
            "unlisted": listing.unlisted,
            "tools_edition": EDITION,
        }

    def _actions_needed(self, visible: VisibleSkills) -> list[str]:
        if not visible.enabled:
            return []
        settings = self._settings
        actions: list[str] = list(settings.style.own_actions)
        if settings.always_dispatches:
            actions.append("dispatch")
        # A list that can never change has to allow for a skill with scripts that comes later.
        if settings.runner and (settings.always_dispatches or _any_has_scripts(visible)):
            actions.append("script")
        if settings.confines:
            actions.append("command")
        if not self.catalog_of(visible).fits:
            actions.append("search")
        return actions

    def _signatures(self, visible: VisibleSkills) -> dict[str, int]:
        listing = self.catalog_of(visible)
        return visible.derived(
            ("signatures", listing.text),
            lambda: {skill.lookup_name: catalog.signature(skill) for skill in listing.listed},
        )


def _copy(saved: "SavedPrompt") -> "SavedPrompt":
    return {**saved, "listed": dict(saved["listed"]), "actions": list(saved["actions"])}


def _is_offered(skill: Skill | None) -> bool:
    return skill is not None and skill.model_invocable


def _any_has_scripts(visible: VisibleSkills) -> bool:
    return visible.derived("scripts", lambda: any(visible.about(skill, _has_scripts) for skill in visible.enabled))


def _has_scripts(skill: Skill) -> bool:
    from skillhost.scripts.detection import scripts_of

    try:
        return bool(scripts_of(skill, skill.files()))
    except (SkillError, OSError, OverflowError):
        return False


def _name_list(names: list[str]) -> str:
    more = len(names) - _NOTICE_LINES
    return ", ".join(map(quoted, names[:_NOTICE_LINES])) + (f" and {more} more" if more > 0 else "")
