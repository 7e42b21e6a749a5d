"""Turning a skill's body into the text that the model gets, by running the renderers and filling in variables."""

import os
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from skillhost._util.log import logger
from skillhost._util.storage import project_folders
from skillhost.diagnostics.diagnostic import describe, report
from skillhost.errors import SkillError
from skillhost.hooks.contributions import RenderContext, Renderer
from skillhost.session.settings import SessionSettings
from skillhost.skills.skill import Skill

if TYPE_CHECKING:
    from skillhost.activation.activated import ActivatedSkill

_DATA_VARIABLES = ("CLAUDE_PLUGIN_DATA", "PLUGIN_DATA")
_SESSION_VARIABLES = ("CLAUDE_SESSION_ID", "HERMES_SESSION_ID")
_OPENCLAW_VARIABLE = "baseDir"
_PROJECT_VARIABLE = "CLAUDE_PROJECT_DIR"


def render_once(activated: "ActivatedSkill", arguments: str | None, settings: SessionSettings) -> str | None:
    """Run the renderers up to the last one that is not repeatable. Return None if they leave the body as it is."""
    renderers = settings.renderers[: _first_repeatable(settings.renderers)]
    text = _run(renderers, activated, activated.body, arguments, settings)
    return None if text == activated.body else text


def render_rest(activated: "ActivatedSkill", text: str, arguments: str | None, settings: SessionSettings) -> str:
    """Run the remaining renderers. These run again each time that the pinned text is written."""
    return _run(settings.renderers[_first_repeatable(settings.renderers) :], activated, text, arguments, settings)


def _first_repeatable(renderers: Sequence[Renderer]) -> int:
    """The index from which all the renderers are repeatable."""
    return max((index + 1 for index, renderer in enumerate(renderers) if not renderer.repeatable), default=0)


def _run(
    renderers: Sequence[Renderer],
    activated: "ActivatedSkill",
    text: str,
    arguments: str | None,
    settings: SessionSettings,
) -> str:
    """Run these renderers in turn. If one fails the load fails, since half-rendered instructions can mislead."""
    skill = activated.skill
    trusted = activated.trusted and not activated.is_revoked()
    for renderer in renderers:
        context = RenderContext(skill, settings.deps, arguments, Variables(skill, settings), trusted)
        try:
            text = renderer.render(text, context)
            if not isinstance(text, str):
                raise TypeError(f"it gave {type(text).__name__}, not text")
        except Exception as error:
            logger.bind(session=settings.id, skill=skill.name).warning("renderer failed", exc_info=error)
            message = f"The renderer {renderer.name} failed: {describe(error)}."
            raise SkillError(report("renderer-failed", message, skill=skill.name)) from error
    return text


def allowed_tools_of(skill: Skill, settings: SessionSettings, *, own_files_only: bool) -> list[str]:
    """The skill's `allowed-tools` with their variables filled in.

    Arguments are not filled in: they could widen a rule.
    """
    # Where only the skill's own files are trusted, a rule for a file outside them would pre-approve untrusted code.
    rules = [rule for rule in skill.allowed_tools if not (own_files_only and ("PLUGIN_ROOT" in rule or "../" in rule))]
    variables = Variables(skill, settings)

    def value_of(found: re.Match[str]) -> str:
        return variables.get(found["braced"] or found["bare"], found[0])

    return [re.sub(r"\$?\{(?P<braced>\w+)\}|\$(?P<bare>\w+)", value_of, rule) for rule in rules]


def shown_folder(skill: Skill, settings: SessionSettings) -> str | None:
    """The folder that the model is told the skill is in, or None to tell it none."""
    folder = settings.locate(skill) if settings.locate else skill.path
    return None if folder is None else str(folder)


class Variables(Mapping[str, str]):
    """The values of the variables that other agents give a skill, such as `CLAUDE_SKILL_DIR`.

    Each value is worked out only when it is asked for, since some take file system calls and most skills use none.
    """

    def __init__(self, skill: Skill, settings: SessionSettings) -> None:
        self._skill = skill
        self._settings = settings

    def __getitem__(self, name: str) -> str:
        from skillhost.skills.written_paths import FOLDER_VARIABLES, ROOT_VARIABLES

        if name in FOLDER_VARIABLES or name == _OPENCLAW_VARIABLE:
            return self._folder()
        if name in ROOT_VARIABLES:
            return self._plugin_root()
        if name in _DATA_VARIABLES:
            return self._data_folder()
        if name in _SESSION_VARIABLES:
            return self._settings.id
        if name == _PROJECT_VARIABLE:
            return self._project_folder()
        raise KeyError(name)

    def __iter__(self) -> Iterator[str]:
        from skillhost.skills.written_paths import FOLDER_VARIABLES, ROOT_VARIABLES

        of_the_skill = (*FOLDER_VARIABLES, _OPENCLAW_VARIABLE, *ROOT_VARIABLES, *_DATA_VARIABLES)
        return iter(dict.fromkeys([*of_the_skill, *_SESSION_VARIABLES, _PROJECT_VARIABLE]))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def _folder(self) -> str:
        return shown_folder(self._skill, self._settings) or "."

    def _plugin_root(self) -> str:
        from skillhost.skills.written_paths import Bases

        to_root = Bases.of(self._skill.entry).plugin_root
        normalized = posixpath.normpath if self._settings.locate else os.path.normpath
        return self._folder() if to_root == "." else normalized(f"{self._folder()}/{to_root}")

    def _data_folder(self) -> str:
        folder = self._settings.folders.data_folder(self._skill)
        return f".skill-data/{folder.name}" if self._settings.locate else str(folder)

    def _project_folder(self) -> str:
        settings = self._settings
        if settings.locate:
            return "."
        return str(settings.folders.workspace if settings.runner else project_folders()[0])
