"""From a skill's body to the text that is pinned: the values of its variables, and the renderers."""

import os
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence

from skillhost._util.log import logger
from skillhost._util.storage import project_folders
from skillhost._util.threads import cached_property
from skillhost.diagnostics.diagnostic import describe, report
from skillhost.errors import SkillError
from skillhost.hooks.contributions import RenderContext, Renderer
from skillhost.session.settings import SessionSettings
from skillhost.skills.skill import Skill

_DATA_VARIABLES = ("CLAUDE_PLUGIN_DATA", "PLUGIN_DATA")
_SESSION_VARIABLES = ("CLAUDE_SESSION_ID", "HERMES_SESSION_ID")
_PROJECT_VARIABLE = "CLAUDE_PROJECT_DIR"


def render_once(skill: Skill, body: str, arguments: str | None, settings: SessionSettings) -> str | None:
    """Run the renderers up to the last one that is not repeatable. None if they leave the body as it is."""
    text = _run(settings.renderers[: _first_repeatable(settings.renderers)], skill, body, arguments, settings)
    return None if text == body else text


def render_rest(skill: Skill, text: str, arguments: str | None, settings: SessionSettings) -> str:
    """Run the remaining renderers, as is done whenever the pinned text is written."""
    return _run(settings.renderers[_first_repeatable(settings.renderers) :], skill, text, arguments, settings)


def _first_repeatable(renderers: Sequence[Renderer]) -> int:
    return max((index + 1 for index, renderer in enumerate(renderers) if not renderer.repeatable), default=0)


def _run(
    renderers: Sequence[Renderer], skill: Skill, text: str, arguments: str | None, settings: SessionSettings
) -> str:
    """A renderer that fails makes the load fail: half-rendered instructions could be worse than none."""
    for renderer in renderers:
        context = RenderContext(skill, settings.deps, arguments, Variables(skill, settings))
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
    """The skill's `allowed-tools` with their variables filled in. No argument may widen a rule."""
    # A rule that leads out of the skill would have the host run, unasked, a file that nobody has vouched for.
    rules = [rule for rule in skill.allowed_tools if not (own_files_only and ("PLUGIN_ROOT" in rule or "../" in rule))]
    variables = Variables(skill, settings)

    def value_of(found: re.Match[str]) -> str:
        return variables.get(found["braced"] or found["bare"], found[0])

    return [re.sub(r"\$?\{(?P<braced>\w+)\}|\$(?P<bare>\w+)", value_of, rule) for rule in rules]


def shown_folder(skill: Skill, settings: SessionSettings) -> str | None:
    """Where the model is told that the skill lies."""
    folder = settings.locate(skill) if settings.locate else skill.path
    return None if folder is None else str(folder)


class Variables(Mapping[str, str]):
    """The values of the vendors' variables for one skill in one session. Most skills use none, so they come late."""

    def __init__(self, skill: Skill, settings: SessionSettings) -> None:
        self._skill = skill
        self._settings = settings

    @cached_property
    def _values(self) -> dict[str, str]:
        from skillhost.skills import written_paths

        folder = shown_folder(self._skill, self._settings) or "."
        to_root = written_paths.Bases.of(self._skill.entry).plugin_root
        normalized = posixpath.normpath if self._settings.locate else os.path.normpath
        root = folder if to_root == "." else normalized(f"{folder}/{to_root}")
        return {
            **dict.fromkeys([*written_paths.FOLDER_VARIABLES, "baseDir"], folder),
            **dict.fromkeys(written_paths.ROOT_VARIABLES, root),
            **dict.fromkeys(_DATA_VARIABLES, self._data_folder()),
            **dict.fromkeys(_SESSION_VARIABLES, self._settings.id),
            _PROJECT_VARIABLE: self._project_folder(),
        }

    def _data_folder(self) -> str:
        folder = self._settings.folders.data_folder(self._skill)
        return f".skill-data/{folder.name}" if self._settings.locate else str(folder)

    def _project_folder(self) -> str:
        settings = self._settings
        if settings.locate:
            return "."
        return str(settings.folders.workspace if settings.runner else project_folders()[0])

    def __getitem__(self, name: str) -> str:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)
